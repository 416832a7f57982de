"""The volume as a lazy array, each plane of which is made from its section, or its neighbours, when it is read."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.core.sections.series import Section, Series
from napari_pamreg.core.sections.volume.evening import Tone


class Outline(NamedTuple):
    """A small mask of a section's tissue, packed so that thousands fit into memory."""

    bits: np.ndarray
    width: int

    @classmethod
    def of(cls, mask: np.ndarray) -> "Outline":
        return cls(np.packbits(mask, axis=1), mask.shape[1])

    def at(self, rows: range, columns: range, shape: tuple[int, int]) -> np.ndarray:
        """Return it at some pixels of an image of that shape, with its steps smoothed."""
        cover = np.unpackbits(self.bits, axis=1, count=self.width).astype(np.float32)
        for wanted, length in zip((columns, rows), shape[::-1], strict=True):
            cover = cover.T
            places = ((np.array(wanted) + 0.5) * len(cover) / length - 0.5).clip(0, len(cover) - 1)
            low, share = places.astype(int), (places % 1).astype(np.float32)[:, None]
            cover = (1 - share) * cover[low] + share * cover[np.minimum(low + 1, len(cover) - 1)]
        return cover >= 0.5


class Plane(NamedTuple):
    """A section in the volume."""

    number: int
    section: Section
    tone: Tone | None = None
    outline: Outline | None = None

    def read(self, rows: range, columns: range, blank: np.ndarray) -> np.ndarray:
        values = self.section.read(*slices((rows, columns)))
        if not (self.tone or self.outline):
            return values
        channels = np.moveaxis(values, -1, 0).copy()  # NumPy is slow over a short last axis
        if self.tone:
            colours = channels[: 3 if self.section.is_rgb else None]
            floats = np.moveaxis(colours.astype(np.result_type(values.dtype, np.float32)), 0, -1)
            colours[...] = cast(np.moveaxis(self.tone.applied(floats), -1, 0), values.dtype)
        if self.outline:
            channels = np.where(self.outline.at(rows, columns, self.section.shape), channels, blank[:, None, None])
        return np.moveaxis(channels, 0, -1)


class Volume(LazyArray):
    def __init__(self, series: Series, planes: Sequence[Plane], count: int, gaps: str, blank: np.ndarray) -> None:
        """`planes` are in order, and `blank` has the value of each channel where there is nothing."""
        shape = list(series.output_shape(series[0].shape))
        shape[series.axes.index(series.along)] = count
        super().__init__(shape, series.dtype)
        self.series, self.planes, self.gaps, self.blank = series, planes, gaps, blank

    def read(self, box: Box) -> np.ndarray:
        wanted, series = dict(zip(self.series.axes, box, strict=True)), self.series
        channels = [letter for letter in series.axes if letter not in series.along + "YX"]
        values = np.stack([self._plane(number, wanted["Y"], wanted["X"]) for number in wanted[series.along]])
        values = values.reshape(*values.shape[:3], *series.channel_shape)
        values = values[(slice(None),) * 3 + slices(tuple(wanted[letter] for letter in channels))]
        return values.transpose([[series.along, "Y", "X", *channels].index(letter) for letter in series.axes])

    def _plane(self, number: int, rows: range, columns: range) -> np.ndarray:
        after = bisect.bisect_left(self.planes, number, key=lambda plane: plane.number)
        below, above = self.planes[max(after - 1, 0)], self.planes[min(after, len(self.planes) - 1)]
        if above.number == number:
            return above.read(rows, columns, self.blank)
        if self.gaps == "blank":
            return np.broadcast_to(self.blank, (len(rows), len(columns), len(self.blank)))
        if self.gaps == "nearest" or above is below:
            return min(below, above, key=lambda plane: abs(plane.number - number)).read(rows, columns, self.blank)
        share, floats = (number - below.number) / (above.number - below.number), np.result_type(self.dtype, np.float32)
        first, second = (plane.read(rows, columns, self.blank).astype(floats) for plane in (below, above))
        return cast(first + share * (second - first), self.dtype)
