"""Where a section is parted: by bare glass, or by a crack or a fold that looks unlike its tissue.

All is done on a grey picture of about 256 pixels across, with values from 0 to 255.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.prepare.glass import depth_in
from napari_pamreg.core.sections.prepare.reduce import blurred, quantile
from napari_pamreg.core.sections.prepare.tissue import hull_of, without_holes
from napari_pamreg.core.sections.transforms import move, swap_xy

SMALLEST_PIECE = 0.015  # of the tissue; less holds too few blocks to be matched
STRONG = 0.98  # the quantile of contrast that counts as strong
FLAT = 0.2  # of the tissue's strong contrast; glass has less
GLASS_NOISE = 8  # grey levels
PALE = 0.15  # of the tissue's usual difference from the glass; anything paler is dirt
NARROWEST_GAP = 3  # pixels; thinner streaks of glass are the tissue's own
NECK = 12  # pixels; pieces that meet along less than this merely touch
CORE = 12  # pixels inside a matched patch from which it cannot have spread over the seam
LOOKS = 16, 12  # bins of grey level, and of contrast in half octaves
SEAM_BLUR = 1.5  # pixels
ROUNDS = 4  # of learning what the seam looks like, and moving the border onto it
LEVELS = 20  # of that probability; few enough that an even gap is level, and is shared equally
LIKE_SEAM, PLAINLY_SEAM = 0.6, 0.7  # probabilities
# Shares of the border that must show the seam, and that must do so or be a hinge. Real seams have 0.9 and more.
VISIBLE, ACCOUNTED_FOR = 0.4, 0.85
BANK = 8  # pixels of tissue beside a seam
# How far it must stand out from them, and how far it may in the neighbour. White matter does in both.
STANDS_OUT, IN_NEIGHBOUR = 0.5, 0.35


class Rift(NamedTuple):
    """Two patches of one part that match the neighbour in different places."""

    patches: tuple[np.ndarray, np.ndarray]
    closing: np.ndarray  # the matrix that takes the second to where it belongs beside the first
    neighbour: list[np.ndarray]  # its picture, laid under each


def is_flat(picture: np.ndarray) -> np.ndarray:
    contrast = _contrast(picture)
    return contrast <= FLAT * quantile(contrast, STRONG)


def glass_of(picture: np.ndarray) -> np.ndarray:
    """Flag the pixels that are as flat and as bright as the background."""
    if not (flat := is_flat(picture)).any():
        return flat
    contrast = np.abs(picture - quantile(picture[flat], 0.5))
    level = contrast < max(GLASS_NOISE, PALE * quantile(contrast[~flat], 0.5) if not flat.all() else 0)
    broad = cv2.morphologyEx(level.view(np.uint8), cv2.MORPH_OPEN, np.ones((NARROWEST_GAP,) * 2))
    return _reached(broad > 0, flat)


def parts_of(tissue: np.ndarray) -> list[np.ndarray]:
    """Return the parts of the tissue that are large enough to match, largest first. They may touch at a neck."""
    solid, smallest = without_holes(tissue), SMALLEST_PIECE * tissue.sum()
    cores, _ = ndimage.label(depth_in(solid) > NECK / 2)
    cores *= (np.bincount(cores.ravel()) > smallest)[cores]
    separate, _ = ndimage.label(tissue)
    parts = []
    for number in np.flatnonzero(np.bincount(separate.ravel())[1:] >= smallest) + 1:
        whole = separate == number
        own = np.flatnonzero(np.bincount(cores[whole])[1:]) + 1
        if len(own) < 2:
            parts.append(whole)
        else:
            nearest = np.argmin([_depth(cores != core) for core in own], 0)
            parts += [whole & (nearest == k) for k in range(len(own))]
    return sorted((part for part in parts if part.sum() >= smallest), key=np.sum, reverse=True)


def parted_by_seam(picture: np.ndarray, part: np.ndarray, rift: Rift, hinge: float) -> list[np.ndarray]:
    """Cut a part in two between the patches, if a seam shows there. Otherwise return nothing.

    A tear may end in whole tissue, as long as its sides move apart by less than `hinge` pixels there.
    """
    extent = cv2.fillConvexPoly(np.zeros(part.shape, np.uint8), hull_of(part), (1,)) > 0
    second, seam = _traced(picture, part, extent, rift)
    border = _border(second) & extent
    points, visible = np.argwhere(border), seam[border] > PLAINLY_SEAM
    hinged = np.linalg.norm(move(rift.closing, points) - points, axis=1) < hinge
    if not len(points) or visible.mean() < VISIBLE or np.mean(visible | hinged) < ACCOUNTED_FOR:
        return []
    gap = _reached(seam > LIKE_SEAM, border) & extent
    sides = [part & ~gap & ~second, part & ~gap & second]
    banks = [side & (_depth(~gap) < BANK) for side in sides]
    if not all(bank.any() for bank in banks):
        return []
    own, *others = (_standing_out(each, gap & border, banks) for each in (picture, *rift.neighbour))
    return sides if abs(own) >= STANDS_OUT and max(np.sign(own) * other for other in others) < IN_NEIGHBOUR else []


def _traced(picture: np.ndarray, part: np.ndarray, extent: np.ndarray, rift: Rift) -> tuple[np.ndarray, np.ndarray]:
    """Return the second patch's side of the likeliest seam, and each pixel's probability of being seam.

    What lies on the border, or would be covered if the rift were closed, tells what this seam looks like.
    The border then moves onto what looks so.
    """
    from skimage.segmentation import watershed  # slow to import, and few series need it

    grey = (blurred(picture, 1) * LOOKS[0] / 256).astype(int).clip(0, LOOKS[0] - 1)
    looks = grey * LOOKS[1] + (2 * np.log2(1 + _contrast(picture))).astype(int).clip(0, LOOKS[1] - 1)
    cores = [depth >= min(CORE, depth.max() / 2) for depth in map(_depth, rift.patches)]
    second = _depth(~cores[1]) < _depth(~cores[0])
    for _ in range(ROUNDS):
        band = extent & (_border(second) | _overlap(extent & ~second, extent & second, rift.closing))
        in_band, in_tissue = (_frequencies(looks[mask]) for mask in (band, part & ~band))
        seam = blurred((in_band / (in_band + in_tissue))[looks], SEAM_BLUR)
        starts = np.select(cores, [1, 2]) * (seam < LIKE_SEAM)
        second = watershed(np.rint(LEVELS * blurred(seam, SEAM_BLUR)), starts) == 2
    return second, seam


def _standing_out(picture: np.ndarray, line: np.ndarray, banks: list[np.ndarray]) -> float:
    """Return 1 for a line that is brighter than all the tissue on both banks, -1 for a darker one, and 0 for none."""
    leads = [np.sign(np.median(picture[line]) - picture[bank]).mean() for bank in banks]
    return float(np.median([0, *leads]))


def _contrast(picture: np.ndarray) -> np.ndarray:
    return np.sqrt(blurred(np.square(picture - blurred(picture, 1)), 1))


def _reached(mask: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the connected patches of a mask that touch the starts."""
    labels, count = ndimage.label(mask)
    return mask & (np.bincount(labels[starts], minlength=count + 1) > 0)[labels]


def _depth(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)


def _border(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0


def _overlap(first: np.ndarray, second: np.ndarray, closing: np.ndarray) -> np.ndarray:
    """Flag the rim of each side that the other would cover, were the gap closed."""
    covered = np.zeros_like(first)
    for own, other, matrix in (first, second, closing), (second, first, np.linalg.inv(closing)):
        covered |= own & (cv2.warpAffine(_depth(~own) * other, swap_xy(matrix)[:2], own.shape[::-1]) > _depth(~other))
    return covered


def _frequencies(looks: np.ndarray) -> np.ndarray:
    """Return how often each look occurs. None is impossible."""
    counts = np.bincount(looks, minlength=np.prod(LOOKS)).reshape(LOOKS).astype(np.float32)
    return (blurred(counts / max(len(looks), 1), 0.5) + 1e-3).ravel()
