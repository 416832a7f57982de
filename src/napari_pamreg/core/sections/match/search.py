"""The pose of one section on another: silhouettes and features propose, and block correlation decides."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.sections.links import NO_MATCHES, Basis, Matches
from napari_pamreg.core.sections.match import blocks
from napari_pamreg.core.sections.match.blocks import Blocks, Support
from napari_pamreg.core.sections.match.correlation import correlation_in_place
from napari_pamreg.core.sections.match.features import Features, match
from napari_pamreg.core.sections.match.mlesac import mlesac
from napari_pamreg.core.sections.match.resnet_check import ALIKE, CLEARLY_ALIKE, resnet_likeness
from napari_pamreg.core.sections.match.rotations import likely_poses
from napari_pamreg.core.sections.match.silhouettes import CLOSE, Overlay, ShapeMatch, lie_alike
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import corners, degrees_turned, is_mirrored, move

# Evidence from blocks. The best pose of two unrelated images seldom reaches 2.6.
FAINT = 0.6  # accepted only if ResNet50 sees the same tissue in that pose
HINTED = 2.2  # accepted for a pose that was given, not searched for
ACCEPTED = 3.0
CONVINCING = 3.5  # ends the search
ON_GLASS = 4.2  # takes the place of both where an outline shows, which lifts unrelated tissue to 3.9
SAME_PICTURE = 0.85  # a quality that no two sections reach, but two images of one section do
OTHER_FACE = 1.08  # how many times better a section must match before it is turned over
HALF_TURN = 1.04  # likewise, before it is turned by 180°
STAYING = 1.04  # likewise, before it is moved at all
RIVAL_SHAPE = 3  # times the least misfit of the silhouettes; a worse pose is no rival
DECIDING = 0.09  # of quality, between two angles; unrelated tissues in like outlines differ by up to 0.06
IN_PLACE = 0.05  # the correlation as they lie, below which staying put is no rival
RIVAL = 0.7  # of the best ring correlation
LEAST_RIVAL = 0.4
TOLERANCE = 0.05  # of MLESAC, as a share of the tissue's side; about one ResNet50 cell
TRIALS = 3  # of the many poses that one way proposes
SETTLING_ROUNDS = 5


class Proposal(NamedTuple):
    matrix: np.ndarray  # moving to fixed
    matches: Matches = NO_MATCHES
    likelihood: float = 0


Way = Callable[[], Iterator[Proposal]]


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
    fixed.setup.check_cancelled()
    coarse, middle, fine = list(zip(fixed.levels, moving.levels, strict=True))[::-1][:3]
    start = blocks.start(proposal.matrix)
    found = blocks.improved(*coarse, start, radius=3, shear=False) or start
    for _ in range(SETTLING_ROUNDS):
        if not (better := blocks.improved(*middle, found, radius=4)):
            return None
        change, found = move(better.matrix, better.fixed) - move(found.matrix, better.fixed), better
        if np.abs(change).max() < middle[0].step:
            break
    found = blocks.improved(*middle, found, radius=2) or found
    found = blocks.improved(*fine, found, radius=3) or found
    support = blocks.support(fixed.levels, moving.levels, found)
    if support.similarity > SAME_PICTURE and not (fixed.silhouette and fixed.silhouette.is_plain):
        support = support._replace(evidence=max(support.evidence, ON_GLASS))  # even if it shows only edges
    return Candidate(found, support, proposal.matches)


class Search:
    """Tries ever costlier ways to place one section on another, until one is convincing.

    `run` gives the pose that fine detail supports. Where there is none, `shape` is the next best.
    """

    def __init__(
        self,
        fixed: WorkingImage,
        moving: WorkingImage,
        settings: SectionSettings,
        mirrored: bool = False,
        strict: bool = False,
    ) -> None:
        """`mirrored` is the face to expect. If `strict`, the other is not considered."""
        self.fixed, self.moving, self.settings = fixed, moving, settings
        self.mirrored, self.strict = mirrored, strict or settings.model == "translation"
        self._overlay = overlay_of(fixed, moving, settings, mirrored)
        self._least_evidence = ON_GLASS if fixed.silhouette or moving.silhouette else 0
        self._tolerance = TOLERANCE * fixed.setup.side
        self._candidates: list[Candidate] = []
        self._tried: list[np.ndarray] = []
        self._likenesses: dict[int, float] = {}

    @cached_property
    def shape(self) -> ShapeMatch | None:
        return self._overlay.best(either_face=not self.strict) if self._overlay else None

    def run(self, wanted: float = CONVINCING, quick: bool = False) -> Candidate | None:
        """Stop once there is `wanted` evidence. A `quick` search gives up after the cheapest ways."""
        for way in self._quick_ways() if quick else self._ways():
            for proposal in way():
                self.consider(proposal)
            if self._is_settled(wanted):
                break
        for proposal in self._rivals():
            self.consider(proposal)
        if self._most_evidence() >= max(ACCEPTED, self._least_evidence):
            best = self._best()  # on the expected face it may have less evidence, and then the shape is surer
            return None if best.evidence < ON_GLASS and self._has_firm_shape() else best
        if quick or self._has_firm_shape():
            return None
        # ResNet50 hardly tells the faces of a symmetric organ apart, so it does not overrule the shape on that.
        face = self.shape and is_mirrored(self.shape.pose.matrix)
        faint = [c for c in self._candidates if c.evidence >= FAINT and face in (None, is_mirrored(c.matrix))]
        faint = sorted(faint, key=self._merit)[-TRIALS - 1 :]
        alike = (c for c in faint if self._likeness(c) >= ALIKE)
        return max(alike, key=lambda c: (c.evidence >= HINTED, self._likeness(c)), default=None)

    def firm_pose(self, quick: bool = False) -> np.ndarray | None:
        """Run the search, and return the matrix that detail or else shape leaves no doubt of."""
        if found := self.run(quick=quick):
            return found.matrix
        return self.shape.pose.matrix if self.shape and self._has_firm_shape() else None

    @property
    def best_quality(self) -> float:
        """Of all the poses tried, whether or not one was accepted."""
        return max((c.quality for c in self._candidates), default=0)

    def measured(self, shape: ShapeMatch) -> tuple[ShapeMatch, float]:
        """Return a match by shape with its quality by blocks, which keeps all links on one scale.

        Where a close outline fits at several angles, the blocks' view of the anatomy inside it may decide.
        """
        matrix, misfit = shape.pose
        self.consider(Proposal(matrix))
        quality = max((c.quality for c in self._candidates if lie_alike(c.matrix, matrix)), default=0)
        same_face = (c for c in self._candidates if is_mirrored(c.matrix) == is_mirrored(matrix))
        rival = max((c.quality for c in same_face if not lie_alike(c.matrix, matrix)), default=1)
        if shape.basis == Basis.OUTLINE and misfit < CLOSE and quality > rival + DECIDING:
            shape = shape._replace(basis=Basis.SHAPE)
        return shape, quality

    def consider(self, proposal: Proposal) -> None:
        """Add a pose to the candidates, unless it has been tried."""
        if self.strict and is_mirrored(proposal.matrix) != self.mirrored:
            return
        if any(self._gap(proposal.matrix, earlier) < self._tolerance for earlier in self._tried):
            return
        self._tried.append(proposal.matrix)
        if candidate := verified(self.fixed, self.moving, proposal):
            self._tried.append(candidate.matrix)
            self._candidates.append(candidate)

    def _quick_ways(self) -> list[Way]:
        features = self._keypoints if self.settings.features == "sift" else self._cells
        return [self._silhouettes if self.shape else features, self._rings]

    def _ways(self) -> list[Way]:
        costly: list[Way] = [partial(self._turned_cells, 0), self._fine_cells, partial(self._turned_cells, 1)]
        if self.shape:  # the outlines have proposed the likely angles already
            costly = costly[:1]
        ways: dict[str, list[Way]] = {
            "auto": [self._silhouettes, self._cells, self._rings, self._keypoints, *costly],
            "both": [self._cells_and_keypoints, self._keypoints, *costly],
            "resnet": [self._cells, *costly],
            "sift": [self._keypoints],
        }
        return ways[self.settings.features]

    def _is_settled(self, wanted: float) -> bool:
        if self._most_evidence() >= max(wanted, self._least_evidence):
            return True
        if wanted > ON_GLASS:  # the series shares plenty of detail, so nothing less will do
            return False
        nearly = (c for c in self._candidates if c.evidence >= HINTED)
        return self._has_firm_shape() or any(self._likeness(c) >= CLEARLY_ALIKE for c in nearly)

    def _most_evidence(self) -> float:
        return max((c.evidence for c in self._candidates), default=0)

    def _has_firm_shape(self) -> bool:
        return self.shape is not None and self.shape.basis == Basis.SHAPE

    def _rivals(self) -> Iterator[Proposal]:
        """The poses that whatever was found must beat: staying put, and those in which the whole looks alike."""
        if correlation_in_place(self.fixed.levels[-2], self.moving.levels[-2]) > IN_PLACE:
            yield Proposal(np.eye(3))
        yield from self._silhouettes()
        if self._most_evidence() >= HINTED and not self._has_firm_shape():
            yield from self._rings()

    def _silhouettes(self) -> Iterator[Proposal]:
        poses = self._overlay.poses if self._overlay and self.shape else []
        return (Proposal(pose.matrix) for pose in poses if pose.misfit < RIVAL_SHAPE * poses[0].misfit)

    def _cells(self) -> Iterator[Proposal]:
        return self._consensus([(self.fixed.cells, self.moving.cells)])

    def _fine_cells(self) -> Iterator[Proposal]:
        return self._consensus([(self.fixed.fine_cells, self.moving.fine_cells)])

    def _cells_and_keypoints(self) -> Iterator[Proposal]:
        fixed, moving = self.fixed, self.moving
        return self._consensus([(fixed.cells, moving.cells), (fixed.keypoints, moving.keypoints)])

    def _keypoints(self) -> Iterator[Proposal]:
        yield from self._consensus([(self.fixed.keypoints, self.moving.keypoints)])
        yield from self._consensus([(self.fixed.keypoints, self.moving.mirrored_keypoints)], mirrored=True)

    def _turned_cells(self, sweep: int) -> Iterator[Proposal]:
        proposals = [
            proposal
            for cells, mirrored in self.moving.turned_cells(sweep)
            for proposal in self._consensus([(self.fixed.cells, cells)], mirrored)
        ]
        yield from sorted(proposals, key=lambda proposal: -proposal.likelihood)[:TRIALS]

    def _rings(self) -> Iterator[Proposal]:
        poses = likely_poses(self.fixed.rings, self.moving.rings)
        return (Proposal(matrix) for score, matrix in poses if score > max(RIVAL * poses[0][0], LEAST_RIVAL))

    def _consensus(self, features: list[tuple[Features, Features]], mirrored: bool = False) -> Iterator[Proposal]:
        self.fixed.setup.check_cancelled()
        matches = Matches.joined(*(match(*pair) for pair in features))
        found = mlesac(
            matches.moving, matches.fixed, "similarity", self._tolerance, mirrored=mirrored, rng=self.settings.seed
        )
        if found:
            yield Proposal(found.matrix, matches._replace(inliers=found.inliers), found.likelihood)

    def _likeness(self, candidate: Candidate) -> float:
        if id(candidate) not in self._likenesses:
            self._likenesses[id(candidate)] = resnet_likeness(self.fixed, self.moving, candidate.matrix)
        return self._likenesses[id(candidate)]

    def _gap(self, first: np.ndarray, second: np.ndarray) -> float:
        outline = corners(self.moving.image.shape)
        return float(np.abs(move(first, outline) - move(second, outline)).max())

    def _best(self) -> Candidate:
        supported = [c for c in self._candidates if c.evidence >= HINTED]
        best, closest = max(supported, key=self._merit), max(supported, key=lambda c: c.closeness)
        opinions = [closest.matrix, *(pose.matrix for pose in (self._overlay.poses[:1] if self._overlay else []))]
        return best._replace(face_in_doubt=bool((is_mirrored(np.array(opinions)) != is_mirrored(best.matrix)).all()))

    def _merit(self, candidate: Candidate) -> float:
        """Rank the candidates by how well they match, and near ties by how little they move the section."""
        merit = candidate.closeness / HALF_TURN ** (abs(degrees_turned(candidate.matrix)) / 180)
        if self._gap(candidate.matrix, np.eye(3)) < self._tolerance:
            merit *= STAYING
        return merit if is_mirrored(candidate.matrix) == self.mirrored else merit / OTHER_FACE


def overlay_of(
    fixed: WorkingImage, moving: WorkingImage, settings: SectionSettings, mirrored: bool = False
) -> Overlay | None:
    """Return None unless both sections show their outline."""
    if not (fixed.silhouette and moving.silhouette):
        return None
    return Overlay(fixed.silhouette, moving.silhouette, mirrored, may_turn=settings.model != "translation")
