"""Arrays to hold results: in memory if they are modest, and otherwise in a temporary zarr."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.limits import byte_count, size_text
from napari_pamreg.io.pyramid import pyramid
from napari_pamreg.viewer.source import Source

LARGEST_IN_MEMORY = 2**30  # bytes
LARGEST_LAZY_IN_MEMORY = 2**27  # of a lazy source's result, whose owner has not spent memory on it
LARGEST_SINGLE_LEVEL = 8192  # pixels across; napari is slow to draw more without a pyramid
TILE = 1024


def applied(fit: Fit, source: Source, options: ApplySettings, progress: Progress, **chunks: int) -> Stack:
    """Return the source with the fit applied, and with a pyramid if it has one or needs one."""
    result = fit.empty_result(source.stack, options)
    out = empty(result.data.shape, result.data.dtype, result.axes, source.is_lazy, chunks)
    fit.fill(out, source.stack, options, progress)
    level = partial(empty, dtype=out.dtype, axes=result.axes, lazy=True)
    levels = pyramid(
        out, result.axes, level, count=len(source.levels), large=LARGEST_SINGLE_LEVEL + 1, progress=progress
    )
    return replace(result, data=out, levels=tuple(levels[1:]))


def empty(
    shape: Sequence[int], dtype: DTypeLike, axes: str, lazy: bool, chunks: Mapping[str, int] | None = None
) -> Any:
    """Return an array to fill. On disk a chunk is one tile of one plane, but for the sizes given by letter."""
    size = byte_count(shape, dtype)
    if size <= (LARGEST_LAZY_IN_MEMORY if lazy else LARGEST_IN_MEMORY):
        return np.empty(shape, dtype)
    if (free := shutil.disk_usage(tempfile.gettempdir()).free) < size:
        raise PamregError(
            f"The result needs {size_text(size)}, but the disk of temporary files has {size_text(free)} "
            "free. Use the Batch widget to write it to another disk."
        )
    return on_disk(shape, dtype, axes, chunks)


def on_disk(shape: Sequence[int], dtype: DTypeLike, axes: str, chunks: Mapping[str, int] | None = None) -> Any:
    """Return a temporary array, which takes room only as it is written."""
    sizes = {"Y": TILE, "X": TILE, "S": 4, **(chunks or {})}
    store = zarr.storage.LocalStore(tempfile.mkdtemp(prefix="napari-pamreg-"))
    weakref.finalize(store, shutil.rmtree, store.root, ignore_errors=True)
    chunk = tuple(min(length, sizes.get(letter, 1)) for letter, length in zip(axes, shape, strict=True))
    return zarr.create_array(store, shape=tuple(shape), dtype=np.dtype(dtype), chunks=chunk, compressors=None)
