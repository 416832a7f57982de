"""The pose of one section on another: silhouettes and features propose, and block correlation decides."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from napari_pamreg.core.caching import computed_once
from napari_pamreg.core.sections.links import Basis
from napari_pamreg.core.sections.match.by_features import ByFeatures
from napari_pamreg.core.sections.match.correlation import correlation_in_place
from napari_pamreg.core.sections.match.resnet_check import ALIKE, CLEARLY_ALIKE, resnet_likeness
from napari_pamreg.core.sections.match.rotations import likely_poses
from napari_pamreg.core.sections.match.silhouettes import CLOSE, Overlay, ShapeMatch, lie_alike
from napari_pamreg.core.sections.match.sweep import ANY_TURN, Sweep, sweep
from napari_pamreg.core.sections.match.verify import (
    ACCEPTED,
    CLEAR,
    CONVINCING,
    FAINT,
    HINTED,
    ON_GLASS,
    OVER_SHAPE,
    TRIALS,
    Candidate,
    Proposal,
    Trial,
)
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.prepare.pyramid import COARSE, MIDDLE
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import MAX_SCALE, corners, degrees_turned, is_mirrored, move, resizing

OTHER_FACE = 1.08  # how many times better a section must match before it is turned over
HALF_TURN = 1.04  # likewise, before it is turned by 180°
STAYING = 1.04  # likewise, before it is moved at all
RIVAL_SHAPE = 3  # times the least misfit of the silhouettes; a worse pose is no rival
DECIDING = 0.09  # of quality, between two angles; unrelated tissues in like outlines differ by up to 0.06
UNRELATED_ANATOMY = 0.21  # a quality; they reach 0.18
IN_PLACE = 0.05  # the correlation as they lie, below which staying put is no rival
RIVAL = 0.7  # of the best ring correlation, or of the best peak of a sweep
LEAST_RIVAL = 0.4
TELLING_RINGS = 0.8  # a ring correlation that seldom misleads; different stains reach 0.77 in wrong poses
STANDS_OUT = 1.4  # times the median of a sweep; unrelated textures reach 1.3, and EM sections two apart 2 or more
SINGLED_OUT = 1.3  # times the next peak of a sweep; unrelated textures reach 1.13
OTHER_SIZE = 1.12  # times the side of the other's tissue; a sweep bears a smaller difference of scale
OTHER_SCALES = 1.2 ** np.array([-2, -1, 1, 2])  # as far as ResNet50's cells still match
TOLERANCE = 0.05  # of MLESAC, as a share of the tissue's side; about one ResNet50 cell
SAME_START = 0.2  # of that; without detail, blocks settle differently from starts that are further apart


Way = Callable[[], Iterator[Proposal]]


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
        self._tolerance = TOLERANCE * fixed.setup.side
        self._by_features = ByFeatures(fixed, moving, self._tolerance, settings.seed)
        self._candidates: list[Candidate] = []
        self._tried: list[np.ndarray] = []
        self._given_up: list[np.ndarray] = []
        self._ways_tried = 0
        self._likenesses: dict[int, float] = {}
        self._singled_out: Candidate | None = None

    @computed_once
    def shape(self) -> ShapeMatch | None:
        return self._overlay.best(either_face=not self.strict) if self._overlay else None

    def run(self, wanted: float = CONVINCING, quick: bool = False) -> Candidate | None:
        """Stop once there is `wanted` evidence. A `quick` search gives up after the cheapest ways.

        It can be run again, and then goes on from where it stopped.
        """
        cheap = self._cheap_ways()
        for number, way in enumerate(chain(cheap, [] if quick else self._costly_ways())):
            if number < self._ways_tried:
                continue
            if number and (self._is_settled(wanted) or (number >= len(cheap) and self._is_near_enough(wanted))):
                break
            for proposal in way():
                self.consider(proposal)
            self._ways_tried += 1
        for proposal in self._rivals():
            self.consider(proposal)
        if self._has_evidence(ACCEPTED):
            best = self._best()  # on the expected face it may have less evidence, and then the shape is surer
            return None if best.evidence < OVER_SHAPE and self.has_firm_shape() else best
        if self.has_firm_shape():
            return None
        return self._singled_out or (None if quick else self._recognised())

    def firm_pose(self, quick: bool = False) -> np.ndarray | None:
        """Run the search, and return the matrix that detail or else shape leaves no doubt of."""
        found = self.run(quick=quick)
        if found and (found is not self._singled_out or found.evidence >= ACCEPTED):
            return found.matrix
        return self.shape.pose.matrix if self.shape and self.has_firm_shape() else None

    @property
    def best_quality(self) -> float:
        """Of all the poses tried, whether or not one was accepted."""
        return max((c.quality for c in self._candidates), default=0)

    def measured(self, shape: ShapeMatch) -> tuple[ShapeMatch, float]:
        """Return a match by shape with its quality by blocks, which keeps all links on one scale.

        Where a close outline fits at several angles, the blocks' view of the anatomy inside it may decide.
        """
        matrix, misfit = shape.pose
        quality = self._quality_in(Proposal(matrix))
        if self._ways_tried and shape.basis == Basis.OUTLINE and misfit < CLOSE and quality > UNRELATED_ANATOMY:
            poses = [*(each.matrix for each in self._silhouettes()), *(each.matrix for each in self._candidates)]
            same_face = (pose for pose in poses if is_mirrored(pose) == is_mirrored(matrix))
            rivals = [pose for pose in same_face if not lie_alike(pose, matrix)]
            if quality > max((self._quality_in(Proposal(pose)) for pose in rivals), default=1) + DECIDING:
                shape = shape._replace(basis=Basis.SHAPE)
        return shape, quality

    def consider(self, proposal: Proposal, may_give_up: bool = True) -> None:
        """Add a pose to the candidates, unless it has been tried."""
        if self.strict and is_mirrored(proposal.matrix) != self.mirrored:
            return
        known = self._tried + self._given_up if may_give_up else self._tried
        if known and self._gap(proposal.matrix, np.array(known)) < self._tolerance * (1 if may_give_up else SAME_START):
            return
        has_shape = bool(vars(self).get("shape"))  # only if it is known already, for it costs more than a pose does
        is_decided = may_give_up and (has_shape or self._has_evidence(CONVINCING))
        leader = max(self._candidates, key=lambda c: c.closeness, default=None) if is_decided else None
        trial = Trial(self.fixed, self.moving, proposal)
        if not trial.settles(leader, briefly=has_shape and leader is not None and leader.evidence < HINTED):
            (self._given_up if leader else self._tried).append(proposal.matrix)
        elif not has_shape or trial.shows_detail():
            self._keep(proposal, trial.candidate())
        elif leader:  # beside a like shape, faint detail is of no use
            self._given_up.append(proposal.matrix)
        else:
            self._keep(proposal, trial.candidate(quality_only=True))

    def _keep(self, proposal: Proposal, candidate: Candidate) -> None:
        self._tried += [proposal.matrix, candidate.matrix]
        self._candidates.append(candidate)

    def _quality_in(self, proposal: Proposal) -> float:
        self.consider(proposal, may_give_up=False)
        return max((c.quality for c in self._candidates if lie_alike(c.matrix, proposal.matrix)), default=0)

    @computed_once
    def _overlay(self) -> Overlay | None:
        return overlay_of(self.fixed, self.moving, self.settings, self.mirrored)

    @computed_once
    def _ring_poses(self) -> list[tuple[float, np.ndarray]]:
        return likely_poses(self.fixed.rings, self.moving.rings)

    @computed_once
    def _peaks(self) -> Sweep | None:
        return self._swept(1)

    def _cheap_ways(self) -> list[Way]:
        if self.settings.features != "auto":
            by_features = self._by_features
            own = {"both": by_features.cells_and_keypoints, "resnet": by_features.cells, "sift": by_features.keypoints}
            return [own[self.settings.features], self._silhouettes]
        if self._ring_poses and self._ring_poses[0][0] > TELLING_RINGS:
            return [self._best_rings, self._silhouettes, self._sweep, self._other_poses]
        return [self._sweep, self._silhouettes, self._other_poses]

    def _costly_ways(self) -> Iterator[Way]:
        features, by_features = self.settings.features, self._by_features
        if features == "sift":
            return
        if features == "auto":
            yield by_features.cells
        if features != "resnet":
            yield by_features.keypoints
        if not self.shape:
            yield partial(by_features.turned_cells, 0)
            yield by_features.fine_cells
            yield partial(by_features.turned_cells, 1)
        elif features != "auto":  # otherwise the outlines and the sweep have proposed the likely angles
            yield partial(by_features.turned_cells, 0)

    def _is_settled(self, wanted: float) -> bool:
        # Where more is wanted, the series shares plenty of detail, so a shape will not do.
        return self._has_evidence(wanted) or (wanted <= ON_GLASS and self.has_firm_shape())

    def _is_near_enough(self, wanted: float) -> bool:
        """Whether the costly ways are unlikely to find more, though there is less evidence than was wanted."""
        nearly = (c for c in self._candidates if c.evidence >= HINTED)
        if self.settings.features != "auto":
            return wanted <= ON_GLASS and any(self._likeness(c) >= CLEARLY_ALIKE for c in nearly)
        # The sweep has been through all angles, so whatever would be accepted in the end will do.
        return (
            bool(self._singled_out) or self._has_evidence(ACCEPTED) or any(self._likeness(c) >= ALIKE for c in nearly)
        )

    def _recognised(self) -> Candidate | None:
        """Return a faint match in which ResNet50 sees the same tissue."""
        # It hardly tells the faces of a symmetric organ apart, so it does not overrule the shape on that.
        face = self.shape and is_mirrored(self.shape.pose.matrix)
        faint = [c for c in self._candidates if c.evidence >= FAINT and face in (None, is_mirrored(c.matrix))]
        faint = sorted(faint, key=self._merit)[-TRIALS - 1 :]
        alike = (c for c in faint if self._likeness(c) >= ALIKE)
        return max(alike, key=lambda c: (c.evidence >= HINTED, self._likeness(c)), default=None)

    def _has_evidence(self, wanted: float) -> bool:
        most = self._most_evidence()
        return most >= wanted and (most >= ON_GLASS or not self._shows_outline())

    def _shows_outline(self) -> bool:
        return bool(self.fixed.silhouette or self.moving.silhouette)

    def _most_evidence(self) -> float:
        return max((c.evidence for c in self._candidates), default=0)

    def has_firm_shape(self) -> bool:
        return self.shape is not None and self.shape.basis == Basis.SHAPE

    def _rivals(self) -> Iterator[Proposal]:
        """The poses that whatever was found must beat: staying put, and those in which the whole looks alike."""
        if correlation_in_place(self.fixed.levels[MIDDLE], self.moving.levels[MIDDLE]) > IN_PLACE:
            yield Proposal(np.eye(3))
        if self._most_evidence() >= CLEAR and "_peaks" not in vars(self):
            yield from self._rings()
        elif self._has_evidence(ON_GLASS):
            yield from _standing_out(self._peaks)
        else:
            yield from self._silhouettes()
            if self._most_evidence() >= HINTED and not self.has_firm_shape():
                yield from chain(self._rings(), _standing_out(self._peaks))

    def _sweep(self) -> Iterator[Proposal]:
        """With no outline to stand out by, a pose that is the only one to do so needs little other evidence."""
        known = len(self._candidates)
        yield from _standing_out(self._peaks)[:1]
        if self._peaks and len(self._candidates) > known and not self._has_evidence(ON_GLASS):
            found, (best, *others) = self._candidates[known], self._peaks.scores
            # If the blocks have led it elsewhere, it is not the pose that stood out.
            is_there = found.evidence >= FAINT and self._gap(found.matrix, self._peaks.best) < 2 * self._tolerance
            if is_there and best > SINGLED_OUT * max(others) and not self._shows_outline():
                self._singled_out = found

    def _other_poses(self) -> Iterator[Proposal]:
        """The lesser peaks and rings, and another magnification. Outlines that fit closely have proposed them."""
        if self.shape and self.shape.pose.misfit < CLOSE and self.shape.basis != Basis.POSITION:
            return
        yield from _standing_out(self._peaks)
        yield from self._rings()
        scale = np.sqrt((self.fixed.area + 1) / (self.moving.area + 1))
        if OTHER_SIZE < max(scale, 1 / scale) < MAX_SCALE and not self._has_evidence(CONVINCING):
            yield from _standing_out(self._swept(scale))[:1]
        # Tissue that fills the image gives no hint of its scale.
        if self.settings.model not in ("translation", "rigid") and not self.shape and not self._has_evidence(ACCEPTED):
            sweeps = filter(None, map(self._swept, OTHER_SCALES))
            yield from _standing_out(max(sweeps, key=lambda peaks: peaks.scores[0], default=None))[:1]

    def _swept(self, scale: float) -> Sweep | None:
        self.fixed.setup.check_cancelled()
        swept = sweep(self.moving.levels[COARSE], self.fixed.levels[COARSE], ANY_TURN @ resizing(scale))
        return swept and swept.peaks()

    def _silhouettes(self) -> Iterator[Proposal]:
        poses = self._overlay.poses if self._overlay and self.shape else []
        return (Proposal(pose.matrix) for pose in poses if pose.misfit < RIVAL_SHAPE * poses[0].misfit)

    def _best_rings(self) -> Iterator[Proposal]:
        """The shortest way, for sections that are much alike. Otherwise their outlines give a better start."""
        trial = Trial(self.fixed, self.moving, Proposal(self._ring_poses[0][1]))
        if trial.settles(briefly=True) and trial.shows_detail() and (found := trial.candidate()).evidence >= CLEAR:
            self._keep(trial.proposal, found)
        return iter([])

    def _rings(self) -> Iterator[Proposal]:
        poses = self._ring_poses
        return (Proposal(matrix) for score, matrix in poses if score > max(RIVAL * poses[0][0], LEAST_RIVAL))

    def _likeness(self, candidate: Candidate) -> float:
        if id(candidate) not in self._likenesses:
            self._likenesses[id(candidate)] = resnet_likeness(self.fixed, self.moving, candidate.matrix)
        return self._likenesses[id(candidate)]

    def _gap(self, first: np.ndarray, second: np.ndarray) -> float:
        """Return how far apart a matrix lays the section from the nearest of one or more others."""
        outline = corners(self.moving.image.shape)
        return float(np.abs(move(first, outline) - move(second, outline)).max((-2, -1)).min())

    def _best(self) -> Candidate:
        supported = [c for c in self._candidates if c.evidence >= HINTED]
        best, closest = max(supported, key=self._merit), max(supported, key=lambda c: c.closeness)
        face = is_mirrored(best.matrix)
        if is_mirrored(closest.matrix) == face or (
            self._overlay and is_mirrored(self._overlay.poses[0].matrix) == face
        ):
            return best
        return best._replace(face_in_doubt=True)

    def _merit(self, candidate: Candidate) -> float:
        """Rank the candidates by how well they match, and near ties by how little they move the section."""
        merit = candidate.closeness / HALF_TURN ** (abs(degrees_turned(candidate.matrix)) / 180)
        if self._gap(candidate.matrix, np.eye(3)) < self._tolerance:
            merit *= STAYING
        return merit if is_mirrored(candidate.matrix) == self.mirrored else merit / OTHER_FACE


def _standing_out(peaks: Sweep | None) -> list[Proposal]:
    if not peaks:
        return []
    least = max(STANDS_OUT, RIVAL * peaks.scores[0])
    return [Proposal(matrix) for matrix in peaks.matrices[peaks.scores > least][:TRIALS]]


def overlay_of(
    fixed: WorkingImage, moving: WorkingImage, settings: SectionSettings, mirrored: bool = False
) -> Overlay | None:
    """Return None unless both sections show their outline."""
    if not (fixed.silhouette and moving.silhouette):
        return None
    return Overlay(fixed.silhouette, moving.silhouette, mirrored, may_turn=settings.model != "translation")
