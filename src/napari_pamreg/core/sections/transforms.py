"""Plane transforms as 3 × 3 matrices that act on columns (y, x, 1), and their least-squares fits.

Functions take any leading axes, so that MLESAC fits and scores all its samples at once.
"""

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.sections.settings import Model

MINIMAL_POINTS = {"translation": 1, "rigid": 2, "similarity": 2, "affine": 3, "homography": 4}
_IDENTITY = np.eye(3)
MIRROR = np.diag([1.0, -1.0, 1.0])
MAX_SCALE = 2.5  # between neighbours, once pixel sizes are accounted for
MAX_ASPECT = 1.6  # a knife compresses a section by a third at worst

# The directions in which each model lets a matrix change.
_YY, _YX, _Y, _XY, _XX, _X, _PY, _PX, _ = np.eye(9).reshape(9, 3, 3)
GENERATORS = {
    "translation": np.array([_Y, _X]),
    "rigid": np.array([_Y, _X, _XY - _YX]),
    "similarity": np.array([_Y, _X, _XY - _YX, _YY + _XX]),
    "affine": np.array([_Y, _X, _YY, _YX, _XY, _XX]),
    "homography": np.array([_Y, _X, _YY, _YX, _XY, _XX, _PY, _PX]),
}


def move(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply (..., 3, 3) matrices to (..., N, 2) points."""
    moved = points @ matrix[..., :2].swapaxes(-1, -2) + matrix[..., None, :, 2]
    with np.errstate(divide="ignore", invalid="ignore"):
        return moved[..., :2] / moved[..., 2:]


def translation(offset: ArrayLike) -> np.ndarray:
    offset = np.asarray(offset, float)
    matrix = np.zeros((*offset.shape[:-1], 3, 3)) + _IDENTITY
    matrix[..., :2, 2] = offset
    return matrix


def rotation(radians: float) -> np.ndarray:
    """Turn anticlockwise on the screen, about the origin."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def about(matrix: np.ndarray, centre: ArrayLike) -> np.ndarray:
    return translation(centre) @ matrix @ translation(np.negative(centre))


def resizing(factor: ArrayLike) -> np.ndarray:
    """Map pixel centres to those of the image resized by a factor, or by (..., 2) factors for y and x."""
    factors = np.asarray(factor, float) * np.ones(2)
    matrix = translation((factors - 1) / 2)
    matrix[..., [0, 1], [0, 1]] = factors
    return matrix


def exponential(steps: np.ndarray) -> np.ndarray:
    """The Cayley transform: like the matrix exponential, it keeps a rigid matrix exactly rigid."""
    return np.linalg.solve(np.eye(3) - steps / 2, np.eye(3) + steps / 2)


def swap_xy(matrix: np.ndarray) -> np.ndarray:
    """Turn a (y, x) matrix into OpenCV's (x, y) one, or back."""
    return matrix[[1, 0, 2]][:, [1, 0, 2]]


def corners(shape: ArrayLike) -> np.ndarray:
    """Return the (..., 4, 2) centres of the corner pixels."""
    return (np.asarray(shape)[..., None, :] - 1.0) * np.array([[0, 0], [0, 1], [1, 1], [1, 0]])


def centre_of(shape: ArrayLike) -> np.ndarray:
    return (np.asarray(shape) - 1) / 2


def lattice(shape: tuple[int, ...], spacing: float = 1) -> np.ndarray:
    """Return the (rows, columns, 2) centres of square cells that are `spacing` pixels wide."""
    return np.moveaxis(np.indices(shape), 0, -1) * spacing + (spacing - 1) / 2


def is_mirrored(matrix: np.ndarray) -> np.ndarray:
    return matrix[..., 0, 0] * matrix[..., 1, 1] < matrix[..., 0, 1] * matrix[..., 1, 0]


def degrees_turned(matrix: np.ndarray) -> float:
    """Return the anticlockwise turn that follows any left-right mirroring."""
    upright = matrix @ MIRROR if is_mirrored(matrix) else matrix
    return float(np.degrees(np.arctan2(upright[1, 0] - upright[0, 1], upright[0, 0] + upright[1, 1])))


def is_plausible(matrix: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """Whether a section could move so: at no point of its (N, 2) outline collapsed, blown up or folded."""
    with np.errstate(all="ignore"):
        depth = outline @ matrix[..., 2, :2, None] + matrix[..., 2:, 2:]
        slope = move(matrix, outline)[..., None] * matrix[..., None, 2:, :2]
        local = (matrix[..., None, :2, :2] - slope) / depth[..., None]
        return (is_mild(local) & (depth * depth[..., :1, :] > 0)[..., 0]).all(-1)


def is_mild(linear: np.ndarray) -> np.ndarray:
    """Whether (..., 2, 2) matrices scale and squeeze no more than a section can."""
    (a, c), (b, d) = linear.T
    turning, mirroring = np.hypot(a + d, b - c) / 2, np.hypot(a - d, b + c) / 2
    most, least = turning + mirroring, abs(turning - mirroring)  # the singular values
    return ((most < MAX_SCALE) & (least > 1 / MAX_SCALE) & (most < MAX_ASPECT * least)).T


def estimate(
    model: Model,
    source: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray | None = None,
    mirrored: bool = False,
) -> np.ndarray:
    """Fit the matrix that takes (..., N, 2) source points to the target points.

    `mirrored` gives the face of a rigid or similarity map. Affine maps and homographies find their own.
    """
    weights = np.ones(source.shape[:-1]) if weights is None else weights
    shares = (weights / (weights.sum(-1, keepdims=True) + 1e-300))[..., None, :]
    start, end = shares @ source, shares @ target
    source, target = source - start, target - end
    spread, cross = ((points.swapaxes(-1, -2) * shares) @ source for points in (source, target))
    variance = spread[..., :1, :1] + spread[..., 1:, 1:] + 1e-12
    matrix = translation(np.zeros_like(start[..., 0, :]))
    if model == "affine":
        matrix[..., :2, :2] = cross @ np.linalg.inv(spread + 1e-12 * variance * np.eye(2))
    elif model == "homography":
        matrix = _homography(source, target, shares, np.sqrt(variance))
    elif model != "translation":
        face = MIRROR[:2, :2] if mirrored else np.eye(2)
        (a, b), (c, d) = np.moveaxis(cross @ face, (-2, -1), (0, 1))
        turn = np.moveaxis(np.array([[a + d, b - c], [c - b, a + d]]), (0, 1), (-2, -1))
        length = np.hypot(a + d, c - b)[..., None, None] + 1e-300
        matrix[..., :2, :2] = turn @ face / (length if model == "rigid" else variance)
    return translation(end[..., 0, :]) @ matrix @ translation(-start[..., 0, :])


def _homography(source: np.ndarray, target: np.ndarray, shares: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """The direct linear transform of centred points, scaled to unit radius for conditioning."""
    points, target = np.concatenate([source / radius, np.ones_like(source[..., :1])], -1), target / radius
    normal = np.zeros((9, 9))
    for axis in range(2):
        parts = [points * (axis == 0), points * (axis == 1), -points * target[..., axis, None]]
        rows = np.concatenate(parts, -1)
        normal = normal + (rows.swapaxes(-1, -2) * shares) @ rows
    normal += 1e-13 * (1 + normal.max((-2, -1), keepdims=True)) * np.eye(9)  # samples may repeat a point
    entries = np.linalg.solve(normal[..., :8, :8], -normal[..., :8, 8:])[..., 0]
    matrix = np.concatenate([entries, np.ones_like(entries[..., :1])], -1).reshape(*entries.shape[:-1], 3, 3)
    matrix[..., :2, 2:] *= radius
    matrix[..., 2:, :2] /= radius
    return matrix


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = values.argsort()
    total = weights[order].cumsum()
    return float(values[order[total.searchsorted(total[-1] / 2)]])


def estimate_robustly(
    model: Model,
    source: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    mirrored: bool,
    *,
    softness: float = 2.5,
    rounds: int = 4,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit mostly right matches by reweighting, at `softness` times their median error.

    Returns the matrix, the final weights and the median error.
    """
    kept = weights
    for _ in range(rounds):
        matrix = estimate(model, source, target, kept, mirrored)
        errors = np.hypot(*(move(matrix, source) - target).T)
        scatter = weighted_median(errors, weights)
        kept = weights / (1 + (errors / (softness * scatter + 1e-6)) ** 2) ** 2
    return matrix, kept, scatter
