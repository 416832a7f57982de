"""Sections that are out of place by more than the walk looks back, and the search for their true neighbours."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import median_filter

from napari_pamreg.core.sections.links import Basis, Link, is_plain
from napari_pamreg.core.sections.match.rotations import likeness_to_each
from napari_pamreg.core.sections.match.search import Search
from napari_pamreg.core.sections.match.silhouettes import CLOSE
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.refine.link import link_from, shape_link
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.order import cutting_order, pair_of, qualities_of

AROUND = 11  # steps, whose median quality is the usual one at a place in the series
# Shares of that usual quality.
WEAK = 0.9  # four sections apart, consecutive brain sections keep 0.83
TRUE_NEIGHBOUR = 0.8
BROKEN = 3  # median deviations of the steps; a weak one that falls further below the usual is no accident
LOOKALIKE = 0.5  # a ring correlation that is worth following up
TRIALS = 3  # for a section at a broken step, among the others at such steps


def links_to_true_neighbours(
    links: list[Link], indices: Sequence[int], image_of: Callable[[int], WorkingImage], settings: SectionSettings
) -> list[Link]:
    """Match the sections on either side of each weak step with those that look most like them, however far off."""
    if len(indices) <= settings.neighbours + 1:
        return []
    qualities = qualities_of(links)
    order = np.array(cutting_order(links, indices[-1] + 1, wary=False))
    order = order[np.isin(order, indices)]
    steps = np.array([qualities.get(pair_of(*step), 0) for step in itertools.pairwise(order)])
    usual = median_filter(steps, AROUND, mode="mirror")
    weak = np.flatnonzero(steps < WEAK * usual).tolist()
    if not weak:
        return []
    broken = np.intersect1d(weak, np.flatnonzero(steps < usual - BROKEN * np.median(np.abs(steps - usual))))
    loose_ends = np.isin(np.arange(len(order)), [0, *broken, *broken + 1, len(order) - 1])
    rings = [image_of(index).rings for index in order.tolist()]
    plain = is_plain(links)
    tried: dict[tuple[int, int], Link | None] = {}

    def quality_of(own: int, other: int) -> float:
        pair = pair_of(int(order[own]), int(order[other]))
        if pair not in qualities:
            tried[pair] = link = _quickly_linked(pair, image_of(pair[0]), image_of(pair[1]), settings, plain)
            qualities[pair] = link.quality if link else 0
        return qualities[pair]

    found = set()
    for step in weak:
        enough = max(TRUE_NEIGHBOUR * usual[step], steps[step])
        for own, present in ((step, step + 1), (step + 1, step)):
            likeness = likeness_to_each(rings[own], rings)
            far = [k for k in np.argsort(-likeness).tolist() if abs(order[k] - order[own]) > settings.neighbours]
            rivals = [k for k in far[:1] if likeness[k] > max(likeness[present], LOOKALIKE)]
            rivals += [k for k in far if loose_ends[k]][:TRIALS] if step in broken else []
            if rivals and quality_of(own, best := max(rivals, key=lambda k: quality_of(own, k))) > enough:
                # The section belongs before or after the best one, or else one step further.
                beside = [k for k in range(best - 2, best + 3) if 0 <= k < len(order) and k != own]
                found |= {pair_of(order[own], order[k]) for k in beside if quality_of(own, k) > enough}
    return [link for pair, link in tried.items() if link and pair in found]


def _quickly_linked(
    pair: tuple[int, int], fixed: WorkingImage, moving: WorkingImage, settings: SectionSettings, plain: bool
) -> Link | None:
    search = Search(fixed, moving, settings)
    if fixed.silhouette and moving.silhouette and not (search.shape and search.shape.pose.misfit < CLOSE):
        return None  # true neighbours have like shapes, which is far quicker to see
    if not plain and (found := search.run(quick=True)):
        return link_from(pair, fixed, moving, found, settings)
    if search.shape and search.shape.basis == Basis.SHAPE:
        return shape_link(pair, moving, *search.measured(search.shape))
    return None
