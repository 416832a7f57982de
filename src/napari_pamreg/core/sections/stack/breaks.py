"""Where nothing matches across a place in the series, the parts on either side are joined by a guess."""

import itertools

import numpy as np

from napari_pamreg.core.sections.links import Basis, Link, anchors_of, groups_of, joining
from napari_pamreg.core.sections.transforms import centre_of, corners, move, translation

GUESS_WEIGHT = 0.01  # it only ever joins what no other link does, so it needs no more
GUESS_SCATTER = 0.2  # of a section's side


def guesses_across_breaks(links: list[Link], sizes: np.ndarray, reference: int) -> list[Link]:
    """Lay the middles of the tissue on each other at each break. A lone section is no part, and is left out."""
    groups = groups_of(links, len(sizes))
    members = np.flatnonzero((np.bincount(groups)[groups] > 1) | (groups == groups[reference])).tolist()
    breaks = [pair for pair in itertools.pairwise(members) if groups[pair[0]] != groups[pair[1]]]
    if not breaks:
        return []
    middles = centre_of(sizes)
    for link in sorted(links, key=lambda link: link.weight):
        middles[link.moving] = link.anchors.mean(0)
        middles[link.fixed] = move(link.matrix, link.anchors).mean(0)
    guesses = [
        Link(
            fixed,
            moving,
            translation(middles[fixed] - middles[moving]),
            anchors_of(corners(sizes[moving])),
            scatter=GUESS_SCATTER * float(sizes[moving].mean()),
            weight=GUESS_WEIGHT,
            quality=0,
            basis=Basis.NOTHING,
        )
        for fixed, moving in breaks
    ]
    return joining(links, sorted(guesses, key=lambda link: link.span))


def parted_at(links: list[Link], count: int, index: int, reference: int) -> list[Link]:
    """Take away the guess that places a section's part, so that the part follows when the section is corrected."""
    parts = groups_of([link for link in links if link.is_firm], count)
    groups = groups_of(links, count)
    if groups[index] == groups[reference] and (parts == parts[index]).sum() > 1:
        for guess in (link for link in links if not link.is_firm and parts[index] in parts[[link.fixed, link.moving]]):
            groups = groups_of(others := [link for link in links if link is not guess], count)
            if groups[index] != groups[reference]:
                return others
    return links
