"""The box around each section of a slide, and the order in which they count."""

from typing import NamedTuple

import numpy as np

from napari_pamreg.core.sections.slides.settings import SplitSettings


class Box(NamedTuple):
    """Where a section lies, in the pixels of its slide. `bottom` and `right` are just past it, as in a slice."""

    slide: int  # counted from 0
    top: int
    left: int
    bottom: int
    right: int


def in_order(boxes: list[Box], settings: SplitSettings) -> list[Box]:
    """Sort the boxes slide by slide, and on each as they were mounted."""
    slides = sorted({box.slide for box in boxes})
    return [box for slide in slides for box in _as_mounted([box for box in boxes if box.slide == slide], settings)]


def _as_mounted(boxes: list[Box], settings: SplitSettings) -> list[Box]:
    corners = np.array([box[1:] for box in boxes], float).reshape(-1, 2, 2)
    signs = [-1 if "bottom" in settings.start else 1, -1 if "right" in settings.start else 1]
    middles, sizes = corners.mean(1) * signs, corners[:, 1] - corners[:, 0]
    if settings.order.startswith("columns"):
        middles, sizes = middles[:, ::-1], sizes[:, ::-1]
    rows = _rows(middles, sizes)
    if settings.order.endswith("snake"):
        rows[1::2] = [row[::-1] for row in rows[1::2]]
    return [boxes[index] for row in rows for index in row]


def _rows(middles: np.ndarray, sizes: np.ndarray) -> list[list[int]]:
    """Follow each row from box to box, since a ribbon is seldom laid straight."""
    rows: list[list[int]] = []
    for index in np.argsort(middles[:, 1], kind="stable").tolist():
        ends = [row[-1] for row in rows]
        steps = np.abs(middles[ends] - middles[index]) / np.maximum(sizes[ends], sizes[index])
        offsets = np.where(steps[:, 1] > steps[:, 0], steps[:, 0], np.inf)  # across the row, in box heights
        if len(rows) and offsets.min() < 0.5:
            rows[int(offsets.argmin())].append(index)
        else:
            rows.append([index])
    # Rows that slope are compared where they would cross one upright line.
    along = np.vstack([np.zeros((0, 2)), *(np.diff(middles[row], axis=0) for row in rows)]).sum(0)
    slope = along[0] / along[1] if along[1] else 0
    return sorted(rows, key=lambda row: np.mean(middles[row] @ (1, -slope)))
