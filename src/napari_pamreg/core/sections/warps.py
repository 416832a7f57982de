"""Where one section lies on the reference: a matrix, for the elastic model a smooth field, and any pieces."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from napari_pamreg.core.sections.pieces import NO_PIECE, Pieces, by_piece
from napari_pamreg.core.sections.transforms import corners, move

ALL_KNOTS = 2_000_000  # in a series; a long one gets a coarser grid, so that it is solved again quickly
NOWHERE = -1e4  # a coordinate far outside any section
PRECISION = 1e-5  # pixels, of a field's inverse
NEWTON_STEPS = 100  # at most; a few are usual
NUDGE = 1e-3  # of the knots' spacing: the step over which a slope is measured
BAND = 64  # columns of a grid that are worked out together; few knots reach them
OUTLINE_POINTS = 64  # along each edge of a deformed section, to find how far it reaches


@dataclass(frozen=True, eq=False)
class Field:
    """A displacement over the reference's pixels: a cubic B-spline, constant beyond its knots."""

    knots: np.ndarray  # (rows, columns, 2) displacements
    origin: np.ndarray  # (y, x) of the first knot
    spacing: np.ndarray  # (y, x) between knots

    @property
    def largest(self) -> float:
        """No displacement along y or x exceeds this."""
        return float(np.abs(self.knots).max())

    def at(self, points: np.ndarray) -> np.ndarray:
        where = ((points - self.origin) / self.spacing).T
        planes = self.knots[..., 0], self.knots[..., 1]
        return np.stack([map_coordinates(p, where, float, 3, "nearest", prefilter=False) for p in planes], -1)

    def undone(self, targets: np.ndarray) -> np.ndarray:
        """Solve p + field(p) = target for (N, 2) points, by Newton's method."""
        points, reach = targets.copy(), np.ones((len(targets), 1))
        misses, nudges = self.at(points), np.diag(NUDGE * self.spacing)
        for _ in range(NEWTON_STEPS):
            unsolved = np.flatnonzero(np.abs(misses).max(1) > PRECISION)
            if not len(unsolved):
                break
            here, miss = points[unsolved], misses[unsolved]
            shift = miss + targets[unsolved] - here
            slopes = np.stack([(self.at(here + nudge) - shift) / nudge.sum() for nudge in nudges], -1)
            there = here - reach[unsolved] * np.linalg.solve(np.eye(2) + slopes, miss[..., None])[..., 0]
            new = there + self.at(there) - targets[unsolved]
            better = (new**2).sum(1) < (miss**2).sum(1)
            points[unsolved[better]], misses[unsolved[better]] = there[better], new[better]
            reach[unsolved, 0] = np.where(better, 1, reach[unsolved, 0] / 2)  # halve a step that overshot
        return points

    def weights(self, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (2, Y, K) and (K, X) arrays whose product is the displacement at every pairing of y and x."""
        down, across = (
            _basis((points - self.origin[axis]) / self.spacing[axis], self.knots.shape[axis])
            for axis, points in enumerate((y, x))
        )
        rows, columns = down.any(0), across.any(0)
        return down[:, rows] @ np.moveaxis(self.knots[rows][:, columns], -1, 0), across[:, columns].T

    def resized(self, factor: np.ndarray) -> "Field":
        knots = self.knots * np.tile(factor, (self.knots.shape[-2], 1)).astype(self.knots.dtype)  # a short row is slow
        return Field(knots, (self.origin + 0.5) * factor - 0.5, self.spacing * factor)


def _basis(positions: np.ndarray, count: int) -> np.ndarray:
    """Return the weight of each knot at each position."""
    knots = np.floor(positions).astype(int)[:, None] + np.arange(-1, 3)
    gap = np.abs(positions[:, None] - knots)
    weights = np.zeros((len(positions), count))
    values = ((2 - gap) ** 3 - 4 * (1 - gap).clip(0) ** 3) / 6
    np.add.at(weights, (np.arange(len(positions))[:, None], knots.clip(0, count - 1)), values)
    return weights


@dataclass(frozen=True, eq=False)
class Warp:
    """The reference point p shows the point of the mended section that `matrix` takes to p + field(p)."""

    matrix: np.ndarray
    field: Field | None = None
    pieces: Pieces | None = None

    @property
    def is_whole(self) -> bool:
        """Whether pixels of the main piece land on pixels, so that they can be copied bit for bit."""
        inverse = np.linalg.inv(self.matrix)
        return self.field is None and np.allclose(inverse, np.rint(inverse), rtol=0, atol=1e-9)

    @property
    def is_affine(self) -> bool:
        """Whether a 2 × 3 matrix says all that the warp does."""
        return not (self.field or self.pieces or self.matrix[2, :2].any())

    def to_section(self, points: np.ndarray) -> np.ndarray:
        mended = move(np.linalg.inv(self.matrix), points + self.field.at(points) if self.field else points)
        return self.pieces.unmended(mended)[0] if self.pieces else mended

    def to_reference(self, points: np.ndarray) -> np.ndarray:
        moved = move(self.matrix, self.pieces.mended(points) if self.pieces else points)
        return self.field.undone(moved) if self.field else moved

    def grid_to_section(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the (2, Y, X) section coordinates of every pairing of y and x. What a fold hid is NOWHERE."""
        grid = self.grid_to_mended(y, x)
        if not self.pieces:
            return grid
        places, shown = self.pieces.unmended(np.moveaxis(grid, 0, -1))
        return np.where(shown == NO_PIECE, NOWHERE, np.moveaxis(places, -1, 0))

    def grid_by_piece(self, y: np.ndarray, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | bool]]:
        """For each piece that shows at these rows and columns, yield its (Y, X, 2) source and where it shows."""
        return by_piece(self.pieces, np.moveaxis(self.grid_to_mended(y, x), 0, -1))

    def grid_to_mended(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Each coordinate is a sum of terms of y times terms of x, so one product of matrices gives the whole grid."""
        of_y, of_x = np.zeros((3, len(y), 2)), np.array([np.ones(len(x)), x])
        of_y[0, :, 0], of_y[1, :, 1], of_y[2, :, 0] = y, 1, 1  # so far the product is (y, x, 1)
        if self.field:
            down, across = self.field.weights(y, x)
            of_y, of_x = np.dstack([of_y, np.pad(down, [(0, 1), (0, 0), (0, 0)])]), np.vstack([of_x, across])
        inverse = np.linalg.inv(self.matrix)
        of_y = np.tensordot(inverse / inverse[2, 2], of_y, 1)
        grid = np.empty((2, len(y), len(x)))
        for columns in (slice(at, at + BAND) for at in range(0, len(x), BAND)):
            used = of_x[:, columns].any(1)
            np.matmul(of_y[:2, :, used], of_x[used, columns], out=grid[..., columns])
        if inverse[2, :2].any():
            grid /= np.maximum(of_y[2] @ of_x, 1e-9)  # beyond the horizon nothing is seen
        return grid

    def bounds(self, shape: np.ndarray) -> np.ndarray:
        """Return the least and the greatest (y, x) that the pixel centres of a section of this shape reach."""
        outline = corners(shape)
        if self.field:
            outline = np.linspace(outline, np.roll(outline, 1, 0), OUTLINE_POINTS).reshape(-1, 2)
        placed = move(self.matrix, np.r_[outline, self.pieces.loose_outlines()] if self.pieces else outline)
        if self.field:  # only points near the extremes can end up furthest out
            depths = np.minimum(placed - placed.min(0), placed.max(0) - placed).min(1)
            placed = self.field.undone(placed[depths <= 2 * self.field.largest])
        return np.array([placed.min(0), placed.max(0)])
