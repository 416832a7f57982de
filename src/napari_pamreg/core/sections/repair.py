"""Corrections to a fit. They edit its links and solve again, so the rest of the series is not matched anew."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.sections.links import MANUAL, NO_MATCHES, Link, Matches, anchors_of, groups_of
from napari_pamreg.core.sections.match.dust import without_dust
from napari_pamreg.core.sections.match.search import HINTED, Proposal, Search, verified
from napari_pamreg.core.sections.match.working import setup_for
from napari_pamreg.core.sections.prepare.marks import NOTHING
from napari_pamreg.core.sections.prepare.read import working_image
from napari_pamreg.core.sections.prepare.tissue import is_blank
from napari_pamreg.core.sections.refine.link import link_from
from napari_pamreg.core.sections.series import Series
from napari_pamreg.core.sections.settings import Model, SectionSettings
from napari_pamreg.core.sections.stack.breaks import parted_at
from napari_pamreg.core.sections.stack.linking import has_other_polarity
from napari_pamreg.core.sections.stack.placement import Measurements, Placement, place
from napari_pamreg.core.sections.transforms import (
    MINIMAL_POINTS,
    MIRROR,
    about,
    centre_of,
    corners,
    estimate,
    is_mirrored,
    is_plausible,
    move,
    resizing,
)

ONE_SPOT = 1  # working pixels; points that spread less fix only a shift
ONE_LINE = 0.1  # of their length; points that spread less across it fix no shear and no face
FAR_AWAY = 2  # times the two sections' sides together


def solved_again(
    fit: Geometry, measurements: Measurements, exclude: Iterable[int], include: Iterable[int], reference: int | None
) -> tuple[SectionSettings, Measurements, Placement]:
    """Solve the measurements of the fit's sections, with other exclusions or another reference."""
    excluded = measurements.excluded.copy()
    excluded[[fit.checked(index) for index in include]] = False
    excluded[[fit.checked(index) for index in exclude]] = True
    if excluded.all():
        raise PamregError("Every section would be excluded.")
    settings = fit.settings
    if reference is not None:
        if excluded[reference := fit.checked(reference)]:
            raise PamregError(f"Section {reference} is excluded, so it cannot be the reference.")
        settings = settings.model_copy(update={"reference": reference})
    elif excluded[fit.reference]:
        settings = settings.model_copy(update={"reference": None})
    else:
        reference = fit.reference
    measurements = replace(measurements, excluded=excluded)
    return settings, measurements, place(measurements, settings, reference)


def corrected(
    fit: Geometry,
    series: Series | None,
    section: int | None,
    flip: bool,
    pose: ArrayLike | None,
    points: tuple[ArrayLike, ArrayLike] | None,
    neighbour: int | None,
    progress: Progress | None,
) -> Measurements:
    """Return the measurements with one section tied to the placed ones at a pose that the user gave."""
    if section is None or flip + (pose is not None) + (points is not None) != 1:
        raise PamregError("To correct a section, name it with section and give one of flip, pose and points.")
    index, measurements, shown = fit.checked(section), fit.measurements, NO_MATCHES
    neighbour = fit.reference if neighbour is None else fit.checked(neighbour)
    home, own = resizing(measurements.scales[fit.reference]), resizing(measurements.scales[index])
    poses = home @ fit.matrices @ resizing(1 / measurements.scales)
    if flip:
        wanted = about(MIRROR, move(poses[index], centre_of(_size(measurements, index))[None])[0]) @ poses[index]
    elif points is not None:
        shown = _checked_points(fit, index, neighbour, points)
        wanted = poses[neighbour] @ _fitted_to(shown, np.linalg.solve(poses[neighbour], poses[index]), fit)
    else:
        wanted = home @ _checked_pose(pose) @ np.linalg.inv(own)

    measurements = replace(measurements, links=parted_at(measurements.links, len(fit), index, fit.reference))
    groups = groups_of(measurements.links, len(fit))
    placed = np.flatnonzero((groups == groups[fit.reference]) & (np.arange(len(fit)) != index))
    if not len(placed):
        raise PamregError(f"No other section is placed on section {index}. Correct one of the others instead.")
    near = sorted(placed.tolist(), key=lambda k: (measurements.excluded[k], abs(k - index)))
    # Former partners are tied on again, since this section may be all that joins them.
    dropped = [
        link for link in measurements.links if index in (link.fixed, link.moving) and link.other(index) in placed
    ]
    partners = {link.other(index) for link in dropped} | {near[0]}
    relative = {k: np.linalg.solve(poses[k], wanted) for k in {*partners, *near[: 2 * fit.settings.neighbours]}}
    manual = [
        _manual_link(fit, k, index, relative[k], shown if k == neighbour else NO_MATCHES) for k in near if k in partners
    ]

    links = [link for link in measurements.links if link not in dropped]
    if series is not None:
        links += _matched_again(fit, series, index, relative, flip, Stage(progress, "Matching sections"))
    for link in manual:  # only as many as it takes to join everything again, so that none pulls on another
        groups = groups_of(links, len(fit))
        links += [link] if groups[link.fixed] != groups[index] else []
    return replace(measurements, links=links, excluded=measurements.excluded & (np.arange(len(fit)) != index))


def _size(measurements: Measurements, index: int) -> np.ndarray:
    return measurements.shapes[index] * measurements.scales[index]


def _checked_pose(pose: ArrayLike | None) -> np.ndarray:
    matrix = np.asarray(pose, float)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all():
        raise PamregError("A pose must be a 3 × 3 matrix of finite numbers.")
    return matrix


def _checked_points(fit: Geometry, index: int, neighbour: int, points: tuple[ArrayLike, ArrayLike]) -> Matches:
    """Return the user's point pairs in working pixels."""
    if neighbour == index or fit.placement.status[neighbour] == "failed":
        raise PamregError(f"The points must refer to another section that is placed, not to section {neighbour}.")
    sides = [np.asarray(side, float) for side in points]
    shape = sides[0].shape if sides else ()
    if len(sides) != 2 or sides[1].shape != shape or shape[1:] != (2,) or not shape[0] or not np.isfinite(sides).all():
        raise PamregError("points must be two equally long lists of (y, x): the section's, then the neighbour's.")
    moving, fixed = (
        move(resizing(fit.measurements.scales[k]), p) for k, p in zip((index, neighbour), sides, strict=True)
    )
    return Matches.of(fixed, moving, MANUAL)


def _fitted_to(pairs: Matches, present: np.ndarray, fit: Geometry) -> np.ndarray:
    """Fit the richest model that the points allow. The face changes only if they clearly say so."""
    source, target = pairs.moving, pairs.fixed
    spread = np.linalg.svd(source - source.mean(0), compute_uv=False)
    if spread[0] < ONE_SPOT:
        return estimate("translation", move(present, source), target) @ present
    is_line, model = spread[-1] < ONE_LINE * spread[0], fit.settings.linear_model
    if MINIMAL_POINTS[model] > 2:
        model = "rigid" if is_line else "affine"
    face = is_mirrored(present if is_line else estimate("affine", source, target))
    return estimate(model, source, target, mirrored=bool(face))


def _manual_link(fit: Geometry, other: int, index: int, matrix: np.ndarray, shown: Matches) -> Link:
    model: Model = fit.settings.linear_model
    size = _size(fit.measurements, index)
    outline, mirrored = corners(size), bool(is_mirrored(matrix))
    if not is_plausible(matrix, outline):
        raise PamregError(f"That would collapse, blow up or badly shear section {index}. Check the pose or points.")
    if np.abs(move(matrix, outline).mean(0)).max() > FAR_AWAY * (size + _size(fit.measurements, other)).max():
        raise PamregError(f"That would put section {index} far away from its neighbours. Check the pose or points.")
    if mirrored and model == "translation":
        raise PamregError("The translation model cannot turn a section over. Fit with the rigid model.")
    matrix = estimate(model, outline, move(matrix, outline), mirrored=mirrored)
    return Link(other, index, matrix, anchors_of(outline), scatter=0, weight=1, quality=0, manual=True, matches=shown)


def _matched_again(
    fit: Geometry, series: Series, index: int, relative: dict[int, np.ndarray], search: bool, stage: Stage
) -> list[Link]:
    """Refine the rough poses on the neighbours. With `search`, any pose on the same face may replace them."""
    measurements, settings = fit.measurements, fit.settings
    scales = measurements.scales / fit.magnification(series.shapes)
    images = {
        k: working_image(series[k], scales[k], settings, stage.check_cancelled, measurements.ignored.get(k, NOTHING))
        for k in (index, *relative)
    }
    if is_blank(images[index]):
        return []
    # Only a search needs ResNet50, so other repairs work without its weights.
    setup = setup_for(list(images.values()), settings, stage, with_network=search)
    own, links = without_dust(measurements.pattern, images[index], setup), []
    for other in stage.through(sorted(relative)):
        fixed, matrix = without_dust(measurements.pattern, images[other], setup), relative[other]
        if is_blank(fixed.image):
            continue
        for moving in [own, own.inverted] if has_other_polarity(fixed, own) else [own]:
            if search:
                contest = Search(fixed, moving, settings, bool(is_mirrored(matrix)), strict=True)
                contest.consider(Proposal(matrix))
                found = contest.run()
            else:
                found = verified(fixed, moving, Proposal(matrix))
            if found and (search or found.evidence >= HINTED):
                links.append(link_from((other, index), fixed, moving, found, settings))
                break
    return [link for link in links if link]
