"""One file of a batch from start to finish, wherever it runs. Whatever goes wrong becomes its row."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from napari_pamreg.batch import resume
from napari_pamreg.batch.naming import without_folders
from napari_pamreg.batch.rois import measure_rois
from napari_pamreg.batch.status import Row
from napari_pamreg.core.arrays import Output
from napari_pamreg.core.atomic import locked
from napari_pamreg.core.axes import AmbiguousAxesError
from napari_pamreg.core.errors import describe
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import copy
from napari_pamreg.jobs.changes import Snapshot, files_in, fingerprint
from napari_pamreg.jobs.fitting import summary
from napari_pamreg.jobs.job import Job
from napari_pamreg.jobs.picture_files import PictureFiles
from napari_pamreg.jobs.writing import saving

if TYPE_CHECKING:
    from napari_pamreg.core.echoes.pictures import Pictures

Advance = Callable[[float, str], object]
"""Called with the fraction of a file's work that is done, and the stage's name."""

Fill = Callable[[Output, Progress], object]
"""Writes a result's pixels."""

PROJECTED, FITTED, WRITTEN = 0.4, 0.6, 0.97  # roughly how much of a file's time has passed by then


class Task(NamedTuple):
    """A job, and its row before any work."""

    job: Job
    row: Row


@dataclass(frozen=True)
class Fitted:
    """A file whose output is still to be written."""

    task: Task
    inputs: Snapshot
    fit: Fit
    seconds: float


def failed(row: Row, error: Exception) -> Row:
    readings = dict(error.readings) if isinstance(error, AmbiguousAxesError) else {}
    return replace(row, state="failed", message=describe(error), fraction=1, readings=readings)


def _within(advance: Advance, start: float, stop: float) -> Progress:
    return lambda done, total, stage: advance(start + (stop - start) * done / max(1, total), stage)


def process(task: Task, advance: Advance, share: Callable[[Fit, Stack], bool] | None = None) -> Row | Fitted:
    """Do the job. If `share` says that others should help to apply this fit to this stack, stop before."""
    began = time.monotonic()
    try:
        advance(0, "Reading")
        inputs = Snapshot(task.job.inputs)
        with task.job.open() as stack:
            pictures = _raw_pictures(task.job, stack, _within(advance, 0, PROJECTED))
            fit = task.job.fit(stack, _within(advance, PROJECTED if pictures else 0, FITTED), pictures)
            fitted = Fitted(task, inputs, fit, time.monotonic() - began)
            if share and not task.job.pictures_only and share(fit, stack):
                return fitted
            return finish(fitted, stack, advance, pictures=pictures)
    except Exception as error:
        return failed(task.row, error)


def _raw_pictures(job: Job, stack: Stack, progress: Progress) -> "Pictures | None":
    from napari_pamreg.jobs.amplitudes import pictures_of  # loads torch, which a finished batch does not need

    return pictures_of(stack, job.settings, progress)


def finish(
    fitted: Fitted, stack: Stack, advance: Advance, fill: Fill | None = None, pictures: "Pictures | None" = None
) -> Row:
    """Write the output and its fit, and record them.

    `fill` writes the pixels in place of the fit. `pictures` are the raw ones of volumes, if they are at hand.
    """
    job, row = fitted.task
    with locked(job.output):
        resume.check_replaceable(job, resume.entry_of(job.output))  # again, since hours may have passed
        before = fingerprint(files_in(job.output))
        try:
            pictures = pictures or _raw_pictures(job, stack, _within(advance, FITTED, FITTED))
            return _write(fitted, stack, advance, fill, pictures)
        except BaseException:
            if fingerprint(files_in(job.output)) != before:  # the output is ours, so a rerun may replace it
                resume.record(row, made_from="")
            raise


def _write(fitted: Fitted, stack: Stack, advance: Advance, fill: Fill | None, pictures: "Pictures | None") -> Row:
    # These load torch, which a finished batch does not need.
    from napari_pamreg.core.device import device_notice
    from napari_pamreg.jobs.amplitudes import correct_in_place
    from napari_pamreg.jobs.picture_writing import write_pictures
    from napari_pamreg.jobs.review import review

    began, job, fit = time.monotonic(), fitted.task.job, fitted.fit
    before = correct_in_place(pictures, stack, fit, _within(advance, FITTED, FITTED)) if pictures else stack
    if pictures and job.pictures_only:
        result, fill = pictures.stacks()[0], partial(copy, pictures.amplitude)
    else:
        result = fit.empty_result(stack, job.applying)
    with saving(result, fit, job.output, _within(advance, WRITTEN, 1), job.compression, job.sources) as out:
        progress = _within(advance, FITTED, WRITTEN)
        if fill:
            fill(out, progress)
        else:
            fit.fill(out, stack, job.applying, progress)
        found = review(before, fit, pictures.amplitude if pictures else out, _within(advance, WRITTEN, WRITTEN))
        measure_rois(job, stack, fit, None if pictures else out, _within(advance, WRITTEN, WRITTEN))
        fitted.inputs.check_unchanged()
    if pictures:
        write_pictures(PictureFiles.in_batch(job.output).amplitude, pictures, overwrite=True)
    remarks = [summary(stack, fit), *stack.remarks, device_notice(job.settings.device)]
    row = replace(
        fitted.task.row,
        state="done",
        message=without_folders(" ".join(filter(None, remarks)), job.inputs),
        fraction=1,
        count=len(found.quality),
        flagged=len(fit.flagged),
        doubtful=len(set(fit.doubtful) - set(fit.failed)),
        quality=float(found.quality.min()),
        scores=found.scores,
        pictured=found.pictured,
        seconds=fitted.seconds + time.monotonic() - began,
    )
    resume.record(row, resume.recipe(job, fitted.inputs))
    found.save(partial(resume.kept, job.output))
    return row
