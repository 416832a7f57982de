"""The user's sections behind one interface, whatever their container and axis order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_pamreg.core.arrays import Array, Output, as_image
from napari_pamreg.core.errors import PamregError

Sections = Array | Sequence[Array]
"""An array with an axis of sections, or a list of images of any sizes. Either may be lazy."""

MAX_SECTIONS = 20_000
MAX_SIDE = 500_000
MAX_TRAILING_CHANNELS = 8  # a last axis this short holds channels, not columns


@dataclass(frozen=True)
class Section:
    """One image of a series, read a window at a time."""

    data: Array
    axes: str  # of `data`
    along: str = ""  # the axis of `data` that counts the sections, if it holds several
    index: int = 0

    @property
    def own_axes(self) -> str:
        return self.axes.replace(self.along, "")

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape[self.axes.index("Y")], self.data.shape[self.axes.index("X")]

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

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """Return a window as (Y, X, channels)."""
        chosen = {self.along: self.index, "Y": rows, "X": columns}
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

    @property
    def shapes(self) -> np.ndarray:
        return np.array([section.shape for section in self.sections])

    def output_shape(self, canvas: tuple[int, int]) -> tuple[int, ...]:
        sizes, channels = {self.along: len(self), "Y": canvas[0], "X": canvas[1]}, iter(self.channel_shape)
        return tuple(sizes[axis] if axis in sizes else next(channels) for axis in self.axes)

    def alone(self, index: int) -> "Series":
        """Return one section in the same layout, less the axis of sections."""
        return Series((self[index],), self.axes.replace(self.along, ""), "", self.channel_shape, self.dtype)

    def write(self, out: Output, index: int, rows: slice, columns: slice, tile: np.ndarray) -> None:
        """Put a (Y, X, channels) tile of a section into an array of `output_shape`."""
        tile = np.broadcast_to(tile, (*tile.shape[:2], math.prod(self.channel_shape)))
        tile = tile.reshape(*tile.shape[:2], *self.channel_shape).astype(self.dtype, copy=False)
        own, chosen = self.axes.replace(self.along, ""), {self.along: index, "Y": rows, "X": columns}
        key = tuple(chosen.get(axis, slice(None)) for axis in self.axes)
        out[key] = np.moveaxis(tile, (0, 1), (own.index("Y"), own.index("X")))


def as_series(sections: Any, axes: str | None = None) -> Series:
    """Check the sections and their axes, without reading any pixels."""
    axes = axes.upper() if axes else None
    series = _from_list(sections, axes) if isinstance(sections, list | tuple) else _from_array(sections, axes)
    if (side := series.shapes.max()) > MAX_SIDE:
        raise PamregError(f"A section is {side:,} pixels across, but the limit is {MAX_SIDE:,}.")
    return series


def _from_array(sections: Any, axes: str | None) -> Series:
    data = as_image(sections, "The stack")
    shape = tuple(data.shape)
    if axes is None and len(shape) == 3 and shape[-1] in (3, 4):
        raise PamregError(f"Shape {shape} looks like one RGB image. Give several sections, or name the axes.")
    axes = axes or ("YX" if len(shape) == 2 else "Z" + _guess_axes(shape[1:], "Each section"))
    _check_axes(axes, shape, "the stack")
    others = [axis for axis in axes if axis not in "YXS"]
    # Z counts the sections. Failing that any other axis does, channels last, so that those can be aligned too.
    along = min(others, key=lambda a: (shape[axes.index(a)] == 1, a != "Z", a == "C"), default="")
    count = _checked_count(shape[axes.index(along)] if along else 1)
    parts = tuple(Section(data, axes, along, index) for index in range(count))
    return Series(parts, axes, along, parts[0].channel_shape, np.dtype(data.dtype))


def _from_list(images: Sequence[Any], axes: str | None) -> Series:
    _checked_count(len(images))
    along = axes[0] if axes and axes[0] not in "YXCS" else "Z"
    parts = []
    for index, image in enumerate(images):
        data = as_image(image, f"Section {index}")
        if axes is None or len(data.shape) == 2:
            own = _guess_axes(tuple(data.shape), f"Section {index}")
        else:
            own = axes.removeprefix(along)
        _check_axes(own, tuple(data.shape), f"section {index}")
        parts.append(Section(data, own))
    widest = max(parts, key=lambda part: (part.channels, len(part.axes)))
    if along in widest.axes:
        raise PamregError(f"In a list of sections {along} must be the first axis, but the axes are {axes}.")
    dtype = np.result_type(*{part.data.dtype for part in parts})
    return Series(tuple(parts), along + widest.axes, along, widest.channel_shape, dtype)


def _guess_axes(shape: tuple[int, ...], name: str) -> str:
    if len(shape) == 2:
        return "YX"
    if len(shape) > 3:
        raise PamregError(f"{name} has shape {shape}. Name the axes, as in axes='ZTCYX'.")
    if shape[-1] in (3, 4):
        return "YXS"
    return "YXC" if shape[-1] <= MAX_TRAILING_CHANNELS else "CYX"


def _check_axes(axes: str, shape: tuple[int, ...], name: str) -> None:
    if len(axes) != len(shape):
        raise PamregError(f"The axes {axes} do not fit {name}, which has shape {shape}.")
    if len(set(axes)) != len(axes) or not {"Y", "X"} <= set(axes) or not axes.isalpha():
        raise PamregError(f"The axes {axes} must be distinct letters that include Y and X.")


def _checked_count(count: int) -> int:
    if not count:
        raise PamregError("There are no sections.")
    if count > MAX_SECTIONS:
        raise PamregError(f"There are {count:,} sections, but the limit is {MAX_SECTIONS:,}.")
    return count
