"""The last hundredths of a pixel, where two sections hold the same picture: Gauss-Newton on their textures."""

import cv2
import numpy as np

from napari_pamreg.core.sections.prepare.pyramid import CELL, TEXTURED, Level
from napari_pamreg.core.sections.prepare.reduce import quantile
from napari_pamreg.core.sections.settings import Model
from napari_pamreg.core.sections.transforms import GENERATORS, exponential, lattice, resizing, swap_xy, translation

STEPS = 8
SETTLED = 0.02  # pixels of the level
MOST_CHANGE = 3  # likewise; a step larger than this is no refinement
OUTLYING = 3  # times the median misfit, at which a cell keeps a quarter of its weight
LEAST_MISFIT = 0.01  # keeps that scale above interpolation error


def to_subpixel(fixed: Level, moving: Level, matrix: np.ndarray, model: Model) -> np.ndarray:
    """Improve a matrix, from the moving level to the fixed one, that is already right to a pixel."""
    texture, corner = fixed.within(fixed.box), CELL * np.array([span.start for span in fixed.box])
    cells = len(texture) // CELL, texture.shape[1] // CELL
    centres = lattice(fixed.cells(), CELL * fixed.step)[fixed.box].reshape(-1, 2).T
    to_box, from_level = translation(-corner) @ resizing(1 / fixed.step), resizing(fixed.step)
    changes = GENERATORS[model] @ np.vstack([centres, np.ones(centres.shape[1])])
    along_y, along_x = (changes[:, :2] - centres * changes[:, 2:]).swapaxes(0, 1)  # (parameters, cells) each

    def means(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return cv2.resize(first * second, cells[::-1], interpolation=cv2.INTER_AREA).ravel()

    down, across = (cv2.Sobel(texture, -1, *axes, ksize=1, scale=0.5 / fixed.step) for axes in [(0, 1), (1, 0)])
    yy, xx, yx = means(down, down), means(across, across), means(down, across)
    is_textured = means(texture, texture) > TEXTURED
    for _ in range(STEPS):
        on_level = swap_xy(to_box @ matrix @ from_level)
        warp, rows = (cv2.warpPerspective, 3) if model == "homography" else (cv2.warpAffine, 2)
        warped = warp(moving.texture, on_level[:rows], texture.shape[::-1])
        error, seen = warped - texture, is_textured & (warped[CELL // 2 :: CELL, CELL // 2 :: CELL].ravel() != 0)
        if not seen.any():
            break
        misfit = means(error, error)
        weights = seen / (1 + misfit / (OUTLYING * quantile(misfit[seen], 0.5) + LEAST_MISFIT)) ** 2
        hessian = (
            weights * (yy * along_y + yx * along_x) @ along_y.T + weights * (yx * along_y + xx * along_x) @ along_x.T
        )
        pull = along_y @ (weights * means(down, error)) + along_x @ (weights * means(across, error))
        step = np.linalg.solve(hessian + 1e-9 * np.diag(hessian.diagonal() + 1), pull)
        change = np.abs([step @ along_y, step @ along_x])[:, seen].max() / fixed.step
        if change > MOST_CHANGE:
            break
        matrix = exponential(np.tensordot(step, GENERATORS[model], 1)) @ matrix
        if change < SETTLED:
            break
    return matrix / matrix[2, 2]
