"""One file of a batch from start to finish, wherever it runs. Whatever goes wrong becomes its row."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from napari_pamreg.batch import resume
from napari_pamreg.batch.status import Row, describe
from napari_pamreg.core.arrays import Output
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.jobs import job as jobs

Advance = Callable[[float, str], object]
"""Called with the fraction of a file's work that is done, and the stage's name."""

FITTED, WRITTEN = 0.6, 0.97  # roughly how much of a file's time has passed by then


@dataclass(frozen=True)
class Fitted:
    """A file whose output is still to be written."""

    job: jobs.Job
    recipe: str
    fit: Any
    seconds: float


def failed(job: jobs.Job, error: Exception) -> Row:
    return Row(job.source, job.output, "failed", describe(error), fraction=1)


def _within(advance: Advance, start: float, stop: float) -> Progress:
    return lambda done, total, stage: advance(start + (stop - start) * done / max(1, total), stage)


def process(job: jobs.Job, advance: Advance, share: Callable[[Any, Stack], bool] | None = None) -> Row | Fitted:
    """Do the job. If `share` says that others should help to apply this fit to this stack, stop before."""
    began = time.monotonic()
    try:
        advance(0, "Reading")
        recipe = resume.recipe(job)  # taken first, so that a file which changes meanwhile is redone
        stack = job.open()
        fit = jobs.fit_stack(stack, job.settings, _within(advance, 0, FITTED))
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
    with jobs.saving(stack, fit, job.output, job.canvas, _within(advance, WRITTEN, 1)) as out:
        progress = _within(advance, FITTED, WRITTEN)
        if fill:
            fill(out, progress)
        else:
            jobs.fill(out, stack, fit, job.canvas, progress=progress, **jobs.as_fitted(job.settings))
        fields = review(stack, fit, out, pictures, _within(advance, WRITTEN, WRITTEN))
    seconds = fitted.seconds + time.monotonic() - began
    row = Row(job.source, job.output, "done", jobs.summary(stack, fit), fraction=1, seconds=seconds, **fields)
    resume.record(row, fitted.recipe)
    return row
