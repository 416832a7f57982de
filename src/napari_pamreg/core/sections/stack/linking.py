"""One walk along the series, which joins each section to those before it, and across any bad ones.

All that needs no knowledge of the series is done side by side: a first look at each step before the walk, and
measuring the links after it. The walk itself only decides, and searches further where a first look found nothing.
"""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.progress import Stage
from napari_pamreg.core.sections.links import Basis, Link, ends, joining
from napari_pamreg.core.sections.match.search import Search
from napari_pamreg.core.sections.match.verify import CONVINCING, HINTED, Candidate
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.prepare.reduce import border_level
from napari_pamreg.core.sections.refine.link import identity_link, shape_link
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.measuring import Earlier, Join, Task, gathered, measured_links
from napari_pamreg.core.sections.stack.strays import links_to_true_neighbours
from napari_pamreg.core.sections.transforms import is_mirrored

LONGEST_GAP = 5  # bad sections in a row that are bridged; blank ones do not count
RECENT = 7  # steps whose evidence says what is usual
AHEAD = 3  # likewise, of those to come
TRIES = 2  # searches in every way that find no detail, after which a section, or a series, gets only quick ones
USUAL = 0.6  # a match with less than this share of the usual evidence is searched further
RECENT_FACES = 25  # sections whose majority says which face is up
LEAST_POLARITY = 4  # grey levels between an image's mean and its background
LOOKALIKE = 0.24  # of quality; another brain reaches 0.33, and consecutive sections of one about 0.6


def link_sections(
    indices: Sequence[int], image_of: Callable[[int], WorkingImage], settings: SectionSettings, stage: Stage
) -> list[Link]:
    """Link two or more sections, which are given in order. Best guesses join what no firm link does."""
    setup = image_of(indices[0]).setup
    has_features = settings.features != "auto"
    with ExitStack() as running:

        def side_by_side(work: Callable, items: Iterable, on_device: bool = False) -> Iterator:
            return running.enter_context(closing(setup.side_by_side(work, items, on_device)))

        images = side_by_side(lambda index: image_of(index).prepared(), indices)
        looks = side_by_side(partial(_first_look, settings), itertools.pairwise(images), has_features)
        tasks = _Walk(settings).along(indices, looks)
        measured = side_by_side(partial(measured_links, settings), tasks, has_features or settings.model == "elastic")
        links = gathered(next(measured) for _ in stage.through(indices[1:]))
    links = _without_lookalikes(links + links_to_true_neighbours(links, indices, image_of, settings))
    firm, guesses = ([link for link in links if link.is_firm == wanted] for wanted in (True, False))
    return firm + joining(firm, sorted(guesses, key=lambda link: (link.span, link.scatter)))


class _Look(NamedTuple):
    """A quick search for a section's pose on the one before it."""

    search: Search
    evidence: float  # 0 unless detail supports a pose
    is_firm: bool
    has_only_shape: bool = False


def _first_look(settings: SectionSettings, pair: tuple[WorkingImage, WorkingImage]) -> _Look:
    search = Search(*pair, settings)
    if search.fixed.is_same_as(search.moving):
        return _Look(search, 0, True)
    if found := search.run(quick=True):
        return _Look(search, found.evidence, True)
    shape = search.shape and search.measured(search.shape)[0]
    return _Look(search, 0, bool(shape and shape.basis == Basis.SHAPE), has_only_shape=bool(shape))


def _without_lookalikes(links: list[Link]) -> list[Link]:
    """Distrust a like shape where the neighbours share far more, since it may be that of another specimen.

    A firm match by shape becomes a guess there, and a section that has only such guesses loses them.
    """
    in_detail: dict[int, float] = defaultdict(float)  # each section's best quality
    for link in links:
        for index in (link.fixed, link.moving) if link.basis == Basis.DETAIL else ():
            in_detail[index] = max(in_detail[index], link.quality)
    suspect = {
        link
        for link in links
        if link.basis != Basis.DETAIL and max(in_detail[link.fixed], in_detail[link.moving]) > link.quality + LOOKALIKE
    }
    belonging = set(np.ravel(ends([link for link in links if link.is_firm or link not in suspect])).tolist())
    return [
        replace(link, basis=max(link.basis, Basis.OUTLINE)) if link in suspect else link
        for link in links
        if {link.fixed, link.moving} <= belonging
    ]


class _Walk:
    """Takes the sections in order. Only the last few keep their features in memory."""

    def __init__(self, settings: SectionSettings) -> None:
        self.settings = settings
        self._images: dict[int, WorkingImage] = {}
        self._groups: dict[int, list[int]] = {}  # the sections joined to each, itself included
        self._poses: dict[int, np.ndarray] = {}  # rough, into a frame that its group shares
        self._steps: dict[int, float] = {}  # the quality with which each section matches the one before; 0 for a guess
        self._evidence: list[float] = []  # of the first looks so far
        self._shapes: list[bool] = []  # whether those found a like shape and no more
        self._by_shape: set[int] = set()  # the sections that were joined by their shape
        self._strays: set[int] = set()  # those that match neither neighbour, in a series that matches easily
        self._misses = Counter[int]()  # the searches in which each section showed no shared detail

    def along(self, indices: Sequence[int], looks: Iterator[_Look]) -> Iterator[Task]:
        """Yield the links to measure for each section but the first."""
        coming = deque(itertools.islice(looks, AHEAD + 1))
        for look in coming:
            self._note(look)
        self._enter(indices[0], coming[0].search.fixed, [coming[0]])
        for index in indices[1:]:
            self._enter(index, coming[0].search.moving, list(coming)[:2])
            yield self._task_for(index, coming.popleft().search)
            for look in itertools.islice(looks, 1):
                coming.append(look)
                self._note(look)

    def _note(self, look: _Look) -> None:
        self._evidence = [*self._evidence[-RECENT - AHEAD :], look.evidence]
        self._shapes = [*self._shapes[-RECENT - AHEAD :], look.has_only_shape]

    def _enter(self, index: int, image: WorkingImage, sides: list[_Look]) -> None:
        for old in sorted(self._images)[: -max(LONGEST_GAP + 1, self.settings.neighbours)]:
            del self._images[old]
        self._images[index], self._groups[index], self._poses[index] = image, [index], np.eye(3)
        # The sweep would have found it at any angle, had it shared as much with its neighbours as others do.
        is_easy = self.settings.features == "auto" and sum(each >= CONVINCING for each in self._evidence) >= TRIES
        if is_easy and not any(look.is_firm for look in sides):
            self._strays.add(index)

    def _task_for(self, index: int, begun: Search) -> Task:
        earlier = sorted(self._images, reverse=True)[1:]
        joins: list[Join] = []
        farther: list[Earlier] = []
        for other in sorted(earlier, key=self._is_alone):  # strays last, as they seldom match
            if self._groups[other] is self._groups[index]:
                if len(farther) + sum(join.is_firm for join in joins) < self.settings.neighbours:
                    farther.append(self._implied(other, index))
            elif self._is_alone(index) or earlier.index(other) < self.settings.neighbours:
                # A stray has been described in every pose already, so it is the one to move.
                is_turned_round = self._is_alone(other) and not self._is_alone(index)
                joins += self._join(*((index, other) if is_turned_round else (other, index)), begun)
        return Task(index, self._images[index], joins, farther, index in self._by_shape)

    def _is_alone(self, index: int) -> bool:
        return len(self._groups[index]) == 1

    def _implied(self, other: int, index: int) -> Earlier:
        weakest = min(self._steps.get(k, 0) for k in self._span(other, index))
        return Earlier(other, self._images[other], np.linalg.solve(self._poses[other], self._poses[index]), weakest)

    def _join(self, other: int, index: int, begun: Search) -> list[Join]:
        """Search for a section's pose on one of another group, and merge the two groups if it is firm."""
        if not (join := self._searched(other, index, begun)):
            return []
        if join.is_firm:
            self._merge(other, index, join.found.matrix)
            self._by_shape |= {other, index} if join.basis == Basis.SHAPE else set()
        if len(self._span(other, index)) == 1:
            self._steps[max(other, index)] = join.found.quality if join.is_firm else 0
        return [join]

    def _span(self, other: int, index: int) -> list[int]:
        """Name the steps between two sections, each by its later section."""
        return [k for k in self._images if min(other, index) < k <= max(other, index)]

    def _searched(self, other: int, index: int, begun: Search) -> Join | None:
        pair, fixed, moving = (other, index), self._images[other], self._images[index]
        if fixed.is_same_as(moving):
            return Join(pair, fixed, moving, identity_link(pair, fixed.image.shape))
        usual = float(np.median(self._evidence))
        wanted, mirrored = max(CONVINCING, USUAL * usual), self._is_face_down(other) != self._is_face_down(index)
        is_begun = begun.fixed is fixed and begun.moving is moving and not mirrored
        search = begun if is_begun else Search(fixed, moving, self.settings, mirrored)
        steps = self._span(other, index)
        are_neighbours = len(steps) == 1
        # Features are slow to find nothing, so a series that shows no detail goes by its shapes.
        is_plain = usual < HINTED and sum(self._shapes) >= TRIES and bool(fixed.silhouette and moving.silhouette)
        if are_neighbours or not is_plain:
            is_hopeless = bool(self._strays & set(pair)) or (self._misses[index] >= TRIES and not are_neighbours)
            searches, found = [search], search.run(wanted, quick=True)
            if not (found and found.evidence >= wanted) and self._is_alone(index) and has_other_polarity(fixed, moving):
                searches.append(Search(fixed, moving.inverted, self.settings, mirrored))
            found, moving = _best_of(searches, wanted, quick=is_plain or is_hopeless)
            if found:
                self._images[index] = moving
                return Join(pair, fixed, moving, found)
            self._misses[index] += 1
        elif set(steps) <= self._steps.keys() and (len(steps) > 2 or not search.has_firm_shape()):
            return None  # the steps between them are better guesses
        if not search.shape:
            return None
        return Join(pair, fixed, search.moving, shape_link(pair, search.moving, *search.measured(search.shape)))

    def _merge(self, other: int, index: int, matrix: np.ndarray) -> None:
        change = self._poses[other] @ matrix @ np.linalg.inv(self._poses[index])
        kept, moved = self._groups[other], self._groups[index]
        if len(kept) < len(moved):
            kept, moved, change = moved, kept, np.linalg.inv(change)
        for member in moved:
            self._poses[member], self._groups[member] = change @ self._poses[member], kept
        kept += moved

    def _is_face_down(self, index: int) -> bool:
        """Whether a section lies on the other face from most of those lately joined to it."""
        faces = is_mirrored(np.array([self._poses[member] for member in self._groups[index][-RECENT_FACES:]]))
        return bool(np.mean(faces != is_mirrored(self._poses[index])) > 0.5)


def _best_of(searches: list[Search], wanted: float, quick: bool) -> tuple[Candidate | None, WorkingImage]:
    """Return the best find, and the image that it is of. All try their cheap ways before any tries its costly ones."""
    finds: dict[Search, Candidate] = {}
    for is_quick, search in itertools.product([True] if quick else [True, False], searches):
        if (is_quick or not finds or search in finds) and (found := search.run(wanted, is_quick)):
            finds[search] = found
            if found.evidence >= wanted:
                break
    best = max(finds, key=lambda search: finds[search].evidence, default=searches[0])
    return finds.get(best), best.moving


def has_other_polarity(fixed: WorkingImage, moving: WorkingImage) -> bool:
    """Whether one section is dark on a bright background and the other bright on a dark one."""
    first, second = (each.image.mean() - border_level(each.image) for each in (fixed, moving))
    return bool(first * second < 0 and min(abs(first), abs(second)) > LEAST_POLARITY)
