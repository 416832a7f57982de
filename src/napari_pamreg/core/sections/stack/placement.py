"""From links to a verdict on every section: its matrix, its deformation, its status and the reason."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.links import Link, ends, groups_of
from napari_pamreg.core.sections.pieces import Pieces
from napari_pamreg.core.sections.refine.tiles import Source
from napari_pamreg.core.sections.series import Series
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.breaks import guesses_across_breaks
from napari_pamreg.core.sections.stack.elastic import Posed, solve_fields, solve_fields_again
from napari_pamreg.core.sections.stack.solve import chain, consistency_with, solve
from napari_pamreg.core.sections.stack.verdicts import TURNED, Verdict, on_a_slide, verdicts_on, with_pieces
from napari_pamreg.core.sections.transforms import (
    centre_of,
    corners,
    degrees_turned,
    is_mirrored,
    move,
    resizing,
    translation,
)
from napari_pamreg.core.sections.warps import Field

BRIDGE = 1e-3  # the weight of an excluded section's links: they count only where nothing else joins the series
UNMOVED = 0.5  # of a link's scatter; undoing a smaller move would bring its matches only a tenth closer
SOUND_QUALITY = 0.85  # of the median; a section that matches worse is not chosen as the reference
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
    # For the sections that have any, the working pixels left out: pen marks, and what the user masked.
    ignored: dict[int, np.ndarray] = field(default_factory=dict)
    # Those of the sections that are not whole, in working pixels. Links are between the mended sections.
    pieces: dict[int, Pieces] = field(default_factory=dict)
    corrected: frozenset[int] = frozenset()  # the sections whose pose the user has repaired
    crowded: frozenset[int] = frozenset()  # the images that are slides with several sections on them

    def sources(self, series: Series, magnification: ArrayLike = 1) -> list[Source]:
        """Pair the sections, which may be larger than those measured, with what is known of each."""
        scales = self.scales / magnification
        return [Source(series[k], scales[k], self.pieces.get(k), self.ignored.get(k)) for k in range(len(series))]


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
    posed: Posed | None = None  # what the fields were solved from; not stored

    def field(self, index: int) -> Field | None:
        return Field(self.knots[index], *self.knot_grid) if self.knots[index].any() else None


def place(
    measurements: Measurements,
    settings: SectionSettings,
    reference: int | None,
    progress: Progress | None = None,
    earlier: Placement | None = None,
) -> Placement:
    """Solve the series on a reference, by default a sound section near the middle.

    With the solution from before a repair, `earlier`, only the deformations near the repair are solved again.
    """
    count, sizes = len(measurements.shapes), measurements.shapes * measurements.scales
    reference = _sound_middle(measurements) if reference is None else reference
    links = _in_force(measurements, reference)
    linked = set(np.ravel(ends(links)).tolist())
    if settings.preset == "paper":
        poses, consistency = chain(links, count, reference), np.ones(len(links))
    else:
        poses, consistency = solve(_unless_unmoved(links), sizes, reference, settings.linear_model)
    placed = is_sound(poses, sizes)
    links, consistency = _among(links, consistency, placed)

    knots, grid, posed = np.zeros((count, 0, 0, 2), np.float32), np.ones((2, 2)), None
    if settings.model == "elastic" and links:
        posed, scale = Posed(links, consistency, poses), measurements.scales[reference]
        if earlier and earlier.posed and earlier.reference == reference:
            known = Field(earlier.knots, *earlier.knot_grid)
            fields = solve_fields_again(known, scale, earlier.posed, posed, sizes, reference)
        else:
            fields = solve_fields(posed, sizes, reference, progress).resized(1 / scale)
        knots, grid = fields.knots, np.array([fields.origin, fields.spacing])

    matrices = (
        resizing(1 / measurements.scales[reference]) @ _parked(poses, placed, sizes) @ resizing(measurements.scales)
    )
    matrices /= matrices[:, 2:, 2:]
    # Rounding error must not make an unmoved section be interpolated.
    matrices = np.where(np.abs(matrices - np.rint(matrices)) < 1e-10, np.rint(matrices), matrices) + 0.0

    judged = verdicts_on(links, consistency, matrices, sizes, measurements.excluded, reference, settings.model)
    for index in judged.keys() & measurements.pieces.keys():
        judged[index] = with_pieces(judged[index], measurements.pieces[index], settings.moves_pieces)
    for index in measurements.crowded:
        judged[index] = on_a_slide(judged.get(index))
    judged |= dict.fromkeys(np.flatnonzero(measurements.excluded).tolist(), Verdict("excluded", "left out on request"))
    verdicts = (judged.get(k) or _failure(measurements.blank[k], k in linked) for k in range(count))
    status, reasons = zip(*verdicts, strict=True)
    quality = _best_quality(links, count) if count > 1 else np.ones(1)
    return Placement(reference, matrices, knots, grid, quality, status, reasons, posed)


def resumed(placement: Placement, measurements: Measurements) -> Placement:
    """Work out what the fields of a loaded placement were solved from, so that a repair need not solve them all."""
    if placement.posed or not placement.knots.size:
        return placement
    links, scales = _in_force(measurements, placement.reference), measurements.scales
    links = [link for link in links if "failed" not in (placement.status[link.fixed], placement.status[link.moving])]
    if not links:
        return placement
    poses = resizing(scales[placement.reference]) @ placement.matrices @ resizing(1 / scales)
    return replace(placement, posed=Posed(links, consistency_with(poses, _unless_unmoved(links)), poses))


def is_sound(poses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Flag the poses that are finite, and neither collapse a section nor fling it towards infinity."""
    outline = corners(sizes + 1)
    with np.errstate(all="ignore"):
        depth = outline @ poses[:, 2, :2, None] + poses[:, 2:, 2:]
        growth = np.ptp(move(poses, outline), axis=1).max(1) / sizes.max(1)
        area = np.abs(np.linalg.det(poses) / depth.mean((1, 2)) ** 3)
        return (depth * depth[:, :1] > 0).all((1, 2)) & (growth < MAX_GROWTH) & (area > MAX_GROWTH**-2)


def _in_force(measurements: Measurements, reference: int) -> list[Link]:
    """Return the links with those of excluded sections weakened, and with a guess across each break."""
    excluded = measurements.excluded.tolist()
    links = [
        link.weakened(BRIDGE) if excluded[link.fixed] or excluded[link.moving] else link for link in measurements.links
    ]
    return links + guesses_across_breaks(links, measurements.shapes * measurements.scales, reference)


def _unless_unmoved(links: list[Link]) -> list[Link]:
    """Staying put wins if it fits the matches about as well, so that an aligned stack is not resampled."""
    if not links:
        return links
    anchors = np.array([link.anchors for link in links])
    moves = np.linalg.norm(move(np.array([link.matrix for link in links]), anchors) - anchors, axis=2).mean(1)
    return [
        replace(link, matrix=np.eye(3)) if distance < UNMOVED * link.scatter else link
        for link, distance in zip(links, moves.tolist(), strict=True)
    ]


def _best_quality(links: list[Link], count: int) -> np.ndarray:
    quality = np.zeros(count)
    for indices in ends(links):
        np.maximum.at(quality, indices, [link.quality for link in links])
    return quality


def _among(links: list[Link], consistency: np.ndarray, placed: np.ndarray) -> tuple[list[Link], np.ndarray]:
    kept = np.flatnonzero(placed[np.array(ends(links))].all(0)).tolist()
    return [links[number] for number in kept], consistency[kept]


def _sound_middle(measurements: Measurements) -> int:
    """Pick a whole section of the largest group that matches well and, like most, lies face up and upright."""
    groups = groups_of([link for link in measurements.links if link.is_firm], len(measurements.shapes))
    usable = ~measurements.excluded * np.where(measurements.blank, 1e-6, 1)
    members = np.flatnonzero((groups == np.bincount(groups, usable).argmax()) & (usable > 0))
    members = whole if len(whole := np.setdiff1d(members, list(measurements.pieces))) else members
    middle = int(members[(len(members) - 1) // 2])
    links = [link for link in measurements.links if groups[link.fixed] == groups[link.moving] == groups[middle]]
    if len(members) < 3:
        return middle
    poses = chain(links, len(groups), middle)[members]
    quality = _best_quality(links, len(groups))
    mirrored = is_mirrored(poses)
    common_face = mirrored == (mirrored.mean() > 0.5)
    headings = np.exp(1j * np.radians([degrees_turned(pose) for pose in poses]))
    askew = np.abs(np.angle(headings * headings[common_face].sum().conj())) > np.radians(TURNED)
    weak = quality[members] < SOUND_QUALITY * np.median(quality[members])
    return int(members[np.lexsort([np.abs(members - middle), askew, weak, ~common_face])[0]])


def _parked(poses: np.ndarray, placed: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Lay each section without a place in the middle of the nearest one that has."""
    poses, homes = poses.copy(), np.flatnonzero(placed)
    for index in np.flatnonzero(~placed):
        home = homes[np.abs(homes - index).argmin()]
        middle = move(poses[home], centre_of(sizes[home])[None])[0]
        poses[index] = translation(middle - centre_of(sizes[index]))
    return poses


def _failure(is_blank: bool, is_linked: bool) -> Verdict:
    if is_blank:
        return Verdict("failed", "it is blank")
    return Verdict("failed", "its transform is degenerate" if is_linked else "it matches none of its neighbours")
