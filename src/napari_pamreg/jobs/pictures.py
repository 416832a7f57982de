"""Grey planes as the 8-bit colour pictures of the overlays."""

import cv2
import numpy as np

from napari_pamreg.core.arrays import cast

CLIPPED = 0.003  # of the pixels, at each end of the range
LEVELS = np.arange(256, dtype=np.float32)
HOT = cast(3 * LEVELS[:, None] - [0, 255, 510], np.uint8)


def stretched_alike(first: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Return the planes as uint8, all with the contrast that suits the first, so that they can be compared."""
    sample = first.ravel()[:: 1 + 2 * (first.size // 2**17)].astype(np.float32)
    sample = sample[np.isfinite(sample)]
    low, high = np.quantile(sample, [CLIPPED, 1 - CLIPPED]).tolist() if sample.size else (0, 1)
    span = (high - low) or float(sample.max() - low) or 1
    planes = ((plane.astype(np.float32) - low) * (255 / span) for plane in (first, *others))
    return [cast(np.nan_to_num(plane), np.uint8) for plane in planes]


def magenta_green(magenta: np.ndarray, green: np.ndarray) -> np.ndarray:
    """Return two planes as one picture, white where they agree."""
    return np.dstack([magenta, green, magenta])


def by_direction(plane: np.ndarray, rows: bool) -> np.ndarray:
    """Return forward lines in magenta and backward lines in green, each filled in between its own lines."""
    lines = np.ascontiguousarray(plane if rows else plane.T)
    between = cv2.filter2D(lines, -1, np.array([[0.5], [0], [0.5]]))
    forward, backward = between.copy(), between
    forward[0::2], backward[1::2] = lines[0::2], lines[1::2]
    return magenta_green(forward, backward) if rows else magenta_green(forward.T, backward.T)


def hot(plane: np.ndarray) -> np.ndarray:
    return HOT[plane]
