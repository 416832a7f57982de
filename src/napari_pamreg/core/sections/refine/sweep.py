"""Where a patch of texture lies on another section: every shift at once, by FFT, for each of several turns."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft

from napari_pamreg.core.sections.prepare.pyramid import Level
from napari_pamreg.core.sections.refine.agreement import plane_of
from napari_pamreg.core.sections.transforms import move, resizing, swap_xy, translation


def best_pose(patch: Level, other: Level, turns: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return the matrix, in working pixels, under which the two textures have the greatest sum of products.

    It is one of the matrices `turns` with a shift. There is none if the patch has no texture.
    """
    texture, target = plane_of(patch), plane_of(other)
    points = np.argwhere(texture)
    if not len(points):
        return None
    centred = translation(-(points.min(0) + points.max(0)) / 2)
    radius = int(np.linalg.norm(move(turns[0] @ centred, points), axis=1).max()) + 1
    # The padding lets the patch's centre go anywhere on the target before its rim wraps round.
    shape = np.array([fft.next_fast_len(max(side, radius + 1) + radius, real=True) for side in target.shape])
    spectrum, best, pose = fft.rfft2(target, shape), -np.inf, np.eye(3)
    for turn in turns:
        laid = translation([radius, radius]) @ turn @ centred
        turned = cv2.warpAffine(texture, swap_xy(laid)[:2], (2 * radius + 1,) * 2)
        sums = fft.irfft2(spectrum * fft.rfft2(turned, shape).conj(), shape)
        if sums.max() > best:
            margin = radius + (shape - target.shape) // 2
            shift = (np.unravel_index(sums.argmax(), shape) + margin) % shape - margin
            best, pose = sums.max(), translation(shift) @ laid
    return resizing(patch.step) @ pose @ resizing(1 / patch.step)
