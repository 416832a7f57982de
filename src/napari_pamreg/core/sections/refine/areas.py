"""Keeping growth out of a flow, so that a lesion or a vessel has the area that it was cut with.

Cutting distorts a section without regard to what it shows, and hardly changes local area. So where a flow's change
of area has the shape of a structure in the picture, that structure has grown from one section to the next. Such
change is taken out, unless the fine detail around and within the structure has plainly been stretched with it.
"""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.fft import dstn, idstn

from napari_pamreg.core.sections.prepare.reduce import blurred
from napari_pamreg.core.sections.transforms import weighted_median

WINDOWS = 0.03, 0.06, 0.12  # σ as shares of the tissue's side, for small structures and large ones
EDGE_WIDTH = 1 / 5  # of a window
FAINT_STRUCTURE = 15  # grey levels
SLIGHT_GROWTH = 0.003  # of the area
# The correlation of growth with the picture. Distorted lung seldom passes 0.55, and a growing lesion gives over 0.8.
BY_CHANCE, TIED = 0.57, 0.7
# How many times worse fine detail fits without the growth. A flow that has fitted mere noise gives up to the first.
NOISE_FITTED, STRETCHED = 1.5, 2.2
LEAST_MISFIT = 0.005  # of textures of unit variance; what interpolation leaves
ON_AN_EDGE = 0.3  # of the steepest slope nearby
ROUNDS = 3  # area is not linear in the flow


def without_growth(
    flow: np.ndarray, picture: np.ndarray, side: float, scaling: float, misfit: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return a (rows, columns, 2) flow less the growth of structures. It and the tissue's `side` are in cells.

    `picture` has each cell's grey level, and `misfit` gives each cell's squared difference of fine detail under a flow.
    `scaling` is the share by which the matrix beneath the flow enlarges area, which a large structure may have caused.
    """
    share = np.max([_tied_to(picture, _growth(flow), window * side) for window in WINDOWS], 0)
    if not share.any():
        return flow
    # If the flow takes that scaling back everywhere else, the structure alone caused it.
    elsewhere = weighted_median(_growth(flow).ravel(), (1.001 - share).ravel())
    window, unchanged = WINDOWS[1] * side, float(np.median([0, elsewhere, scaling]))
    slope = np.hypot(*np.gradient(blurred(picture, EDGE_WIDTH * window)))
    plain = (slope < ON_AN_EDGE * cv2.dilate(slope, np.ones((2 * round(window) + 1,) * 2))).astype(np.float32)
    before, after = misfit(flow), misfit(_removed(flow, share, unchanged))
    usual = before.mean() + LEAST_MISFIT  # where sections differ anyway, a worse fit proves little
    worse = (blurred(plain * after, window) + usual) / (blurred(plain * before, window) + usual)
    return _removed(flow, share * (1 - _ramp(worse, NOISE_FITTED, STRETCHED)), unchanged)


def _growth(flow: np.ndarray) -> np.ndarray:
    """Return the share by which the flow enlarges each cell."""
    (yy, yx), (xy, xx) = np.gradient(flow[..., 0]), np.gradient(flow[..., 1])
    return (1 + yy) * (1 + xx) - yx * xy - 1


def _tied_to(picture: np.ndarray, growth: np.ndarray, window: float) -> np.ndarray:
    """Return how surely, from 0 to 1, the growth around each cell follows the picture."""
    planes = blurred(cv2.merge([picture, growth]), EDGE_WIDTH * window)
    grey, grown = cv2.split(planes - blurred(planes, window))
    shared, own, other = cv2.split(blurred(cv2.merge([grey * grown, grey * grey, grown * grown]), window))
    return _ramp(np.abs(shared) / np.sqrt((own + FAINT_STRUCTURE**2) * (other + SLIGHT_GROWTH**2)), BY_CHANCE, TIED)


def _removed(flow: np.ndarray, share: np.ndarray, unchanged: float) -> np.ndarray:
    """Take a share of each cell's growth out, by the least change of the flow: a gradient, by Poisson's equation."""
    rows, columns = (2 * np.cos(np.pi * np.arange(1, n + 1, dtype=np.float32) / (n + 1)) - 2 for n in share.shape)
    wanted = (1 - share) * _growth(flow) + share * unchanged
    for _ in range(ROUNDS):
        potential = idstn(dstn(_growth(flow) - wanted, 1) / (rows[:, None] + columns), 1)
        flow = flow - np.dstack(np.gradient(potential))
    return flow


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - low) / (high - low)).clip(0, 1)
