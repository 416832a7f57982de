"""Regions of interest as masks, made within their bounding boxes so that a small one is quick on a large frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_pamreg.core.errors import PamregError


@dataclass(frozen=True, eq=False)
class Region:
    box: tuple[slice, slice]
    mask: np.ndarray  # within the box

    def total(self, plane: np.ndarray) -> float:
        """Return the sum of an array over the region."""
        return float(plane[self.box][self.mask].sum(dtype=float))

    def by_lines(self, rows: bool) -> "Region":
        """Return a region of (Y, X) as one of (line, sample)."""
        return self if rows else self._transposed

    @cached_property
    def _transposed(self) -> "Region":
        return Region(self.box[::-1], np.ascontiguousarray(self.mask.T))


def region(roi: Any, shape: tuple[int, int]) -> Region:
    """Interpret None as the whole plane, a boolean array as a mask, and (N, 2) numbers as a polygon in (y, x)."""
    roi = np.ones(shape, bool) if roi is None else np.asarray(roi)
    if roi.shape == shape and roi.dtype.kind in "biu":
        return Region((slice(0, shape[0]), slice(0, shape[1])), roi != 0)
    if roi.dtype.kind not in "iuf" or roi.shape[1:] != (2,) or len(roi) < 3 or not np.isfinite(roi).all():
        raise PamregError(
            f"An ROI is a boolean mask of shape {shape} or three or more (y, x) corners, "
            f"but this is {roi.dtype} of shape {roi.shape}."
        )
    return _polygon(roi.astype(float), shape)


def _polygon(corners: np.ndarray, shape: tuple[int, int]) -> Region:
    """A pixel is inside if its centre is. Top and left edges count, so ROIs that touch share no pixel."""
    (top, left), (bottom, right) = (np.ceil(v).clip(0, shape).astype(int) for v in (corners.min(0), corners.max(0)))
    start, end = corners, np.roll(corners, -1, 0)
    y = np.arange(top, bottom)[:, None]
    row, edge = np.nonzero((start[:, 0] <= y) != (end[:, 0] <= y))
    (y0, x0), (y1, x1) = start[edge].T, end[edge].T
    x = x0 + (row + top - y0) * (x1 - x0) / (y1 - y0)
    crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.add.at(crossings, (row, np.ceil(x - left).clip(0, right - left).astype(int)), 1)
    return Region((slice(top, bottom), slice(left, right)), crossings.cumsum(1, np.uint8)[:, :-1] % 2 == 1)
