"""Carrying lines and outlines, whose straight edges bend with a field."""

from collections.abc import Sequence

import numpy as np

from napari_pamreg.core.sections.transfer.chain import in_gap, is_torn
from napari_pamreg.core.sections.transfer.routes import Route

SAG = 0.05  # pixels by which an edge's middle may stray from the straight line, before the edge is split there
LONGEST_EDGE = 1 / 128  # of the section's side, about the spacing of a field's knots; a longer one could hide an S
SHORTEST_EDGE = 1  # pixels; one that crosses a tear would be split for ever
FURTHEST = 4  # sides of the section; an edge that long is stray, and is not filled with vertices
TORN = "A section is in pieces. An outline that crosses a tear was joined straight across it."


def bent_lines(route: Route, lines: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Carry lines of (N, 2) vertices. Each keeps its own, and gains more where an edge does not stay straight."""
    if not lines:
        return []
    points = np.concatenate(lines)
    moved, line_of = route.moved(points), np.repeat(np.arange(len(lines)), list(map(len, lines)))
    is_added, side = np.zeros(len(points), bool), max(route.start)
    edges = np.flatnonzero((line_of[1:] == line_of[:-1]) & (not route.warp.is_affine))  # each by its first vertex
    while len(edges):
        lengths = np.hypot(*(points[edges + 1] - points[edges]).T)
        middles = (points[edges] + points[edges + 1]) / 2
        moved_middles = route.moved(middles)
        sags = np.hypot(*(moved_middles - (moved[edges] + moved[edges + 1]) / 2).T)
        split = ((sags > SAG) | (lengths > LONGEST_EDGE * side)) & (lengths > SHORTEST_EDGE)
        split &= lengths < FURTHEST * side
        at = edges[split] + 1
        points, moved = np.insert(points, at, middles[split], 0), np.insert(moved, at, moved_middles[split], 0)
        line_of, is_added = np.insert(line_of, at, line_of[at]), np.insert(is_added, at, True)
        added = at + np.arange(len(at))
        edges = np.column_stack([added - 1, added]).ravel()
    kept = ~(is_added & in_gap(route.warp, points))  # those would run on over the next piece, and double back
    return np.split(moved[kept], np.searchsorted(line_of[kept], np.arange(1, len(lines))))


def bent_shapes(route: Route, shapes: Sequence[np.ndarray], closed: Sequence[bool]) -> list[np.ndarray]:
    """As `bent_lines`, for napari's shapes: a polygon need not list its first vertex again at its end."""
    unlisted = [
        ends and len(shape) > 2 and (shape[0] != shape[-1]).any() for shape, ends in zip(shapes, closed, strict=True)
    ]
    lines = [np.r_[shape, shape[:1]] if more else shape for shape, more in zip(shapes, unlisted, strict=True)]
    return [line[:-1] if more else line for line, more in zip(bent_lines(route, lines), unlisted, strict=True)]


def outline_remarks(route: Route, lines: Sequence[np.ndarray]) -> list[str]:
    has_edges = any(len(line) > 1 for line in lines)
    remarks = route.remarks(np.concatenate([np.zeros((0, 2)), *lines]))
    return [*remarks, TORN] if has_edges and is_torn(route.warp) else remarks
