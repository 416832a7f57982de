"""Corrections to a fit. They edit its links and solve again, so the rest of the series is not matched anew."""

import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.device import computing_on, if_at_hand
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.sections.links import MANUAL, NO_MATCHES, Link, Matches, anchors_of, groups_of, joining
from napari_pamreg.core.sections.repair.rematch import matched_again
from napari_pamreg.core.sections.series import Series
from napari_pamreg.core.sections.settings import Model, SectionSettings
from napari_pamreg.core.sections.stack.breaks import parted_at
from napari_pamreg.core.sections.stack.placement import Measurements, Placement, place, resumed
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
from napari_pamreg.core.storage import PathLike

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
    earlier = resumed(fit.placement, fit.measurements)
    return settings, measurements, place(measurements, settings, reference, earlier=earlier)


def corrected(
    fit: Geometry,
    series: Series | None,
    section: int | None,
    flip: bool,
    pose: ArrayLike | None,
    points: tuple[ArrayLike, ArrayLike] | None,
    neighbour: int | None,
    weights: PathLike | None,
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
    near = placed[np.lexsort([np.abs(placed - index), measurements.excluded[placed]])].tolist()
    # Former partners are tied on again, since this section may be all that joins them.
    dropped = [
        link for link in measurements.links if index in (link.fixed, link.moving) and link.other(index) in placed
    ]
    partners = {link.other(index) for link in dropped} | {near[0]}
    compared = {*partners, *near[: 2 * fit.settings.neighbours]}
    relative = {k: np.linalg.solve(poses[k], wanted) for k in near if k in compared}
    manual = [
        _manual_link(fit, k, index, relative[k], shown if k == neighbour else NO_MATCHES) for k in near if k in partners
    ]

    links = [link for link in measurements.links if link not in dropped]
    if series is not None:
        settings = _on_this_computer(fit.settings, weights, flip)
        with computing_on(settings.device):
            links += matched_again(fit, series, index, relative, groups_of(links, len(fit)), settings, flip, progress)
    links += joining(links, manual)  # only as many as it takes, so that none pulls on another
    excluded = measurements.excluded & (np.arange(len(fit)) != index)
    return replace(measurements, links=links, excluded=excluded, corrected=measurements.corrected | {index})


def _on_this_computer(settings: SectionSettings, weights: PathLike | None, searches: bool) -> SectionSettings:
    """Adapt the settings of a fit that was made with a GPU, or with a weights file, that is not at hand."""
    settings = settings.but(device=if_at_hand(settings.device))
    if weights is not None:
        return settings.but(weights=weights)
    if searches and settings.features != "sift" and settings.weights and not settings.weights.is_file():
        warnings.warn(
            f"The fit's ResNet50 weights, {settings.weights.name}, were not found, so the section is matched by its "
            "outline and by SIFT. Give the weights option if that fails.",
            stacklevel=4,
        )
        return settings.but(weights=None, features="sift")
    return settings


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
    return Matches.of(_as_linked(fit, neighbour, sides[1]), _as_linked(fit, index, sides[0]), MANUAL)


def _as_linked(fit: Geometry, index: int, points: np.ndarray) -> np.ndarray:
    working, pieces = move(resizing(fit.measurements.scales[index]), points), fit.measurements.pieces.get(index)
    return pieces.mended(working) if pieces and fit.settings.moves_pieces else working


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
