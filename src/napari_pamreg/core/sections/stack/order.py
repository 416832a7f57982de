"""The cutting order, read from the links: the path through all sections along which they change least."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, depth_first_order
from scipy.special import logit

from napari_pamreg.core.sections.links import Link

Pair = tuple[int, int]  # the lower index first

UNRELATED = 0.1  # the quality that any two sections reach
# The quality that each changed step must gain. Swapping two of 80 consecutive brain sections loses 0.01 to 0.05 a step.
RELUCTANCE = 0.007
END_RELUCTANCE = 0.03  # likewise, to change the first or last section; one of those 80 gains 0.02 by chance
ROUNDS = 30  # of forbidding closed loops; a series that needs more has no clear order
IN_TURN = 0.8  # of the sections; if so many match best at one distance beyond the next, stains take turns
FEWEST = 4  # sections that can show an order
EVEN = 0.45  # the log-odds of a step's quality from the usual; a damaged section costs 0.4, and stains differ by 0.8
MOST = 0.75  # of the steps
ONE_SECTION = 0.9  # if neighbours usually have this quality, they are rounds of staining of one section
TWIN = 0.4  # a second scan differs from the first by under this share of what neighbours usually do
LEAST_TWIN = 0.75  # and has at least this quality


def qualities_of(links: Sequence[Link]) -> dict[Pair, float]:
    return {pair_of(link.fixed, link.moving): link.quality for link in links if not link.manual}


def pair_of(first: int, second: int) -> Pair:
    return min(first, second), max(first, second)


def cutting_order(links: Sequence[Link], count: int, wary: bool = True) -> list[int]:
    """Return all indices, in the order that the links favour. Sections without a link keep their slots.

    If `wary`, another order is given only if it looks like that of an evenly cut block.
    """
    qualities = qualities_of(links)
    linked = np.unique(list(qualities)).astype(int)
    ranks = np.searchsorted(linked, np.reshape(list(qualities), (-1, 2))).tolist()
    ranked = {(first, second): quality for (first, second), quality in zip(ranks, qualities.values(), strict=True)}
    order = np.arange(count)
    if _may_be_shuffled(ranked) and not _take_turns(ranked, len(linked)):
        path = linked[_best_path(ranked, len(linked))]
        if not wary or _is_evenly_cut(path.tolist(), qualities):
            order[linked] = path
    return order.tolist()


def twins(links: Sequence[Link], order: Sequence[int]) -> list[Pair]:
    """Return the pairs that are far more alike than neighbours are: one section, scanned twice."""
    qualities = qualities_of(links)
    linked = set(itertools.chain(*qualities))
    path = [index for index in order if index in linked]
    usual = np.median(_along(path, qualities)) if path else 1
    pairs = sorted(pair for pair, quality in qualities.items() if quality > max(LEAST_TWIN, 1 - TWIN * (1 - usual)))
    seconds = {second for _, second in pairs}
    return pairs if pairs and _is_evenly_cut([index for index in path if index not in seconds], qualities) else []


def _along(path: Sequence[int], qualities: dict[Pair, float], span: int = 1) -> np.ndarray:
    found = [qualities.get(pair_of(*pair), 0) for pair in zip(path, path[span:], strict=False)]
    return np.clip(found, UNRELATED, 0.99)


def _is_evenly_cut(path: Sequence[int], qualities: dict[Pair, float]) -> bool:
    """Whether likeness along a path behaves as depth in a block does: steps alike, and two mostly worse than one.

    Otherwise it tells of the stains, and says nothing of the order.
    """
    if len(path) < FEWEST:
        return False
    steps, double_steps = _along(path, qualities), _along(path, qualities, span=2)
    even = np.abs(logit(steps) - logit(np.median(steps))) < EVEN
    falling = double_steps < np.maximum(steps[1:], steps[:-1])
    return bool(np.median(steps) < ONE_SECTION and even.mean() > MOST and falling.mean() > 0.5)


def _may_be_shuffled(qualities: dict[Pair, float]) -> bool:
    """Whether any section matches one further off better than the next one on that side."""
    return any(
        quality > RELUCTANCE + min(qualities.get(step, UNRELATED) for step in [(first, first + 1), (last - 1, last)])
        for (first, last), quality in qualities.items()
    )


def _take_turns(qualities: dict[Pair, float], count: int) -> bool:
    """Whether stains alternate, so that sections look most like those of their own stain and not their neighbours."""

    def share_at(period: int) -> float:
        starts = range(count - period)
        return float(np.mean([qualities.get((k, k + period), 0) > qualities.get((k, k + 1), 0) for k in starts]))

    periods = {last - first for first, last in qualities if 1 < last - first <= count / 2}
    return any(share_at(period) >= IN_TURN for period in periods)


def _best_path(qualities: dict[Pair, float], count: int) -> np.ndarray:
    """Solve a travelling salesman's tour over the links, closed through one extra stop outside the series.

    Every section then has two steps, so one that matches all others poorly is not pushed to an end. The step
    to the outside counts as the section's best, if that is no better than usual.
    """
    from scipy.optimize import LinearConstraint, milp  # slow to import, and most series never get here

    given, outside = list(itertools.pairwise(range(count))), count
    gains = dict.fromkeys(given, UNRELATED) | {pair: max(quality, UNRELATED) for pair, quality in qualities.items()}
    best = np.zeros(count)
    np.maximum.at(best, np.array(list(gains)), np.c_[list(gains.values())])
    gains |= {(index, outside): gain for index, gain in enumerate(np.minimum(best, np.median(best)))}
    for pair in given:
        gains[pair] += RELUCTANCE
    for end in (0, count - 1):
        gains[end, outside] += END_RELUCTANCE

    steps, numbers = np.array(list(gains)), np.arange(len(gains))
    touching = sparse.coo_array((np.ones(steps.size), (steps.ravel(), numbers.repeat(2))))
    rules = [LinearConstraint(touching, 2, 2)]
    for _ in range(ROUNDS):
        taken = milp(-np.array(list(gains.values())), integrality=1, bounds=(0, 1), constraints=rules).x > 0.5
        tour = sparse.csr_matrix((np.ones(count + 1), tuple(steps[taken].T)), (count + 1,) * 2)
        loop_count, loops = connected_components(tour, directed=False)
        if loop_count == 1:
            path = depth_first_order(tour, outside, directed=False)[0][1:]
            return max(path, path[::-1], key=lambda way: way @ np.arange(count))
        # Each closed loop must give up at least one of the steps within it.
        inner = loops[steps[:, 0]] == loops[steps[:, 1]]
        within = sparse.coo_array(
            (np.ones(inner.sum()), (loops[steps[inner, 0]], numbers[inner])), (loop_count, len(steps))
        )
        rules.append(LinearConstraint(within, ub=np.bincount(loops) - 1))
    return np.arange(count)
