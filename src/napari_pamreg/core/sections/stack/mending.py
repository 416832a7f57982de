"""Which sections of a series are in pieces, and their links once they are mended."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.links import Basis, Link, ends, is_plain
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.pieces import Pieces
from napari_pamreg.core.sections.prepare.reduce import border_level
from napari_pamreg.core.sections.refine.tears import find_pieces
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.linking import has_other_polarity, link_sections
from napari_pamreg.core.threads import side_by_side

# A link is looked into if one patch of this share of the tissue does not match: where pieces move, and elsewhere.
SMALL_PATCH, LARGE_PATCH = 0.02, 0.1


def with_pieces_found(
    links: list[Link],
    indices: Sequence[int],
    image_of: Callable[[int], WorkingImage],
    settings: SectionSettings,
    progress: Progress | None,
) -> tuple[list[Link], dict[int, Pieces]]:
    """Return the links, with those around torn sections measured again once these are mended, and the pieces.

    That is done even if the pieces are not to move, so that a torn section cannot mislead its neighbours.
    """
    pieces = _Inspection(links, image_of, settings).run(indices, Stage(progress, "Looking for loose pieces"))
    torn = {index for index, found in pieces.items() if len(found) > 1}
    for run in _runs_around(torn, links, indices, settings.neighbours):
        stage = Stage(progress, "Matching mended sections")
        kept = [link for link in links if not {link.fixed, link.moving} <= set(run)]
        links = kept + link_sections(run, lambda k: mended(image_of(k), pieces.get(k)), settings, stage)
    return links, pieces


def mended(image: WorkingImage, pieces: Pieces | None) -> WorkingImage:
    return image.remapped(lambda plane: pieces.mended_image(plane, border_level(plane))) if pieces else image


class _Inspection:
    """Works outwards from one section, and lays the pieces of each as they lie in the one before."""

    def __init__(self, links: list[Link], image_of: Callable[[int], WorkingImage], settings: SectionSettings) -> None:
        self.image_of, self.settings = image_of, settings
        self.links = {frozenset((link.fixed, link.moving)): link for link in links}
        self.linked = set(np.ravel(ends([link for link in links if link.is_firm])).tolist())
        self.is_plain = is_plain(links)
        self.pieces: dict[int, Pieces] = {}
        self._foreseen: dict[tuple[int, int], Pieces | None] = {}

    def run(self, indices: Sequence[int], stage: Stage) -> dict[int, Pieces]:
        start = previous = self._start(indices)
        later, earlier = [k for k in indices if k > start], [k for k in indices if k < start][::-1]
        self._foresee(start, [later, earlier], stage)
        for index in stage.through(later + earlier):
            previous = start if index in earlier[:1] else previous
            if self._is_suspect(index, previous):
                self._inspect(index, previous)
                if previous == start and start not in self.pieces and not self._is_mended(index):
                    self._blame_start(start, index)
            if self._is_mended(index) or (index in self.linked and index not in self.pieces):
                previous = index
        return self.pieces

    def _foresee(self, start: int, ways: list[list[int]], stage: Stage) -> None:
        """Look side by side into the pairs that the ways from the start will suspect, unless a section is torn."""
        pairs = []
        for way in ways:
            previous = start
            for index in way:
                pairs += [(index, previous)] if self._is_suspect(index, previous) else []
                previous = index if index in self.linked else previous
        found = side_by_side(lambda pair: self._pieces_of(*pair), pairs, waiting=stage.check_cancelled)
        self._foreseen = {pair: next(found) for pair in stage.through(pairs)}

    def _is_mended(self, index: int) -> bool:
        return len(self.pieces.get(index, ())) > 1

    def _blame_start(self, start: int, index: int) -> None:
        """The first section may be the torn one. A part that is merely astray is so in both, and counts once."""
        blamed = self.pieces.pop(index, None)
        # A crack in it that is wide enough to doubt leaves a part of the other astray.
        is_seen = self.settings.moves_pieces or blamed is not None or self._unmatched(index, start) == 1
        self._inspect(start, index, cut=is_seen)
        if blamed and not self._is_mended(start):
            self.pieces.pop(start, None)
            self.pieces[index] = blamed

    def _start(self, indices: Sequence[int]) -> int:
        """The user's reference, or else the section that matches most wholly on both sides."""
        if self.settings.reference in indices:
            return indices[indices.index(self.settings.reference)]
        steps = [self._unmatched(*pair) for pair in itertools.pairwise(indices)]
        return indices[int(np.maximum([steps[0], *steps], [*steps, steps[-1]]).argmin())]

    def _unmatched(self, index: int, other: int) -> float:
        link = self.links.get(frozenset((index, other)))
        return link.unmatched if link else 1

    def _is_suspect(self, index: int, previous: int) -> bool:
        link = self.links.get(frozenset((index, previous)))
        if self.is_plain and not (link and link.basis == Basis.DETAIL):
            return False  # pieces are placed by their detail
        if not self.settings.moves_pieces:
            return self._unmatched(index, previous) > LARGE_PATCH
        # A piece that is only a little out of place still matches, and only a flow would take it back.
        is_stiff = self.settings.model != "elastic"
        return is_stiff or self._is_mended(previous) or self._unmatched(index, previous) > SMALL_PATCH

    def _inspect(self, index: int, other: int, cut: bool = True) -> None:
        is_foreseen = (index, other) in self._foreseen and other not in self.pieces
        found = self._foreseen[index, other] if is_foreseen else self._pieces_of(index, other, cut)
        if found and (self.settings.moves_pieces or found.doubt(moved=False)):
            self.pieces[index] = found

    def _pieces_of(self, index: int, other: int, cut: bool = True) -> Pieces | None:
        neighbour, section = mended(self.image_of(other), self.pieces.get(other)), self.image_of(index)
        pose = None
        if (link := self.links.get(frozenset((index, other)))) and link.is_firm:
            pose = link.matrix if link.moving == index else np.linalg.inv(link.matrix)
        found = find_pieces(section, neighbour, pose, self.settings.linear_model, cut)
        if not found and has_other_polarity(neighbour, section):
            found = find_pieces(section, neighbour.inverted, pose, self.settings.linear_model, cut)
        return found


def _runs_around(torn: set[int], links: list[Link], indices: Sequence[int], neighbours: int) -> list[list[int]]:
    """Return the stretches of the series that hold the torn sections, their neighbours and their partners."""
    order, near = np.array(indices), np.zeros(len(indices), bool)
    for index in torn:
        partners = [link.other(index) for link in links if index in (link.fixed, link.moving)]
        first, place, last = np.searchsorted(order, [min([index, *partners]), index, max([index, *partners])])
        near[max(0, min(first, place - neighbours)) : max(last, place + neighbours) + 1] = True
    return [
        order[run].tolist()
        for run in np.split(np.arange(len(order)), np.flatnonzero(np.diff(near)) + 1)
        if near[run[0]]
    ]
