"""One section's warp followed by another's undone, as one warp that the renderer can draw through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter

from napari_pamreg.core.sections.warps import NOWHERE, Warp

Mapping = Callable[[np.ndarray], np.ndarray]
"""Takes (N, 2) points to (N, 2) points."""

HALVINGS = 4  # so that every 16th pixel is mapped first, and every 8th always is
INTERPOLATED = 0.04  # pixels that interpolation may miss by; the halving that finds it leaves a quarter of that
SAME_PLACE = 0.5  # pixels


@dataclass(frozen=True, eq=False, kw_only=True)
class Chain(Warp):
    """Where the section of `first` lies on that of `second`, which here takes the place of the reference."""

    first: Warp
    second: Warp

    @property
    def is_whole(self) -> bool:
        return False

    @property
    def is_affine(self) -> bool:
        return False

    def to_section(self, points: np.ndarray) -> np.ndarray:
        return self.first.to_section(self.second.to_reference(points))

    def to_reference(self, points: np.ndarray) -> np.ndarray:
        return self.second.to_section(self.first.to_reference(points))

    def grid_to_section(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.where(self._is_open(y, x), super().grid_to_section(y, x), NOWHERE)

    def grid_to_mended(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        mended = replace(self.first, pieces=None)
        return on_grid(lambda points: mended.to_section(self.second.to_reference(points)), y, x)

    def grid_by_piece(self, y: np.ndarray, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | bool]]:
        is_open = self._is_open(y, x)
        return ((places, shown & is_open) for places, shown in super().grid_by_piece(y, x))

    def _is_open(self, y: np.ndarray, x: np.ndarray) -> np.ndarray | bool:
        """A gap between the second section's pieces shows nothing, or tissue beside it would be drawn twice."""
        if not self.second.pieces:
            return True
        return np.hypot(*on_grid(lambda points: _mending_offsets(self.second, points), y, x)) < SAME_PLACE


def chained(first: Warp, second: Warp) -> Warp:
    """Return the warp that lays the section of `first` on that of `second`."""
    matrix = np.linalg.solve(second.matrix, first.matrix)
    if first.field or second.field or second.pieces:
        return Chain(matrix, pieces=first.pieces, first=first, second=second)
    return Warp(matrix, pieces=first.pieces)


def is_torn(warp: Warp) -> bool:
    return bool(warp.pieces or (isinstance(warp, Chain) and warp.second.pieces))


def in_gap(warp: Warp, points: np.ndarray) -> np.ndarray:
    """Flag the points of a section that lie between its pieces, where mending closes over them."""
    return np.hypot(*_mending_offsets(warp, points).T) >= SAME_PLACE


def _mending_offsets(warp: Warp, points: np.ndarray) -> np.ndarray:
    return warp.pieces.unmended(warp.pieces.mended(points))[0] - points if warp.pieces else np.zeros_like(points)


def on_grid(mapping: Mapping, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the (2, Y, X) result of a slow mapping at every pairing of evenly spaced y and x.

    It is taken on a coarse grid, which is then halved again and again. A new node is interpolated, unless
    interpolation has just missed nearby, as it does where a field bends sharply and along a tear.
    """
    start, spacing = np.array([y[0], x[0]]), np.array([np.ptp(each[:2]) for each in (y, x)])
    step = 2**HALVINGS
    missed = np.ones([-(-len(each) // step) + 1 for each in (y, x)], bool)
    values = mapping(start + np.argwhere(missed) * step * spacing).T.reshape(2, *missed.shape)
    while step > 1:
        step, values = step // 2, _with_midpoints(values)
        earlier, missed = missed, np.zeros(values.shape[1:], bool)
        if earlier.any():
            missed[::2, ::2] = earlier
            near = maximum_filter(missed, 5)
            exact = mapping(start + np.argwhere(near) * step * spacing).T
            missed[near] = np.hypot(*(exact - values[:, near])) > INTERPOLATED
            values[:, near] = exact
    return values[:, : len(y), : len(x)]


def _with_midpoints(values: np.ndarray) -> np.ndarray:
    finer = np.empty((2, 2 * values.shape[1] - 1, 2 * values.shape[2] - 1))
    finer[:, ::2, ::2] = values
    finer[:, ::2, 1::2] = (values[..., :-1] + values[..., 1:]) / 2
    finer[:, 1::2] = (finer[:, :-2:2] + finer[:, 2::2]) / 2
    return finer
