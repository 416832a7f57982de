"""One file of a batch from start to finish, wherever it runs. Whatever goes wrong becomes its row."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from napari_pamreg.batch import resume
from napari_pamreg.batch.status import Row
from napari_pamreg.core.arrays import Output
from napari_pamreg.core.axes import AmbiguousAxesError
from napari_pamreg.core.errors import describe
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.jobs.fitting import fit_stack, flagged, summary
from napari_pamreg.jobs.job import Job
from napari_pamreg.jobs.writing import saving

Advance = Callable[[float, str], object]
"""Called with the fraction of a file's work that is done, and the stage's name."""

FITTED, WRITTEN = 0.6, 0.97  # roughly how much of a file's time has passed by then


@dataclass(frozen=True)
class Fitted:
    """A file whose output is still to be written."""

    job: Job
    recipe: str
    fit: Fit
    seconds: float


def failed(job: Job, error: Exception) -> Row:
    readings = dict(error.readings) if isinstance(error, AmbiguousAxesError) else {}
    return Row(job.source, job.output, "failed", describe(error), fraction=1, readings=readings)


def _within(advance: Advance, start: float, stop: float) -> Progress:
    return lambda done, total, stage: advance(start + (stop - start) * done / max(1, total), stage)


def process(job: Job, advance: Advance, share: Callable[[Fit, Stack], bool] | None = None) -> Row | Fitted:
    """Do the job. If `share` says that others should help to apply this fit to this stack, stop before."""
    began = time.monotonic()
    try:
        advance(0, "Reading")
        recipe = resume.recipe(job)  # taken first, so that a file which changes meanwhile is redone
        stack = job.open()
        fit = fit_stack(stack, job.settings, _within(advance, 0, FITTED))
        fitted = Fitted(job, recipe, fit, time.monotonic() - began)
        return fitted if share and share(fit, stack) else finish(fitted, stack, advance)
    except Exception as error:
        return failed(job, error)


def finish(
    fitted: Fitted, stack: Stack, advance: Advance, fill: Callable[[Output, Progress], object] | None = None
) -> Row:
    """Write the output and its fit, and record them. `fill` writes the pixels in place of `fit.apply`."""
    from napari_pamreg.jobs.review import SIDES, review  # loads torch, which a finished batch does not need

    began, job, fit = time.monotonic(), fitted.job, fitted.fit
    pictures = {side: resume.kept(job.output, f"{side}.jpg") for side in SIDES}
    with saving(fit.empty_result(stack, job.applying), fit, job.output, _within(advance, WRITTEN, 1)) as out:
        progress = _within(advance, FITTED, WRITTEN)
        if fill:
            fill(out, progress)
        else:
            fit.fill(out, stack, job.applying, progress)
        found = review(stack, fit, out, _within(advance, WRITTEN, WRITTEN))
        found.save_pictures(pictures)
    seconds = fitted.seconds + time.monotonic() - began
    row = Row(
        job.source,
        job.output,
        "done",
        summary(stack, fit),
        fraction=1,
        count=len(found.quality),
        flagged=len(flagged(fit)),
        quality=float(found.quality.min()),
        scores=found.scores,
        pictured=found.pictured,
        seconds=seconds,
    )
    resume.record(row, fitted.recipe)
    return row
