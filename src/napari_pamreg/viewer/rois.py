"""The shapes of a Shapes layer as named ROIs, in an image's pixels."""

import itertools
from collections.abc import Sequence

import numpy as np
from napari.components import ViewerModel
from napari.layers import Shapes

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.scores import WHOLE
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.io.tables import SHAPES, Roi
from napari_pamreg.viewer.grid import Grid

FEATURE = "roi"  # the column of the layer's features that holds the names
COLOUR = "#ffd83d"


def add_layer(viewer: ViewerModel, plane: Grid, side: int, rois: Sequence[Roi] = ()) -> Shapes:
    """Add a layer to draw in, on the plane of an image that is `side` pixels across."""
    style = {"edge_color": COLOUR, "face_color": "transparent", "edge_width": max(1, round(side / 300))}
    layer = Shapes(ndim=2, name="ROIs", opacity=1, **style, **plane.options())
    if rois:
        layer.add([roi.vertices for roi in rois], shape_type=[roi.shape_type for roi in rois])
        layer.features[FEATURE] = [roi.name for roi in rois]
    viewer.add_layer(layer)
    return layer


def is_free(layer: Shapes) -> bool:
    """Whether a layer can be given names and captions without covering notes of the user's."""
    return FEATURE in layer.features or not (len(layer.features.columns) or np.any(layer.text.values != ""))


def rois_of(layer: Shapes, plane: Grid) -> dict[int, Roi]:
    """Return the closed shapes by their index in the layer. Each holds for every frame."""
    matrix, names = Grid.of(layer).plane().onto(plane), _names(layer)
    return {
        index: Roi(name, kind, move(matrix, np.asarray(vertices, float)[:, -2:]))
        for index, (name, kind, vertices) in enumerate(zip(names, layer.shape_type, layer.data, strict=False))
        if kind in SHAPES and len(vertices) > 2
    }


def rename(layer: Shapes, index: int, name: str) -> None:
    names = _names(layer)
    if not (name := name.strip()) or name in [WHOLE, *names[:index], *names[index + 1 :]]:
        raise PamregError("Give each ROI a name of its own.")
    layer.features[FEATURE] = [*names[:index], name, *names[index + 1 :]]


def caption(layer: Shapes, captions: dict[int, str]) -> None:
    """Write beside each shape. The texts are given as a list, since a format would read braces in a name."""
    texts = {"array": [captions.get(index, "") for index in range(layer.nshapes)], "default": ""}
    layer.text.update({"string": texts, "color": COLOUR, "anchor": "upper_left", "size": 9}, recurse=False)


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
