"""All the matrices of a series at once, by sparse, robust Gauss-Newton over its links.

A link's error is measured in its fixed section's own pixels, so shrinking the series gains nothing.
"""

import heapq
from collections import defaultdict

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from napari_pamreg.core.sections.links import Link, ends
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
    members = np.flatnonzero(np.isfinite(poses[:, 0, 0]))
    if len(links) <= 1:
        return poses, np.ones(len(links))
    # Centred coordinates of about unit size keep the normal equations well conditioned.
    radius = float(np.median(shapes[members])) / 2
    units = np.diag([1 / radius, 1 / radius, 1]) @ translation(-centre_of(shapes[members]))
    fixed, moving = (np.searchsorted(members, indices) for indices in ends(links))
    anchors = np.array([link.anchors for link in links])
    targets = move(units[fixed] @ np.array([link.matrix for link in links]), anchors)
    anchors = move(units[moving], anchors)
    scatter = np.array([link.scatter + LEAST_SCATTER for link in links]) / radius
    weights = np.array([link.weight for link in links]) / scatter**2
    home = np.searchsorted(members, reference)
    state = units[home] @ poses[members] @ np.linalg.inv(units)
    generators, pull = GENERATORS[model], min(1, (len(members) - 2) / CREEP_LENGTH) ** 2 / STRAIN**2

    width = WIDEST_KERNEL
    for _ in range(ROUNDS):
        errors, slopes = _link_errors(np.linalg.solve(state[fixed], state[moving]), anchors, targets, generators)
        distance = np.sqrt(2 * (errors**2).mean(1))
        # The kernel starts wide and narrows, so that the many can overrule a wrong link that the chain used.
        width = min(NARROWING * width, 2 * distance.max())
        consistency = 1 / (1 + (distance / (2 * scatter + max(width, 1 / radius))) ** 2) ** 2
        terms = [
            _normal(errors, slopes, weights * (consistency + 1e-6), np.c_[fixed, moving], len(members)),
            _normal(*_strains(state, generators), pull, np.arange(len(members))[:, None], len(members)),
        ]
        hessian, gradient = (first + second for first, second in zip(*terms, strict=True))
        # Nothing fixes where the series as a whole lies; slight damping leaves it where it is.
        step = spsolve(sparse.csc_array(hessian + sparse.diags_array(DAMPING * hessian.diagonal())), -gradient)
        state = state @ exponential(np.tensordot(step.reshape(len(members), -1), generators, 1))
        if np.abs(step).max() < SETTLED and width < 1 / radius:
            break
    state = state @ units
    poses[members] = np.linalg.solve(state[home], state)
    poses[reference] = np.eye(3)
    return poses / poses[:, 2:, 2:], consistency


def chain(links: list[Link], count: int, reference: int) -> np.ndarray:
    """Compose the most trusted links outwards from the reference: a maximum spanning tree."""
    touching = defaultdict(list)
    for number, link in enumerate(links):
        for index in (link.fixed, link.moving):
            touching[index].append((-link.weight, number, index))
    poses = np.full((count, 3, 3), np.nan)
    poses[reference] = np.eye(3)
    frontier = sorted(touching[reference])
    while frontier:
        _, number, known = heapq.heappop(frontier)
        link = links[number]
        if np.isnan(poses[new := link.other(known), 0, 0]):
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
    changes = np.concatenate([-generators @ moved[:, None], relative[:, None] @ generators @ points[:, None]], 1)
    slopes = (changes[:, :, :2] - landed[:, None] * changes[:, :, 2:]) / moved[:, None, 2:]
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
    errors: np.ndarray, slopes: np.ndarray, weights: np.ndarray | float, sections: np.ndarray, count: int
) -> tuple[sparse.coo_array, np.ndarray]:
    """Sum terms, each of which involves a row of `sections`, into the normal equations."""
    size = slopes.shape[1] // sections.shape[1]
    columns = (sections[..., None] * size + np.arange(size)).reshape(len(sections), -1)
    weighted = slopes * np.reshape(weights, (-1, 1, 1))
    where = tuple(index.ravel() for index in np.broadcast_arrays(columns[:, :, None], columns[:, None]))
    hessian = sparse.coo_array(((weighted @ slopes.swapaxes(1, 2)).ravel(), where), (count * size,) * 2)
    return hessian, np.bincount(columns.ravel(), (weighted @ errors[..., None]).ravel(), count * size)
