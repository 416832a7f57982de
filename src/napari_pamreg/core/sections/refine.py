"""From an accepted pose to a link: the finest level of block matching, and the fit of the user's model."""

import cv2
import numpy as np

from napari_pamreg.core.sections import blocks
from napari_pamreg.core.sections.blocks import CELL, Blocks
from napari_pamreg.core.sections.links import BLOCK, NO_FLOW, Link, Matches, anchors_of
from napari_pamreg.core.sections.pairs import Candidate
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import (
    corners,
    estimate_robustly,
    is_mirrored,
    is_plausible,
    lattice,
    move,
)
from napari_pamreg.core.sections.views import View


def link_from(
    pair: tuple[int, int], fixed: View, moving: View, candidate: Candidate, settings: SectionSettings
) -> Link | None:
    """Return None if the model cannot be fitted plausibly."""
    found = candidate.blocks
    for level in range(max(fixed.optics.depth - 4, 0), -1, -1):
        fixed.optics.poll()
        found = (
            blocks.improved(fixed.levels[level], moving.levels[level], found, 2, 1.5 * settings.stiffness)
            or found
        )
    mirrored = bool(is_mirrored(found.matrix))
    matrix, weights, scatter = estimate_robustly(
        settings.linear_model, found.moving, found.fixed, found.weights, mirrored
    )
    if not is_plausible(matrix, corners(moving.image.shape)):
        return None
    matches = candidate.matches
    if not len(matches.fixed):
        matches = Matches.of(found.fixed, found.moving, BLOCK)._replace(
            inliers=weights > 0.25 * found.weights
        )
    quality = float(np.clip(candidate.blocks.similarity, 0, 1))
    flow = _flow(found, matrix, fixed) if settings.model == "elastic" else NO_FLOW
    anchors = anchors_of(found.moving, weights)
    weight = (candidate.evidence / 30) ** 2
    return Link(*pair, matrix, anchors, scatter, weight, quality, matches=matches.thinned(), flow=flow)


def identity_link(pair: tuple[int, int], shape: tuple[int, ...]) -> Link:
    """Link two sections whose pixels are the same."""
    return Link(*pair, np.eye(3), anchors_of(corners(shape)), scatter=0, weight=100, quality=1)


def _flow(found: Blocks, matrix: np.ndarray, fixed: View) -> np.ndarray:
    rows, columns = (side // CELL for side in fixed.levels[0].texture.shape[2:])
    centres = lattice((rows, columns), CELL)
    targets = move(found.matrix, centres) + cv2.resize(found.bend, (columns, rows))
    return (move(matrix, targets) - centres).astype(np.float32)
