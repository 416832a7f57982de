"""Where one texture lies on another: every shift at once, by FFT, for each of many turns."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.fft import next_fast_len
from scipy.ndimage import maximum_filter1d

from napari_pamreg.core.sections.prepare.pyramid import Level
from napari_pamreg.core.sections.transforms import MIRROR, resizing, rotation, translation

ANY_TURN = np.array(
    [rotation(np.radians(degrees)) @ face for face in (np.eye(3), MIRROR) for degrees in range(0, 360, 6)]
)
SAME_PEAK = 5  # of those turns; one pose shows in so many
FAINTEST = 0.3  # of a texture, which has about 1 on tissue; what is fainter does not count towards its extent
OVERHANG = 0.25  # of the patch's radius; what reaches further past the target wraps round, and adds a little noise
BATCH_PIXELS = 1 << 18  # of the turns that are transformed at once, so that they stay in the processor's cache


class Sweep(NamedTuple):
    """The best shift for each turn."""

    matrices: np.ndarray  # (turns, 3, 3) from the patch to the target, in working pixels
    scores: np.ndarray  # the sum of products of the two textures there

    @property
    def best(self) -> np.ndarray:
        return self.matrices[self.scores.argmax()]

    def peaks(self) -> "Sweep":
        """Of a sweep through ANY_TURN, keep the turns that beat those beside them, best first.

        Their scores are given as multiples of the median, which is what chance reaches.
        """
        faces = self.scores.reshape(2, -1)
        kept = np.flatnonzero(faces == maximum_filter1d(faces, SAME_PEAK, mode="wrap"))
        kept = kept[np.argsort(-self.scores[kept])]
        return Sweep(self.matrices[kept], self.scores[kept] / (np.median(self.scores) + 1e-9))


def sweep(patch: Level, target: Level, turns: np.ndarray) -> Sweep | None:
    """Return None if either has no texture."""
    (_, _, *extent), (left, top, width, height) = boxes = [_box(level) for level in (patch, target)]
    if not (extent[0] and width):
        return None
    middle = np.add(boxes[0][1::-1], np.array(extent[::-1]) // 2)
    radius = max(extent) / 2 * np.sqrt(abs(np.linalg.det(turns[0])))
    shape = tuple(next_fast_len(int(max(side + OVERHANG * radius, 2 * radius)) + 1, True) for side in (height, width))
    centre = np.array(shape) // 2
    laid = translation(centre) @ turns @ translation(-middle)
    spectrum = torch.fft.rfft2(torch.from_numpy(target.texture[top : top + height, left : left + width]), shape)
    scores, places = [], []
    for batch in np.array_split(laid[:, 1::-1][..., [1, 0, 2]], -(-len(laid) // (1 + BATCH_PIXELS // np.prod(shape)))):
        turned = np.empty((len(batch), *shape), np.float32)
        for matrix, plane in zip(batch, turned, strict=True):
            cv2.warpAffine(patch.texture, matrix, shape[::-1], plane)
        sums = torch.fft.irfft2(torch.fft.rfft2(torch.from_numpy(turned)).conj_physical_().mul_(spectrum), shape)
        flat = sums.numpy().reshape(len(batch), -1)
        places.append(flat.argmax(1))
        scores.append(flat[np.arange(len(batch)), places[-1]])
    margin = (np.array(shape) - (height, width)) // 2
    landed = (np.transpose(np.unravel_index(np.concatenate(places), shape)) + centre + margin) % shape - margin
    matrices = translation(landed - centre + (top, left)) @ laid
    return Sweep(resizing(patch.step) @ matrices @ resizing(1 / patch.step), np.concatenate(scores))


def _box(level: Level) -> tuple[int, ...]:
    """Return the left, top, width and height of a level's texture."""
    return tuple(cv2.boundingRect((np.abs(level.texture) > FAINTEST).view(np.uint8)))
