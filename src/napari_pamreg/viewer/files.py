"""Opening a file as a layer, and finding the file that a layer shows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer

from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.formats import read
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import stem
from napari_pamreg.io.stack import SeveralArraysError, Stack
from napari_pamreg.viewer.reader import layer_data
from napari_pamreg.viewer.source import Source


def add_stack(viewer: ViewerModel, stack: Stack, path: Path, layout: Layout | None = None) -> Layer:
    name = f"{stem(path)}: {layout.variable}" if layout and layout.variable else stem(path)
    data, options, _ = layer_data(stack, name)
    options["metadata"] |= {"path": path, "layout": layout}
    layer = viewer.add_image(data, **options)
    viewer.reset_view()
    return layer


def path_of(layer: Layer) -> Path | None:
    path = layer.metadata.get("path") if "stack" in layer.metadata else None
    return Path(path) if (path := path or layer.source.path) else None


@dataclass(frozen=True)
class Origin:
    """How to read a source's pixels from disk. `axes` are the source's, in the file's order."""

    path: Path
    layout: Layout
    axes: str | None
    is_named: bool  # whether the file, read so, says the same axes by itself


def origin_of(source: Source) -> Origin | None:
    """Return the file of a one-layer source, if it still holds an image of that shape and type."""
    layer = source.layers[0]
    if len(source.layers) > 1 or not (path := path_of(layer)):
        return None
    layout = layer.metadata.get("layout") or Layout()
    try:
        try:
            stack = read(path, layout, lazy=True)
            variables = stack.variables
        except SeveralArraysError as error:
            variables = tuple(error.choices)
        if variables:  # the reader ends each layer's name with its array's
            named = [variable for variable in variables if f": {variable}" in source.name]
            layout = layout.model_copy(update={"variable": max(named, key=len, default="")})
            stack = read(path, layout, lazy=True)
    except PamregError:
        return None
    shown = layer.metadata["axes"] if "stack" in layer.metadata else stack.axes
    order = list(range(len(shown)))
    if shown != stack.axes and sorted(shown) == sorted(stack.axes):
        order.sort(key=lambda axis: "YXS".find(stack.axes[axis]))
    if _outline(stack.data if order == sorted(order) else stack.transposed(order).data) != _outline(source.data):
        return None
    axes = source.axes and "".join(source.axes[order.index(axis)] for axis in range(len(order)))
    return Origin(path, layout, axes, not stack.guessed and axes == stack.axes)


def _outline(data: Any) -> list[tuple[Any, ...]]:
    return [(tuple(image.shape), image.dtype.name) for image in (data if isinstance(data, list) else [data])]
