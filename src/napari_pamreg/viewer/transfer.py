"""Carrying a layer from one section onto another. The layer is copied at once, and the work left to another thread."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Layer, Points, Shapes

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.transfer.geojson import GeoJson, carried_geojson
from napari_pamreg.core.sections.transfer.images import carried_image
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.core.stack import Stack
from napari_pamreg.viewer.annotations import features_of, marks_of
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.sections import series_of
from napari_pamreg.viewer.source import Source
from napari_pamreg.viewer.stains import Arrival, Index, Stains, drawn

Work = Callable[[Progress], Arrival]
POINT_LOOKS = ("size", "symbol", "face_color", "border_color")
SHAPE_LOOKS = ("edge_color", "face_color", "edge_width")
CORNER = np.full((1, 2), -0.5)  # of an image, which stays in place at any resolution


def carrying(stains: Stains, layer: Layer, start: Index, end: Index, slider: int) -> Work:
    """Of a stack of images that lies on the canvas, the one at `slider` is carried."""
    stains.routes.check_placed(start, end)
    if isinstance(layer, Points | Shapes):
        return _carrying_marks(stains, layer, start, end)
    to_section = _to_section(stains, layer, start)
    pixel = max(1, np.abs(to_section[:2, :2]).max())
    if np.abs(move(to_section, CORNER) - CORNER).max() > pixel:
        raise PamregError(f"{layer.name} does not lie on {stains.routes.title(start)}. Choose where it does as From.")
    copy = stains.source if stains.source.layers == (layer,) else Source.of([layer])
    image = _image_in(stains, copy, start, slider)
    name = stains.routes.name(start) if layer in stains.source.layers and start is not None else layer.name

    def work(progress: Progress) -> Arrival:
        drawing = carried_image(stains.routes, image, start, end, copy.labels)
        options = {**copy.look, "name": stains.named_on(name, end)}
        return Arrival([stains.image_layer(drawn(drawing, copy, progress), end, copy.kind, options)], drawing.remarks)

    return work


def as_geojson(stains: Stains, layer: Points | Shapes, index: Index) -> GeoJson:
    features = features_of(layer, range(len(layer.data)), _to_section(stains, layer, index))
    return {"type": "FeatureCollection", "features": features}


def _carrying_marks(stains: Stains, layer: Points | Shapes, start: Index, end: Index) -> Work:
    rows, to_section, count = _rows_on(stains, layer, start), _to_section(stains, layer, start), len(layer.data)
    left = [f"{count - len(rows):,} of {count:,} lie on other sections, and were not carried."] * (len(rows) < count)
    looks = {
        name: np.array(getattr(layer, name)) for name in (POINT_LOOKS if isinstance(layer, Points) else SHAPE_LOOKS)
    }
    shared = {"name": stains.named_on(layer.name, end), "opacity": layer.opacity, "text": layer.text.model_dump()}
    table = layer.features.copy()

    def options(kept: list[int]) -> dict[str, Any]:
        own = {name: values[kept].tolist() for name, values in looks.items()}
        return {**shared, **own, "features": table.iloc[kept].reset_index(drop=True)}

    def carry_points(progress: Progress) -> Arrival:
        moved = stains.points_layer(route.moved(points), end, options(rows))
        return Arrival([moved], route.remarks(points) + left)

    def carry_shapes(progress: Progress) -> Arrival:
        carried, remarks = carried_geojson(route, numbered)
        marks = marks_of(carried)  # mending may have parted an outline in two
        kept = [mark.properties["row"] for mark in marks]
        return Arrival([stains.shapes_layer(marks, end, options(kept))], remarks + left)

    route = stains.routes.between(start, end)
    if isinstance(layer, Points):
        points = move(to_section, layer.data[rows, -2:])
        return carry_points
    features = features_of(layer, rows, to_section)
    numbered = [feature | {"properties": {"row": row}} for feature, row in zip(features, rows, strict=True)]
    return carry_shapes


def _to_section(stains: Stains, layer: Layer, index: Index) -> np.ndarray:
    """Return the matrix from the last two axes of a layer to a section's pixels."""
    grid, position = stains.home(index)
    return Grid.of(layer).plane(position).onto(grid.plane(position))


def _rows_on(stains: Stains, layer: Points | Shapes, index: Index) -> list[int]:
    """Return the shapes or points that lie on a section. Those without a coordinate for it lie on all."""
    (grid, position), rows = stains.home(index), list(range(len(layer.data)))
    if rows and position and layer.ndim == grid.ndim:
        firsts = layer.data if isinstance(layer, Points) else np.array([shape[0] for shape in layer.data])
        *weights, offset = Grid.of(layer).onto(grid)[stains.along]
        rows = np.flatnonzero(np.rint(firsts @ weights + offset) == position[stains.along]).tolist()
    if not rows:
        raise PamregError(f"{layer.name} has nothing on {stains.routes.title(index)}. Choose its section as From.")
    return rows


def _image_in(stains: Stains, copy: Source, index: Index, slider: int) -> Stack:
    """Return the image that a layer has for one section."""
    stack, along, shapes = copy.stack, stains.along, stains.routes.shapes
    wanted = slider if index is None else stains.order[index]
    channels = list(stack.parts.values())[wanted].channels if len(stack.parts) == len(shapes) else stack.channels
    if isinstance(stack.data, list):
        section = as_series(stack)[wanted]
        return Stack(section.data, section.axes, channels=channels if "C" in section.axes else ())
    shape, axes, count = tuple(stack.data.shape), stack.axes, copy.grid().ndim
    key: list[int | slice] = [slice(None)] * len(shape)
    if count == stains.source.grid().ndim and shape[along] in (1, len(shapes)):
        key[along], axes = min(wanted, shape[along] - 1), series_of(stains.source).axes[:count] + axes[count:]
    if index is not None and shape[count - 2 : count] == tuple(shapes.max(0)):  # sections are shown padded to that
        key[count - 2 : count] = map(slice, shapes[index].tolist())
    own = "".join(letter for letter, part in zip(axes, key, strict=True) if isinstance(part, slice))
    return Stack(Part(stack.data, key), own, channels=channels if "C" in own else ())
