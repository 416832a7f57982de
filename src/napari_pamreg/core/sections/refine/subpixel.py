"""The last hundredths of a pixel, where two sections hold the same picture: Gauss-Newton on their textures."""

import numpy as np
import torch
from torch.nn import functional

from napari_pamreg.core.sections.prepare.pyramid import CELL, Level, as_planes, linearised, resampled
from napari_pamreg.core.sections.settings import Model
from napari_pamreg.core.sections.transforms import GENERATORS, exponential, lattice, move

STEPS = 8
SETTLED = 0.02  # pixels of the level
MOST_CHANGE = 3  # likewise; a step larger than this is no refinement
TEXTURED = 0.1  # a cell's mean square, where tissue has about 1
OUTLYING = 3  # times the median misfit, at which a cell keeps a quarter of its weight
LEAST_MISFIT = 0.01  # keeps that scale above interpolation error


def to_subpixel(fixed: Level, moving: Level, matrix: np.ndarray, model: Model) -> np.ndarray:
    """Improve a matrix, from the moving level to the fixed one, that is already right to a pixel."""
    rows, columns = fixed.cells()
    ringed = lattice((rows + 2, columns + 2), CELL * fixed.step) - CELL * fixed.step
    centres = ringed[1:-1, 1:-1].reshape(-1, 2)
    changes = GENERATORS[model] @ np.c_[centres, np.ones(len(centres))].T
    slopes = (changes[:, :2] - centres.T * changes[:, 2:]).transpose(2, 1, 0)  # (cells, 2, parameters)
    for _ in range(STEPS):
        warped = resampled(moving, as_planes(move(np.linalg.inv(matrix), ringed), fixed.texture.device), CELL)
        energies = torch.cat([fixed.texture, warped - fixed.texture], 1)[0].square()
        sums = torch.cat([linearised(fixed, warped, CELL), functional.avg_pool2d(energies, CELL)])
        yy, xx, yx, pull_y, pull_x, energy, misfit = sums.flatten(1).cpu().numpy().astype(float)
        seen = (energy > TEXTURED) & (yy + xx > 0)
        if not seen.any():
            break
        weights = (energy > TEXTURED) / (1 + misfit / (OUTLYING * np.median(misfit[seen]) + LEAST_MISFIT)) ** 2
        information, pull = (np.array([[yy, yx], [yx, xx]]) * weights).T, np.array([pull_y, pull_x]) * weights
        hessian = np.tensordot(slopes, information @ slopes, ([0, 1], [0, 1]))
        step = np.linalg.solve(hessian + 1e-9 * np.diag(hessian.diagonal() + 1), np.tensordot(pull.T, slopes))
        change = np.abs(slopes[seen] @ step).max() / fixed.step
        if change > MOST_CHANGE:
            break
        matrix = exponential(np.tensordot(step, GENERATORS[model], 1)) @ matrix
        if change < SETTLED:
            break
    return matrix / matrix[2, 2]
