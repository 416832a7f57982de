"""An aligned stack that is drawn only where it is looked at, from the level of its source that suits the zoom."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from napari_pamreg.core.lazy import Box, LazyArray, Part, extent, slices
from napari_pamreg.core.sections.apply.render import TILE, background
from napari_pamreg.core.sections.apply.tile import draw_tile
from napari_pamreg.core.sections.series import Section, Series
from napari_pamreg.core.sections.transforms import resizing
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.viewer.pyramids import QUICK_SIDE, Pyramids, level_for

SMALLEST_SIDE = 512  # pixels, at most; napari draws the last level of every section that it shows, as its icon
REDUCED_TILE = 512  # pixels across; the full level has the tiles of `fit.apply`, and so its very pixels
KEPT_PIXELS = 2**24  # of a level's latest tiles: a few screens


@dataclass(frozen=True, eq=False)
class Placed:
    """Sections with their levels, and where they lie on a canvas."""

    series: Series
    levels: list[list[Section]]
    warps: list[Warp]
    origin: tuple[int, int]
    shape: tuple[int, int]
    labels: bool
    pyramids: Pyramids  # held, so that the next fit finds the levels made

    def pyramid(self, least: int) -> list["Level"]:
        """Return the canvas and its halvings: `least` levels, or more if it is large."""
        side = max(self.shape)
        needed = 1 + math.ceil(math.log2(side / SMALLEST_SIDE)) if least > 1 or side > QUICK_SIDE else 1
        return [Level(self, 2**halvings) for halvings in range(min(max(least, needed), side.bit_length()))]


class Level(LazyArray):
    """The canvas at every `step`th pixel."""

    def __init__(self, placed: Placed, step: int) -> None:
        height, width = (-(-side // step) for side in placed.shape)
        super().__init__(placed.series.output_shape((height, width)), placed.series.dtype)
        self.placed, self.axes, self._plane = placed, placed.series.axes, (height, width)
        self._step, self._tile = step, TILE if step == 1 else REDUCED_TILE
        self._kept = lru_cache(KEPT_PIXELS // self._tile**2)(self._draw)
        self._seen = lru_cache(None)(self._see)

    def read(self, box: Box) -> np.ndarray:
        wanted, values = dict(zip(self.axes, box, strict=True)), np.empty(extent(box), self.dtype)
        along, own = self.placed.series.along, self.axes.replace(self.placed.series.along, "")
        is_line = 1 in (len(wanted["Y"]), len(wanted["X"]))  # as in a side view, for which whole tiles would be a waste
        cuts = (self._cut(wanted[letter], side, is_line) for letter, side in zip("YX", self._plane, strict=True))
        for (at, index), (rows, down, y), (columns, across, x) in itertools.product(enumerate(wanted[along]), *cuts):
            narrows = "C" in own and self.placed.series[index].channel_shape == self.placed.series.channel_shape
            channels = wanted["C"] if narrows else None
            tile = (self._draw if is_line else self._kept)(index, rows, columns, channels)
            taken = dict(zip(self.axes, slices(box), strict=True)) | {"Y": down, "X": across}
            taken |= {"C": slice(None)} if narrows else {}
            put = {along: at, "Y": y, "X": x}
            values[tuple(put.get(letter, slice(None)) for letter in self.axes)] = tile[tuple(map(taken.get, own))]
        return values

    def _cut(self, wanted: range, side: int, exactly: bool) -> Iterator[tuple[range, slice, slice]]:
        """For each tile along one axis, yield what to draw, what to take of that, and where it goes."""
        done = 0
        while done < len(wanted):
            start = wanted[done] // self._tile * self._tile
            part = range(wanted[done], min(wanted[-1] + 1, start + self._tile), wanted.step)
            drawn = range(part[0], part[-1] + 1) if exactly else range(start, min(start + self._tile, side))
            taken = slice(part.start - drawn.start, part.stop - drawn.start, part.step)
            yield drawn, taken, slice(done, done + len(part))
            done += len(part)

    def _draw(self, index: int, rows: range, columns: range, channels: range | None) -> np.ndarray:
        """Return part of one section, with the result's other axes."""
        section, warp, fill = self._seen(index, channels)
        spacing = np.divide(self.placed.shape, self._plane)  # as napari takes it, and not quite the step
        y, x = (
            (np.array(indices) + 0.5) * spacing[axis] - 0.5 + self.placed.origin[axis]
            for axis, indices in enumerate((rows, columns))
        )
        alone = self.placed.series.alone(index)
        alone = replace(alone, channel_shape=section.channel_shape) if channels else alone
        out = np.empty(alone.output_shape((len(y), len(x))), self.dtype)
        alone.write(out, 0, slice(None), slice(None), draw_tile(section, warp, y, x, fill, self.placed.labels))
        return out

    def _see(self, index: int, channels: range | None) -> tuple[Section, Warp, np.ndarray]:
        """Return the level of a section to draw from, its warp, and what surrounds it."""
        warp = self.placed.warps[index]
        wanted = np.sqrt(abs(np.linalg.det(warp.matrix[:2, :2]))) / self._step
        section, zoom = level_for(self.placed.levels[index], wanted if self._step > 1 else np.inf)
        if channels:
            key = [slices((channels,))[0] if letter == "C" else slice(None) for letter in section.axes]
            section = replace(section, data=Part(section.data, key))
        warp = Warp(warp.matrix @ resizing(1 / zoom), warp.field, warp.pieces and warp.pieces.resized(zoom))
        return section, warp, background(section, self.placed.labels)
