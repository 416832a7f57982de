"""Each section's own distortion, told apart from the anatomy that changes from section to section.

At every place in the plane, the flow measured from section i to section j is modelled as

    flow(i, j) = u(j) - u(i) + v(i) + ... + v(j - 1)

where the distortions u are independent and small, and the anatomy's steps v change slowly along the series.
Only u is undone, so a slanted tube stays slanted. The least-squares system is the same at every place.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.ndimage import maximum_filter1d
from scipy.sparse.linalg import splu

from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.sections.links import Basis, Link, ends
from napari_pamreg.core.sections.prepare.reduce import blurred
from napari_pamreg.core.sections.transforms import corners, lattice, move
from napari_pamreg.core.sections.warps import ALL_KNOTS, Field
from napari_pamreg.core.threads import side_by_side

Map = Callable[[np.ndarray], np.ndarray]

MAX_KNOTS = 640  # along a side
LEAST_KNOTS = 40
MAX_SQUEEZE = 0.85  # the share by which a field may shorten any direction; at 1 it could fold
NEARLY = 0.95  # of that; such places are smoothed too
PATIENCE = 8  # times that a fold is smoothed before the smoothing is widened
ROUNDS = 3  # of reading the flows and solving
BROAD = 0.06  # the σ that parts broad from fine, as a share of a section's side
UNMEASURED = 1e-3  # the weight of a link without a flow, beside one that has
REACH = 16  # sections to either side of a repair that are solved again; further on, it changes next to nothing
STILL = 1  # working pixels; a section that a repair moves less has not changed
SAME_TRUST = 0.2  # likewise, the share by which a link's weight may differ
FEW_LINKS = 4000  # up to so many, one matrix from all flows to all distortions is quicker than solving at each place
# Standard deviations, with that of a section's distortion as the unit.
FLOW_ERROR = 0.1
BROAD_BEND = 0.03  # the change of v from one gap to the next
FINE_BEND = 0.3  # likewise, for detail: a slanted vessel crosses any one place within a few sections
ANATOMY_STEP = 1.0  # v itself, in a long series
ANATOMY_LENGTH = 12  # sections; in a much shorter series, anatomy cannot be told from distortion


class Posed(NamedTuple):
    """What the fields are solved from."""

    links: list[Link]
    consistency: np.ndarray  # of each link with the poses, by which it is weighted
    poses: np.ndarray


def solve_fields(posed: Posed, sizes: np.ndarray, reference: int, progress: Progress | None = None) -> Field:
    """Return the fields of all sections, as (N, rows, columns, 2) knots over the reference's working pixels."""
    links, _, poses = posed
    members = np.unique(ends(links))
    outline = move(poses[members], corners(sizes[members])).reshape(-1, 2)
    most = np.clip(np.sqrt(ALL_KNOTS / len(members)), LEAST_KNOTS, MAX_KNOTS)
    extent = np.ptp(outline, axis=0).max()
    spacing = max(
        extent / most, min((link.flow_spacing for link in links if link.flow.size), default=extent / LEAST_KNOTS)
    )
    origin = (outline.min(0) // spacing - 0.5) * spacing - 0.5  # on the reference's own cells, if it can be
    shape = tuple(np.ceil((outline.max(0) - origin) / spacing).astype(int) + 1)
    fields = Field(np.zeros((len(poses), *shape, 2), np.float32), origin, np.full(2, spacing))
    everywhere = np.ones(len(poses), bool)
    distortions, knots = _system(fields, everywhere, posed, sizes, reference, progress), fields.knots
    for _ in tracked(range(ROUNDS), progress, "Solving deformations"):
        knots = distortions(knots)
    return replace(fields, knots=np.array([unfolded(each, float(spacing)) for each in knots]))


def solve_fields_again(
    fields: Field, scale: np.ndarray, before: Posed, after: Posed, sizes: np.ndarray, reference: int
) -> Field:
    """As `solve_fields`, from the `fields` before a repair, and at a cost that does not grow with the series.

    The sections near the repair are solved by themselves, as they were and as they are. Both solutions err alike
    for lack of the other sections, so their difference is what the repair changes. The fields, given and returned,
    are in the reference's own pixels, each of which is `scale` working pixels.
    """
    near = maximum_filter1d(_changed(before, after, sizes), 2 * REACH + 1)
    if near.mean() > 1 / 2:
        return solve_fields(after, sizes, reference).resized(1 / scale)
    if not near.any():
        return fields
    part = replace(fields, knots=fields.knots[near]).resized(scale)
    old, new = side_by_side(lambda posed: _system(part, near, posed, sizes, reference)(part.knots), (before, after))
    changed = np.array([unfolded(each, float(part.spacing[0])) for each in part.knots + (new - old)])
    knots = fields.knots.copy()
    knots[near] = replace(part, knots=changed).resized(1 / scale).knots
    return replace(fields, knots=knots)


def _changed(before: Posed, after: Posed, sizes: np.ndarray) -> np.ndarray:
    """Flag the sections that have moved, or have a link that is new, gone or otherwise trusted."""
    moves = np.abs(move(after.poses, corners(sizes)) - move(before.poses, corners(sizes))).max((1, 2))
    changed = moves > STILL
    # A link that was only weighted anew still has the very same anchors.
    old, new = (
        {
            (link.fixed, link.moving, id(link.anchors)): link.weight * share
            for link, share in zip(posed.links, posed.consistency.tolist(), strict=True)
        }
        for posed in (before, after)
    )
    for key in old | new:
        if key not in old or key not in new or not math.isclose(old[key], new[key], rel_tol=SAME_TRUST):
            changed[list(key[:2])] = True
    return changed


def _system(
    grid: Field, chosen: np.ndarray, posed: Posed, sizes: np.ndarray, reference: int, progress: Progress | None = None
) -> Map:
    """Return what solves the chosen sections' knots on a field's grid, from the links among them.

    A flow starts from the distorted point p + u(i), so that function takes their knots, roughly known.
    """
    pairs, spacing, ranks = np.array(ends(posed.links)), float(grid.spacing[0]), np.cumsum(chosen) - 1
    members, among = np.unique(pairs), np.flatnonzero(chosen[pairs].all(0))
    links = [posed.links[number].weakened(posed.consistency[number]) for number in among]
    if not links:
        return np.zeros_like
    cells = lattice(grid.knots.shape[1:3]).astype(np.float32)
    places = (grid.origin + cells * spacing).astype(np.float32)
    flows = [_flow_on(places, link, posed.poses) for link in tracked(links, progress, "Collecting deformations")]
    broad, fine = map(_solver(links, chosen, len(members), reference), (BROAD_BEND, FINE_BEND))
    width = BROAD * float(np.median(sizes[members])) / spacing

    def distortions(rough: np.ndarray) -> np.ndarray:
        starts = cells + rough / np.float32(spacing)
        measured = np.array([sample(flow, starts[ranks[link.fixed]]) for link, flow in zip(links, flows, strict=True)])
        knots = fine(measured)
        knots += np.array([blurred(field, width, cv2.BORDER_REPLICATE) for field in broad(measured) - knots])
        knots[np.flatnonzero(chosen) == reference] = 0
        return knots

    return distortions


def sample(field: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Interpolate a (rows, columns, 2) field at a grid of (y, x) cell positions, continuing its edges."""
    y, x = (np.ascontiguousarray(cells[..., axis], np.float32) for axis in range(2))
    return cv2.remap(field, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def unfolded(knots: np.ndarray, spacing: float) -> np.ndarray:
    """Smooth a field wherever it squeezes the plane by more than MAX_SQUEEZE, until it does so nowhere."""
    attempts = 0
    while (squeeze := _squeeze(knots / spacing)).max() > MAX_SQUEEZE:
        reach, attempts = 1 + attempts // PATIENCE, attempts + 1  # were it to span the field, that would be levelled
        tight = np.pad(squeeze > NEARLY * MAX_SQUEEZE, (0, 1)).astype(np.float32)
        share = cv2.blur(cv2.dilate(tight, np.ones((2 * reach,) * 2)), (2 * reach - 1,) * 2)[..., None] / 2
        knots = knots + share * (cv2.blur(knots, (2 * reach + 1,) * 2, borderType=cv2.BORDER_REPLICATE) - knots)
    return knots


def _squeeze(knots: np.ndarray) -> np.ndarray:
    """Return the most that any direction is shortened, as a share, at the corners of each cell.

    That is minus the least eigenvalue of the Jacobian's symmetric part. While it is below 1 the map is
    monotone, and so one to one. A B-spline's Jacobian is a weighted mean of those at the corners.
    """
    down, across = np.diff(knots, axis=0), np.diff(knots, axis=1)
    dy, dx = np.array([down[:, :-1], down[:, 1:]])[:, None], np.array([across[:-1], across[1:]])
    spread = np.sqrt((dy[..., 0] - dx[..., 1]) ** 2 + (dy[..., 1] + dx[..., 0]) ** 2)
    return (spread - dy[..., 0] - dx[..., 1]).max((0, 1)) / 2


def _flow_on(places: np.ndarray, link: Link, poses: np.ndarray) -> np.ndarray:
    """Return how far the moving section's tissue lies from the fixed one's, once both are placed."""
    points = cv2.transform(places, np.linalg.inv(poses[link.fixed])[:2])  # the elastic model's matrices are affine
    if link.flow.size:
        points += sample(link.flow, (points + 0.5) / link.flow_spacing - 0.5)
    return cv2.transform(points, (poses[link.moving] @ np.linalg.inv(link.matrix))[:2]) - places


def _precision(link: Link, finest: int) -> float:
    """A flow that was refined on the sections' own pixels outweighs the rest. A match by shape has none."""
    if link.basis != Basis.DETAIL:
        return UNMEASURED
    return (finest / link.flow_spacing) ** 2 if link.flow.size else 1


def _solver(links: list[Link], chosen: np.ndarray, linked: int, reference: int) -> Callable[[float], Map]:
    """Return what gives, for a bend, the least-squares map from the links' flows to the chosen sections' distortions u.

    `linked` counts the sections of the series that have a link.
    """
    count, entries = len(chosen), []
    for row, link in enumerate(links):
        gaps, sign = range(*sorted((link.fixed, link.moving))), np.sign(link.moving - link.fixed)
        entries += [(1, row, link.moving), (-1, row, link.fixed), *((sign, row, count + gap) for gap in gaps)]
    values, rows, columns = np.array(entries).T
    design = sparse.csr_array((values.astype(float), (rows, columns)), (len(links), 2 * count))
    distortion = np.ones(count)
    distortion[reference] = 1e9
    step = ANATOMY_STEP * min(1, linked / ANATOMY_LENGTH) ** 3
    change = sparse.eye_array(count - 1, 2 * count, k=count + 1) - sparse.eye_array(count - 1, 2 * count, k=count)
    finest = min((link.flow_spacing for link in links if link.flow.size), default=1)
    weighted = design.T * np.array([link.weight * _precision(link, finest) for link in links]) / FLOW_ERROR**2
    normal = weighted @ design + sparse.diags_array(np.r_[distortion, np.full(count, 1 / (step**2 * linked))])
    bending, wanted = change.T @ change, np.flatnonzero(chosen)

    def for_bend(bend: float) -> Map:
        factors, matrix = splu(sparse.csc_array(normal + bending / bend**2)), None
        if len(links) <= FEW_LINKS:  # the system is symmetric, so the wanted rows of its inverse are columns too
            columns = factors.solve((np.arange(2 * count)[:, None] == wanted).astype(float))
            matrix = (weighted.T @ columns).T.astype(np.float32)

        def distortions(flows: np.ndarray) -> np.ndarray:
            rows = flows.reshape(len(links), -1)
            solved = factors.solve(weighted @ rows)[wanted].astype(np.float32) if matrix is None else matrix @ rows
            return solved.reshape(-1, *flows.shape[1:])

        return distortions

    return for_bend
