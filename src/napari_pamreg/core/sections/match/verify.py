"""Testing a proposed pose: block correlation refines it, level by level, and measures the evidence for it."""

from typing import NamedTuple

import numpy as np

from napari_pamreg.core.sections.links import NO_MATCHES, Matches
from napari_pamreg.core.sections.match import blocks
from napari_pamreg.core.sections.match.blocks import Blocks, Support
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.prepare.pyramid import COARSE, FINE, MIDDLE, Level
from napari_pamreg.core.sections.transforms import move

# Evidence from blocks. The best pose of two unrelated images seldom reaches 2.6.
FAINT = 0.6  # accepted only if ResNet50 sees the same tissue in that pose
HINTED = 2.2  # accepted for a pose that was given, not searched for
ACCEPTED = 3.0
CONVINCING = 3.5  # ends the search
ON_GLASS = 4.2  # takes the place of both where an outline shows, which lifts unrelated tissue to 3.9
OVER_SHAPE = 4.5  # overrules a shape that fits closely, which by itself can give 4.4
CLEAR = 8  # if the rings lead to this much, no sweep through all angles is needed
SAME_PICTURE = 0.85  # a quality that no two sections reach, but two images of one section do
OUTCLASSED = 0.65  # of a convincing pose's resemblance on a coarse level; a rival with less is given up there
TRIALS = 3  # of the many poses that one way proposes
SETTLING_ROUNDS = 5
BRIEF_ROUNDS = 2  # enough where there is detail to settle on, and the start is good


class Proposal(NamedTuple):
    matrix: np.ndarray  # moving to fixed
    matches: Matches = NO_MATCHES
    likelihood: float = 0
    is_close: bool = False  # it needs no round on the coarsest level


class Candidate(NamedTuple):
    """A proposal after block matching on the three coarsest levels."""

    blocks: Blocks
    support: Support
    matches: Matches
    face_in_doubt: bool = False

    @property
    def evidence(self) -> float:
        return self.support.evidence

    @property
    def quality(self) -> float:
        return float(np.clip(self.support.similarity, 0, 1))

    @property
    def closeness(self) -> float:
        """The quality on Fisher's scale, where 0.97 against 0.9 is as clear as 0.5 against 0.35, for its area."""
        return float(np.arctanh(min(self.quality, 0.98)) * self.support.area**0.5)

    @property
    def matrix(self) -> np.ndarray:
        return np.linalg.inv(self.blocks.matrix)


def verified(fixed: WorkingImage, moving: WorkingImage, proposal: Proposal) -> Candidate | None:
    """Refine a proposal, and measure how far its support exceeds what chance would give."""
    trial = Trial(fixed, moving, proposal)
    return trial.candidate() if trial.settles() else None


class Trial:
    """The steps of `verified`, for callers that may stop early."""

    def __init__(self, fixed: WorkingImage, moving: WorkingImage, proposal: Proposal) -> None:
        self.fixed, self.moving, self.proposal = fixed, moving, proposal
        self._found = blocks.start(proposal.matrix)

    def settles(self, to_beat: Candidate | None = None, briefly: bool = False) -> bool:
        """Refine the pose on the two coarser levels. It is given up once it falls far behind `to_beat`."""
        self.fixed.setup.check_cancelled()
        if not self.proposal.is_close:
            self._improve(COARSE, radius=3, shear=False)
        if self._is_outclassed(COARSE, to_beat):
            return False
        for _ in range(BRIEF_ROUNDS if briefly else SETTLING_ROUNDS):
            before = self._found.matrix
            if not self._improve(MIDDLE, radius=4):
                return False
            change = move(self._found.matrix, self._found.fixed) - move(before, self._found.fixed)
            if np.abs(change).max() < self.fixed.levels[MIDDLE].step:
                break
        if self._is_outclassed(MIDDLE, to_beat):
            return False
        if blocks.resemblance(*self._levels(MIDDLE), self._found) < SAME_PICTURE:
            self._improve(MIDDLE, radius=2)
        return True

    def shows_detail(self) -> bool:
        """Whether the settled pose could have convincing evidence, to judge by the middle level alone."""
        return blocks.support_on(*self._levels(MIDDLE), self._found).evidence >= HINTED

    def candidate(self, quality_only: bool = False) -> Candidate:
        """Refine the settled pose on the fine level, and measure its support."""
        self._improve(FINE, radius=3)
        if quality_only:
            support = blocks.support_on(*self._levels(FINE), self._found, radius=1)._replace(evidence=0)
        else:
            support = blocks.support(self.fixed.levels, self.moving.levels, self._found)
        is_same_picture = support.similarity > SAME_PICTURE and support.evidence < OVER_SHAPE
        if is_same_picture and not (self.fixed.silhouette and self.fixed.silhouette.is_plain):
            support = support._replace(evidence=OVER_SHAPE)  # even if it shows only edges
        return Candidate(self._found, support, self.proposal.matches)

    def _levels(self, number: int) -> tuple[Level, Level]:
        return self.fixed.levels[number], self.moving.levels[number]

    def _improve(self, number: int, radius: int, shear: bool = True) -> bool:
        better = blocks.improved(*self._levels(number), self._found, radius, shear)
        self._found = better or self._found
        return better is not None

    def _is_outclassed(self, number: int, to_beat: Candidate | None) -> bool:
        if not to_beat:
            return False
        own, other = (blocks.resemblance(*self._levels(number), found) for found in (self._found, to_beat.blocks))
        return own < OUTCLASSED * other
