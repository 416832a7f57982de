"""Writing OME-TIFF as slide viewers expect it: compressed tiles, with each plane's pyramid in its SubIFDs."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffWriter

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes.tiff import writing
from napari_pamreg.io.flat import FlatOutput
from napari_pamreg.io.lazy import THREADS
from napari_pamreg.io.limits import byte_count
from napari_pamreg.io.paths import Compression
from napari_pamreg.io.pyramid import LARGE, SMALL, pyramid
from napari_pamreg.io.standard import standardised

TILE = 512  # pixels across, as QuPath writes them
RUN = 16 * TILE  # pixels of a row of tiles that are read at a time
BUFFER = 2**24  # bytes of tiles that wait to be compressed
DEFLATE_LEVEL = 1  # the quickest; the usual level makes a slide only 1% smaller
JPEG_QUALITY = 90  # of 100; at least that of most scanners, so that little more is lost


def is_wanted(stack: Stack, compression: Compression) -> bool:
    """Tell whether a TIFF is written this way: on request, or because its planes are large and not mere strips."""
    fits = writing.stored_type(stack).name in writing.OME_TYPES
    if compression == "auto":
        sides = [size for letter, size in zip(stack.axes, stack.data.shape, strict=True) if letter in "YX"]
        return fits and "A" not in stack.axes and max(sides, default=0) >= LARGE and min(sides) > SMALL
    if compression != "none" and not fits:
        raise PamregError(f"A compressed TIFF cannot hold {stack.data.dtype} values. Write an .ome.zarr.")
    return compression != "none"


def save(path: Path, stack: Stack, compression: Compression, progress: Progress | None) -> None:
    if compression == "jpeg":  # which has no lookup tables
        stack = replace(stack, colormap=None)
    stored, dtype = standardised(stack, writing.ORDER), writing.stored_type(stack)
    scratch: list[Path] = []

    def empty(shape: tuple[int, ...]) -> FlatOutput:
        scratch.append(path.with_name(f".level-{len(scratch)}"))
        return FlatOutput.created(scratch[-1], shape, dtype)

    levels = pyramid(stored.data, stored.axes, empty, progress=progress)
    options: dict[str, Any] = {**writing.colours(stored), "tile": (TILE, TILE), "dtype": dtype}
    if compression == "jpeg":
        options |= {"compression": "jpeg", "compressionargs": {"level": JPEG_QUALITY}}
    else:  # Bio-Formats undoes the predictor only for integers
        options |= {"compression": "zlib", "compressionargs": {"level": DEFLATE_LEVEL}, "predictor": dtype.kind != "f"}
    first: dict[str, Any] = writing.ome(stored, stack.axes) | {"subifds": len(levels) - 1}
    big = byte_count(stored.data.shape, dtype) > writing.LARGEST_CLASSIC // 2  # with a pyramid, and noise that grows
    with TiffWriter(path, bigtiff=big, ome=first.pop("ome")) as file:
        for level in levels:
            own = first if level is levels[0] else {"subfiletype": 1, "metadata": None}
            tiles = _tiles(level, stored.axes.index("Y"), dtype, progress)
            file.write(tiles, shape=level.shape, maxworkers=THREADS, buffersize=BUFFER, **options, **own)
    for each in scratch:
        each.unlink()


def _tiles(data: Array, y: int, dtype: np.dtype, progress: Progress | None) -> Iterator[np.ndarray]:
    """Yield the tiles of each plane, row by row."""
    starts = [*map(range, data.shape[:y]), range(0, data.shape[y], TILE), range(0, data.shape[y + 1], RUN)]
    for *plane, top, left in tracked(list(itertools.product(*starts)), progress, "Compressing"):
        run = np.asarray(data[*plane, top : top + TILE, left : left + RUN], dtype)
        yield from (run[:, start : start + TILE] for start in range(0, run.shape[1], TILE))
