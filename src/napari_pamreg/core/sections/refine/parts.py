"""Matching a section to a whole neighbour one part at a time, and cutting a part where it moves in two ways."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.match import blocks
from napari_pamreg.core.sections.match.blocks import Blocks
from napari_pamreg.core.sections.match.sweep import ANY_TURN, sweep
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.pieces import OUT_OF_PLACE
from napari_pamreg.core.sections.prepare.pyramid import COARSE, FINE, MIDDLE
from napari_pamreg.core.sections.prepare.reduce import resized
from napari_pamreg.core.sections.prepare.tissue import without_holes
from napari_pamreg.core.sections.refine.agreement import Agreement, only
from napari_pamreg.core.sections.refine.seams import SMALLEST_PIECE, Rift, glass_of, parted_by_seam
from napari_pamreg.core.sections.transforms import (
    corners,
    estimate,
    is_mirrored,
    move,
    resizing,
    rotation,
    swap_xy,
)

SLIGHT_TURNS = np.array([rotation(np.radians(degrees)) for degrees in range(-24, 25, 4)])
HINGED_TURNS = SLIGHT_TURNS[2:-2]  # the two sides of a crack, which have not floated apart
# Distances, as shares of the tissue's side.
LEAST_JUMP = 0.02  # between the two sides of a seam; distortion alone reaches about this
SAME_POSE = 0.04
# Evidence from blocks that is enough by itself, and once something else confirms the pose. Wrong poses reached 2.9.
SURE, CONFIRMED = 3.2, 1.6
# The significance of a second patch, in standard deviations. Chance reaches 4.5 once a map has been fitted to it.
WORTH_FITTING, SIGNIFICANT = 3.5, 5
RIVALS = 3  # poses tried for the other side of a crack; the first may be those of the same side, further on
SMALL = 0.1  # of the tissue. A smaller part fits somewhere by chance, so it is not cut, and must match closely.
CLOSE = 0.5  # a correlation
MOST_OVERLAP = 0.3  # of a piece, with those placed before it
RIM = 4  # FINE pixels around a part that the texture of its outline reaches
# Level, search radius and whether to shear, from a swept pose to a settled one.
ROUNDS = (MIDDLE, 3, False), (MIDDLE, 4, True), (MIDDLE, 3, True), (FINE, 3, True), (FINE, 2, True)


class Placed(NamedTuple):
    part: np.ndarray
    found: Blocks  # from the section to its neighbour
    evidence: float
    similarity: float
    is_confirmed: bool = False  # two levels agree on the pose, among few turns

    @property
    def is_sure(self) -> bool:
        return self.is_confirmed or self.evidence >= SURE


class Pair:
    """A section beside a whole neighbour. Masks are on the section's FINE level."""

    def __init__(self, section: WorkingImage, neighbour: WorkingImage) -> None:
        self.own, self.other, self.setup = section.levels, neighbour.levels, section.setup
        self.neighbour = neighbour
        self.step, picture = self.own[FINE].step, resized(section.image, 1 / self.own[FINE].step).astype(np.float32)
        padding = [(0, full - side) for full, side in zip(self.own[FINE].texture.shape, picture.shape, strict=True)]
        self.picture, self.tissue = np.pad(picture, padding, "edge"), np.pad(~glass_of(picture), padding)
        self.vacant = np.ones(self.other[FINE].texture.shape, bool)  # of the neighbour: where no piece lies yet
        self.astray = np.zeros_like(self.tissue)  # what matches in a place of its own, but shows no seam to cut at

    def candidates(self, part: np.ndarray, near: np.ndarray) -> Iterator[Placed]:
        """Search for a part's place: turned about as by the matrix `near`, and then in any way."""
        for turns in SLIGHT_TURNS, ANY_TURN:
            coarse, middle = (self._swept(_with_rim(part), self.vacant, k, turns, near) for k in (COARSE, MIDDLE))
            if coarse is None or middle is None:
                return
            on_both = self.distance(part, coarse, middle) < SAME_POSE
            tried = (self.matched(part, pose) for pose in ([middle] if on_both else [coarse, middle]))
            for one in sorted(filter(None, tried), key=lambda one: -one.evidence):
                if one.evidence >= CONFIRMED and self._has_room(one):
                    is_telling = part.sum() > SMALL * self.tissue.sum() or one.similarity > CLOSE
                    yield one._replace(is_confirmed=on_both and turns is SLIGHT_TURNS and is_telling)

    def matched(self, part: np.ndarray, pose: np.ndarray) -> Placed | None:
        """Refine a part's pose by block correlation."""
        self.setup.check_cancelled()
        mask = _with_rim(part)
        own, found = [only(mask, level) for level in self.own[FINE:]], blocks.start(np.linalg.inv(pose))
        for level, radius, shear in ROUNDS:
            found = blocks.improved(own[level], self.other[level], found, radius, shear) or found
        support = blocks.support(own, self.other, found)
        return Placed(part, found, support.evidence, support.similarity) if len(found.fixed) else None

    def occupy(self, placed: Placed) -> None:
        """Keep later parts from the place that this one takes, but for its edge."""
        self.vacant &= ~ndimage.binary_erosion(self._footprint(placed.part, placed.found.matrix), iterations=RIM)

    def sides_of(self, part: np.ndarray, near: np.ndarray) -> list[np.ndarray]:
        """Cut a part at every crack or fold across which it moves differently."""
        self.setup.check_cancelled()
        room, everywhere = _with_rim(part), np.ones_like(self.vacant)
        if part.sum() < SMALL * self.tissue.sum():
            return [part]
        if (pose := self._swept(room, everywhere, MIDDLE, HINGED_TURNS, near)) is None:
            return [part]
        found = blocks.start(np.linalg.inv(pose))
        patch = Agreement(self.own, self.other, found).region(room)
        rest, taken = room & ~_with_rim(patch), self._footprint(patch, pose)
        for _ in range(RIVALS):
            if not patch.any() or (rival := self._swept(rest, ~taken, MIDDLE, HINGED_TURNS, pose)) is None:
                break
            second = blocks.start(np.linalg.inv(rival))
            agreement = Agreement(self.own, self.other, second)
            region = agreement.region(rest)
            if agreement.significance(region) < WORTH_FITTING:
                break
            if self.distance(region, pose, rival) > LEAST_JUMP and (sides := self._cut(part, found, second, rest)):
                return [piece for side in sides for piece in self.sides_of(side, pose)]
            rest, taken = rest & ~_with_rim(region), taken | self._footprint(region, rival)
        return [part]

    def _cut(self, part: np.ndarray, first: Blocks, second: Blocks, rest: np.ndarray) -> list[np.ndarray]:
        second, own, significance = self._grown(second, rest)
        if significance < SIGNIFICANT:
            return []
        first, other, _ = self._grown(first, _with_rim(part) & ~own)
        if not other.any() or self.distance(own, first.matrix, second.matrix) < LEAST_JUMP:
            return []
        closing = self.on_masks(np.linalg.solve(first.matrix, second.matrix))
        rift = Rift((other, own), closing, [self._neighbour_under(each.matrix) for each in (first, second)])
        sides = parted_by_seam(self.picture, part, rift, LEAST_JUMP * self.setup.side / self.step)
        if sides and all(side.sum() > SMALLEST_PIECE * self.tissue.sum() for side in sides):
            return sides
        if min(self.distance(patch, first.matrix, second.matrix) for patch in rift.patches) > OUT_OF_PLACE:
            smaller, found = (own, second) if own.sum() < other.sum() else (other, first)
            if (placed := self.matched(smaller & part, found.matrix)) and placed.is_sure:
                self.astray |= placed.part
        return []

    def _grown(self, found: Blocks, room: np.ndarray) -> tuple[Blocks, np.ndarray, float]:
        """Fit a map to the patch in which it holds, as that spreads. Returns both, and the patch's significance."""
        patch = Agreement(self.own, self.other, found).region(room)
        for shear in False, True:
            own = only(_with_rim(patch) & room, self.own[MIDDLE])
            found = blocks.improved(own, self.other[MIDDLE], found, 3, shear) or found
            agreement = Agreement(self.own, self.other, found)
            patch = agreement.region(room)
        return found, patch, agreement.significance(patch)

    def _swept(
        self, mask: np.ndarray, vacant: np.ndarray, level: int, turns: np.ndarray, near: np.ndarray
    ) -> np.ndarray | None:
        square = corners((2, 2))
        unsheared = estimate("similarity", square, square @ near[:2, :2].T, mirrored=bool(is_mirrored(near)))
        swept = sweep(only(mask, self.own[level]), only(vacant, self.other[level]), turns @ unsheared)
        return swept.best if swept else None

    def on_masks(self, matrix: np.ndarray) -> np.ndarray:
        """Convert a matrix from working pixels to those of the masks."""
        return resizing(1 / self.step) @ matrix @ resizing(self.step)

    def distance(self, mask: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
        """Return how far apart two matrices lay a mask, as a share of the tissue's side."""
        points = move(resizing(self.step), np.argwhere(mask))
        return float(np.linalg.norm(move(first, points) - move(second, points), axis=1).mean() / self.setup.side)

    def _neighbour_under(self, pose: np.ndarray) -> np.ndarray:
        picture, back = resized(self.neighbour.image, 1 / self.step), swap_xy(np.linalg.inv(self.on_masks(pose)))[:2]
        return cv2.warpAffine(picture, back, self.picture.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    def _footprint(self, mask: np.ndarray, pose: np.ndarray) -> np.ndarray:
        matrix = swap_xy(self.on_masks(pose))[:2]
        return cv2.warpAffine(without_holes(mask).view(np.uint8), matrix, self.vacant.shape[::-1]) > 0

    def _has_room(self, placed: Placed) -> bool:
        footprint = self._footprint(placed.part, placed.found.matrix)
        return bool((footprint & ~self.vacant).sum() <= MOST_OVERLAP * footprint.sum())


def _with_rim(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((RIM + 1, RIM + 1))) > 0
