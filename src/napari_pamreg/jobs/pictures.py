"""Grey planes as the 8-bit colour pictures of the overlays."""

from collections.abc import Callable

import cv2
import numpy as np

from napari_pamreg.core.arrays import cast

CLIPPED = 0.003  # of the pixels, at each end of the range
LEVELS = np.arange(256, dtype=np.float32)
HOT = cast(3 * LEVELS[:, None] - [0, 255, 510], np.uint8)
# Of curves and ROIs. They can be told apart, and read on black and on white.
COLOURS = ("#3d9be9", "#e08a1e", "#3fae6a", "#b877d9", "#d9608f", "#29b0b8", "#b5a800", "#8a8cff", "#b9835a")


def stretched_alike(first: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Return the planes as uint8, all with the contrast that suits the first, so that they can be compared."""
    return [*map(contrast_of(first), (first, *others))]


def contrast_of(model: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return what makes any plane uint8, with the contrast that suits this one."""
    sample = model.ravel()[:: 1 + 2 * (model.size // 2**17)].astype(np.float32)
    sample = sample[np.isfinite(sample)]
    low, high = np.quantile(sample, [CLIPPED, 1 - CLIPPED]).tolist() if sample.size else (0, 1)
    span = (high - low) or float(sample.max() - low) or 1
    return lambda plane: cast(np.nan_to_num((plane.astype(np.float32) - low) * (255 / span)), np.uint8)


def magenta_green(magenta: np.ndarray, green: np.ndarray) -> np.ndarray:
    """Return two planes as one picture, white where they agree."""
    return np.dstack([magenta, green, magenta])


def by_direction(plane: np.ndarray, rows: bool, is_backward: np.ndarray | None = None) -> np.ndarray:
    """Return forward lines in magenta and backward lines in green, each filled in between its own lines.

    By default the backward lines are the odd ones.
    """
    lines = np.ascontiguousarray(plane if rows else plane.T)
    between = cv2.filter2D(lines, -1, np.array([[0.5], [0], [0.5]]))
    own = (np.arange(len(lines)) % 2 == 1 if is_backward is None else is_backward)[:, None]
    forward, backward = np.where(own, between, lines), np.where(own, lines, between)
    return magenta_green(forward, backward) if rows else magenta_green(forward.T, backward.T)


def hot(plane: np.ndarray) -> np.ndarray:
    return HOT[plane]
