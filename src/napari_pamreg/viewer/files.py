"""Opening a file as a layer, and finding the file that a layer shows."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_pamreg.core.axes import plane_last
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import ReadingWarning, read
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import stem
from napari_pamreg.io.variables import SeveralArraysError
from napari_pamreg.jobs.sources import SourceFile
from napari_pamreg.viewer.reader import layer_data
from napari_pamreg.viewer.source import Source

PATCH = 128  # pixels across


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
    """Return the file of a one-layer source, if it still holds the same image."""
    layer = source.layers[0]
    if len(source.layers) > 1 or not (path := path_of(layer)):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=ReadingWarning):  # it warned when it was opened
            stack, layout = _reopened(path, layer.metadata.get("layout") or Layout(), source.name)
        is_transposed = source.file and layer.metadata["axes"] != stack.axes
        order = plane_last(stack.axes) if is_transposed else list(range(len(stack.axes)))
        if not _look_alike(stack.data if order == sorted(order) else stack.transposed(order).data, source.data):
            return None
    except PamregError:
        return None
    axes = source.axes and "".join(source.axes[order.index(axis)] for axis in range(len(order)))
    return Origin(path, layout, axes, not stack.guessed and axes == stack.axes)


def files_behind(source: Source, folder: Path | None = None) -> list[SourceFile]:
    """Return how to read the source again, with the pixel size that it has now, or nothing if a layer has no file.

    `folder` holds the images of a layer that shows only some of them, or in another order.
    """
    files = []
    for each in [source] if len(source.layers) == 1 else [Source.of([layer]) for layer in source.layers]:
        stored = each.file.spacing if each.file else {}
        if origin := origin_of(each):
            file = SourceFile(origin.path, origin.layout if origin.is_named else origin.layout.but(axes=origin.axes))
        elif folder:
            file, stored = SourceFile(folder, Layout()), {}
        else:
            return []
        files.append(file._replace(layout=file.layout.but(**_own_steps(each.stack.spacing, stored))))
    return files


def _own_steps(now: Mapping[str, float], stored: Mapping[str, float]) -> dict[str, float]:
    """Return the micrometres between pixels and sections as options of a layout, where the file says otherwise."""
    options = {"Y": "y_step", "X": "x_step", "Z": "z_step", "I": "z_step"}
    changed = (letter for letter in options if letter in now and not np.isclose(now[letter], stored.get(letter, 0)))
    return {options[letter]: now[letter] for letter in changed}


def _reopened(path: Path, layout: Layout, name: str) -> tuple[Stack, Layout]:
    """Read a layer's file. Of several arrays, the reader has put the layer's own in its name."""
    try:
        stack = read(path, layout, lazy=True)
        if not (variables := stack.variables):
            return stack, layout
    except SeveralArraysError as error:
        variables = tuple(error.choices)
    variable = max((each for each in variables if f": {each}" in name), key=len, default=variables[0])
    layout = layout.but(variable=variable)
    return read(path, layout, lazy=True), layout


def _look_alike(first: Any, second: Any) -> bool:
    """Compare the shapes, and a patch from the middle."""
    if isinstance(first, list) or isinstance(second, list):
        return type(first) is type(second) and len(first) == len(second) and _look_alike(first[0], second[0])
    if tuple(first.shape) != tuple(second.shape):
        return False
    *leading, rows, columns = (length // 2 for length in first.shape)
    patch = (*leading, slice(rows, rows + PATCH), slice(columns, columns + PATCH))
    return np.array_equal(first[patch], second[patch], equal_nan=True)
