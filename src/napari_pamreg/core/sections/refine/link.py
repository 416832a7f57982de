"""From an accepted pose to a link: the finest levels of block matching, and the fit of the user's model."""

import numpy as np

from napari_pamreg.core.sections.links import BLOCK, NO_FLOW, Basis, Link, Matches, anchors_of
from napari_pamreg.core.sections.match import blocks
from napari_pamreg.core.sections.match.silhouettes import ShapeMatch
from napari_pamreg.core.sections.match.verify import CLEAR, SAME_PICTURE, Candidate
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.refine.agreement import Agreement
from napari_pamreg.core.sections.refine.flow import dense_flow
from napari_pamreg.core.sections.refine.subpixel import to_subpixel
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import corners, estimate_robustly, is_mirrored, is_plausible

USUAL_EVIDENCE = 10  # gives a link the weight 1
SHAPE_WEIGHT = 0.1  # that of detail which is only just accepted


def link_from(
    pair: tuple[int, int],
    fixed: WorkingImage,
    moving: WorkingImage,
    candidate: Candidate,
    settings: SectionSettings,
    precise: bool = True,
) -> Link | None:
    """Return None if the model cannot be fitted plausibly. A link that only confirms others need not be `precise`."""
    found, setup = candidate.blocks, fixed.setup
    if settings.model == "elastic":  # a strong local bend takes the blocks more rounds than a pose does
        for level in (-2, -2, -3, -3):
            setup.check_cancelled()
            found = blocks.improved(fixed.levels[level], moving.levels[level], found, radius=3) or found
    rough, is_same_picture = found, candidate.quality > SAME_PICTURE
    # In the same picture, `to_subpixel` does the finest level better than blocks do.
    for level in range(max(setup.depth - 4, 0), 0 if is_same_picture else -1, -1) if precise else ():
        setup.check_cancelled()
        found = blocks.improved(fixed.levels[level], moving.levels[level], found, radius=2) or found
    matrix, weights, scatter = estimate_robustly(
        settings.linear_model, found.moving, found.fixed, found.weights, bool(is_mirrored(found.matrix))
    )
    if precise and is_same_picture and scatter < 1:
        for level in (0,) if candidate.evidence >= CLEAR else (1, 0):  # blocks that see only edges end further off
            matrix = to_subpixel(fixed.levels[level], moving.levels[level], matrix, settings.linear_model)
    if not is_plausible(matrix, corners(moving.image.shape)):
        return None
    matches = candidate.matches
    if not len(matches.fixed):
        matches = Matches.of(found.fixed, found.moving, BLOCK)._replace(inliers=weights > found.weights / 4)
    is_elastic = settings.model == "elastic"
    return Link(
        *pair,
        matrix=matrix,
        anchors=anchors_of(found.moving, weights),
        scatter=scatter,
        weight=(candidate.evidence / USUAL_EVIDENCE) ** 2,
        quality=candidate.quality,
        face_in_doubt=candidate.face_in_doubt,
        unmatched=Agreement(fixed.levels, moving.levels, rough).unmatched() if precise else 0,
        matches=matches.thinned(),
        flow=dense_flow(fixed, moving, rough, matrix, settings.stiffness) if is_elastic else NO_FLOW,
        flow_spacing=setup.flow_spacing,
    )


def shape_link(pair: tuple[int, int], moving: WorkingImage, shape: ShapeMatch, quality: float) -> Link:
    """Link two sections by their silhouettes."""
    assert moving.silhouette
    matrix, misfit = shape.pose
    return Link(
        *pair,
        matrix=matrix,
        anchors=anchors_of(moving.silhouette.points),
        scatter=misfit * moving.silhouette.radius,  # about the gap between the two outlines
        weight=SHAPE_WEIGHT,
        quality=quality,
        basis=shape.basis,
        unmatched=0 if shape.basis == Basis.SHAPE else 1,  # outlines that fit closely have nothing loose
        face_in_doubt=shape.face_in_doubt,
    )


def identity_link(pair: tuple[int, int], shape: tuple[int, ...]) -> Link:
    """Link two sections whose pixels are the same."""
    return Link(*pair, np.eye(3), anchors_of(corners(shape)), scatter=0, weight=10, quality=1)
