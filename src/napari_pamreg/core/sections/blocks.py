"""From a rough pose to dense, sub-pixel matches: block correlation from coarse to fine.

The images are band-passed and their local contrast is made even, so that stain, brightness and vignette
drop out and every block of tissue has one vote. The filters are round, so the angle makes no difference.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.sections.preprocess import blurred
from napari_pamreg.core.sections.transforms import (
    corners,
    estimate_robustly,
    is_mirrored,
    is_plausible,
    lattice,
    move,
)

CELL = 8  # pixels of a level; a block is three cells wide, tapered
COARSEST_SIDE = 44  # levels are halved while the tissue stays this many pixels across
LEAST_BLOCKS = 12
P = dict(s1=0.7, s2=3.0, s3=5.0, floor=0.15, smooth=1.5, power=2, soft=2.5, bias=0.002, rob=1.5, fs=2.5)


class Level(NamedTuple):
    texture: Tensor  # (1, 1, Y, X), padded to whole cells; about unit variance on tissue and 0 off it
    step: int  # working pixels to one of its own


class Blocks(NamedTuple):
    """Matches at the centres of the fixed image's cells, in working pixels, and the map fitted to them."""

    matrix: np.ndarray  # affine, from fixed to moving
    bend: np.ndarray  # (rows, columns, 2) smooth remainder, in the moving image
    fixed: np.ndarray
    moving: np.ndarray
    weights: np.ndarray
    similarity: float  # the mean correlation of the blocks that overlap, where the map expected it
    support: float  # the share of those blocks whose best match is where the map expected it
    count: float  # how many there are


def pyramid(image: np.ndarray, usable: np.ndarray | None, depth: int, device: torch.device) -> list[Level]:
    """Return the levels of a working image, finest first. Only `usable` pixels hold any texture."""
    plane = image.astype(np.float32)
    mask = None if usable is None else usable.astype(np.float32)
    shape = -(-np.array(image.shape) // (CELL << depth - 1)) * (CELL << depth - 1)
    levels = []
    for number in range(depth):
        texture = _texture(plane, mask)
        texture = np.pad(texture, [(0, n) for n in (shape >> number) - texture.shape])
        levels.append(Level(torch.from_numpy(texture).to(device)[None, None], 1 << number))
        plane, mask = _halved(plane), None if mask is None else _halved(mask)
    return levels


def depth_for(side: float) -> int:
    return max(3, 1 + int(np.log2(side / COARSEST_SIDE)))


def _halved(plane: np.ndarray) -> np.ndarray:
    taps = np.array([1, 3, 3, 1], np.float32) / 8
    return cv2.sepFilter2D(plane, -1, taps, taps, anchor=(1, 1), borderType=cv2.BORDER_REFLECT)[
        ::2, ::2
    ].copy()


def _texture(plane: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    detail = blurred(plane, P["s1"]) - blurred(plane, P["s2"])
    if mask is not None:
        detail *= mask
    energy = blurred(detail * detail, P["s3"])
    # Without a floor, the noise of an empty background would be raised to the contrast of tissue.
    floor = P["floor"] ** 2 * float(np.quantile(energy[::4, ::4], 0.95)) + 0.01
    return detail / np.sqrt(energy + floor)


def start(matrix: np.ndarray) -> Blocks:
    """Begin from a matrix that takes the moving image to the fixed one."""
    nothing = np.zeros((0, 2))
    return Blocks(
        np.linalg.inv(matrix), np.zeros((1, 1, 2), np.float32), nothing, nothing, np.zeros(0), 0, 0, 0
    )


def improved(fixed: Level, moving: Level, found: Blocks, radius: int, smoothing: float) -> Blocks | None:
    """Search within `radius` pixels of the level around the present map, and fit the map again.

    `smoothing` is the σ of the bend, in cells. Returns None if too little matches, or matches absurdly.
    """
    rows, columns = (side // CELL for side in fixed.texture.shape[2:])
    bend = cv2.resize(found.bend, (columns, rows), interpolation=cv2.INTER_LINEAR)
    centres = lattice((rows, columns), CELL * fixed.step)
    warped = _warped(moving, found.matrix, bend)
    shifts, peaks, expected, overlap = _best_shifts(*_correlations(fixed.texture, warped, radius))
    weights = overlap * peaks.clip(0) ** P["power"] * (np.abs(shifts).max(-1) < radius)
    kept = weights > 1e-3
    if kept.sum() < LEAST_BLOCKS:
        return None
    targets = move(found.matrix, centres + shifts * fixed.step) + bend
    mirrored = bool(is_mirrored(found.matrix))
    matrix, _, _ = estimate_robustly(
        "affine", centres[kept], targets[kept], weights[kept], mirrored, softness=P["soft"], rounds=3
    )
    if not is_plausible(matrix, corners((rows, columns))):
        return None
    rest = (targets - move(matrix, centres)).astype(np.float32)
    bend, trust = _smoothed(rest, weights.astype(np.float32), smoothing, P["rob"] * fixed.step)
    count = float(overlap.sum())
    support = float((overlap * (np.hypot(*np.moveaxis(shifts, -1, 0)) < 1) * (peaks > 0.2)).sum()) / count
    similarity = float((overlap * expected).sum()) / count
    return Blocks(
        matrix, bend, centres[kept], targets[kept], (weights * trust)[kept], similarity, support, count
    )


def _warped(moving: Level, matrix: np.ndarray, bend: np.ndarray) -> Tensor:
    """Resample the moving level onto the fixed one's pixels."""
    # A ring of extra cells lets interpolation carry the affine part right up to the edge.
    spacing = CELL * moving.step
    ringed = cv2.copyMakeBorder(bend, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    targets = move(matrix, lattice(ringed.shape[:2], spacing) - spacing) + ringed
    unit = (2 * targets + 1) / (np.array(moving.texture.shape[2:]) * moving.step) - 1
    coarse = torch.from_numpy(unit[..., ::-1].astype(np.float32)).to(moving.texture.device)
    grid = functional.interpolate(
        coarse.permute(2, 0, 1).contiguous()[None], scale_factor=CELL, mode="bilinear"
    )
    grid = grid[..., CELL:-CELL, CELL:-CELL].permute(0, 2, 3, 1)
    return functional.grid_sample(moving.texture, grid, align_corners=False)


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
    band = torch.ones(shifts, span, device=fixed.device).triu().tril(CELL - 1)
    energy = band @ (band @ windows.square().view(span, -1)).view(shifts, span, -1)
    energy = _pooled(energy.view(shifts, shifts, rows, columns))
    own = _pooled(kernels.square().sum((1, 2, 3)).view(rows, columns))
    full = 16 * CELL**2  # the pooled energy of a block of unit variance
    overlap = ((torch.minimum(own, energy[radius, radius]) / full - 0.1) / 0.3).clamp(0, 1)
    return _pooled(products) * (own * energy + 1).rsqrt(), overlap


def _pooled(cells: Tensor) -> Tensor:
    """Sum each cell's 3 × 3 neighbourhood with weights 1, 2, 1 along both of the last two axes."""
    cells = functional.pad(cells, (1, 1, 1, 1))
    for _ in range(2):
        cells = cells[..., 1:, :] + cells[..., :-1, :]
        cells = cells[..., 1:] + cells[..., :-1]
    return cells


def _best_shifts(scores: Tensor, overlap: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each block's sub-pixel shift, its correlation there and at no shift, and its overlap."""
    size = len(scores)
    radius, flat = size // 2, scores.flatten(0, 1)
    # Along a straight edge all shifts tie, so a slight toll picks the smallest.
    steps = torch.arange(-radius, radius + 1, device=scores.device).square() * P["bias"]
    best = (flat - (steps[:, None] + steps).view(-1, 1, 1)).permute(1, 2, 0).contiguous().max(-1).indices
    cross = torch.tensor([0, -size, size, -1, 1], device=scores.device).view(-1, 1, 1)
    around = flat.gather(0, (best + cross).clamp(0, size**2 - 1))
    parts = torch.cat([around, torch.stack([best.float(), scores[radius, radius], overlap])])
    peak, up, down, left, right, index, expected, share = parts.cpu().numpy()
    whole = np.stack(np.divmod(index, size), -1) - radius
    before, after = np.stack([up, left], -1), np.stack([down, right], -1)
    vertex = 0.5 * (after - before) / np.maximum(2 * peak[..., None] - before - after, 1e-3)
    return whole + vertex.clip(-0.6, 0.6) * (np.abs(whole) < radius), peak, expected, share


def _smoothed(
    values: np.ndarray, weights: np.ndarray, sigma: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a smooth field to (rows, columns, 2) values, robustly. Returns it and each value's trust, 0 to 1.

    A wide fit comes first and a narrow one corrects it, so gaps are filled from further away.
    """
    field, trust = np.zeros_like(values), np.ones_like(weights)
    prior = 0.05 * float(np.mean(weights[weights > 0]))
    for width in (3 * sigma, 1.5 * sigma, sigma):
        rest, kept = values - field, weights * trust
        sums = blurred(np.dstack([rest * kept[..., None], kept]), width)
        field = field + sums[..., :2] / (sums[..., 2:] + prior)
        misses = (values - field) / tolerance
        trust = 1 / (1 + misses[..., 0] ** 2 + misses[..., 1] ** 2) ** 2
    return field, trust
