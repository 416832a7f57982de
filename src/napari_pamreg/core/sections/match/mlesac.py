"""Maximum-likelihood sample consensus, with all samples of a round fitted and scored at once."""

from typing import NamedTuple

import numpy as np

from napari_pamreg.core.sections.settings import Model
from napari_pamreg.core.sections.transforms import MINIMAL_POINTS, corners, estimate, is_plausible, move

ROUND = 256  # samples
FIRST_POOL = 12  # the best matches, from which ranked sampling starts
MISS_CHANCE = 1e-3  # that a better consensus exists when sampling stops
FAR = 4  # tolerances; a match further off adds nothing to the likelihood
REFITS = 4


class Consensus(NamedTuple):
    matrix: np.ndarray
    inliers: np.ndarray
    likelihood: float  # Eq. 16; roughly the number of matches that fit closely


def mlesac(
    source: np.ndarray,
    target: np.ndarray,
    model: Model,
    tolerance: float,
    *,
    mirrored: bool = False,
    samples: int = 2048,
    ranked: bool = False,
    rng: np.random.Generator | int = 0,
) -> Consensus | None:
    """Find the plausible matrix that best takes (N, 2) source points to their matches, or None.

    Inliers end within `tolerance` pixels, which is twice the σ of Eq. 15. Sampling stops early once
    a better consensus has become unlikely. If the matches are `ranked`, best first, early samples draw
    from the best few, which finds a consensus that is rare among them all.
    """
    size, rng = MINIMAL_POINTS[model], np.random.default_rng(rng)
    if len(source) < size:
        return None
    outline = source.min(0) + corners(np.ptp(source, axis=0) + 1)

    def best_of(matrices: np.ndarray, best: Consensus | None) -> Consensus | None:
        matrices = matrices[is_plausible(matrices, outline)]
        if not len(matrices):
            return best
        offsets = np.nan_to_num((move(matrices, source) - target) / tolerance, nan=np.inf).clip(-FAR, FAR)
        squares = offsets[..., 0] ** 2 + offsets[..., 1] ** 2  # Eq. 14
        totals = np.exp(-2 * squares).sum(-1)  # Eq. 15 and 16
        top = totals.argmax()
        if best and best.likelihood >= totals[top]:
            return best
        return Consensus(matrices[top], squares[top] < 1, float(totals[top]))

    best = None
    for drawn in range(ROUND, samples + ROUND, ROUND):
        pool = FIRST_POOL * (len(source) / FIRST_POOL) ** (drawn / samples) if ranked else len(source)
        picks = rng.integers(min(round(pool), len(source)), size=(ROUND, size))
        best = best_of(estimate(model, source[picks], target[picks], mirrored=mirrored), best)
        if best and (1 - best.inliers.mean() ** size) ** drawn < MISS_CHANCE:
            break
    for _ in range(REFITS):  # a minimal sample is noisy, so refit to what it gathered
        if best and best.inliers.sum() >= size:
            best = best_of(estimate(model, source, target, 1.0 * best.inliers, mirrored)[None], best)
    return best
