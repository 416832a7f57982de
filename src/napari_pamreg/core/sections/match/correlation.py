"""The normalised correlation of every block of one texture with its surroundings in another.

It stays on the CPU whatever the device: a round takes about a millisecond, and the next depends on its result.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional

from napari_pamreg.core.sections.prepare.pyramid import CELL, Level

TAPER = np.array([1, 2, 1], np.float32)  # the weights of a block's cells, along either axis
BLOCK_ENERGY = 16 * CELL**2  # of a block of unit variance, so weighted
BLUNTEST = 0.03  # the least sharpness in any direction
LONGEST_OFFSET = 0.7  # pixels from the best whole shift to the summit; a paraboloid is not trusted further
GLASS_ENERGY, TISSUE_ENERGY = 0.1, 0.4  # of BLOCK_ENERGY; between them a block goes from no vote to a whole one


class Peaks(NamedTuple):
    """Each block's best match. The last two axes are the rows and columns of cells."""

    shift: np.ndarray  # planes of y and x, in sub-pixels
    height: np.ndarray  # the correlation there
    sharpness: np.ndarray  # planes yy, xx and yx of the peak's curvature, scaled to 1 in its sharpest direction
    unshifted: np.ndarray  # the correlation at no shift
    overlap: np.ndarray  # how far both images have texture there, 0 to 1


def find_peaks(fixed: np.ndarray, moving: np.ndarray, radius: int, toll: float) -> Peaks:
    """Search shifts of up to `radius` pixels. Each pays `toll` times its square."""
    scores, overlap = _correlations(fixed, moving, radius)
    (shifts, squares, nearby, is_inside), size = _shifts(radius), 2 * radius + 1
    best = (scores - toll * squares if toll else scores).argmax(-1)
    around = scores.take(nearby + (best + np.arange(0, scores.size, size**2).reshape(best.shape)), mode="clip")
    vertex, sharpness = _summit(around)
    return Peaks(
        shifts[:, best] + vertex * is_inside[best], around[1, 1], sharpness, scores[..., size**2 // 2], overlap
    )


def correlation_in_place(fixed: Level, moving: Level) -> float:
    """Return the correlation of two whole textures as they lie, from their top left corners."""
    height, width = np.minimum(fixed.texture.shape, moving.texture.shape)
    return cosine(*(level.texture[:height, :width] for level in (fixed, moving)))


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float((first * second).sum()) / (cv2.norm(first) * cv2.norm(second) + 1e-9)


@cache
def _shifts(radius: int) -> tuple[np.ndarray, ...]:
    """Return the (2, N) shifts, their squares, the steps to the 3 × 3 around one, and which are not on the rim."""
    size = 2 * radius + 1
    shifts = np.indices((size, size), np.float32).reshape(2, -1) - radius
    nearby = np.add.outer([-size, 0, size], [-1, 0, 1])[..., None, None]
    return shifts, (shifts**2).sum(0), nearby, np.abs(shifts).max(0) < radius


def _summit(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a paraboloid to (3, 3, ...) heights, and return its summit's offset and its scaled curvature."""
    (up_left, up, up_right), (left, middle, right), (down_left, down, down_right) = heights
    yy, xx = np.maximum(2 * middle - up - down, 1e-4), np.maximum(2 * middle - left - right, 1e-4)
    most = np.sqrt(yy * xx)
    yx = np.minimum(np.maximum((up_right + down_left - up_left - down_right) / 4, -most), most)
    sharpest = (yy + xx + np.sqrt((yy - xx) ** 2 + 4 * yx**2)) / 2
    yy, xx, scale = yy + BLUNTEST * sharpest, xx + BLUNTEST * sharpest, (1 + BLUNTEST) * sharpest
    dy, dx = down - up, right - left
    offset = np.array([xx * dy - yx * dx, yy * dx - yx * dy]) / (2 * (yy * xx - yx**2))
    return offset.clip(-LONGEST_OFFSET, LONGEST_OFFSET), np.array([yy, xx, yx]) / scale


def _correlations(fixed: np.ndarray, moving: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each block's correlation at each shift, as (rows, columns, shifts), and its overlap."""
    cells, span, shifts = (len(fixed) // CELL, fixed.shape[1] // CELL), CELL + 2 * radius, 2 * radius + 1
    padded = cv2.copyMakeBorder(moving, radius, radius, radius, radius, cv2.BORDER_CONSTANT)
    # Each cell is one channel of a depthwise convolution, with the fixed cell as its kernel.
    windows, kernels = _windows(padded, cells, span).reshape(1, -1, span, span), _windows(fixed, cells, CELL)
    products = functional.conv2d(
        torch.from_numpy(windows), torch.from_numpy(kernels).view(-1, 1, CELL, CELL), groups=windows.shape[1]
    )
    squares = cv2.sqrBoxFilter(padded, cv2.CV_32F, (CELL, CELL), anchor=(0, 0), normalize=False)
    energy = _pooled(_windows(squares, cells, shifts).reshape(*cells, -1))
    own = _pooled(np.einsum("rcyx,rcyx->rc", kernels, kernels))
    weaker = np.minimum(own, energy[..., shifts**2 // 2]) / BLOCK_ENERGY
    overlap = ((weaker - GLASS_ENERGY) / (TISSUE_ENERGY - GLASS_ENERGY)).clip(0, 1)
    return _pooled(products.numpy().reshape(*cells, -1)) / np.sqrt(own[..., None] * energy + 1), overlap


def _windows(image: np.ndarray, cells: tuple[int, int], side: int) -> np.ndarray:
    """Return the (rows, columns, side, side) squares that start at the cells' top left corners."""
    down, across = image.strides
    strides = CELL * down, CELL * across, down, across
    return np.lib.stride_tricks.as_strided(image, (*cells, side, side), strides).copy()


def _pooled(cells: np.ndarray) -> np.ndarray:
    """Sum the cells of each block, along the first two axes."""
    return cv2.sepFilter2D(cells, -1, TAPER, TAPER, borderType=cv2.BORDER_CONSTANT)
