"""The tables that users keep and edit: results, ROIs and point pairs. Coordinates are pixels, as y and x."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.spreadsheet import Record, print_csv, read_csv, write_csv

__all__ = [
    "PointPairs",
    "Roi",
    "print_csv",
    "read_pairs",
    "read_rois",
    "write_csv",
    "write_pairs",
    "write_rois",
]

SHAPES = ("rectangle", "ellipse", "polygon")
FEWEST_VERTICES = 3
ELLIPSE_VERTICES = 100  # which miss under 0.1% of its area
TYPED_ERROR = 2  # pixels by which a box may fail to close once its four corners are rounded
ROI_COLUMNS = ("name", "shape_type", "vertex", "y", "x")
PAIR_COLUMNS = ("section", "y", "x", "onto", "onto_y", "onto_x")


class Roi(NamedTuple):
    """A shape as napari holds it: a rectangle or an ellipse is the four corners of its box."""

    name: str
    shape_type: str
    vertices: np.ndarray

    def polygon(self) -> np.ndarray:
        """Return the outline as (N, 2) points, as `vci` and `score_lines` take it."""
        if self.shape_type != "ellipse":
            return self.vertices
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
        radii = (self.vertices[[1, 3]] - self.vertices[0]) / 2
        return self.vertices.mean(0) + np.column_stack([np.cos(angles), np.sin(angles)]) @ radii


class PointPairs(NamedTuple):
    """Points of one section, and the same places in the section `onto`. Both are (N, 2)."""

    section: int
    points: np.ndarray
    onto: int
    onto_points: np.ndarray


def write_rois(path: PathLike, rois: Iterable[Roi]) -> None:
    """Write a row for each vertex. Names must differ."""
    rois = list(rois)
    names = {roi.name.strip() for roi in rois}
    if len(names - {""}) < len(rois):
        raise PamregError("Give each ROI a name of its own before saving them.")
    rows = (
        (roi.name, roi.shape_type, vertex, y, x)
        for roi in rois
        for vertex, (y, x) in enumerate(np.asarray(roi.vertices, float).tolist())
    )
    write_csv(path, (dict(zip(ROI_COLUMNS, row, strict=True)) for row in rows), ROI_COLUMNS)


def read_rois(path: PathLike) -> list[Roi]:
    """Read ROIs in order of first mention. The rows may have been sorted, and names given only once."""
    groups: dict[str, list[Record]] = defaultdict(list)
    name = ""
    for record in read_csv(path, ("name", "y", "x"), decimals=("y", "x")):
        above, name = name, record.text("name") or name
        if not name:
            raise record.error("the ROI has no name")
        if name != above and len(groups[name]) >= FEWEST_VERTICES and not record.text("vertex"):
            raise record.error(f"ROI {name!r} is also listed above. Give each ROI its own name, or number the vertices")
        groups[name].append(record)
    return [_roi(name, records) for name, records in groups.items()]


def _roi(name: str, records: list[Record]) -> Roi:
    kind, *others = {record.text("shape_type").lower() for record in records} - {""} or {"polygon"}
    if others or kind not in SHAPES:
        raise records[0].error(f"ROI {name!r} needs one shape_type of {', '.join(SHAPES)}")
    if any(record.text("vertex") for record in records):
        if len({record.number("vertex") for record in records}) < len(records):
            raise records[0].error(f"ROI {name!r} has a vertex number twice. Give each ROI its own name")
        records = sorted(records, key=lambda record: record.number("vertex"))
    vertices = np.array([(record.number("y"), record.number("x")) for record in records])
    if kind != "polygon" and len(vertices) == 2:
        (top, left), (bottom, right) = vertices
        vertices = np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
    if len(vertices) < FEWEST_VERTICES or (kind != "polygon" and len(vertices) != 4):
        needed = "3 or more" if kind == "polygon" else "2 or 4"
        advice = ". Give each ROI its own name" if len(vertices) > 4 else ""
        raise records[0].error(f"ROI {name!r} has {len(vertices)} vertices, but its {kind} needs {needed}{advice}")
    if len(vertices) != 4:
        return Roi(name, kind, vertices)
    is_numbered = any(record.text("vertex") for record in records)
    corners = _round_a_box(vertices, may_be_turned=is_numbered and kind != "polygon")
    if corners is None and kind != "polygon":
        raise records[0].error(
            f"the 4 vertices of ROI {name!r} do not go round one box. If they are two {kind}s, give each its own name"
        )
    return Roi(name, kind, vertices if corners is None else corners)


def _round_a_box(corners: np.ndarray, may_be_turned: bool) -> np.ndarray | None:
    """Return four corners in an order that goes round their box, if they are those of one.

    A turned box with its corners out of order is also what two squares of one name can look like.
    """
    for order in ([0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3]):
        first, second, third, fourth = box = corners[order]
        if np.abs(first + third - second - fourth).max() > min(TYPED_ERROR, np.ptp(corners, axis=0).min() / 2):
            continue
        is_upright = np.abs(box - np.roll(box, 1, axis=0)).min(axis=1).max() <= TYPED_ERROR
        is_square_cornered = abs(np.hypot(*(third - first)) - np.hypot(*(fourth - second))) <= TYPED_ERROR
        if order == sorted(order) or is_upright or (may_be_turned and is_square_cornered):
            return box
    return None


def write_pairs(path: PathLike, pairs: Iterable[PointPairs]) -> None:
    """Write a row for each pair of points. Sections count from 0."""
    rows = (
        (section, *map(float, point), onto, *map(float, partner))
        for section, points, onto, onto_points in pairs
        for point, partner in zip(points, onto_points, strict=True)
    )
    write_csv(path, (dict(zip(PAIR_COLUMNS, row, strict=True)) for row in rows), PAIR_COLUMNS)


def read_pairs(path: PathLike) -> list[PointPairs]:
    """Read point pairs, grouped by their two sections."""
    coordinates = ("y", "x", "onto_y", "onto_x")
    groups: dict[tuple[int, int], list[list[float]]] = defaultdict(list)
    for record in read_csv(path, PAIR_COLUMNS, decimals=coordinates):
        groups[record.index("section"), record.index("onto")].append(list(map(record.number, coordinates)))
    return [
        PointPairs(section, np.array(rows)[:, :2], onto, np.array(rows)[:, 2:])
        for (section, onto), rows in groups.items()
    ]
