"""Where the sections of a series lie along z, and which are missing between them."""

import itertools
from collections.abc import Sequence

import numpy as np

from napari_pamreg.core.sections.names import section_numbers
from napari_pamreg.core.sections.summary import listed

WIDEST_SPAN = 50  # planes for each section; numbers that skip more are dates or times
OFF_GRID = 0.02  # of a step, by which a z that was rounded for typing may miss its plane
FINEST = 20  # planes between the two closest sections, at most


def cuts_of(names: Sequence[str]) -> list[int]:
    """Return the number that each place in the series has in the block: from the names, or else 0, 1, 2, ...

    Sections that were reordered take over the numbers of their new places.
    """
    if len(names) < 2 or not (numbers := section_numbers(names)):
        return list(range(len(names)))
    numbers = sorted(numbers, reverse=bool(np.median(np.diff(np.array(numbers, float))) < 0))
    step = np.gcd.reduce(np.diff(np.array(numbers, object)))
    return numbers if abs(numbers[-1] - numbers[0]) <= WIDEST_SPAN * len(names) * abs(step) else list(range(len(names)))


def planes_of(z: Sequence[float]) -> tuple[list[int], float]:
    """Return each depth's plane on the coarsest even grid that holds them all, and the step of that grid."""
    if len(z) < 2:
        return [0] * len(z), 1
    offsets = np.abs([depth - z[0] for depth in z], dtype=float)
    for parts in range(1, FINEST + 1):
        planes = np.r_[0, np.rint(np.diff(offsets) / np.diff(offsets).min() * parts).cumsum()]
        step = offsets[-1] / planes[-1]
        if np.abs(offsets / step - planes).max() <= OFF_GRID:
            break
    return np.rint(offsets / step).astype(int).tolist(), float(step)


def gaps_in(names: Sequence[str]) -> list[str]:
    """Say in a few sentences which numbers the names skip, if they do not count evenly."""
    cuts = cuts_of(names)
    planes, step = planes_of(cuts)
    if not planes or planes[-1] + 1 == len(planes):
        return []
    every = f", in steps of {step:g}" if step > 1 else ""
    missing = []
    for first, last in map(sorted, itertools.pairwise(cuts)):
        first, last = first + round(step), last - round(step)
        missing += [] if first > last else [f"{first} to {last}" if last > first else str(first)]
    return [
        f"The names leave gaps: these {len(cuts)} sections span {planes[-1] + 1}{every}.",
        *listed("Missing", missing),
        "Aligned, they lie side by side; their volume has each at its true z.",
    ]
