"""A second opinion on a faint match: whether ResNet50 sees the same things in the same places.

It recognises a cell or a vessel whose outline has changed too much for pixels to correlate, as across a
missing section of an electron microscopy series.
"""

import cv2
import numpy as np
import torch
from scipy.ndimage import binary_erosion

from napari_pamreg.core.sections.match.features import standardised
from napari_pamreg.core.sections.match.resnet import STRIDE
from napari_pamreg.core.sections.match.working import CELLS_SIDE, WorkingImage
from napari_pamreg.core.sections.prepare.reduce import resized
from napari_pamreg.core.sections.transforms import resizing, swap_xy

ALIKE = 0.85  # unrelated textures stay below about 0.5
CLEARLY_ALIKE = 1.7  # leaves no doubt
OVER_CHANCE = 3.5  # times the decoys' cosine; unrelated specimens of one shape reach about 2.5
RIM = 2  # cells left out along the outline
LEAST_CELLS = 16


def resnet_likeness(fixed: WorkingImage, moving: WorkingImage, matrix: np.ndarray) -> float:
    """Return by how much the cells' mean cosine exceeds that of decoys, times the root of their number.

    The decoys are the placed section upside down and mirrored. A similar outline, and the cells' own
    sense of where they lie in the image, favour them just as much.
    """
    setup, zoom = fixed.setup, CELLS_SIDE / fixed.setup.side
    if not setup.network:
        return 0
    setup.check_cancelled()
    own, placing = resized(fixed.image, zoom), swap_xy(resizing(zoom) @ matrix @ resizing(1 / zoom))[:2]
    other = cv2.warpAffine(resized(moving.image, zoom), placing, own.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    own_tissue, other_tissue = (resized(each.tissue.view(np.uint8), zoom) for each in (fixed, moving))
    overlap = own_tissue & cv2.warpAffine(other_tissue, placing, own.shape[::-1])
    left, top, width, height = cv2.boundingRect(overlap)
    if not width:
        return 0
    own, other, overlap = (image[top : top + height, left : left + width] for image in (own, other, overlap))
    kept = np.flatnonzero(binary_erosion(overlap[::STRIDE, ::STRIDE], iterations=RIM))
    if len(kept) < LEAST_CELLS:
        return 0
    with torch.inference_mode():
        maps = setup.network(
            setup.network.batch(np.array([own, other, other[::-1, ::-1], other[::-1], other[:, ::-1]]))
        )
    first, *rest = (standardised(cells, kept) for cells in maps)
    cosine, *decoys = (float((first * cells).sum(1).mean()) for cells in rest)
    chance = sum(decoys) / len(decoys)
    return (cosine - chance) * len(kept) ** 0.5 if cosine > OVER_CHANCE * chance else 0
