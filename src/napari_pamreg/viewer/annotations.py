"""Between napari's Shapes and Points, and QuPath's GeoJSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Points, Shapes

from napari_pamreg.core.sections.transfer.geojson import GeoJson, coordinates_of, geometries, lines_of
from napari_pamreg.core.sections.transforms import move
from napari_pamreg.io.tables import Roi

UNCLASSIFIED = (255, 200, 0)  # a yellow that shows on any stain


class Mark(NamedTuple):
    """One of napari's shapes or points, and the properties of the feature that it came from."""

    kind: str  # point, path or polygon
    vertices: np.ndarray
    properties: dict[str, Any]

    @property
    def class_name(self) -> str:
        found = self._classification
        return str(found.get("name") or ": ".join(map(str, found.get("names", []))))

    @property
    def colour(self) -> np.ndarray:
        """RGBA from 0 to 1: the object's own, or else its class's."""
        given: Any = (self.properties.get("color"), self._classification.get("color"), UNCLASSIFIED)
        return np.array([*next(each for each in given if np.shape(each) == (3,)), 255]).clip(0, 255) / 255

    @property
    def _classification(self) -> dict[str, Any]:
        found = self.properties.get("classification") or {}
        return found if isinstance(found, dict) else {"name": found}


def marks_of(data: GeoJson) -> list[Mark]:
    """Return each part of each object as napari holds it."""
    marks = []
    for geometry, properties in geometries(data):
        if geometry["type"].endswith("Polygon"):
            parts = geometry["coordinates"] if geometry["type"] == "MultiPolygon" else [geometry["coordinates"]]
            rings = (lines_of({"type": "Polygon", "coordinates": part}) for part in parts if part)
            marks += [Mark("polygon", _bridged(each), properties) for each in rings]
        else:
            kind = "point" if geometry["type"].endswith("Point") else "path"
            marks += [Mark(kind, line, properties) for line in lines_of(geometry)]
    return marks


def features_of(layer: Points | Shapes, rows: Sequence[int], to_section: np.ndarray) -> list[dict[str, Any]]:
    """Return some of a layer's shapes or points as features, with the columns `name` and `class` where it has them."""
    is_points, data, features = isinstance(layer, Points), layer.data, []
    kinds = ["point"] * len(data) if isinstance(layer, Points) else layer.shape_type
    colours = np.rint(255 * (layer.face_color if is_points else layer.edge_color)[:, :3]).astype(int).tolist()
    names, classes = (layer.features[each].tolist() if each in layer.features else None for each in ("name", "class"))
    for row in rows:
        properties: dict[str, Any] = {"objectType": "annotation"}
        if names and isinstance(names[row], str) and names[row]:
            properties["name"] = names[row]
        if classes and isinstance(classes[row], str) and classes[row]:
            properties["classification"] = {"name": classes[row], "color": colours[row]}
        vertices = move(to_section, np.atleast_2d(data[row])[:, -2:])
        features.append({"type": "Feature", "geometry": _geometry(kinds[row], vertices), "properties": properties})
    return features


def _geometry(kind: str, vertices: np.ndarray) -> dict[str, Any]:
    if kind == "point":
        return {"type": "Point", "coordinates": coordinates_of(vertices)[0]}
    if kind in ("line", "path"):
        return {"type": "LineString", "coordinates": coordinates_of(vertices)}
    return {"type": "Polygon", "coordinates": list(map(coordinates_of, _rings(Roi("", kind, vertices).polygon())))}


def _bridged(rings: list[np.ndarray]) -> np.ndarray:
    """napari has one line for a polygon. It goes round, then out to each hole, round that, and back."""
    outer, *holes = rings
    if not holes:
        return outer[:-1]
    against = [hole[::-1] if _is_clockwise(hole) == _is_clockwise(outer) else hole for hole in holes]
    return np.concatenate([outer, *(np.r_[hole, outer[:1]] for hole in against)])


def _rings(vertices: np.ndarray) -> list[np.ndarray]:
    """Undo `_bridged`: a ring ends where its first vertex comes again."""
    rings, rest = [], vertices
    while len(rest) > 2:
        again = np.flatnonzero((rest[3:] == rest[0]).all(1))
        end = 3 + again[0] if len(again) else len(rest)
        rings.append(np.r_[rest[:end], rest[:1]])
        rest = rest[end + 1 :]
        rest = rest[1:] if len(rest) and (rest[0] == vertices[0]).all() else rest
    return rings


def _is_clockwise(ring: np.ndarray) -> bool:
    return bool(ring[:-1, 1] @ ring[1:, 0] > ring[:-1, 0] @ ring[1:, 1])
