"""Pyramids of band-passed images with even local contrast, on which sections are compared.

Stain, brightness and vignette drop out, and every patch of tissue has one vote. The filters are round,
so the angle at which a section lies makes no difference.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.sections.prepare.reduce import blurred

CELL = 8  # pixels; every level is padded to whole cells
COARSEST_SIDE = 38  # levels are halved while the tissue stays this many pixels across
FLOOR = 0.15  # of strong contrast; fainter texture is not raised to unit variance
MARKED_FLOOR = 0.8  # higher where marks were painted over, since faint traces of them remain
STRONG = 0.95  # the quantile of local contrast that counts as strong
ROUNDING = 0.01  # squared grey levels; keeps the rounding of flat glass from being raised to texture


class Band(NamedTuple):
    """Gaussian widths in a level's pixels."""

    finest: float
    coarsest: float
    contrast: float  # over which the contrast is made even


NARROW = Band(0.7, 3, 5)  # sharp correlation peaks, for blocks
BROAD = Band(0.7, 20, 16)  # keeps the shapes of lumina, for optical flow


class Level(NamedTuple):
    texture: Tensor  # (1, 1, Y, X); about unit variance on tissue and 0 off it
    step: int  # working pixels to one of its own

    def cells(self, side: int = CELL) -> tuple[int, int]:
        return self.texture.shape[2] // side, self.texture.shape[3] // side


def depth_for(side: float) -> int:
    return max(3, 1 + int(np.log2(side / COARSEST_SIDE)))


def pyramid(
    image: np.ndarray, usable: np.ndarray | None, depth: int, band: Band, numbers: range, device: torch.device
) -> list[Level]:
    """Return some of a working image's `depth` levels, finest first. Only `usable` pixels hold texture."""
    plane = image.astype(np.float32)
    mask = None if usable is None else usable.astype(np.float32)
    coarsest_cell = CELL << (depth - 1)
    shape = -(-np.array(image.shape) // coarsest_cell) * coarsest_cell
    levels = []
    for number in range(numbers.stop):
        if number in numbers:
            texture = np.pad(_texture(plane, mask, band), [(0, n) for n in (shape >> number) - plane.shape])
            levels.append(Level(torch.from_numpy(texture).to(device)[None, None], 1 << number))
        plane, mask = _halved(plane), None if mask is None else _halved(mask)
    return levels


def _halved(plane: np.ndarray) -> np.ndarray:
    taps = np.array([1, 3, 3, 1], np.float32) / 8
    return cv2.sepFilter2D(plane, -1, taps, taps, anchor=(1, 1), borderType=cv2.BORDER_REFLECT)[::2, ::2].copy()


def _texture(plane: np.ndarray, mask: np.ndarray | None, band: Band) -> np.ndarray:
    detail = blurred(plane, band.finest) - blurred(plane, band.coarsest)
    if mask is not None:
        # A vignette leaves a slight offset, into which the mask would print its own fixed pattern.
        detail = (detail - blurred(detail, band.contrast)) * mask
    energy = blurred(detail * detail, band.contrast)
    floor = FLOOR if mask is None else MARKED_FLOOR
    return detail / np.sqrt(energy + floor**2 * float(np.quantile(energy[::4, ::4], STRONG)) + ROUNDING)


def as_planes(field: np.ndarray, device: torch.device) -> Tensor:
    """Turn a (rows, columns, 2) field into a (2, rows, columns) tensor."""
    return torch.from_numpy(np.ascontiguousarray(np.moveaxis(field, -1, 0), np.float32)).to(device)


def resampled(level: Level, targets: Tensor, cell: int) -> Tensor:
    """Sample a level at the working (y, x) that `targets` gives for each cell, interpolated to each pixel.

    The outer ring of cells is dropped. It lets interpolation carry a slope right up to the edge.
    """
    height, width = (side * level.step for side in level.texture.shape[2:])
    unit = torch.stack([(2 * targets[1] + 1) / width, (2 * targets[0] + 1) / height]) - 1
    grid = functional.interpolate(unit[None], scale_factor=cell, mode="bilinear")[..., cell:-cell, cell:-cell]
    return functional.grid_sample(level.texture, grid.permute(0, 2, 3, 1), align_corners=False)


def linearised(fixed: Level, warped: Tensor, cell: int) -> Tensor:
    """Return each cell's normal equations for a small shift of the warped texture, in working pixels.

    The five planes are the means of gy², gx², gy gx, gy e and gx e, for its gradient g and its error e.
    """
    down, across = (slope / fixed.step for slope in torch.gradient(warped[0, 0]))
    error = (warped - fixed.texture)[0, 0]
    products = torch.stack([down * down, across * across, down * across, down * error, across * error])
    return functional.avg_pool2d(products, cell)
