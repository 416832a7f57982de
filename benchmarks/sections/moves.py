"""Moves of points, and the distance between where two of them lead."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

import napari_pamreg as pr

Move = Callable[[np.ndarray], np.ndarray]
"""Takes and gives (N, 2) points in y, x."""

Aligner = Callable[[list[np.ndarray], str], list[Move | None]]
"""Takes sections and a model. Gives each section's move into the first one's pixels, or None where it gave up."""


def by(matrix: np.ndarray) -> Move:
    return lambda yx: yx @ matrix[:2, :2].T + matrix[:2, 2]


def moves_of(fit: pr.SectionFit) -> list[Move | None]:
    return [None if index in fit.failed else partial(fit.map_points, index) for index in range(len(fit))]


def swap_xy(matrix: np.ndarray) -> np.ndarray:
    """Turn an x, y matrix into a y, x one, or back."""
    return matrix[[1, 0, 2]][:, [1, 0, 2]]


def matrix_between(points: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Return the 3 × 3 affine matrix that best takes the points to where they moved."""
    ones = np.ones((len(points), 1))
    return np.linalg.lstsq(np.hstack([points, ones]), np.hstack([moved, ones]))[0].T


def grid(image: np.ndarray) -> np.ndarray:
    """Return 25 points over the middle half of an image."""
    return np.array(list(itertools.product(np.linspace(0.25, 0.75, 5), repeat=2))) * image.shape[:2]


def distance(move: Move | None, points: np.ndarray, wanted: np.ndarray) -> float:
    """Return the median distance of the moved points from where they are wanted. Giving up counts as infinite."""
    return float(np.median(np.linalg.norm(move(points) - wanted, axis=1))) if move else np.inf


def disagreement(first: Move | None, second: Move | None, points: np.ndarray) -> float:
    return distance(first, points, second(points)) if second else np.inf


def after(first: Move, second: Move | None) -> Move | None:
    """Return the move that makes one and then the other."""
    return second and (lambda yx: second(first(yx)))


def steps(moves: list[Move | None], points: np.ndarray) -> list[np.ndarray | None]:
    """Return the matrix from each section into the one before it, which is free of the series' drift."""
    poses = [move and matrix_between(points, move(points)) for move in moves]
    return [None if a is None or b is None else np.linalg.solve(a, b) for a, b in itertools.pairwise(poses)]


def step_errors(first: list[np.ndarray | None], second: list[np.ndarray | None], points: np.ndarray) -> list[float]:
    """Return the pixels by which two runs differ on each step."""
    pairs = zip(first, second, strict=True)
    return [np.inf if a is None or b is None else disagreement(by(a), by(b), points) for a, b in pairs]
