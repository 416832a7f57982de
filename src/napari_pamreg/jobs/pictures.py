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

    def stretched(plane: np.ndarray) -> np.ndarray:
        levels = np.subtract(plane, low, dtype=np.float32)
        levels *= 255 / span
        return cast(np.fmax(levels, 0, out=levels), np.uint8)  # which makes NaN black

    return stretched


def magenta_green(magenta: np.ndarray, green: np.ndarray) -> np.ndarray:
    """Return two planes as one picture, white where they agree."""
    return cv2.merge([magenta, green, magenta])


def by_direction(plane: np.ndarray, rows: bool, is_backward: np.ndarray | None = None) -> np.ndarray:
    """Return forward lines in magenta and backward lines in green, each filled in between its own lines.

    By default the backward lines are the odd ones.
    """
    across = (-1, 1) if rows else (1, -1)
    between = cv2.filter2D(plane, -1, np.reshape([0.5, 0, 0.5], across))
    own = np.arange(plane.shape[not rows]) % 2 == 1 if is_backward is None else is_backward
    exchanged = (plane ^ between) * own.reshape(across)  # picks without a branch, ten times as quickly as `where`
    return magenta_green(plane ^ exchanged, between ^ exchanged)


def hot(plane: np.ndarray) -> np.ndarray:
    return HOT.take(plane, 0)
