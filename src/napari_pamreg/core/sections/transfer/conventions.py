"""How other programs name a place. Each function gives the matrix from our (y, x) at pixel centres to theirs."""

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.sections.transforms import translation


def to_itk(pixel_size: ArrayLike = 1) -> np.ndarray:
    """ITK and BigWarp count (x, y) from the centre of the first pixel, in the unit of the (y, x) pixel size."""
    height, width = np.broadcast_to(pixel_size, 2)
    return np.array([[0, width, 0], [height, 0, 0], [0, 0, 1]], float)


def to_qupath(pixel_size: ArrayLike = 1) -> np.ndarray:
    """QuPath counts (x, y) from the corner of the image, so the centre of the first pixel is at (0.5, 0.5)."""
    return to_itk(pixel_size) @ translation((0.5, 0.5))
