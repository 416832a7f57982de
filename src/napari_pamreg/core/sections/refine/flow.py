"""The dense deformation between two sections, by variational optical flow on their textures.

Starting from the blocks' smooth map, Gauss-Newton minimises the squared difference of the textures plus
a penalty on the flow's slope. Sharp, shared structure bends the flow locally; elsewhere it stays smooth.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.sections.match.blocks import Blocks, bend_on
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.prepare.pyramid import Level
from napari_pamreg.core.sections.prepare.reduce import blurred
from napari_pamreg.core.sections.refine.agreement import on_shape
from napari_pamreg.core.sections.refine.areas import without_growth
from napari_pamreg.core.sections.transforms import lattice, move, weighted_median

TENSION = 5.0  # the penalty's weight at stiffness 1, beside textures of unit variance
LEAST_TENSION = 0.3
SLIGHT_BEND = 0.3  # working pixels
YIELD = 0.1  # the slope beyond which the penalty grows only linearly, so that tissue can part at a crack
USUAL_MISFIT = 0.2  # one less the correlation
STEPS = 5  # of Gauss-Newton on each of three levels
ITERATIONS = 12  # of conjugate gradients in each


def dense_flow(
    fixed: WorkingImage, moving: WorkingImage, found: Blocks, matrix: np.ndarray, stiffness: float
) -> np.ndarray:
    """Return the flow of a link whose `matrix` takes the moving section to the fixed one."""
    setup, spacing, inverse = fixed.setup, fixed.setup.flow_spacing, np.linalg.inv(matrix)
    rows, columns = fixed.levels[0].cells(spacing)
    ringed = lattice((rows + 2, columns + 2), spacing) - spacing
    centres = ringed[1:-1, 1:-1]
    start = move(matrix, move(found.matrix, centres) + bend_on(found, (rows, columns))) - centres
    if stiffness > 1:  # a few iterations could not smooth it that far
        start = blurred(start, (stiffness - 1) * setup.side / 64 / spacing, cv2.BORDER_REPLICATE)
    flow, straight = _as_planes(start, setup.device), _as_planes(move(inverse, ringed), setup.device)
    linear = torch.from_numpy(inverse[:2, :2].astype(np.float32)).to(setup.device)
    # Where the blocks found next to no deformation, a slack flow would only follow interpolation error.
    bend = weighted_median(np.linalg.norm(move(matrix, found.moving) - found.fixed, axis=1), found.weights)
    least = max(LEAST_TENSION, TENSION / (1 + (bend / SLIGHT_BEND) ** 2))
    for own, other in list(zip(fixed.broad_levels, moving.broad_levels, strict=True))[::-1]:
        (still, moved), step = textures_of([own, other], setup.device), own.step
        for _ in range(STEPS):
            setup.check_cancelled()
            warped = _resampled(moved, step, straight + torch.tensordot(linear, _ringed(flow), 1), spacing // step)
            tension = (TENSION * stiffness**2 * _unlikeness(still, warped)).clamp(min=least)
            sums = linearised(still, warped, spacing // step, step)
            flow = flow + relaxed(flow, sums, spacing, tension).clamp(-step, step)

    def misfit(cells: np.ndarray) -> np.ndarray:
        own, other = (image.levels[max(setup.depth - 4, 0)] for image in (fixed, moving))
        targets = straight + torch.tensordot(linear, _ringed(_as_planes(cells * spacing, setup.device)), 1)
        still, moved = textures_of([own, other], setup.device)
        errors = still - _resampled(moved, own.step, targets, spacing // own.step)
        return functional.avg_pool2d(errors.square(), spacing // own.step)[0, 0].cpu().numpy()

    margins = [(0, spacing * cells - side) for cells, side in zip((rows, columns), fixed.image.shape, strict=True)]
    picture = on_shape(np.pad(fixed.image, margins, "edge"), (rows, columns))
    cells = flow.permute(1, 2, 0).contiguous().cpu().numpy() / spacing
    return spacing * without_growth(cells, picture, setup.side / spacing, abs(float(np.linalg.det(matrix))) - 1, misfit)


def textures_of(levels: list[Level], device: torch.device) -> list[Tensor]:
    """Return each as (1, 1, Y, X), on the device."""
    return [torch.from_numpy(level.texture).to(device)[None, None] for level in levels]


def linearised(fixed: Tensor, warped: Tensor, cell: int, step: int = 1) -> Tensor:
    """Return each cell's normal equations for a small shift of the warped texture, whose pixels are `step` long.

    The five planes are the means of gy², gx², gy gx, gy e and gx e, for its gradient g and its error e.
    """
    down, across = (slope / step for slope in torch.gradient(warped[0, 0]))
    error = (warped - fixed)[0, 0]
    products = torch.stack([down * down, across * across, down * across, down * error, across * error])
    return functional.avg_pool2d(products, cell)


def _as_planes(field: np.ndarray, device: torch.device) -> Tensor:
    """Turn a (rows, columns, 2) field into a (2, rows, columns) tensor."""
    return torch.from_numpy(np.ascontiguousarray(np.moveaxis(field, -1, 0), np.float32)).to(device)


def _resampled(texture: Tensor, step: int, targets: Tensor, cell: int) -> Tensor:
    """Sample a level's texture at the working (y, x) that `targets` gives for each cell, interpolated to each pixel.

    The outer ring of cells is dropped. It lets interpolation carry a slope right up to the edge.
    """
    height, width = (side * step for side in texture.shape[2:])
    unit = torch.stack([(2 * targets[1] + 1) / width, (2 * targets[0] + 1) / height]) - 1
    grid = functional.interpolate(unit[None], scale_factor=cell, mode="bilinear")[..., cell:-cell, cell:-cell]
    return functional.grid_sample(texture, grid.permute(0, 2, 3, 1), align_corners=False)


def _unlikeness(fixed: Tensor, warped: Tensor) -> Tensor:
    """Return 1 for textures as unlike as two stains, and less for closer ones, which deserve more trust."""
    both = (fixed != 0) & (warped != 0)
    misfit = ((fixed - warped).square() * both).sum() / (((fixed.square() + warped.square()) * both).sum() + 1e-6)
    return (misfit / USUAL_MISFIT).clamp(max=1)


def _ringed(planes: Tensor) -> Tensor:
    return functional.pad(planes, (1, 1, 1, 1), "replicate")


def relaxed(flow: Tensor, sums: Tensor, spacing: int, tension: Tensor) -> Tensor:
    """Return the change of a (2, rows, columns) flow that balances the `linearised` sums against the tension."""
    diagonal, cross, pull = sums[:2], sums[2], sums[3:]

    slopes = sum(slope.square().sum(0) for slope in torch.gradient(flow, spacing=spacing, dim=(1, 2)))
    springs = tension / spacing**2 * torch.rsqrt(torch.as_tensor(1 + slopes / YIELD**2))
    vertical, horizontal = (springs[1:] + springs[:-1]) / 2, (springs[:, 1:] + springs[:, :-1]) / 2

    def restoring(field: Tensor) -> Tensor:
        along_y = functional.pad(field.diff(dim=1) * vertical, (0, 0, 1, 1))
        along_x = functional.pad(field.diff(dim=2) * horizontal, (1, 1))
        return along_y.diff(dim=1) + along_x.diff(dim=2)

    change, residual, scale = torch.zeros_like(flow), restoring(flow) - pull, 1 / (diagonal + 4 * springs)
    direction = residual * scale
    size = (residual * direction).sum()
    for _ in range(ITERATIONS):
        effect = diagonal * direction + cross * direction.flip(0) - restoring(direction)
        length = size / ((direction * effect).sum() + 1e-20)
        change, residual = change + length * direction, residual - length * effect
        previous, size = size, (residual.square() * scale).sum()
        direction = residual * scale + size / (previous + 1e-20) * direction
    return change
