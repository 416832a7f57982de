"""Streaming a result to disk, with its fit beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.axes import JobName
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import atomic, remove_leftovers
from napari_pamreg.io.formats import writing
from napari_pamreg.io.lazy import copy
from napari_pamreg.io.paths import fit_path, stem

RESULT_NAMES: dict[JobName, str] = {"lines": "corrected", "sections": "aligned"}


def suggested_output(source: Path, job: JobName) -> Path:
    return source.with_name(f"{stem(source)}_{RESULT_NAMES[job]}.ome.tif")


def apply_and_save(stack: Stack, fit: Fit, options: ApplySettings, output: Path, progress: Progress | None) -> None:
    with saving(fit.empty_result(stack, options), fit, output, progress) as out:
        fit.fill(out, stack, options, progress)


def save(result: Stack, fit: Fit, output: Path, progress: Progress | None) -> None:
    """Write a result that has been computed already."""
    with saving(result, fit, output, progress) as out:
        copy(result.data, out, progress)


@contextmanager
def saving(result: Stack, fit: Fit, output: Path, progress: Progress | None) -> Iterator[Output]:
    """Yield the array to fill. It replaces what is at `output`, so `check_output` must have passed."""
    remove_leftovers(output)
    remove_leftovers(fit_path(output))
    with (
        atomic(fit_path(output)) as beside,
        writing(output, result.data.shape, result.data.dtype, result, overwrite=True, progress=progress) as out,
    ):
        fit.save(beside)
        yield out
