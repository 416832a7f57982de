"""Closing the last of a tear, by fitting its two edges together.

A neighbour is distorted in its own way, so matching leaves a piece a few pixels out. The torn edges are exact.
"""

import cv2
import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from napari_pamreg.core.sections.pieces import signed_depth
from napari_pamreg.core.sections.transforms import about, move, rotation, translation

NOTCH = 7  # pixels; narrower openings in an edge are the tissue's own
TOUCHING = 1  # pixel
PULL = 2  # how many points of an edge the matched pose is worth; it settles the shift along a straight one
LEAST_CONTACT = 0.3  # of the piece's side
CONGRUENT = 0.6  # the share of the facing edge that must touch


def fitted_edge_to_edge(piece: np.ndarray, rest: np.ndarray, matrix: np.ndarray, reach: float) -> np.ndarray | None:
    """Move a piece's matrix by up to about `reach` pixels so that its mask abuts the rest, if their edges fit."""
    solid, others = (ndimage.binary_fill_holes(_closed(mask)) for mask in (piece, rest))
    edge, depth = move(matrix, np.argwhere(solid & ~ndimage.binary_erosion(solid))), signed_depth(others)

    def gaps(points: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(depth, points.T, order=1, cval=-depth.size)

    facing, least = edge[np.abs(gaps(edge)) < reach], LEAST_CONTACT * np.sqrt(solid.sum())
    if len(facing) < least:
        return None
    centre = facing.mean(0)
    radius = np.linalg.norm(facing - centre, axis=1).mean()

    def nudge(step: np.ndarray) -> np.ndarray:
        return translation(step[:2]) @ about(rotation(step[2] / radius), centre)

    def errors(step: np.ndarray) -> np.ndarray:
        return np.r_[gaps(move(nudge(step), facing)).clip(-2 * reach), PULL * step / reach]

    step = np.zeros(3)
    for softness in reach / 2, TOUCHING / 2:
        step = least_squares(errors, step, loss="cauchy", f_scale=softness, x_scale=1.0).x
    touching = np.sum(np.abs(gaps(move(nudge(step), facing))) < TOUCHING)
    if touching < max(least, CONGRUENT * len(facing)) or np.abs(step).max() > 2 * reach:
        return None
    return nudge(step) @ matrix if np.abs(step).max() > TOUCHING else matrix  # a mask's edge is no more exact


def _closed(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((NOTCH, NOTCH))) > 0
