"""From a rough pose to dense, sub-pixel matches by block correlation, and the test that a pose is real.

A block is three cells wide and tapered, and there is one on every cell.
"""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.sections.match.correlation import Peaks, cosine, find_peaks
from napari_pamreg.core.sections.prepare.pyramid import CELL, FINE, MIDDLE, Box, Level
from napari_pamreg.core.sections.transforms import GENERATORS, is_mild, weighted_median

LEAST_BLOCKS = 12  # twice the parameters of an affine map
LEAST_WEIGHT = 1e-3  # a block below this lies on glass, or correlates at under 0.03
SMOOTHING = 1.3  # cells; the σ of the bend
TOLL = 0.002  # correlation per squared pixel of shift: along a straight edge, where shifts tie, the least wins
BEND_TOLERANCE = 1.5  # pixels of the level; a block this far from the smooth bend keeps a quarter of its weight
BEND_PRIOR = 0.04  # of a mean block's weight; pulls the bend to zero where no block matches
OUTLIER = 6  # times the median squared error; a block this far from the affine map keeps a quarter of its weight
REWEIGHTINGS = 3
TEST_RADIUS = 5  # pixels of the level that each block searches when a pose is tested
AGREEING = 1.25  # likewise; a block that ends this near to where the pose says agrees with it
EDGE = 0.15  # a correlation peak whose bluntest curvature is under this share of its sharpest is a ridge
CHANCE = 0.15  # the share of blocks that agree in unrelated images, once a map has been fitted to them


class Blocks(NamedTuple):
    """Matches at the centres of the fixed image's cells, in working pixels, and the map fitted to them."""

    matrix: np.ndarray  # affine, from fixed to moving
    bend: np.ndarray  # (rows, columns, 2) smooth remainder, in the moving image
    fixed: np.ndarray
    moving: np.ndarray
    weights: np.ndarray


class Support(NamedTuple):
    """How well two images agree under a map."""

    evidence: float  # how many more blocks agree than by chance, over the root of their number
    similarity: float  # the blocks' mean correlation
    area: float  # the number of blocks that overlap


def start(matrix: np.ndarray) -> Blocks:
    """Begin from a matrix that takes the moving image to the fixed one."""
    nothing = np.zeros((0, 2))
    return Blocks(np.linalg.inv(matrix), np.zeros((1, 1, 2), np.float32), nothing, nothing, np.zeros(0))


def improved(fixed: Level, moving: Level, found: Blocks, radius: int, shear: bool = True) -> Blocks | None:
    """Search within `radius` pixels of the level around the present map, and fit the map again.

    Without `shear` the matrix only turns, scales and shifts further, which few or poor blocks can settle.
    Returns None if too little matches, or matches absurdly.
    """
    peaks = _peaks(fixed, moving, found, radius, TOLL)
    weights = peaks.overlap * np.maximum(peaks.height, 0) ** 2 * (np.abs(peaks.shift).max(0) < radius)
    kept = np.flatnonzero(weights > LEAST_WEIGHT)
    if len(kept) < LEAST_BLOCKS:
        return None

    def of_kept(planes: np.ndarray) -> np.ndarray:
        return planes.reshape(len(planes), -1).take(kept, 1)

    # The fit is made in the fixed image's frame, which is where the blocks' sharpness is known.
    (rows, columns), cells = fixed.box, fixed.cells()
    centres = _centres(cells, CELL * fixed.step)[:, rows, columns]
    bend = bend_on(found, cells)[rows, columns].transpose(2, 0, 1)
    linear, points, sharpness = found.matrix[:2, :2], of_kept(centres), of_kept(peaks.sharpness)
    shifts = peaks.shift * fixed.step + _times(cv2.invert(linear)[1], bend)
    change = _affine_change(points, of_kept(shifts), sharpness, weights.take(kept), shear, fixed.step / 2)
    matrix = found.matrix + found.matrix[:, :2] @ change
    if not is_mild(matrix[:2, :2]):
        return None
    rest = shifts - _times(change, centres)
    bend, trust = _smoothed(rest, peaks.sharpness, weights, BEND_TOLERANCE * fixed.step)
    # Along an edge a block knows nothing, so there its match follows the map.
    targets = matrix[:2] @ points + linear @ (of_kept(bend) + _along(sharpness, of_kept(rest - bend)))
    margins = rows.start, cells[0] - rows.stop, columns.start, cells[1] - columns.stop
    everywhere = cv2.copyMakeBorder(cv2.merge(list(_times(linear, bend))), *margins, cv2.BORDER_REPLICATE)
    return Blocks(matrix, everywhere, points[:2].T, targets.T, (weights * trust).take(kept))


def support(fixed: list[Level], moving: list[Level], found: Blocks) -> Support:
    """Let every block of two middle levels search widely, and count those that end where the map says.

    On the coarsest level an outline looks like detail, so that one is left out.
    """
    middle, fine = (support_on(fixed[number], moving[number], found) for number in (MIDDLE, FINE))
    return fine._replace(evidence=(middle.evidence + fine.evidence) / 2)


def support_on(fixed: Level, moving: Level, found: Blocks, radius: int = TEST_RADIUS) -> Support:
    """A block that sees only an edge has no vote, since any outline or pen line fits another that runs the same way."""
    peaks = _peaks(fixed, moving, found, radius, toll=0)
    yy, xx, yx = peaks.sharpness
    votes = peaks.overlap * (yy * xx - yx**2 > EDGE)
    agreeing = votes[np.hypot(*peaks.shift) < AGREEING]
    evidence = float((agreeing.sum() - CHANCE * votes.sum()) / np.sqrt(votes.sum() + 1e-6))
    area = float(peaks.overlap.sum()) + 1e-6
    return Support(evidence, float((peaks.overlap * peaks.unshifted).sum()) / area, area)


def resemblance(fixed: Level, moving: Level, found: Blocks) -> float:
    """Return the correlation of two whole textures under a map."""
    return cosine(fixed.texture, laid_on(fixed, moving, found))


def bend_on(found: Blocks, cells: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if cells[0] < len(found.bend) else cv2.INTER_LINEAR
    return cv2.resize(found.bend, cells[::-1], interpolation=method)


def laid_on(fixed: Level, moving: Level, found: Blocks, box: Box | None = None) -> np.ndarray:
    """Return the moving texture, resampled by the map onto the fixed one's pixels, or those of some cells."""
    # A ring of cells around them lets interpolation carry a slope right up to their edge.
    ringed = [slice(span.start, span.stop + 2) for span in box] if box else [slice(None)] * 2
    bend = cv2.copyMakeBorder(bend_on(found, fixed.cells()), 1, 1, 1, 1, cv2.BORDER_REPLICATE).transpose(2, 0, 1)
    targets = _times(found.matrix[:2], _centres(bend.shape[1:], CELL * fixed.step, first=-1)) + bend
    y, x = (
        cv2.resize(plane[*ringed], None, fx=CELL, fy=CELL)[CELL:-CELL, CELL:-CELL]
        for plane in (targets + 0.5) / moving.step - 0.5
    )
    return cv2.remap(moving.texture, x, y, cv2.INTER_LINEAR)


def _peaks(fixed: Level, moving: Level, found: Blocks, radius: int, toll: float) -> Peaks:
    return find_peaks(fixed.within(fixed.box), laid_on(fixed, moving, found, fixed.box), radius, toll)


@lru_cache(64)
def _centres(cells: tuple[int, int], spacing: int, first: int = 0) -> np.ndarray:
    """Return the planes y, x and 1 of the cells' centres."""
    return np.array([*(np.indices(cells) + first + 0.5) * spacing - 0.5, np.ones(cells)], np.float32)


def _times(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Multiply the vector at each place of some planes by one matrix."""
    return (matrix.astype(np.float32) @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


def _along(sharpness: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply (2, ...) vectors by symmetric matrices that are given as (3, ...) entries yy, xx and yx."""
    return sharpness[:2] * vectors + sharpness[2] * vectors[::-1]


def _squared(sharpness: np.ndarray, errors: np.ndarray) -> np.ndarray:
    products = errors * _along(sharpness, errors)
    return products[0] + products[1]


def _affine_change(
    points: np.ndarray, shifts: np.ndarray, sharpness: np.ndarray, weights: np.ndarray, shear: bool, noise: float
) -> np.ndarray:
    """Fit a 2 × 3 matrix to the shifts of (3, N) points, robustly, each counting in the directions it is sharp in."""
    basis = GENERATORS["affine" if shear else "similarity"][:, :2]
    slopes = basis.swapaxes(0, 1) @ points  # (2, parameters, N)
    pulls, kept = _along(sharpness[:, None], slopes), weights
    for remaining in reversed(range(REWEIGHTINGS)):
        weighted = pulls * kept
        hessian = weighted[0] @ slopes[0].T + weighted[1] @ slopes[1].T
        hessian.flat[:: len(basis) + 1] *= 1 + 1e-9
        pull = weighted[0] @ shifts[0] + weighted[1] @ shifts[1]
        step = cv2.solve(hessian, pull[:, None])[1][:, 0]  # a tenth of the time that NumPy takes
        if remaining:
            squares = _squared(sharpness, shifts - step @ slopes)
            kept = weights / (1 + squares / (OUTLIER * weighted_median(squares, weights) + noise**2)) ** 2
    return step @ basis.swapaxes(0, 1)


def _smoothed(
    values: np.ndarray, sharpness: np.ndarray, weights: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a smooth field to (2, rows, columns) values, robustly. Returns it and each value's trust, 0 to 1.

    A wide fit comes first and narrower ones correct it, so gaps are filled from further away.
    """
    errors, pulls, trust = values, _along(sharpness, values), np.ones_like(weights)
    prior = BEND_PRIOR * float(weights.sum() / np.count_nonzero(weights))
    for width in (3 * SMOOTHING, 1.5 * SMOOTHING, SMOOTHING):
        down, across = (_blur_matrix(length, width) for length in weights.shape)
        sums = down @ (np.concatenate([sharpness, pulls]) * (weights * trust)) @ across.T
        diagonal, cross, pull = sums[:2] + prior, sums[2], sums[3:]
        errors = errors - (diagonal[::-1] * pull - cross * pull[::-1]) / (diagonal[0] * diagonal[1] - cross**2)
        pulls = _along(sharpness, errors)
        trust = 1 / (1 + (errors * pulls).sum(0) / tolerance**2) ** 2
    return values - errors, trust


@lru_cache(512)
def _blur_matrix(length: int, sigma: float) -> np.ndarray:
    """Return the matrix that blurs a column, which for so few cells is far quicker than a filter."""
    return cv2.GaussianBlur(np.eye(length, dtype=np.float32), (1, 2 * round(3 * sigma) + 1), sigma)
