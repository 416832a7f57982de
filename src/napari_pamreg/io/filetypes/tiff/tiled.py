"""Writing OME-TIFF as slide viewers expect it: compressed tiles, with each plane's pyramid in its SubIFDs."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffWriter

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, extent, slices, transposed
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes.tiff import writing
from napari_pamreg.io.filetypes.tiff.packing import Packer
from napari_pamreg.io.flat import FlatOutput
from napari_pamreg.io.lazy import THREADS
from napari_pamreg.io.paths import Compression
from napari_pamreg.io.pyramid import LARGE, SMALL, level_shapes
from napari_pamreg.io.standard import standard_letters, standardised


def is_wanted(stack: Stack, compression: Compression) -> bool:
    """Tell whether a TIFF is written this way: on request, or because its planes are large and not mere strips."""
    fits = writing.stored_type(stack).name in writing.OME_TYPES
    if compression == "auto":
        sides = [size for letter, size in zip(stack.axes, stack.data.shape, strict=True) if letter in "YX"]
        return fits and "A" not in stack.axes and max(sides, default=0) >= LARGE and min(sides) > SMALL
    if compression != "none" and not fits:
        raise PamregError(f"A compressed TIFF cannot hold {stack.data.dtype} values. Write an .ome.zarr.")
    return compression != "none"


@contextmanager
def create(path: Path, stack: Stack, compression: Compression, progress: Progress | None) -> Iterator[Output]:
    """tifffile lays out a file of empty tiles. Once the real ones have been added, it is told where they lie."""
    if compression == "jpeg":  # which has no lookup tables
        stack = replace(stack, colormap=None)
    stored, dtype = standardised(stack, writing.ORDER), writing.stored_type(stack)
    y = stored.axes.index("Y")
    path.touch()
    with path.open("r+b") as file, ThreadPoolExecutor(THREADS) as pool:
        packer = Packer(file, pool, dtype, compression == "jpeg", max(stored.data.shape[y : y + 2]))
        levels: list[Level] = []
        for shape in reversed(level_shapes(stored.data.shape, stored.axes)):
            scratch = path.with_name(f".level-{len(levels)}")
            levels.insert(0, Level(shape, dtype, y, packer, scratch, *levels[:1]))
        first: dict[str, Any] = writing.ome(stored, stack.axes) | {"subifds": len(levels) - 1}
        big = levels[0].nbytes > writing.LARGEST_CLASSIC // 2  # with a pyramid, and noise that grows
        with TiffWriter(file, bigtiff=big, ome=first.pop("ome")) as empty:
            for level in levels:
                own: dict[str, Any] = first if level is levels[0] else {"subfiletype": 1, "metadata": None}
                tiles = itertools.repeat(b"", level.is_written.size)
                empty.write(tiles, shape=level.shape, **writing.colours(stored), **packer.options, **own)
        yield transposed(levels[0], [stored.axes.index(a) for a in standard_letters(stack.axes, writing.ORDER)])
        for level in levels:
            level.finish(progress)
        packer.wait()
    _note_spans(path, levels)


class Level(LazyArray):
    """One level of a pyramid, which passes every second pixel on to the next.

    Whole tiles are compressed as they come. Any other piece makes its tiles loose: they lie in a scratch file until
    the end. `y` is the axis of rows, which X and any colours follow.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, y: int, packer: Packer, scratch: Path, half: Output | None = None
    ) -> None:
        super().__init__(shape, dtype)
        self._y, self._packer, self._scratch, self._half = y, packer, scratch, half
        grid = (*shape[:y], *(-(-side // packer.tile) for side in shape[y : y + 2]))
        self.spans = np.zeros((*grid, 2), np.int64)
        self.is_written, self._is_loose = np.zeros(grid, bool), np.zeros(grid, bool)

    def read(self, box: Box) -> np.ndarray:
        return self._loosened(box).read(box)

    def write(self, box: Box, values: np.ndarray) -> None:
        tiles, y, side = self._tiles_under(box), self._y, self._packer.tile
        if box != self._box_of(tiles) or self.is_written[slices(tiles)].any():
            self._loosened(box).write(box, values)
            return
        self.is_written[slices(tiles)], self._is_loose[slices(tiles)] = True, False
        for *plane, row, column in np.ndindex(*map(len, tiles)):
            tile = values[*plane, row * side : (row + 1) * side, column * side : (column + 1) * side]
            self._packer.add(np.atleast_3d(tile).copy(), self.spans[slices(tiles)][*plane, row, column])
        if self._half is not None:
            halved = (range(pixels.start // 2, -(-pixels.stop // 2)) for pixels in box[y : y + 2])
            self._half[slices((*box[:y], *halved))] = values[(slice(None),) * y + (slice(None, None, 2),) * 2]

    def finish(self, progress: Progress | None) -> None:
        """Write the tiles that are loose, and those that were never filled."""
        self.is_written &= ~self._is_loose
        missing = np.argwhere(~self.is_written).tolist()
        for tile in tracked(missing, progress, "Compressing") if missing else ():
            box = self._box_of(tuple(range(at, at + 1) for at in tile))
            self.write(box, self._stage.read(box))
        self._scratch.unlink(missing_ok=True)

    def _loosened(self, box: Box) -> FlatOutput:
        """Return the scratch file, with the tiles under the box brought into it."""
        under = slices(tiles := self._tiles_under(box))
        for index in np.argwhere(self.is_written[under] & ~self._is_loose[under]):
            tile = [indices[at] for indices, at in zip(tiles, index, strict=True)]
            own = self._box_of(tuple(range(at, at + 1) for at in tile))
            pixels = self._packer.read(self.spans[*tile])[: len(own[self._y]), : len(own[self._y + 1])]
            self._stage.write(own, pixels.reshape(extent(own)))
        self._is_loose[under] = True
        return self._stage

    @cached_property
    def _stage(self) -> FlatOutput:
        return FlatOutput.created(self._scratch, self.shape, self.dtype)

    def _tiles_under(self, box: Box) -> Box:
        y, side = self._y, self._packer.tile
        return (*box[:y], *(range(pixels[0] // side, pixels[-1] // side + 1) for pixels in box[y : y + 2]))

    def _box_of(self, tiles: Box) -> Box:
        y, side = self._y, self._packer.tile
        plane = (range(self.shape[axis])[tiles[axis].start * side : tiles[axis].stop * side] for axis in (y, y + 1))
        return (*tiles[:y], *plane, *map(range, self.shape[y + 2 :]))


def _note_spans(path: Path, levels: list[Level]) -> None:
    with TiffFile(path, mode="r+", is_ome=False) as file:
        kind = "Q" if file.is_bigtiff else "I"
        for plane, page in zip(np.ndindex(levels[0].spans.shape[:-3]), file.pages, strict=True):
            for level, own in zip(levels, [page, *(page.pages or ())], strict=True):
                (offsets, lengths), tags = level.spans[plane].reshape(-1, 2).T.tolist(), own.aspage().tags
                tags["TileOffsets"].overwrite(offsets, dtype=kind)
                tags["TileByteCounts"].overwrite(lengths, dtype=kind)
