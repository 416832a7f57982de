"""From links to a verdict on every section: its matrix, its deformation, its status and the reason."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.links import Link, groups_of
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.elastic import solve_fields
from napari_pamreg.core.sections.stack.solve import chain, solve
from napari_pamreg.core.sections.transforms import (
    centre_of,
    corners,
    degrees_turned,
    is_mirrored,
    move,
    resizing,
    translation,
)
from napari_pamreg.core.sections.warps import Field, Warp

STATUSES = ("reference", "placed", "doubtful", "manual", "excluded", "failed")
BRIDGE = 1e-3  # the weight of an excluded section's links: they count only where nothing else joins the series
LOOSE = 0.03  # the scatter, as a share of the section's side, beyond which the model does not fit
FAINT_WEIGHT = 0.08
TURNED = 30  # degrees worth reporting
MAX_GROWTH = 8  # of a section's extent, once placed


@dataclass(frozen=True, eq=False)
class Measurements:
    """All that was measured on a series."""

    shapes: np.ndarray  # (N, 2) in each section's own pixels
    scales: np.ndarray  # (N, 2) working pixels to one of its own
    blank: np.ndarray  # (N,) flags
    excluded: np.ndarray  # (N,) flags
    pattern: np.ndarray  # working pixels that show dust or edges fixed to the camera; may be empty
    links: list[Link]


@dataclass(frozen=True, eq=False)
class Placement:
    """The solution, in each section's own pixels and the reference's."""

    reference: int
    matrices: np.ndarray
    knots: np.ndarray  # (N, rows, columns, 2) of the elastic fields; no rows for other models
    knot_grid: np.ndarray  # their origin and their spacing
    quality: np.ndarray
    status: tuple[str, ...]
    reasons: tuple[str, ...]

    def field(self, index: int) -> Field | None:
        return Field(self.knots[index], *self.knot_grid) if self.knots[index].any() else None

    def warp(self, index: int) -> Warp:
        return Warp(self.matrices[index], self.field(index))


def place(
    measurements: Measurements, settings: SectionSettings, reference: int | None, progress: Progress | None = None
) -> Placement:
    """Solve the series on a reference, by default a sound section near the middle."""
    count, sizes = len(measurements.shapes), measurements.shapes * measurements.scales
    groups = groups_of(measurements.links, count)
    reference = _sound_middle(measurements, groups) if reference is None else reference
    links = [
        link.weakened(BRIDGE) if measurements.excluded[[link.fixed, link.moving]].any() else link
        for link in measurements.links
        if groups[link.fixed] == groups[reference]
    ]
    poses, consistency = solve(links, sizes, reference, settings.linear_model, settings.preset != "paper")
    placed = is_sound(poses, sizes)
    links, consistency = _among(links, consistency, placed)

    knots, grid = np.zeros((count, 0, 0, 2), np.float32), np.ones((2, 2))
    if settings.model == "elastic" and links:
        trusted = [link.weakened(share) for link, share in zip(links, consistency, strict=True)]
        field = solve_fields(trusted, poses, sizes, reference, progress).resized(1 / measurements.scales[reference])
        knots, grid = field.knots.astype(np.float32), np.array([field.origin, field.spacing])

    matrices = (
        resizing(1 / measurements.scales[reference]) @ _parked(poses, placed, sizes) @ resizing(measurements.scales)
    )
    matrices /= matrices[:, 2:, 2:]
    # Rounding error must not make an unmoved section be interpolated.
    matrices = np.where(np.abs(matrices - np.rint(matrices)) < 1e-10, np.rint(matrices), matrices) + 0.0

    touching = defaultdict(list)
    for link, share in zip(links, consistency, strict=True):
        for index in (link.fixed, link.moving):
            touching[index].append((link, share))
    quality = np.array([max((link.quality for link, _ in touching[k]), default=0.0) for k in range(count)])
    verdicts = [
        _verdict(matrices[k], touching[k], sizes[k], settings)
        if placed[k]
        else _failure(measurements, groups, k, reference)
        for k in range(count)
    ]
    verdicts[reference] = "reference", "" if links or count == 1 else "no other section matches it"
    for index in np.flatnonzero(measurements.excluded).tolist():
        verdicts[index] = "excluded", "left out on request"
    status, reasons = zip(*verdicts, strict=True)
    return Placement(reference, matrices, knots, grid, quality if count > 1 else np.ones(1), status, reasons)


def is_sound(poses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Flag the poses that are finite, and neither collapse a section nor fling it towards infinity."""
    outline = corners(sizes + 1)
    with np.errstate(all="ignore"):
        depth = outline @ poses[:, 2, :2, None] + poses[:, 2:, 2:]
        growth = np.ptp(move(poses, outline), axis=1).max(1) / sizes.max(1)
        area = np.abs(np.linalg.det(poses) / depth.mean((1, 2)) ** 3)
        return (depth * depth[:, :1] > 0).all((1, 2)) & (growth < MAX_GROWTH) & (area > MAX_GROWTH**-2)


def _among(links: list[Link], consistency: np.ndarray, placed: np.ndarray) -> tuple[list[Link], np.ndarray]:
    kept = [number for number, link in enumerate(links) if placed[link.fixed] and placed[link.moving]]
    return [links[number] for number in kept], consistency[kept]


def _sound_middle(measurements: Measurements, groups: np.ndarray) -> int:
    """Pick a section of the largest group that matches well and, like most, lies face up and upright."""
    usable = ~measurements.excluded * np.where(measurements.blank, 1e-6, 1)
    members = np.flatnonzero((groups == np.bincount(groups, usable).argmax()) & (usable > 0))
    middle = int(members[(len(members) - 1) // 2])
    links = [link for link in measurements.links if groups[link.fixed] == groups[middle]]
    if len(members) < 3:
        return middle
    poses = chain(links, len(groups), middle)[members]
    quality = np.zeros(len(groups))
    for link in links:
        pair = [link.fixed, link.moving]
        quality[pair] = np.maximum(quality[pair], link.quality)
    mirrored = is_mirrored(poses)
    common_face = mirrored == (mirrored.mean() > 0.5)
    headings = np.exp(1j * np.radians([degrees_turned(pose) for pose in poses]))
    askew = np.abs(np.angle(headings * headings[common_face].sum().conj())) > np.radians(TURNED)
    weak = quality[members] < 0.85 * np.median(quality[members])
    return int(members[np.lexsort([np.abs(members - middle), askew, weak, ~common_face])[0]])


def _parked(poses: np.ndarray, placed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Lay each section without a place in the middle of the nearest one that has."""
    poses, homes = poses.copy(), np.flatnonzero(placed)
    for index in np.flatnonzero(~placed):
        home = homes[np.abs(homes - index).argmin()]
        middle = move(poses[home], centre_of(sizes[home])[None])[0]
        poses[index] = translation(middle - centre_of(sizes[index]))
    return poses


def _verdict(
    matrix: np.ndarray, touching: list[tuple[Link, float]], size: np.ndarray, settings: SectionSettings
) -> tuple[str, str]:
    notes = ["face down"] if is_mirrored(matrix) else []
    if abs(angle := degrees_turned(matrix)) > TURNED:
        notes.append(f"turned by {angle:.0f}°")
    measured = [(link, share) for link, share in touching if not link.manual]
    if not measured:
        return "manual", ", ".join(["placed on request", *notes])
    doubts = []
    if np.average([share for _, share in measured], weights=[link.weight for link, _ in measured]) < 0.5:
        doubts.append("its neighbours disagree on where it lies")
    if max(link.weight for link, _ in measured) < FAINT_WEIGHT:
        doubts.append("it matches only faintly")
    if settings.model != "elastic" and min(link.scatter for link, _ in measured) > LOOSE * size.mean():
        doubts.append(f"the {settings.model} model fits it loosely")
    return "doubtful" if doubts else "placed", ", ".join(doubts + notes)


def _failure(measurements: Measurements, groups: np.ndarray, index: int, reference: int) -> tuple[str, str]:
    fellows = np.flatnonzero(groups == groups[index])
    if measurements.blank[index]:
        return "failed", "it is blank"
    if groups[index] == groups[reference]:
        return "failed", "its transform is degenerate"
    if len(fellows) == 1:
        return "failed", "it matches none of its neighbours"
    return (
        "failed",
        f"nothing joins sections {fellows[0]} to {fellows[-1]} to the reference, section {reference}",
    )
