"""The shapes of a Shapes layer as named, coloured ROIs, in an image's pixels."""

import itertools
from collections.abc import Sequence

import numpy as np
from napari.components import ViewerModel
from napari.layers import Shapes
from napari.utils.colormaps.standardize_color import rgb_to_hex

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.scores import WHOLE
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.io.tables import SHAPES, Roi
from napari_pamreg.jobs.pictures import COLOURS
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.planes import Plane

FEATURE = "roi"  # the column of the layer's features that holds the names
UNCHOSEN = "#777777"  # the colour that napari gives a shape
TEXT_SIZE, LETTER, LINE = 10, 7.5, 16  # points, and the screen pixels that a letter and a line of that size take


def add_layer(viewer: ViewerModel, plane: Plane, rois: Sequence[Roi] = ()) -> Shapes:
    """Add a layer to draw in, on the plane of an image."""
    grid, side = plane.grid_for_shapes(), max(plane.shape[axis] for axis in plane.axes)
    style = {"edge_color": COLOURS[0], "face_color": "transparent", "edge_width": max(1, round(side / 200))}
    layer = Shapes(ndim=grid.ndim, name="ROIs", opacity=1, **style, **grid.options())
    if rois:
        spread = np.eye(grid.ndim)[list(plane.axes)]
        layer.add([roi.vertices @ spread for roi in rois], shape_type=[roi.shape_type for roi in rois])
        layer.features[FEATURE] = [roi.name for roi in rois]
    viewer.add_layer(layer)
    return layer


def is_free(layer: Shapes) -> bool:
    """Whether a layer can be given names and captions without covering notes of the user's."""
    return FEATURE in layer.features or not (len(layer.features.columns) or np.any(layer.text.values != ""))


def lies_on(layer: Shapes, plane: Plane) -> bool:
    return layer.ndim >= -min(plane.axes)


def rois_of(layer: Shapes, plane: Plane) -> dict[int, Roi]:
    """Return the closed shapes by their index in the layer. Each holds for every frame."""
    matrix, names = plane.from_layer(Grid.of(layer)), _names(layer)
    return {
        index: Roi(name, kind, move(matrix, np.asarray(vertices, float)[:, plane.axes]))
        for index, (name, kind, vertices) in enumerate(zip(names, layer.shape_type, layer.data, strict=False))
        if kind in SHAPES and len(vertices) > 2
    }


def rename(layer: Shapes, index: int, name: str) -> None:
    names = _names(layer)
    if not (name := name.strip()) or name in [WHOLE, *names[:index], *names[index + 1 :]]:
        raise PamregError("Give each ROI a name of its own.")
    layer.features[FEATURE] = [*names[:index], name, *names[index + 1 :]]


def colours(layer: Shapes) -> list[str]:
    """Return each shape's colour, after giving a new one to those that have the colour of an earlier shape."""
    given = [str(colour)[:7] for colour in rgb_to_hex(layer.edge_color)] if layer.nshapes else []
    unused = (colour for colour in COLOURS if colour not in given)
    own: list[str] = []
    for colour in given:
        own.append(next(unused, colour) if colour in (UNCHOSEN, *own) else colour)
    if own != given:
        layer.edge_color = own
    return own


def caption(layer: Shapes, captions: dict[int, str], viewer: ViewerModel) -> None:
    """Write above each shape in its colour, higher up where another's text is in the way at the present zoom."""
    shown, texts = [axis - viewer.dims.ndim for axis in viewer.dims.displayed[-2:]], []
    taken: list[tuple[float, float, float]] = []  # the height of each text so far, and its two ends
    if -min(shown) > layer.ndim:
        return
    for index, vertices in enumerate(layer.data):
        text = captions.get(index, "")
        y, x = np.array(layer.data_to_world(vertices.min(0)))[shown] * viewer.scene.camera.zoom
        near = [other for other, left, right in taken if left < x + LETTER * len(text) and x < right]
        lift = next(k for k in itertools.count() if all(abs(y - k * LINE - other) >= LINE for other in near))
        taken.append((y - lift * LINE, x, x + LETTER * len(text)))
        texts.append(text + "\n " * lift)
    # The texts are given as a list, since a format would read braces in a name.
    written = {"string": {"array": texts, "default": ""}, "color": {"array": colours(layer), "default": UNCHOSEN}}
    if texts:
        layer.text.update(written | {"anchor": "upper_left", "size": TEXT_SIZE}, recurse=False)


def _names(layer: Shapes) -> list[str]:
    """Name the shapes that lack a name. A new shape inherits one from the last, so repeats count as none."""
    features = layer.features
    given = list(features.get(FEATURE, features.get("name", [""] * len(features))))
    unused = (name for number in itertools.count(1) if (name := f"ROI {number}") not in given)
    names: list[str] = []
    for name in given:
        names.append(name if isinstance(name, str) and name.strip() and name not in [WHOLE, *names] else next(unused))
    if names and (names != given or FEATURE not in features):
        layer.features = features.assign(**{FEATURE: np.array(names, object)})
    return names
