"""Where each section lies in the viewer, and layers that lie on one."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels, Layer

from napari_pamreg.core.axes import plane_last
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.labels import is_mask
from napari_pamreg.core.lazy import Stacked
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.transfer.geojson import GeoJson
from napari_pamreg.core.sections.transfer.images import Drawing, merged
from napari_pamreg.core.sections.transfer.routes import Routes, in_fitted_order
from napari_pamreg.core.sections.transforms import translation
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.pyramid import pyramid
from napari_pamreg.viewer import scratch
from napari_pamreg.viewer.annotations import Mark, marks_of
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.reader import LayerData, each_channel
from napari_pamreg.viewer.sections import series_of
from napari_pamreg.viewer.source import Source

MOST_SHAPES = 5000  # that a file's result shows; napari takes some seconds to draw so many
MOST_LAYERS = 128  # above the largest panels of markers, and below a long series that was chosen by mistake
STROKE = 1 / 300  # of a section's side: the width of outlines, and a third of the size of points
CHANNEL_COLOURS = ("blue", "green", "red", "magenta", "cyan", "yellow")  # blue first, as DAPI usually is

Index = int | None
"""A section, or None for the canvas."""


class Arrival(NamedTuple):
    layers: list[LayerData]
    remarks: list[str]


@dataclass(frozen=True, eq=False)
class Stains:
    """A fitted source in the viewer. It touches no layer, so another thread may use it."""

    source: Source
    fit: SectionFit

    @cached_property
    def routes(self) -> Routes:
        return Routes.of(self.fit, self.source.stack)

    @cached_property
    def order(self) -> list[int]:
        """Where the viewer has each section. A fit that was loaded may have the same files in another order."""
        shown, fitted = self.source.stack.names, in_fitted_order(self.fit, self.source.stack).names
        return list(range(len(self.fit))) if shown == fitted else list(map(shown.index, fitted))

    def home(self, index: Index) -> tuple[Grid, list[int]]:
        """Return the grid for what lies on a section, and the coordinates on it that come before y and x."""
        if index is None:
            grid, position = self.home(self.fit.reference)
            return grid.plane(position, translation(self.routes.area.origin)), []
        if len(self.source.layers) > 1:
            return self.source.grids[self.order[index]].plane(), []
        grid = self.source.grid()
        return grid, [self.order[index] * (axis == self.along) for axis in range(grid.ndim - 2)]

    def merged(self, end: Index) -> Drawing:
        return merged(self.routes, in_fitted_order(self.fit, self.source.stack), end)

    def each_stain(self, end: Index, progress: Progress) -> Arrival:
        """Return a layer for each brightfield stain, or for each channel of each round, that shows on every section."""
        drawing, layers = self.merged(end), []
        if (count := len(drawing.empty.channels)) > MOST_LAYERS:
            raise PamregError(f"That would add {count} layers, but the limit is {MOST_LAYERS}. Save them merged.")
        stains = each_channel(drawn(drawing, self.source, progress))
        for stain, name, colour in zip(stains, drawing.empty.channels, itertools.cycle(CHANNEL_COLOURS)):
            look = {} if "S" in stain.axes else {"colormap": colour, "blending": "additive"}
            layers.append(self.image_layer(stain, end, Image, {"name": name, **look}, is_flat=True))
        return Arrival(layers, drawing.remarks)

    def image_layer(
        self, image: Stack, index: Index, kind: type[Layer], options: dict[str, Any], is_flat: bool = False
    ) -> LayerData:
        """Lay an image over a section, at whatever resolution it has. A flat one shows wherever the slider is."""
        grid, position = self.home(index)
        own = image.axes.index("Y")  # its axes before the plane
        if is_flat or self.along or own >= len(position):
            grid, position = grid.plane(position), [0] * own
            for _ in range(own):
                grid = grid.stacked()
        ones = (1,) * (len(position) - own)
        levels = [_under(level, ones) for level in (image.data, *image.levels)]
        zoom = np.divide(self.routes.rectangle(index).shape, image.data.shape[own : own + 2])
        grid = replace(grid.shifted([*position, *(zoom - 1) / 2]), scale=grid.scale * [*[1] * len(position), *zoom])
        grid = replace(grid, axis_labels=(*grid.axis_labels[: len(ones)], *image.axes[:own], *grid.axis_labels[-2:]))
        options = {**options, **grid.options(), "multiscale": len(levels) > 1, "metadata": {"transferred": image}}
        options |= {"rgb": "S" in image.axes} if kind is Image else {}
        return levels if len(levels) > 1 else levels[0], options, kind.__name__.lower()

    def file_layers(self, data: GeoJson | np.ndarray | Stack, index: Index, name: str) -> Arrival:
        """Show a file's objects, points or image on a section."""
        stroke, name = STROKE * max(self.routes.rectangle(index).shape), self.named_on(name, index)
        if isinstance(data, Stack):
            image = data.transposed(plane_last(data.axes))
            is_labels = image.data.dtype.kind != "f" and "S" not in image.axes and is_mask(image) == "yes"
            return Arrival([self.image_layer(image, index, Labels if is_labels else Image, {"name": name})], [])
        dots = {"size": 3 * stroke, "border_color": "black"}
        if isinstance(data, np.ndarray):
            return Arrival([self.points_layer(data, index, {"name": name, "face_color": "yellow", **dots})], [])
        marks, layers = marks_of(data), []
        points, shapes = ([mark for mark in marks if (mark.kind == "point") == wanted] for wanted in (True, False))
        if shown := shapes[:MOST_SHAPES]:
            colours = np.array([mark.colour for mark in shown])
            look = {"edge_color": colours, "face_color": colours * [1, 1, 1, 0.25], "edge_width": stroke, "opacity": 1}
            layers.append(self.shapes_layer(shown, index, {"name": name, "features": _columns(shown), **look}))
        if points:
            look = {"face_color": np.array([mark.colour for mark in points]), "features": _columns(points), **dots}
            vertices = np.concatenate([mark.vertices for mark in points])
            layers.append(self.points_layer(vertices, index, {"name": f"{name} (points)", **look}))
        too_many = f"The file has all {len(shapes):,} outlines, and the layer shows the first {MOST_SHAPES:,}."
        return Arrival(layers, [too_many] * (len(shapes) > MOST_SHAPES))

    @cached_property
    def along(self) -> int:
        """The axis of the source that counts the sections."""
        series = series_of(self.source)
        return series.axes.index(series.along)

    def named_on(self, name: str, index: Index) -> str:
        return f"{name} on {'the canvas' if index is None else self.routes.name(index)}"

    def points_layer(self, points: np.ndarray, index: Index, options: dict[str, Any]) -> LayerData:
        grid, position = self.home(index)
        return _after(position, points), options | grid.options(), "points"

    def shapes_layer(self, marks: list[Mark], index: Index, options: dict[str, Any]) -> LayerData:
        grid, position = self.home(index)
        options = options | grid.options() | {"shape_type": [mark.kind for mark in marks]}
        return [_after(position, mark.vertices) for mark in marks], options, "shapes"


def drawn(drawing: Drawing, like: Source, progress: Progress) -> Stack:
    """Draw in memory or, if it is large, on disk with a pyramid."""
    blank, axes = drawing.empty.data, drawing.empty.axes
    stack = drawing.fill(scratch.empty(blank.shape, blank.dtype, axes, like.is_lazy), progress)
    level = partial(scratch.empty, dtype=blank.dtype, axes=axes, lazy=True)
    levels = pyramid(stack.data, axes, level, large=scratch.LARGEST_SINGLE_LEVEL + 1, progress=progress)
    return replace(stack, levels=tuple(levels[1:]))


def _under(image: Any, ones: tuple[int, ...]) -> Any:
    """Give an image first axes of length 1. One in memory stays an array, so that labels can be painted."""
    if isinstance(image, np.ndarray):
        return image.reshape(*ones, *image.shape)
    return Stacked([image], ones) if ones else image


def _after(position: list[int], points: np.ndarray) -> np.ndarray:
    return np.hstack([np.tile(position, (len(points), 1)), points])


def _columns(marks: list[Mark]) -> dict[str, list[str]]:
    return {
        "name": [str(mark.properties.get("name") or "") for mark in marks],
        "class": [mark.class_name for mark in marks],
    }
