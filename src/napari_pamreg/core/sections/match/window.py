"""Where a small field lies in a whole section: tried at every place, angle and face, and if need be at every size."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.sections.prepare.reduce import blurred, resized
from napari_pamreg.core.sections.transforms import (
    MIRROR,
    centre_of,
    corners,
    estimate,
    is_mirrored,
    move,
    resizing,
    rotation,
    swap_xy,
    translation,
)

COARSE, FINE = 40, 128  # pixels across the field, when it is searched for and when a find is checked
ANGLES = 40  # the rim of the coarse field then lies at most 1.5 pixels off
SIZE_STEP = 1.12  # likewise
SMALLEST, LARGEST = 1 / 16, 0.9  # the field's side over the section's, where the magnification is not known
FINDS = 24  # that are checked
BARE = 0.05  # of the section's strongest detail; a window with less is glass, and correlates by chance
ELSEWHERE = 0.15  # of the field's side; a pose that moves a corner further is another one
CLEARLY = 1.4  # times the evidence for the best other pose
ECC_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4


class Find(NamedTuple):
    matrix: np.ndarray  # from the field to the section
    correlation: float  # negative where one is dark and the other bright
    lead: float = 0  # its evidence over that for the best other pose

    @property
    def is_clear(self) -> bool:
        return self.lead >= CLEARLY


def located(
    field: np.ndarray, section: np.ndarray, zoom: float | None, check_cancelled: Callable[[], object]
) -> Find | None:
    """Return the best pose of one grey image in another. `zoom` is the section's pixels to one of the field's."""
    field, section = field.astype(np.float32), section.astype(np.float32)
    ratio = np.sqrt(section.size) / min(field.shape)
    zooms = [zoom] if zoom else ratio * np.exp(np.arange(np.log(LARGEST), np.log(SMALLEST), -np.log(SIZE_STEP)))
    rough = []
    for each in zooms:
        check_cancelled()
        rough += _searched(field, section, each)
    rough = _distinct(rough, field.shape, FINDS)
    check_cancelled()
    finds = _distinct([_checked(field, section, find) for find in rough], field.shape, 2)
    if not finds or not finds[0].correlation:
        return None
    best, other = np.arctanh(np.clip([abs(find.correlation) for find in (finds[0], finds[-1])], 0.05, 0.99))
    return finds[0]._replace(lead=float(best / other))


def _detail(image: np.ndarray, side: float) -> np.ndarray:
    """Take out the shading, which would fit anywhere along the section's edge. `side` is the field's."""
    return blurred(image, 0.7) - blurred(image, side / 12)


def _searched(field: np.ndarray, section: np.ndarray, zoom: float) -> list[Find]:
    """Slide the square that the field covers at any angle over the section."""
    shrink, side = COARSE / min(field.shape), int(COARSE / np.sqrt(2))
    small, whole = (_detail(resized(image, by), COARSE) for image, by in ((field, shrink), (section, shrink / zoom)))
    if min(whole.shape) < side:
        return []
    window = np.s_[: whole.shape[0] - side + 1, : whole.shape[1] - side + 1]
    mean, power = (cv2.blur(each, (side, side), anchor=(0, 0))[window] for each in (whole, whole**2))
    spread = np.sqrt(np.maximum(power - mean**2, 0))
    weights = 1 / (side * np.maximum(spread, BARE * spread.max() + 1e-20))
    finds = []
    for face in (np.eye(3), MIRROR):
        for angle in np.linspace(0, 2 * np.pi, ANGLES, endpoint=False):
            turn = translation(centre_of((side, side))) @ rotation(angle) @ face @ translation(-centre_of(small.shape))
            square = cv2.warpAffine(small, swap_xy(turn)[:2], (side, side))
            square = (square - square.mean()) / (side * square.std() + 1e-20)
            scores = cv2.matchTemplate(whole, square, cv2.TM_CCORR) * weights
            place = np.unravel_index(np.abs(scores).argmax(), scores.shape)
            finds.append(
                Find(resizing(zoom / shrink) @ translation(place) @ turn @ resizing(shrink), float(scores[place]))
            )
    return finds


def _distinct(finds: Sequence[Find], shape: tuple[int, ...], count: int) -> list[Find]:
    """Return the best finds that are not the same pose."""
    kept: list[Find] = []
    for find in sorted(finds, key=lambda find: -abs(find.correlation)):
        outline = move(find.matrix, corners(shape))
        reach = ELSEWHERE * np.ptp(outline, axis=0).max()
        if all(np.abs(move(other.matrix, corners(shape)) - outline).max() > reach for other in kept):
            kept.append(find)
        if len(kept) == count:
            break
    return kept


def _checked(field: np.ndarray, section: np.ndarray, find: Find) -> Find:
    """Refine a pose on the whole field, and correlate finer detail than the search saw."""
    matrix, sign, correlation = find.matrix, float(np.sign(find.correlation)), 0.0
    zoom = np.sqrt(abs(np.linalg.det(matrix)))
    for side in (COARSE * 1.3, np.clip(zoom * min(field.shape), COARSE * 1.3, FINE)):
        shrink = side / min(field.shape)
        small = resized(field, shrink)
        seen = _seen(section, matrix @ resizing(1 / shrink), small.shape)
        small, everywhere = _detail(small, COARSE) * sign, np.ones(small.shape, np.uint8)
        try:
            correlation, change = cv2.findTransformECC(
                small, _detail(seen, COARSE), np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, ECC_STOP, everywhere, 1
            )
        except cv2.error:  # it did not converge
            return find._replace(correlation=0)
        moved = matrix @ resizing(1 / shrink) @ swap_xy(np.vstack([change, (0, 0, 1)])) @ resizing(shrink)
        outline, face = corners(field.shape), bool(is_mirrored(matrix))
        matrix = estimate("similarity", outline, move(moved, outline), mirrored=face)
    return Find(matrix, sign * correlation)


def _seen(section: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the section as an image of this shape, which the matrix takes into it, would show it."""
    times = max(1, round(np.sqrt(abs(np.linalg.det(matrix)))))  # drawn larger first, so that no pixel is skipped
    flags, size = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, (shape[1] * times, shape[0] * times)
    large = cv2.warpAffine(section, swap_xy(matrix @ resizing(1 / times))[:2], size, None, flags, cv2.BORDER_REPLICATE)
    return cv2.resize(large, shape[::-1], interpolation=cv2.INTER_AREA)
