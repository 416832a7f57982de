"""The pose of one section on another: features propose, and block correlation decides."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.sections import blocks
from napari_pamreg.core.sections.blocks import Blocks
from napari_pamreg.core.sections.features import Features, match
from napari_pamreg.core.sections.links import NO_MATCHES, Matches
from napari_pamreg.core.sections.mlesac import mlesac
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.symmetry import likely_poses
from napari_pamreg.core.sections.transforms import corners, is_mirrored, move
from napari_pamreg.core.sections.views import View

ACCEPTED = 5.0
CONVINCING = 7.0
OTHER_FACE = 1.1  # how many times better a section must match before it is turned over
RIVAL = 0.7  # of the best ring correlation
LEAST_RIVAL = 0.4
TOLERANCE = 0.05  # of MLESAC, as a share of the tissue's side; about one ResNet50 cell
SEARCH_TRIALS = 3


class Proposal(NamedTuple):
    matrix: np.ndarray  # moving to fixed
    matches: Matches = NO_MATCHES
    likelihood: float = 0


class Candidate(NamedTuple):
    """A proposal after block matching on all but the finest level."""

    blocks: Blocks
    evidence: float
    matches: Matches

    @property
    def matrix(self) -> np.ndarray:
        return np.linalg.inv(self.blocks.matrix)


def verified(fixed: View, moving: View, proposal: Proposal) -> Candidate | None:
    """Refine a proposal, and measure how far its agreement exceeds what chance would give."""
    fixed.optics.poll()
    top = fixed.optics.depth - 1
    found: Blocks | None = blocks.start(proposal.matrix)
    log = []
    for level, radius, smoothing in [(top, 3, 1.5), (top - 1, 4, 1.5), (top - 1, 2, 1.2), (top - 2, 3, 1.2)]:
        assert found
        if level < 0:
            level = 0
        found = blocks.improved(fixed.levels[level], moving.levels[level], found, radius, smoothing)
        if found is None:
            return None
        log.append((found.similarity, found.support, found.count))
    assert found
    return Candidate(found, log[-1][0] * np.sqrt(log[-1][2]) * 3, proposal.matches)


class Search:
    """Tries ever costlier ways to place one section on another, until one is convincing."""

    def __init__(
        self,
        fixed: View,
        moving: View,
        settings: SectionSettings,
        mirrored: bool = False,
        strict: bool = False,
    ) -> None:
        """`mirrored` is the face to expect. If `strict`, the other is not considered."""
        self.fixed, self.moving, self.settings = fixed, moving, settings
        self.mirrored, self.strict = mirrored, strict or settings.model == "translation"
        self.best: Candidate | None = None
        self._tried: list[np.ndarray] = []

    def run(self, wanted: float = CONVINCING, quick: bool = False) -> Candidate | None:
        """Stop at `wanted` evidence or, if `quick`, after the first way. Returns None unless accepted."""
        for way in self._ways()[: 1 if quick else None]:
            for proposal in way():
                self._consider(proposal)
            if self.best and self.best.evidence >= wanted:
                break
        if not self.best or self.best.evidence < ACCEPTED:
            return None
        for proposal in self._rivals():
            self._consider(proposal)
        return self.best

    def _ways(self) -> list[Callable[[], Iterator[Proposal]]]:
        return {
            "auto": [self._cells, self._rivals, self._keypoints, self._turned_cells, self._fine_cells],
            "both": [self._cells_and_keypoints, self._keypoints, self._turned_cells, self._fine_cells],
            "resnet": [self._cells, self._turned_cells, self._fine_cells],
            "sift": [self._keypoints],
        }[self.settings.features]

    def _cells(self) -> Iterator[Proposal]:
        yield from self._consensus([(self.fixed.cells, self.moving.cells)])

    def _fine_cells(self) -> Iterator[Proposal]:
        yield from self._consensus([(self.fixed.fine_cells, self.moving.fine_cells)])

    def _cells_and_keypoints(self) -> Iterator[Proposal]:
        fixed, moving = self.fixed, self.moving
        yield from self._consensus([(fixed.cells, moving.cells), (fixed.keypoints, moving.keypoints)])

    def _keypoints(self) -> Iterator[Proposal]:
        yield from self._consensus([(self.fixed.keypoints, self.moving.keypoints)])
        yield from self._consensus([(self.fixed.keypoints, self.moving.mirrored_keypoints)], mirrored=True)

    def _turned_cells(self) -> Iterator[Proposal]:
        proposals = [
            proposal
            for cells, mirrored in self.moving.turned_cells
            for proposal in self._consensus([(self.fixed.search_cells, cells)], mirrored)
        ]
        yield from sorted(proposals, key=lambda proposal: -proposal.likelihood)[:SEARCH_TRIALS]

    def _rivals(self) -> Iterator[Proposal]:
        poses = likely_poses(self.fixed.rings, self.moving.rings)
        yield from (
            Proposal(matrix) for score, matrix in poses if score > max(RIVAL * poses[0][0], LEAST_RIVAL)
        )

    def _consensus(
        self, features: list[tuple[Features, Features]], mirrored: bool = False
    ) -> Iterator[Proposal]:
        self.fixed.optics.poll()
        matches = Matches.joined(*(match(*pair) for pair in features))
        tolerance = TOLERANCE * self.fixed.optics.side
        found = mlesac(
            matches.moving, matches.fixed, "similarity", tolerance, mirrored=mirrored, rng=self.settings.seed
        )
        if found:
            yield Proposal(found.matrix, matches._replace(inliers=found.inliers), found.likelihood)

    def _consider(self, proposal: Proposal) -> None:
        if self.strict and is_mirrored(proposal.matrix) != self.mirrored:
            return
        outline = corners(self.moving.image.shape)
        landed = move(proposal.matrix, outline)
        if any(
            np.abs(landed - earlier).max() < TOLERANCE * self.fixed.optics.side for earlier in self._tried
        ):
            return
        self._tried.append(landed)
        if candidate := verified(self.fixed, self.moving, proposal):
            self._tried.append(move(candidate.matrix, outline))
            if not self.best or self._merit(candidate) > self._merit(self.best):
                self.best = candidate

    def _merit(self, candidate: Candidate) -> float:
        return candidate.evidence / (1 if is_mirrored(candidate.matrix) == self.mirrored else OTHER_FACE)
