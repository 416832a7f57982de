"""The user's sections behind one interface, whatever their container and axis order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_pamreg.core.arrays import Array, Output
from napari_pamreg.core.axes import section_axis
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.naming import named
from napari_pamreg.core.stack import Stack

Sections = Stack | Array | Sequence[Stack | Array]
"""A stack or an array with an axis of sections, or a list of images of any sizes. Either may be lazy."""

MAX_SECTIONS = 20_000
MAX_SIDE = 500_000


@dataclass(frozen=True)
class Section:
    """One image of a series, read a window at a time."""

    data: Array
    axes: str  # of `data`
    along: str = ""  # the axis of `data` that counts the sections, if it holds several
    index: int = 0
    window: tuple[range, range] | None = None  # the rows and columns of `data` that it is cropped to
    levels: tuple["Section", ...] = ()  # its reduced copies, largest first

    @property
    def own_axes(self) -> str:
        return self.axes.replace(self.along, "")

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._spans
        return len(rows), len(columns)

    @property
    def _spans(self) -> tuple[range, range]:
        return self.window or (
            range(self.data.shape[self.axes.index("Y")]),
            range(self.data.shape[self.axes.index("X")]),
        )

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The lengths of all axes within the section but Y and X."""
        return tuple(self.data.shape[self.axes.index(a)] for a in self.own_axes if a not in "YX")

    @property
    def channels(self) -> int:
        return math.prod(self.channel_shape)

    @property
    def is_rgb(self) -> bool:
        return "S" in self.axes and self.channel_shape in ((3,), (4,))

    def cropped(self, low: np.ndarray, high: np.ndarray) -> "Section":
        """Return the part from one (y, x) up to another, without reading it."""
        return replace(self, window=(self._spans[0][low[0] : high[0]], self._spans[1][low[1] : high[1]]), levels=())

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """Return a window as (Y, X, channels)."""
        y, x = self._spans[0][rows], self._spans[1][columns]
        chosen = {
            self.along: self.index,
            "Y": slice(y.start, y.stop, rows.step),
            "X": slice(x.start, x.stop, columns.step),
        }
        window = np.asarray(self.data[tuple(chosen.get(axis, slice(None)) for axis in self.axes)])
        window = np.moveaxis(window, (self.own_axes.index("Y"), self.own_axes.index("X")), (0, 1))
        return window.reshape(*window.shape[:2], self.channels)


@dataclass(frozen=True)
class Series:
    """Sections, and the layout of the one array that holds them once they are aligned."""

    sections: tuple[Section, ...]
    axes: str
    along: str
    channel_shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return len(self.sections)

    def __getitem__(self, index: int) -> Section:
        return self.sections[index]

    @cached_property
    def shapes(self) -> np.ndarray:
        return np.array([section.shape for section in self.sections])

    def output_shape(self, canvas: tuple[int, int]) -> tuple[int, ...]:
        sizes, channels = {self.along: len(self), "Y": canvas[0], "X": canvas[1]}, iter(self.channel_shape)
        return tuple(sizes[axis] if axis in sizes else next(channels) for axis in self.axes)

    def alone(self, index: int) -> "Series":
        """Return one section in the same layout, less the axis of sections."""
        return Series((self[index],), self.axes.replace(self.along, ""), "", self.channel_shape, self.dtype)

    def check_channels(self) -> None:
        """Refuse sections that one array cannot hold. A grey one suits any others, and RGB suits RGBA."""
        count = math.prod(self.channel_shape)
        for index, section in enumerate(() if self._has_only_channels else self.sections):
            if section.channels not in (1, count) and not (self._has_alpha and section.is_rgb):
                raise PamregError(
                    f"Section {index} has {section.channels} channels and another has {count}, "
                    "so one array cannot hold them."
                )

    def write(self, out: Output, index: int, rows: slice, columns: slice, tile: np.ndarray) -> None:
        """Put a (Y, X, channels) tile of a section into an array of `output_shape`."""
        if self._has_alpha and tile.shape[2] < 4:
            colours = np.broadcast_to(tile, (*tile.shape[:2], 3))
            tile = np.dstack([colours, np.full(tile.shape[:2], self._opaque, self.dtype)])
        if self._has_only_channels and 1 < tile.shape[2] < self.channel_shape[0]:
            tile = np.pad(tile, ((0, 0), (0, 0), (0, self.channel_shape[0] - tile.shape[2])))
        tile = np.broadcast_to(tile, (*tile.shape[:2], math.prod(self.channel_shape)))
        tile = tile.reshape(*tile.shape[:2], *self.channel_shape).astype(self.dtype, copy=False)
        own, chosen = self.axes.replace(self.along, ""), {self.along: index, "Y": rows, "X": columns}
        key = tuple(chosen.get(axis, slice(None)) for axis in self.axes)
        out[key] = np.moveaxis(tile, (0, 1), (own.index("Y"), own.index("X")))

    @property
    def _has_only_channels(self) -> bool:
        """Staining rounds may differ in their number of channels. Those that a round lacks are 0."""
        return set(self.axes.replace(self.along, "")) == set("CYX")

    @property
    def _has_alpha(self) -> bool:
        return "S" in self.axes and self.channel_shape == (4,)

    @property
    def _opaque(self) -> int:
        return int(np.iinfo(self.dtype.name).max) if self.dtype.kind in "iu" else 1


def as_series(sections: Any, axes: str | None = None) -> Series:
    """Check the sections and their axes, without reading any pixels."""
    stack = named(sections, axes, "sections")
    is_list = isinstance(stack.data, list)
    along = stack.axes[0] if is_list else section_axis(stack.axes, stack.data.shape)
    count = len(stack.data) if is_list else stack.data.shape[stack.axes.index(along)] if along else 1
    if count > MAX_SECTIONS:
        raise PamregError(f"There are {count:,} sections, but the limit is {MAX_SECTIONS:,}.")
    if is_list:
        parts = tuple(Section(data, "YX" if len(data.shape) == 2 else stack.axes[1:]) for data in stack.data)
    else:
        parts = tuple(Section(stack.data, stack.axes, along, index) for index in range(count))
    if levels := _levels(stack, parts):
        parts = tuple(
            replace(part, levels=tuple(level for level in own if level.channel_shape == part.channel_shape))
            for part, own in zip(parts, levels, strict=True)
        )
    distinct = parts if is_list else parts[:1]
    widest = max(distinct, key=lambda part: (part.channels, len(part.axes)))
    dtype = np.result_type(*{part.data.dtype for part in parts}) if is_list else np.dtype(stack.data.dtype)
    if (side := max(max(part.shape) for part in distinct)) > MAX_SIDE:
        raise PamregError(f"A section is {side:,} pixels across, but the limit is {MAX_SIDE:,}.")
    return Series(parts, stack.axes, along, widest.channel_shape, dtype)


def _levels(stack: Stack, sections: Sequence[Section]) -> list[list[Section]]:
    """Return each section's share of the stack's pyramid, or else the pyramid of its own file."""
    along, files = sections[0].along, list(stack.parts.values())
    if stack.levels and not isinstance(stack.data, list):
        whole = [data for data in stack.levels if not along or data.shape[stack.axes.index(along)] == len(sections)]
        return [[replace(section, data=data) for data in whole] for section in sections]
    if len(files) != len(sections) or not any(file.levels for file in files):
        return []
    return [
        [Section(data, section.own_axes) for data in file.levels] if _is_laid_out_like(file, section) else []
        for section, file in zip(sections, files, strict=True)
    ]


def _is_laid_out_like(file: Stack, section: Section) -> bool:
    """A stack that was transposed or cropped still lists its files as they were."""
    if len(file.axes) != len(section.own_axes):
        return False
    places = [section.own_axes.index(letter) for letter in "YX"]
    return [(file.axes[at], file.data.shape[at]) for at in places] == list(zip("YX", section.shape, strict=True))
