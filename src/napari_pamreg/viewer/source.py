"""What a job needs to know of its layers, copied so that another thread never touches them."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from napari.layers import Image, Labels, Layer, Points

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Stacked
from napari_pamreg.core.naming import named
from napari_pamreg.core.stack import Stack, unnamed
from napari_pamreg.viewer.axes import file_of, named_axes
from napari_pamreg.viewer.edits import revision
from napari_pamreg.viewer.grid import Grid

LOOKS: dict[type[Layer], tuple[str, ...]] = {
    Image: ("colormap", "contrast_limits", "gamma", "interpolation2d"),
    Labels: ("colormap", "features"),
    Points: (
        "size",
        "symbol",
        "shown",
        "face_color",
        "border_color",
        "border_width",
        "border_width_is_relative",
        "features",
        "text",
    ),
}


@dataclass(frozen=True, eq=False)
class Source:
    """One layer, or several that are the sections of a series.

    Attributes
    ----------
    levels
        The pyramid, largest first. Several layers, and a folder of mixed sizes, give a list of images.
    axes
        A letter for each axis of the data, or None where nothing says.
    look
        The keywords that make another layer look the same.
    file
        What its file said, if this plugin read it.
    labels
        Whether it is a mask, where its kind of layer or the user says so.
    revisions
        For each layer, a number that rises when its pixels are changed in place.
    """

    layers: tuple[Layer, ...]
    name: str
    levels: tuple[Any, ...]
    axes: str | None
    grids: tuple[Grid, ...]
    look: dict[str, Any]
    file: Stack | None
    labels: bool | None = None
    revisions: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "revisions", tuple(map(revision, self.layers)))

    @classmethod
    def of(cls, layers: Sequence[Layer], axes: str | None = None) -> Self:
        """Take a snapshot."""
        first, grids = layers[0], tuple(map(Grid.of, layers))
        if len(layers) == 1:
            axes = axes or named_axes(first)
            labels = True if isinstance(first, Labels) else None
            return cls((first,), first.name, _levels_of(first), axes, grids, _look_of(layers), file_of(first), labels)
        if len({layer.ndim for layer in layers}) > 1:
            raise PamregError("The layers differ in their number of axes. Select one layer for each section.")
        own = max((named_axes(layer) or "" for layer in layers), key=len)
        images = [_levels_of(layer)[0] for layer in layers]
        axes = axes or (f"Z{own}" if own else None)
        return cls(tuple(layers), name_of(layers), (images,), axes, grids, _look_of(layers), None)

    @property
    def data(self) -> Any:
        return self.levels[0]

    @cached_property
    def stack(self) -> Stack:
        """The layers as a job's input, with the pixel size that they have now."""
        if len(self.layers) > 1:
            parts = [Source.of([layer]).stack for layer in self.layers]
            stack = named(parts, self.axes, "sections")
            return replace(stack, parts=dict(zip(self.parts, parts, strict=True)), names=self.parts)
        stack = Stack(self.data, self.axes) if self.axes else self._guess
        sizes = self.grid().micrometres().items() if len(stack.axes) >= self.grid().ndim else ()
        spacing = {stack.axes[axis]: size for axis, size in sizes if stack.axes[axis] not in "TC"}
        file = self.file or stack
        channels = file.channels if "C" in stack.axes else ()
        known: dict[str, Any] = {"spacing": spacing, "channels": channels, "interval": self._interval or file.interval}
        return replace(file, data=self.data, levels=self.levels[1:], axes=stack.axes, guessed=stack.guessed, **known)

    @property
    def _interval(self) -> float | None:
        """The seconds between frames, if one of the layer's axes is in a unit of time."""
        steps = zip(self.grid().scale, self.grid().units, strict=True)
        return next((abs(float(step.m_as("s"))) for size, unit in steps if (step := size * unit).check("[time]")), None)

    @property
    def _guess(self) -> Stack:
        shown = self.layers[0].metadata.get("axes", "")
        return Stack(self.data, shown, guessed=True) if len(shown) == self.layers[0].ndim else unnamed(self.data)

    @property
    def parts(self) -> tuple[str, ...]:
        """The name of each section, where they are files or layers."""
        if len(self.layers) > 1:
            return tuple(layer.name for layer in self.layers)
        return tuple(self.file.parts) if self.file else ()

    @property
    def kind(self) -> type[Layer]:
        return _kind_of(self.layers[0])

    @property
    def is_lazy(self) -> bool:
        return not all(type(image) is np.ndarray for image in self._images)

    def grid(self, reference: int = 0) -> Grid:
        """Return the grid of the whole. Several layers take that of the reference section."""
        return self.grids[0] if len(self.layers) == 1 else self.grids[reference].stacked()

    def has_pixels_of(self, other: "Source") -> bool:
        """Whether the other is of the same arrays, though they may have been edited since."""
        return self.axes == other.axes and list(map(id, self._images)) == list(map(id, other._images))

    def is_unedited_since(self, other: "Source") -> bool:
        return self.has_pixels_of(other) and self.revisions == other.revisions

    def is_like(self, other: "Source") -> bool:
        """Whether the other is a snapshot of the same layers, with the same pixels in the same place."""
        return (self.layers, self.grids) == (other.layers, other.grids) and self.is_unedited_since(other)

    @property
    def _images(self) -> list[Any]:
        return self.data if isinstance(self.data, list) else [self.data]


def name_of(layers: Sequence[Layer]) -> str:
    return layers[0].name if len(layers) == 1 else f"{layers[0].name} to {layers[-1].name}"


def _kind_of(layer: Layer) -> type[Layer]:
    return next(kind for kind in LOOKS if isinstance(layer, kind))


def _levels_of(layer: Any) -> tuple[Any, ...]:
    if isinstance(layer, Points):
        return (layer.data.copy(),)
    stack = file_of(layer)
    is_padded = (
        stack
        and isinstance(layer.data[0] if layer.multiscale else layer.data, Stacked)
        and isinstance(stack.data, list)
    )
    if stack and is_padded and stack.axes == layer.metadata.get("axes"):
        return (stack.data,)
    return tuple(layer.data) if layer.multiscale else (layer.data,)


def _look_of(layers: Sequence[Any]) -> dict[str, Any]:
    first, kind = layers[0], _kind_of(layers[0])
    look = {name: getattr(first, name) for name in (*LOOKS[kind], "opacity", "blending")}
    if kind is Image:
        limits = np.array([layer.contrast_limits for layer in layers], float)
        return look | {"contrast_limits": (limits.min(), limits.max())}
    return deepcopy(look | ({"text": first.text.model_dump()} if kind is Points else {}))
