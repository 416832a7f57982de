"""Carrying QuPath's GeoJSON. Only the coordinates change, so names, classes and measurements stay as they are."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.transfer.conventions import to_qupath
from napari_pamreg.core.sections.transfer.outlines import bent_lines, outline_remarks
from napari_pamreg.core.sections.transfer.routes import Route
from napari_pamreg.core.sections.transforms import move

GeoJson = dict[str, Any] | list[dict[str, Any]]
"""A FeatureCollection, a Feature or a geometry, or a list of Features, as `json.load` gives it."""

# How many lists deep each geometry keeps its lines. A point is a line of one vertex.
DEPTHS = {"Point": 0, "LineString": 0, "MultiPoint": 1, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}
MEMBERS = ("features", "geometries", "geometry", "nucleusGeometry")  # that hold other objects
CHILDREN = ("childObjects", "children")  # among the properties, where QuPath keeps its hierarchy
STALE = ("bbox", "isEllipse")  # QuPath would make an upright ellipse from the box of a turned one
DECIMALS = 2  # as QuPath keeps them
FEWEST_IN_RING = 4  # vertices, with the first again at the end
_TO_QUPATH, _FROM_QUPATH = to_qupath(), np.linalg.inv(to_qupath())


class Carried(NamedTuple):
    data: Any
    remarks: list[str]


def is_geojson(data: Any) -> bool:
    return isinstance(data, dict) or (isinstance(data, list) and bool(data) and isinstance(data[0], dict))


def geometries(data: Any, properties: dict[str, Any] | None = None) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield each geometry that has coordinates, however deep it lies, with the properties of its feature."""
    for each in data if isinstance(data, list) else [data]:
        if not isinstance(each, dict):
            raise PamregError("This is not GeoJSON: it holds something that is neither a feature nor a geometry.")
        own = each["properties"] if isinstance(each.get("properties"), dict) else {}
        if each.get("coordinates"):
            yield each, properties or {}
        for held in [*map(each.get, MEMBERS), *map(own.get, CHILDREN)]:
            if isinstance(held, list | dict):
                yield from geometries(held, own or properties)


def lines_of(geometry: dict[str, Any]) -> list[np.ndarray]:
    """Return the geometry's points, lines or rings, each as (N, 2) of our (y, x)."""
    kind, lines = geometry.get("type"), [geometry["coordinates"]]
    try:
        for _ in range(DEPTHS[str(kind)]):
            lines = [inner for outer in lines for inner in outer]
        return [move(_FROM_QUPATH, np.array(line, float, ndmin=2)[:, :2]) for line in lines]
    except (KeyError, TypeError, ValueError):
        raise PamregError(
            f"This is not GeoJSON: a geometry of type {kind} has coordinates that do not suit it."
        ) from None


def coordinates_of(line: np.ndarray) -> list[list[float]]:
    """Return (N, 2) of our (y, x) as GeoJSON lists them."""
    return move(_TO_QUPATH, line).round(DECIMALS).tolist()


def carried_geojson(route: Route, data: GeoJson) -> Carried:
    data = _copied(data)
    found = [geometry for geometry, _ in geometries(data)]
    lines = [line for geometry in found for line in lines_of(geometry)]
    moved, mended = iter(bent_lines(route, lines)), 0
    for geometry in found:
        kind = geometry["type"]
        geometry["coordinates"] = _filled(geometry["coordinates"], DEPTHS[kind], moved, kind.endswith("Point"))
        mended += kind.endswith("Polygon") and not route.warp.is_affine and _uncross(geometry)
    crossed = [f"Outlines that crossed themselves were mended, as QuPath refuses those: {mended}."] * bool(mended)
    return Carried(data, [*outline_remarks(route, lines), *crossed])


def _copied(data: Any) -> Any:
    """Copy all but the coordinates, which are replaced whole."""
    if isinstance(data, dict):
        return {key: each if key == "coordinates" else _copied(each) for key, each in data.items() if key not in STALE}
    return list(map(_copied, data)) if isinstance(data, list) else data


def _filled(old: list[Any], depth: int, lines: Iterator[np.ndarray], is_point: bool) -> list[Any]:
    """Return the next lines, nested as the old ones are."""
    if depth:
        return [_filled(inner, depth - 1, lines, is_point) for inner in old]
    coordinates = coordinates_of(next(lines))
    return coordinates[0] if is_point else coordinates


def _uncross(polygon: dict[str, Any]) -> bool:
    """Make a polygon valid, and tell whether that was needed."""
    parts = [polygon["coordinates"]] if polygon["type"] == "Polygon" else polygon["coordinates"]
    if any(len(ring) < FEWEST_IN_RING for rings in parts for ring in rings):
        return False
    if (shape := shapely.geometry.shape(polygon)).is_valid:
        return False
    valid = shapely.set_precision(shapely.make_valid(shape, method="structure", keep_collapsed=False), 10**-DECIMALS)
    if not valid.is_empty:
        polygon.update(json.loads(shapely.to_geojson(valid)))
    return not valid.is_empty
