"""All the matrices of a series at once, by sparse, robust Gauss-Newton over its links.

A link's error is measured in its fixed section's own pixels, so shrinking the series gains nothing.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from scipy.linalg import solveh_banded
from scipy.sparse.csgraph import reverse_cuthill_mckee

from napari_pamreg.core.sections.links import Link, ends, graph_of
from napari_pamreg.core.sections.settings import Model
from napari_pamreg.core.sections.transforms import GENERATORS, centre_of, exponential, move, translation

STRAIN = 0.01  # the σ of the pull towards no stretch; tight, as neighbouring links share much of their error
CREEP_LENGTH = 40  # sections; the pull towards no strain reaches full strength in a series this long
LEAST_SCATTER = 0.02  # working pixels
WIDEST_KERNEL = 0.5  # of a section's radius
NARROWING = 0.7  # of the kernel's width, in each round
ROUNDS = 25  # enough to narrow it to a pixel
SETTLED = 1e-6  # of a section's radius; a smaller step ends the rounds
DAMPING = 1e-11


def solve(links: list[Link], shapes: np.ndarray, reference: int, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Place every section that the links join to the reference. All links must be among those.

    Returns the (N, 3, 3) matrices into the reference, NaN for other sections, and each link's consistency
    with them, from 0 for overruled to 1.
    """
    poses = chain(links, len(shapes), reference)
    if len(links) <= 1:
        return poses, np.ones(len(links))
    # In this order every link joins near neighbours, so the normal equations are a narrow band.
    order = reverse_cuthill_mckee(graph_of(links, len(shapes)))
    members, ranks = order[np.isfinite(poses[order, 0, 0])], np.zeros(len(shapes), int)
    ranks[members] = np.arange(len(members))
    # Centred coordinates of about unit size keep the normal equations well conditioned.
    radius = float(np.median(shapes[members])) / 2
    units = np.diag([1 / radius, 1 / radius, 1]) @ translation(-centre_of(shapes[members]))
    fixed, moving = (ranks[indices] for indices in ends(links))
    anchors = np.array([link.anchors for link in links])
    targets = move(units[fixed] @ np.array([link.matrix for link in links]), anchors)
    anchors = move(units[moving], anchors)
    scatter = np.array([link.scatter + LEAST_SCATTER for link in links]) / radius
    weights = np.array([link.weight for link in links]) / scatter**2
    home = ranks[reference]
    state = units[home] @ poses[members] @ np.linalg.inv(units)
    generators, pull = GENERATORS[model], min(1, (len(members) - 2) / CREEP_LENGTH) ** 2 / STRAIN**2

    band = len(generators) * (np.abs(fixed - moving).max() + 1) - 1
    of_links, of_strains = (
        _normal(sections, len(members), len(generators), band)
        for sections in (np.c_[fixed, moving], np.arange(len(members))[:, None])
    )

    width = WIDEST_KERNEL
    for _ in range(ROUNDS):
        errors, slopes = _link_errors(np.linalg.solve(state[fixed], state[moving]), anchors, targets, generators)
        distance = np.sqrt(2 * (errors**2).mean(1))
        # The kernel starts wide and narrows, so that the many can overrule a wrong link that the chain used.
        width = min(NARROWING * width, 2 * distance.max())
        consistency = _consistency(distance, scatter, max(width, 1 / radius))
        terms = of_links(errors, slopes, weights * (consistency + 1e-6)), of_strains(*_strains(state, generators), pull)
        hessian, gradient = (first + second for first, second in zip(*terms, strict=True))
        hessian[band] *= 1 + DAMPING  # nothing fixes where the series as a whole lies; this leaves it where it is
        step = solveh_banded(hessian[: band + 1], -gradient, check_finite=False)
        state = state @ exponential(np.tensordot(step.reshape(len(members), -1), generators, 1))
        if np.abs(step).max() < SETTLED and width < 1 / radius:
            break
    state = state @ units
    poses[members] = np.linalg.solve(state[home], state)
    poses[reference] = np.eye(3)
    return poses / poses[:, 2:, 2:], consistency


def consistency_with(poses: np.ndarray, links: list[Link]) -> np.ndarray:
    """Return each link's consistency with poses that were solved before, as `solve` gave it then."""
    fixed, moving = ends(links)
    anchors, matrices = np.array([link.anchors for link in links]), np.array([link.matrix for link in links])
    errors = move(np.linalg.solve(poses[fixed], poses[moving]), anchors) - move(matrices, anchors)
    scatter = np.array([link.scatter + LEAST_SCATTER for link in links])
    return _consistency(np.sqrt(2 * (errors**2).mean((1, 2))), scatter, 1)


def _consistency(distance: np.ndarray, scatter: np.ndarray, width: float) -> np.ndarray:
    return 1 / (1 + (distance / (2 * scatter + width)) ** 2) ** 2


def chain(links: list[Link], count: int, reference: int) -> np.ndarray:
    """Compose the most trusted links outwards from the reference: a maximum spanning tree."""
    touching = defaultdict(list)
    for number, link in enumerate(links):
        for index in (link.fixed, link.moving):
            touching[index].append((-link.weight, number, index))
    poses = np.full((count, 3, 3), np.nan)
    poses[reference] = np.eye(3)
    frontier, reached = sorted(touching[reference]), {reference}
    while frontier:
        _, number, known = heapq.heappop(frontier)
        link = links[number]
        if (new := link.other(known)) not in reached:
            reached.add(new)
            poses[new] = poses[known] @ (link.matrix if new == link.moving else np.linalg.inv(link.matrix))
            for entry in touching[new]:
                heapq.heappush(frontier, entry)
    return poses


def _link_errors(
    relative: np.ndarray, anchors: np.ndarray, targets: np.ndarray, generators: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each link's errors, and their slopes by the fixed and then the moving section's parameters."""
    points = np.concatenate([anchors, np.ones_like(anchors[..., :1])], -1).swapaxes(1, 2)
    moved = relative @ points
    landed = moved[:, :2] / moved[:, 2:]
    # Small matrices are slow to multiply one by one, so each link takes a single product.
    parts = np.eye(9).reshape(9, 1, 3, 3)
    turns = np.tensordot(relative.reshape(-1, 9), np.concatenate([-generators @ parts, parts @ generators], 1), 1)
    changes = (turns.reshape(len(turns), -1, 3) @ (points / moved[:, 2:])).reshape(*turns.shape[:3], -1)
    slopes = changes[:, :, :2]
    if turns[:, :, 2].any():  # only a homography changes the depth
        slopes = slopes - landed[:, None] * changes[:, :, 2:]
    errors = landed - targets.swapaxes(1, 2)
    return errors.reshape(len(errors), -1), slopes.reshape(*slopes.shape[:2], -1)


def _strains(state: np.ndarray, generators: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each section's stretch, shear and perspective, which no rigid move changes, and their slopes."""
    state = state / state[:, 2:, 2:]
    linear = state[:, :2, :2] - state[:, :2, 2:] * state[:, 2:, :2]
    squares, axes = np.linalg.eigh(linear.swapaxes(1, 2) @ linear)
    stretch = axes * np.log(squares)[:, None] / 2 @ axes.swapaxes(1, 2)
    errors = np.c_[stretch.reshape(-1, 4), state[:, 2, :2]]
    symmetric = (generators + generators.swapaxes(1, 2))[:, :2, :2] / 2
    slopes = np.c_[symmetric.reshape(-1, 4), generators[:, 2, :2]]
    return errors, np.broadcast_to(slopes, (len(state), *slopes.shape))


def _normal(
    sections: np.ndarray, count: int, size: int, band: int
) -> Callable[[np.ndarray, np.ndarray, np.ndarray | float], tuple[np.ndarray, np.ndarray]]:
    """Return what sums terms, each of which involves a row of `sections`, into the normal equations.

    A section has `size` parameters. The matrix is kept as its diagonal and the `band` others to either side.
    """
    columns, length = (sections[..., None] * size + np.arange(size)).reshape(len(sections), -1), count * size
    where = ((band + columns[:, :, None] - columns[:, None]) * length + columns[:, None]).ravel()

    def summed(errors: np.ndarray, slopes: np.ndarray, weights: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        weighted = slopes * np.reshape(weights, (-1, 1, 1))
        hessian = np.bincount(where, (weighted @ slopes.swapaxes(1, 2)).ravel(), (2 * band + 1) * length)
        return hessian.reshape(-1, length), np.bincount(columns.ravel(), (weighted @ errors[..., None]).ravel(), length)

    return summed
