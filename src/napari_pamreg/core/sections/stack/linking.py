"""One walk along the series, which links each section to several before it and across any bad ones."""

import numpy as np

from napari_pamreg.core.sections.links import Link
from napari_pamreg.core.sections.match.search import ACCEPTED, CONVINCING, HINTED, Candidate, Proposal, Search, verified
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.prepare.reduce import border_level
from napari_pamreg.core.sections.refine.link import identity_link, link_from
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import is_mirrored

LONGEST_GAP = 5  # bad sections in a row that are bridged; blank ones do not count
USUAL = 0.6  # a match with less than this share of the recent evidence is searched further
LEAST_POLARITY = 4  # grey levels between an image's mean and its background


class Walk:
    """Takes the sections in order. Only the last few keep their features in memory."""

    def __init__(self, settings: SectionSettings) -> None:
        self.settings = settings
        self.links: list[Link] = []
        self._images: dict[int, WorkingImage] = {}
        self._groups: dict[int, list[int]] = {}  # the sections joined to each, itself included
        self._poses: dict[int, np.ndarray] = {}  # rough, into a frame that its group shares
        self._evidence: list[float] = []  # of each section's first link
        self._second_evidence: list[float] = []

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
        """Search for a section's pose on one of another group, and merge the two groups if there is one."""
        fixed, moving = self._images[other], self._images[index]
        if np.array_equal(fixed.image, moving.image):
            self.links.append(identity_link((other, index), fixed.image.shape))
            self._merge(other, index, np.eye(3))
            return True
        wanted = max(CONVINCING, USUAL * float(np.median(self._evidence[-7:] or [0])))
        mirrored = self._is_face_down(other) != self._is_face_down(index)
        found = Search(fixed, moving, self.settings, mirrored).run(wanted)
        if not (found and found.evidence >= wanted) and self._is_alone(index) and has_other_polarity(fixed, moving):
            inverted = Search(fixed, moving.inverted, self.settings, mirrored).run(wanted)
            if inverted and (not found or inverted.evidence > found.evidence):
                found, self._images[index] = inverted, moving.inverted
        if not found or not self._link(other, index, found):
            return False
        self._evidence.append(found.evidence)
        self._merge(other, index, found.matrix)
        return True

    def _confirm(self, other: int, index: int, insist: bool) -> None:
        """Link to a section of the same group, starting from the pose that the group implies.

        That pose came through the section between, which misleads if it is torn or folded. So where such
        links usually hold, `insist` follows a failure with a search.
        """
        fixed, moving = self._images[other], self._images[index]
        if np.array_equal(fixed.image, moving.image):
            self.links.append(identity_link((other, index), fixed.image.shape))
            return
        implied = np.linalg.solve(self._poses[other], self._poses[index])
        found = verified(fixed, moving, Proposal(implied))
        usual = float(np.median(self._second_evidence[-7:] or [CONVINCING]))
        if insist and usual >= CONVINCING and (not found or found.evidence < ACCEPTED):
            better = Search(fixed, moving, self.settings, bool(is_mirrored(implied))).run()
            if better and better.evidence >= CONVINCING:
                found, self._poses[index] = better, self._poses[other] @ better.matrix
        if insist:
            self._second_evidence.append(found.evidence if found else 0)
        if found and found.evidence >= HINTED:
            self._link(other, index, found)

    def _link(self, other: int, index: int, found: Candidate) -> bool:
        link = link_from((other, index), self._images[other], self._images[index], found, self.settings)
        self.links += [link] if link else []
        return link is not None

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
        faces = is_mirrored(np.array([self._poses[member] for member in self._groups[index][-25:]]))
        return bool(np.mean(faces != is_mirrored(self._poses[index])) > 0.5)


def has_other_polarity(fixed: WorkingImage, moving: WorkingImage) -> bool:
    """Whether one section is dark on a bright background and the other bright on a dark one."""
    first, second = (each.image.mean() - border_level(each.image) for each in (fixed, moving))
    return bool(first * second < 0 and min(abs(first), abs(second)) > LEAST_POLARITY)
