"""Streaming a result to disk, with its fit beside it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.atomic import NotReplacedError, atomic, locked
from napari_pamreg.core.axes import JobName
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import writing
from napari_pamreg.io.lazy import copy
from napari_pamreg.io.paths import Compression, check_output, fit_path, stem
from napari_pamreg.io.saving import Writer
from napari_pamreg.jobs.changes import Snapshot, files_of
from napari_pamreg.jobs.sources import SourceFile, save_fit

RESULT_NAMES: dict[JobName, str] = {"lines": "corrected", "sections": "aligned"}


def suggested_output(source: Path, job: JobName) -> Path:
    return source.with_name(f"{stem(source)}_{RESULT_NAMES[job]}.ome.tif")


def check_format(output: Path, compression: Compression) -> None:
    """Refuse a name or a compression that no image could be written with."""
    Writer.of(output, Stack(np.zeros((1, 1), np.uint8), "YX"), compression)


def check_spares_inputs(output: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    """As `check_output`, where an input may be one of the several files of a recording."""
    others = [file for source in inputs if source.is_file() and output.exists() for file in files_of(source)]
    check_output(output, [*inputs, *others], overwrite=overwrite)


@contextmanager
def claiming(output: Path, inputs: Sequence[Path], *, overwrite: bool) -> Iterator[Snapshot]:
    """Refuse an output that would cost a file, and keep it from other runs. Open the inputs inside the block."""
    with locked(output):
        check_spares_inputs(output, inputs, overwrite=overwrite)
        yield Snapshot(inputs)


def apply_and_save(
    stack: Stack,
    fit: Fit,
    options: ApplySettings,
    output: Path,
    progress: Progress | None,
    compression: Compression = "auto",
    inputs: Snapshot | None = None,
    sources: Sequence[SourceFile] = (),
) -> None:
    with saving(fit.empty_result(stack, options), fit, output, progress, compression, sources) as out:
        fit.fill(out, stack, options, progress)
        if inputs:
            inputs.check_unchanged()


def save(
    result: Stack,
    fit: Fit,
    output: Path,
    progress: Progress | None,
    compression: Compression = "auto",
    sources: Sequence[SourceFile] = (),
) -> None:
    """Write a result that has been computed already."""
    with saving(result, fit, output, progress, compression, sources) as out:
        copy(result.data, out, progress, result.axes)


@contextmanager
def saving(
    result: Stack,
    fit: Fit,
    output: Path,
    progress: Progress | None,
    compression: Compression,
    sources: Sequence[SourceFile] = (),
) -> Iterator[Output]:
    """Yield the array to fill. It replaces what is at `output`, so `check_output` must have passed."""
    shape, dtype = result.data.shape, result.data.dtype
    with atomic(fit_path(output)) as beside:
        save_fit(fit, beside, sources, output.parent)
        try:
            with writing(
                output, shape, dtype, result, compression=compression, overwrite=True, progress=progress
            ) as out:
                yield out
        except NotReplacedError as error:  # the old output keeps the old fit, and the new one gets its own
            with suppress(OSError):
                beside.rename(fit_path(error.kept))
            raise
