"""From a rough pose to dense, sub-pixel matches by block correlation, and the test that a pose is real.

A block is three cells wide and tapered, and there is one on every cell.
"""

from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.sections.match.correlation import Peaks, find_peaks
from napari_pamreg.core.sections.prepare.pyramid import CELL, Level, as_planes, resampled
from napari_pamreg.core.sections.prepare.reduce import blurred
from napari_pamreg.core.sections.transforms import GENERATORS, corners, is_plausible, lattice, move, weighted_median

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
    weights = peaks.overlap * peaks.height.clip(0) ** 2 * (np.abs(peaks.shift).max(-1) < radius)
    kept = weights > LEAST_WEIGHT
    if kept.sum() < LEAST_BLOCKS:
        return None
    # The fit is made in the fixed image's frame, which is where the blocks' sharpness is known.
    centres, linear = lattice(fixed.cells(), CELL * fixed.step), found.matrix[:2, :2]
    shifts = peaks.shift * fixed.step + bend_on(found, fixed.cells()) @ np.linalg.inv(linear).T
    change = _affine_change(centres[kept], shifts[kept], peaks.sharpness[kept], weights[kept], shear, fixed.step / 2)
    matrix = found.matrix @ change
    if not is_plausible(matrix, corners(fixed.cells())):
        return None
    rest = (centres + shifts - move(change, centres)).astype(np.float32)
    bend, trust = _smoothed(rest, peaks.sharpness, weights.astype(np.float32), BEND_TOLERANCE * fixed.step)
    # Along an edge a block knows nothing, so there its match follows the map.
    targets = move(matrix, centres[kept]) + (bend + _along(peaks.sharpness, rest - bend))[kept] @ linear.T
    return Blocks(matrix, (bend @ linear.T).astype(np.float32), centres[kept], targets, (weights * trust)[kept])


def support(fixed: list[Level], moving: list[Level], found: Blocks) -> Support:
    """Let every block of two middle levels search widely, and count those that end where the map says.

    A block that sees only an edge has no vote, since any outline or pen line fits any other that runs the
    same way. On the coarsest level an outline looks like detail, so that one is left out.
    """
    evidence = []
    for own, other in zip(fixed[::-1][1:3], moving[::-1][1:3], strict=True):
        peaks = _peaks(own, other, found, TEST_RADIUS, toll=0)
        yy, xx, yx = np.moveaxis(peaks.sharpness, -1, 0)
        votes = peaks.overlap * (yy * xx - yx**2 > EDGE)
        agreeing = votes[np.linalg.norm(peaks.shift, axis=-1) < AGREEING]
        evidence.append(float((agreeing.sum() - CHANCE * votes.sum()) / np.sqrt(votes.sum() + 1e-6)))
    area = float(peaks.overlap.sum()) + 1e-6
    return Support(sum(evidence) / 2, float((peaks.overlap * peaks.unshifted).sum()) / area, area)


def bend_on(found: Blocks, cells: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if cells[0] < len(found.bend) else cv2.INTER_LINEAR
    return cv2.resize(found.bend, cells[::-1], interpolation=method)


def _peaks(fixed: Level, moving: Level, found: Blocks, radius: int, toll: float) -> Peaks:
    spacing = CELL * fixed.step
    bend = cv2.copyMakeBorder(bend_on(found, fixed.cells()), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    targets = move(found.matrix, lattice(bend.shape[:2], spacing) - spacing) + bend
    return find_peaks(fixed.texture, resampled(moving, as_planes(targets, fixed.texture.device), CELL), radius, toll)


def _along(sharpness: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply (..., 2) vectors by symmetric matrices that are given as (..., 3) entries yy, xx and yx."""
    return sharpness[..., :2] * vectors + sharpness[..., 2:] * vectors[..., ::-1]


def _squared(sharpness: np.ndarray, errors: np.ndarray) -> np.ndarray:
    products = errors * _along(sharpness, errors)
    return products[..., 0] + products[..., 1]


def _affine_change(
    points: np.ndarray, shifts: np.ndarray, sharpness: np.ndarray, weights: np.ndarray, shear: bool, noise: float
) -> np.ndarray:
    """Fit the matrix that shifts the points so, robustly, each counting in the directions that it is sharp in."""
    basis = GENERATORS["affine" if shear else "similarity"][:, :2].reshape(-1, 6)
    terms, pulls, kept = np.c_[points, np.ones(len(points))], _along(sharpness, shifts), weights
    for _ in range(REWEIGHTINGS):
        yy, xx, yx = (terms.T * (sharpness.T * kept)[:, None]) @ terms
        hessian = basis @ np.block([[yy, yx], [yx, xx]]) @ basis.T
        step = np.linalg.solve(hessian + 1e-9 * np.diag(hessian.diagonal()), basis @ (pulls.T * kept @ terms).ravel())
        change = (step @ basis).reshape(2, 3)
        squares = _squared(sharpness, shifts - terms @ change.T)
        kept = weights / (1 + squares / (OUTLIER * weighted_median(squares, weights) + noise**2)) ** 2
    return np.eye(3) + np.r_[change, np.zeros((1, 3))]


def _smoothed(
    values: np.ndarray, sharpness: np.ndarray, weights: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a smooth field to (rows, columns, 2) values, robustly. Returns it and each value's trust, 0 to 1.

    A wide fit comes first and narrower ones correct it, so gaps are filled from further away.
    """
    field, trust = np.zeros_like(values), np.ones_like(weights)
    prior = BEND_PRIOR * float(np.mean(weights[weights > 0]))
    for width in (3 * SMOOTHING, 1.5 * SMOOTHING, SMOOTHING):
        sums = blurred(np.dstack([sharpness, _along(sharpness, values - field)]) * (weights * trust)[..., None], width)
        diagonal, cross, pull = sums[..., :2] + prior, sums[..., 2:3], sums[..., 3:]
        determinant = diagonal[..., :1] * diagonal[..., 1:] - cross**2
        field = field + (diagonal[..., ::-1] * pull - cross * pull[..., ::-1]) / determinant
        trust = 1 / (1 + _squared(sharpness, values - field) / tolerance**2) ** 2
    return field, trust
