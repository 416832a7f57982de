"""One walk along the series, which links each section to several before it and across any bad ones."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from napari_pamreg.core.progress import Stage
from napari_pamreg.core.sections.links import Basis, Link, ends, joining
from napari_pamreg.core.sections.match.search import (
    ACCEPTED,
    CONVINCING,
    HINTED,
    ON_GLASS,
    Proposal,
    Search,
    overlay_of,
    verified,
)
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.prepare.reduce import border_level
from napari_pamreg.core.sections.refine.link import identity_link, link_from, shape_link
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.strays import links_to_true_neighbours
from napari_pamreg.core.sections.transforms import is_mirrored

LONGEST_GAP = 5  # bad sections in a row that are bridged; blank ones do not count
RECENT = 7  # sections whose evidence says what is usual
TRIES = 2  # searches in every way that find no detail, after which a section, or a series, gets only quick ones
USUAL = 0.6  # a match with less than this share of the usual evidence is searched further
RECENT_FACES = 25  # sections whose majority says which face is up
LEAST_POLARITY = 4  # grey levels between an image's mean and its background
LOOKALIKE = 0.24  # of quality; another brain reaches 0.33, and consecutive sections of one about 0.6


def link_sections(
    indices: Sequence[int], image_of: Callable[[int], WorkingImage], settings: SectionSettings, stage: Stage
) -> list[Link]:
    """Link the sections, which are given in order. Best guesses join what no firm link does."""
    walk = _Walk(settings)
    for index in stage.through(indices):
        walk.add(index, image_of(index))
    links = _without_lookalikes(walk.links + links_to_true_neighbours(walk.links, indices, image_of, settings))
    firm, guesses = ([link for link in links if link.is_firm == wanted] for wanted in (True, False))
    return firm + joining(firm, sorted(guesses, key=lambda link: (link.span, link.scatter)))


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
        self.links: list[Link] = []
        self._images: dict[int, WorkingImage] = {}
        self._groups: dict[int, list[int]] = {}  # the sections joined to each, itself included
        self._poses: dict[int, np.ndarray] = {}  # rough, into a frame that its group shares
        self._evidence: list[float] = []  # of each section's first link; 0 for one by shape
        self._second_evidence: list[float] = []
        self._by_shape: set[int] = set()  # the sections that were joined by their shape
        self._misses = Counter[int]()  # the searches in which each section showed no shared detail

    def add(self, index: int, image: WorkingImage) -> None:
        earlier = sorted(self._images, reverse=True)
        self._images[index], self._groups[index], self._poses[index] = image, [index], np.eye(3)
        confirmed = 0
        for other in sorted(earlier, key=self._is_alone):  # strays last, as they seldom match
            if self._groups[other] is self._groups[index]:
                if confirmed < self.settings.neighbours:
                    self._confirm(other, index, insist=confirmed == 1)
                    confirmed += 1
            elif self._is_alone(index):
                confirmed += self._join(other, index)
            elif earlier.index(other) < self.settings.neighbours:
                # A stray has been described in every pose already, so it is the one to move.
                confirmed += self._join(index, other) if self._is_alone(other) else self._join(other, index)
        for old in earlier[max(LONGEST_GAP, self.settings.neighbours - 1) :]:
            del self._images[old]

    def _is_alone(self, index: int) -> bool:
        return len(self._groups[index]) == 1

    def _join(self, other: int, index: int) -> bool:
        """Search for a section's pose on one of another group, and merge the two groups if it is firm."""
        link = self._identical(other, index) or self._searched(other, index)
        self.links += [link] if link else []
        if link and link.is_firm:
            self._merge(other, index, link.matrix)
            self._by_shape |= {other, index} if link.basis == Basis.SHAPE else set()
        return bool(link and link.is_firm)

    def _searched(self, other: int, index: int) -> Link | None:
        fixed, moving = self._images[other], self._images[index]
        usual = float(np.median(self._evidence[-RECENT:] or [0]))
        wanted, mirrored = max(CONVINCING, USUAL * usual), self._is_face_down(other) != self._is_face_down(index)
        search = Search(fixed, moving, self.settings, mirrored)
        are_neighbours = not any(min(other, index) < k < max(other, index) for k in self._images)
        # Features are slow to find nothing, so a series that has shown no detail so far goes by its shapes.
        if usual < HINTED and not are_neighbours and search.shape and self._evidence:
            return shape_link((other, index), moving, *search.measured(search.shape))
        is_plain = usual < HINTED and len(self._evidence) >= TRIES and search.shape is not None
        quick = is_plain or (self._misses[index] >= TRIES and not are_neighbours)
        found = search.run(wanted, quick)
        if not (found and found.evidence >= wanted) and self._is_alone(index) and has_other_polarity(fixed, moving):
            inverted = Search(fixed, moving.inverted, self.settings, mirrored).run(wanted, quick)
            if inverted and (not found or inverted.evidence > found.evidence):
                found = inverted
                moving = self._images[index] = moving.inverted
        if found and (link := link_from((other, index), fixed, moving, found, self.settings)):
            self._evidence.append(found.evidence)
            return link
        self._misses[index] += 1
        if not search.shape:
            return None
        link = shape_link((other, index), moving, *search.measured(search.shape))
        self._evidence += [0] if link.is_firm or are_neighbours else []
        return link

    def _confirm(self, other: int, index: int, insist: bool) -> None:
        """Link to a section of the same group, starting from the pose that the group implies."""
        link = self._identical(other, index)
        if not link and index in self._by_shape:
            link = self._confirmed_by_shape(other, index)
        elif not link:
            link = self._confirmed_by_detail(other, index, insist)
        self.links += [link] if link else []

    def _confirmed_by_shape(self, other: int, index: int) -> Link | None:
        fixed, moving = self._images[other], self._images[index]
        implied = np.linalg.solve(self._poses[other], self._poses[index])
        found = verified(fixed, moving, Proposal(implied))
        if found and found.evidence >= ON_GLASS:
            return link_from((other, index), fixed, moving, found, self.settings)
        overlay = overlay_of(fixed, moving, self.settings)
        shape = overlay and overlay.near(implied)
        return shape_link((other, index), moving, shape, found.quality if found else 0) if shape else None

    def _confirmed_by_detail(self, other: int, index: int, insist: bool) -> Link | None:
        """The implied pose came through the section between, which misleads if it is torn or folded.

        So where such links usually hold, `insist` follows a failure with a search.
        """
        fixed, moving = self._images[other], self._images[index]
        implied = np.linalg.solve(self._poses[other], self._poses[index])
        found = verified(fixed, moving, Proposal(implied))
        usual = float(np.median(self._second_evidence[-RECENT:] or [CONVINCING]))
        if insist and usual >= CONVINCING and (not found or found.evidence < ACCEPTED):
            better = Search(fixed, moving, self.settings, bool(is_mirrored(implied))).run()
            if better and better.evidence >= CONVINCING:
                found, self._poses[index] = better, self._poses[other] @ better.matrix
        if insist:
            self._second_evidence.append(found.evidence if found else 0)
        if found and found.evidence >= HINTED:
            return link_from((other, index), fixed, moving, found, self.settings)
        return None

    def _identical(self, other: int, index: int) -> Link | None:
        fixed, moving = self._images[other].image, self._images[index].image
        return identity_link((other, index), fixed.shape) if np.array_equal(fixed, moving) else None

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


def has_other_polarity(fixed: WorkingImage, moving: WorkingImage) -> bool:
    """Whether one section is dark on a bright background and the other bright on a dark one."""
    first, second = (each.image.mean() - border_level(each.image) for each in (fixed, moving))
    return bool(first * second < 0 and min(abs(first), abs(second)) > LEAST_POLARITY)
