"""The pose of one section on another by shape: the outline and the gross anatomy, as a thumbnail shows them.

Sections that are far apart share nothing finer. The pose is rigid whatever the model, because a shape that
is larger in the next section has grown, and has not been magnified.
"""

from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.caching import computed_once
from napari_pamreg.core.sections.links import Basis
from napari_pamreg.core.sections.match.rotations import likely_poses, rings
from napari_pamreg.core.sections.prepare.glass import depth_in, slide_of
from napari_pamreg.core.sections.prepare.reduce import blurred
from napari_pamreg.core.sections.transforms import (
    MIRROR,
    about,
    degrees_turned,
    is_mirrored,
    move,
    resizing,
    rotation,
    swap_xy,
    translation,
)

SIDE, RADIUS = 80, 30  # pixels across a thumbnail, and from its centre to the furthest tissue
CENTRE = np.full(2, (SIDE - 1) / 2)
STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 2e-5  # steps, and the gain in correlation
DENSEST = 1.5  # times typical tissue; a fold or a blot counts no more than this
SPECKS = 0.02  # of what covers the glass; this much may lie far out, as dirt does
ROUND = 0.9  # of the enclosing circle; an oval that fills this much is a tenth longer than wide
PLAIN = 0.08  # the spread of density inside the outline; a pale brain has 0.15
POINTS = 1000
CUT_OFF = 0.15  # of the image's edge; if the tissue covers more, its outline is mostly the frame's

# A misfit is one less the thumbnails' correlation. Consecutive sections of a brain measure 0.005, every
# fifth to tenth 0.01 to 0.1, and those on either side of where a lobe ends up to 0.2.
LEAST_MISFIT = 0.003  # added to each, so that two near-perfect poses tie
CLOSE, UNLIKE = 0.12, 0.3
# Ratios of misfits.
TIE = 1.3  # poses within this are equally good
DISTINCT = 1.5  # every other angle must be this much worse before the shape is believed
DISTINCT_INSIDE = 2.5  # likewise in a round outline, where unrelated anatomy has every angle to try
OTHER_FACE = 2.5  # the two sides of a symmetric organ differ by up to 1.8 by chance
OTHER_ANGLE = 30  # degrees


class Silhouette(NamedTuple):
    density: np.ndarray  # of the tissue, on a reduced slide
    zoom: float  # its pixels to one working pixel
    points: np.ndarray  # (N, 2) working pixels that are spread over the tissue
    centre: np.ndarray
    radius: float
    is_round: bool
    is_plain: bool  # with nothing to see inside its outline

    def thumbnail(self, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """Draw it with `radius` working pixels to RADIUS. Returns that, and the matrix from working pixels."""
        scale = RADIUS / radius
        matrix = translation(CENTRE) @ np.diag([scale, scale, 1]) @ translation(-self.centre)
        smooth = blurred(self.density, self.zoom / scale / 2)
        return _warped(smooth, matrix @ resizing(1 / self.zoom)), matrix


def silhouette_of(image: np.ndarray) -> Silhouette | None:
    """Return None unless the tissue lies on bare glass, with its outline in view."""
    if not (slide := slide_of(image)):
        return None
    covered = slide.covered
    if np.r_[covered[0], covered[-1], covered[:, 0], covered[:, -1]].mean() > CUT_OFF:
        return None
    points = move(resizing(1 / slide.zoom), np.argwhere(covered))
    centre = points.mean(0)
    radius = np.quantile(np.linalg.norm(points - centre, axis=1), 1 - SPECKS) + 1 / slide.zoom
    density = np.minimum(slide.density, DENSEST).astype(np.float32)
    depth = depth_in(covered)
    is_plain = bool(density[depth >= depth.max() / 3].std() < PLAIN)
    return Silhouette(
        density, slide.zoom, points[:: 1 + len(points) // POINTS], centre, float(radius), _is_round(covered), is_plain
    )


def _is_round(covered: np.ndarray) -> bool:
    outlines, _ = cv2.findContours(covered.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(max(outlines, key=cv2.contourArea))
    return cv2.contourArea(hull) > ROUND * np.pi * cv2.minEnclosingCircle(hull)[1] ** 2


class Pose(NamedTuple):
    matrix: np.ndarray  # moving to fixed, in working pixels
    misfit: float


class ShapeMatch(NamedTuple):
    pose: Pose
    basis: Basis
    face_in_doubt: bool = False


class Overlay:
    """Two silhouettes, to be laid on each other. `mirrored` is the face to expect."""

    def __init__(self, fixed: Silhouette, moving: Silhouette, mirrored: bool = False, may_turn: bool = True) -> None:
        self.mirrored, self.may_turn = mirrored, may_turn
        radius = max(fixed.radius, moving.radius)
        (self._fixed, self._from_fixed), (self._moving, self._from_moving) = (
            each.thumbnail(radius) for each in (fixed, moving)
        )
        self._centre, self._is_round = fixed.centre, fixed.is_round or moving.is_round
        self._as_it_lies = self._in_working_pixels(about(MIRROR, CENTRE) if mirrored else np.eye(3))

    @computed_once
    def poses(self) -> list[Pose]:
        """The poses in which the shapes look alike, on both faces, best first."""
        starts = [self._as_it_lies]
        if self.may_turn:
            whole = np.ones((SIDE, SIDE), bool)
            found = likely_poses(rings(self._fixed, whole, RADIUS), rings(self._moving, whole, RADIUS))
            starts += [self._in_working_pixels(matrix) for _, matrix in found]
        return sorted((self.refined(start) for start in starts), key=lambda pose: pose.misfit)

    def best(self, either_face: bool = True) -> ShapeMatch | None:
        """Choose the pose, and say how much it rests on. Of poses that tie, the least turned wins."""
        expected = [pose for pose in self.poses if is_mirrored(pose.matrix) == self.mirrored]
        other = [pose for pose in self.poses if is_mirrored(pose.matrix) != self.mirrored and either_face]
        advantage = expected[0].misfit / other[0].misfit if other else 0
        face = other if advantage > OTHER_FACE else expected
        pose = min(face, key=lambda pose: pose.misfit * TIE ** (abs(degrees_turned(pose.matrix)) / 180))
        if pose.misfit > UNLIKE:
            return None
        pose = self.refined(pose.matrix)  # once more, so that where it started leaves no trace
        if not self.may_turn:
            return ShapeMatch(pose, Basis.SHAPE if pose.misfit < CLOSE else Basis.OUTLINE)

        if pose.misfit < CLOSE and self._is_distinct(pose, face):
            return ShapeMatch(pose, Basis.SHAPE, TIE < advantage <= OTHER_FACE)
        if self._is_round:
            return ShapeMatch(self.refined(self._as_it_lies, may_turn=False), Basis.POSITION)
        return ShapeMatch(pose, Basis.OUTLINE, TIE < advantage <= OTHER_FACE)

    def near(self, matrix: np.ndarray) -> ShapeMatch | None:
        """Match the shapes in a pose that is known roughly."""
        pose = self.refined(matrix)
        return ShapeMatch(pose, Basis.SHAPE) if pose.misfit < CLOSE else None

    def refined(self, matrix: np.ndarray, may_turn: bool = True) -> Pose:
        """Improve a rough rigid pose, by maximising the thumbnails' correlation: at half their size first."""
        start = self._from_fixed @ matrix @ np.linalg.inv(self._from_moving)
        laid, still = _warped(self._moving, start), np.eye(2, 3, dtype=np.float32)
        motion = cv2.MOTION_EUCLIDEAN if may_turn and self.may_turn else cv2.MOTION_TRANSLATION
        try:
            rough = cv2.findTransformECC(cv2.pyrDown(self._fixed), cv2.pyrDown(laid), still, motion, STOP)[1]
            rough[:, 2] *= 2
            correlation, step = cv2.findTransformECC(self._fixed, laid, rough, motion, STOP)
        except cv2.error:  # how OpenCV says that the two do not correlate
            return Pose(matrix, 1)
        turn = rotation(-np.arctan2(step[1, 0], step[0, 0]).item())  # exactly rigid, which 32 bits are not
        back = translation(step[::-1, 2]) @ turn
        return Pose(self._in_working_pixels(np.linalg.solve(back, start)), 1 - correlation + LEAST_MISFIT)

    def _is_distinct(self, pose: Pose, others: list[Pose]) -> bool:
        rivals = (rival for rival in others if not lie_alike(rival.matrix, pose.matrix))
        turned = (self._turned(pose, degrees) for degrees in (90, 180))
        least = pose.misfit * (DISTINCT_INSIDE if self._is_round else DISTINCT)
        return all(rival.misfit > least for rival in chain(rivals, turned))

    def _turned(self, pose: Pose, degrees: float) -> Pose:
        return self.refined(about(rotation(np.radians(degrees)), self._centre) @ pose.matrix, may_turn=False)

    def _in_working_pixels(self, matrix: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self._from_fixed, matrix @ self._from_moving)


def _warped(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(image, swap_xy(matrix)[:2], (SIDE, SIDE))


def lie_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two matrices show the same face at about the same angle."""
    change = np.linalg.solve(first, second)
    return not is_mirrored(change) and abs(degrees_turned(change)) < OTHER_ANGLE
