"""Where in a working image the tissue lies."""

import cv2
import numpy as np

from napari_pamreg.core.sections.prepare.reduce import blurred, quantile, resized


def is_blank(image: np.ndarray) -> bool:
    """Whether the image is flat."""
    return bool(image.min() == image.max())


def tissue_mask(image: np.ndarray) -> np.ndarray:
    """Flag the textured part of an image and the gaps within it. It is never empty."""
    small = resized(image, min(1, 128 / np.sqrt(image.size))).astype(np.float32)
    energy = blurred((small - blurred(small, 2)) ** 2, 2)
    textured = (energy >= 0.03 * quantile(energy, 0.98)).view(np.uint8)
    closed = cv2.morphologyEx(textured, cv2.MORPH_CLOSE, np.ones((11, 11)))
    return cv2.resize(closed, image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def hull_of(mask: np.ndarray) -> np.ndarray:
    """Return the (x, y) corners of a mask's convex hull."""
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.convexHull(np.concatenate(outlines)).reshape(-1, 2)


def without_holes(mask: np.ndarray) -> np.ndarray:
    """As SciPy's `binary_fill_holes`, in a tenth of the time."""
    framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    return cv2.floodFill(framed, None, (0, 0), (2,))[1][1:-1, 1:-1] != 2
