"""Where a section is parted: by bare glass, or by a crack or a fold that looks unlike its tissue.

All is done on a grey picture of about 256 pixels across, with values from 0 to 255.
"""

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.prepare.reduce import blurred
from napari_pamreg.core.sections.prepare.tissue import hull_of
from napari_pamreg.core.sections.transforms import swap_xy

SMALLEST_PIECE = 0.015  # of the tissue; less holds too few blocks to be matched
FLAT = 0.2  # of the tissue's strong contrast; glass has less
GLASS_TOLERANCE = 8  # grey levels
NARROWEST_GAP = 3  # pixels; thinner streaks of glass are the tissue's own
CORE = 12  # pixels inside a matched patch from which it cannot have spread over the seam
LOOKS = 16, 12  # bins of grey level, and of contrast in half octaves
SEAM_BLUR = 1.5  # pixels
ROUNDS = 3  # of learning what the seam looks like, and moving the border onto it
LIKE_SEAM, PLAINLY_SEAM = 0.6, 0.75  # probabilities
VISIBLE = 0.6  # of the border. Real cracks and gaps have 0.9 and more, and borders through whole tissue under 0.1.


def glass_of(picture: np.ndarray) -> np.ndarray:
    """Flag the pixels that are as flat and as bright as the background."""
    contrast = _contrast(picture)
    flat = contrast <= FLAT * np.quantile(contrast, 0.98)
    if not flat.any():
        return flat
    level = np.abs(picture - np.median(picture[flat])) < GLASS_TOLERANCE
    broad = cv2.morphologyEx(level.view(np.uint8), cv2.MORPH_OPEN, np.ones((NARROWEST_GAP,) * 2))
    return _reached(broad > 0, flat)


def parts_of(tissue: np.ndarray) -> list[np.ndarray]:
    """Return the separate parts of the tissue that are large enough to match, largest first."""
    labels, _ = ndimage.label(tissue)
    areas = np.bincount(labels.ravel())[1:]
    return [labels == k + 1 for k in np.argsort(-areas) if areas[k] >= SMALLEST_PIECE * areas.sum()]


def parted_by_seam(
    picture: np.ndarray, part: np.ndarray, patches: tuple[np.ndarray, np.ndarray], closing: np.ndarray
) -> list[np.ndarray]:
    """Cut a part between two patches that move differently, if a seam shows there. Otherwise return nothing.

    `closing` is the matrix that moves the second patch to where it belongs beside the first. What it would
    lay on top of other tissue must be gap, which tells what this seam looks like.
    """
    from skimage.segmentation import watershed  # slow to import, and few series need it

    grey = (blurred(picture, 1) * LOOKS[0] / 256).astype(int).clip(0, LOOKS[0] - 1)
    looks = grey * LOOKS[1] + (2 * np.log2(1 + _contrast(picture))).astype(int).clip(0, LOOKS[1] - 1)
    depths = [_depth(patch) for patch in patches]
    cores = [depth >= min(CORE, depth.max() / 2) for depth in depths]
    extent = cv2.fillConvexPoly(np.zeros(part.shape, np.uint8), hull_of(part), (1,)) > 0
    second = _depth(~cores[1]) < _depth(~cores[0])
    for _ in range(ROUNDS):
        band = extent & (_border(second) | _overlap(extent & ~second, extent & second, closing))
        in_band, in_tissue = (_frequencies(looks[mask]) for mask in (band, (patches[0] | patches[1]) & ~band))
        seam = blurred((in_band / (in_band + in_tissue))[looks], SEAM_BLUR)
        starts = np.select(cores, [1, 2]) * (seam < LIKE_SEAM)
        # In steps of 0.05 an even gap is level, and so is shared equally.
        second = watershed(np.rint(20 * blurred(seam, SEAM_BLUR)), starts) == 2
    border = _border(second) & extent
    if not border.any() or np.mean(seam[border] > PLAINLY_SEAM) < VISIBLE:
        return []
    rest = part & ~_reached(seam > LIKE_SEAM, border)
    return [rest & ~second, rest & second]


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
