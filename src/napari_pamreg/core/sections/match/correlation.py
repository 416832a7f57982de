"""The normalised correlation of every block of one texture with its surroundings in another."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.sections.prepare.pyramid import CELL, Level

BLOCK_ENERGY = 16 * CELL**2  # of a block of unit variance, as `_pooled` weighs it
BLUNTEST = 0.03  # the least sharpness in any direction
LONGEST_OFFSET = 0.7  # pixels from the best whole shift to the summit; a paraboloid is not trusted further
GLASS_ENERGY, TISSUE_ENERGY = 0.1, 0.4  # of BLOCK_ENERGY; between them a block goes from no vote to a whole one


class Peaks(NamedTuple):
    """Each block's best match. The first two axes are the rows and columns of cells."""

    shift: np.ndarray  # (y, x), in sub-pixels
    height: np.ndarray  # the correlation there
    sharpness: np.ndarray  # (yy, xx, yx) of the peak's curvature, scaled to 1 in its sharpest direction
    unshifted: np.ndarray  # the correlation at no shift
    overlap: np.ndarray  # how far both images have texture there, 0 to 1


def find_peaks(fixed: Tensor, moving: Tensor, radius: int, toll: float) -> Peaks:
    """Search shifts of up to `radius` pixels. Each pays `toll` times its square."""
    scores, overlap = _correlations(fixed, moving, radius)
    size, flat = 2 * radius + 1, scores.flatten(0, 1)
    steps = torch.arange(-radius, radius + 1, device=scores.device)
    tolls = toll * (steps[:, None] ** 2 + steps**2).view(-1, 1, 1)
    best = (flat - tolls).max(0).indices
    near = steps[radius - 1 : radius + 2]
    around = flat.gather(0, (best + (size * near[:, None] + near).view(9, 1, 1)).clamp(0, size**2 - 1))
    parts = torch.cat([around, torch.stack([best.float(), scores[radius, radius], overlap])]).cpu().numpy()
    whole = np.stack(np.divmod(parts[9], size), -1) - radius
    vertex, sharpness = _summit(parts[:9].reshape(3, 3, *best.shape))
    return Peaks(whole + vertex * (np.abs(whole) < radius).all(-1, keepdims=True), parts[4], sharpness, *parts[10:])


def correlation_in_place(fixed: Level, moving: Level) -> float:
    """Return the correlation of two whole textures as they lie, from their top left corners."""
    height, width = np.minimum(fixed.texture.shape[2:], moving.texture.shape[2:])
    first, second = (level.texture[..., :height, :width].flatten() for level in (fixed, moving))
    return float(functional.cosine_similarity(first, second, 0))


def _summit(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a paraboloid to (3, 3, ...) heights, and return its summit's offset and its scaled curvature."""
    (up_left, up, up_right), (left, middle, right), (down_left, down, down_right) = heights
    yy, xx = (2 * middle - up - down).clip(1e-4), (2 * middle - left - right).clip(1e-4)
    yx = ((up_right + down_left - up_left - down_right) / 4).clip(-np.sqrt(yy * xx), np.sqrt(yy * xx))
    sharpest = (yy + xx) / 2 + np.hypot((yy - xx) / 2, yx)
    yy, xx, scale = yy + BLUNTEST * sharpest, xx + BLUNTEST * sharpest, (1 + BLUNTEST) * sharpest
    dy, dx = (down - up) / 2, (right - left) / 2
    offset = np.stack([xx * dy - yx * dx, yy * dx - yx * dy], -1) / (yy * xx - yx**2)[..., None]
    return offset.clip(-LONGEST_OFFSET, LONGEST_OFFSET), np.stack([yy, xx, yx], -1) / scale[..., None]


def _correlations(fixed: Tensor, moving: Tensor, radius: int) -> tuple[Tensor, Tensor]:
    """Return each block's correlation at each shift, as (shifts, shifts, rows, columns), and its overlap."""
    rows, columns = (side // CELL for side in fixed.shape[2:])
    span, shifts = CELL + 2 * radius, 2 * radius + 1
    padded = functional.pad(moving, (radius,) * 4)[0, 0]
    # Each cell is one channel of a depthwise convolution, with the fixed cell as its kernel.
    windows = padded.unfold(0, span, CELL).unfold(1, span, CELL).permute(2, 3, 0, 1).reshape(span, span, -1)
    kernels = fixed.view(rows, CELL, columns, CELL).transpose(1, 2).reshape(-1, 1, CELL, CELL)
    products = functional.conv2d(windows[None].permute(0, 3, 1, 2), kernels, groups=rows * columns)
    products = products[0].permute(1, 2, 0).reshape(shifts, shifts, rows, columns)
    band = torch.ones(shifts, span, device=fixed.device).triu().tril(CELL - 1)  # sums a cell's width at each shift
    energy = band @ (band @ windows.square().reshape(span, -1)).view(shifts, span, -1)
    energy = _pooled(energy.view(shifts, shifts, rows, columns))
    own = _pooled(kernels.square().sum((1, 2, 3)).view(rows, columns))
    weaker = torch.minimum(own, energy[radius, radius]) / BLOCK_ENERGY
    overlap = ((weaker - GLASS_ENERGY) / (TISSUE_ENERGY - GLASS_ENERGY)).clamp(0, 1)
    return _pooled(products) * (own * energy + 1).rsqrt(), overlap


def _pooled(cells: Tensor) -> Tensor:
    """Sum each cell's 3 × 3 neighbourhood with weights 1, 2, 1 along both of the last two axes."""
    cells = functional.pad(cells, (1, 1, 1, 1))
    for _ in range(2):
        cells = cells[..., 1:, :] + cells[..., :-1, :]
        cells = cells[..., 1:] + cells[..., :-1]
    return cells
