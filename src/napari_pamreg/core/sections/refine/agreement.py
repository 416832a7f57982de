"""Where two sections show the same detail, once one is laid on the other."""

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.match.blocks import Blocks, laid_on
from napari_pamreg.core.sections.prepare.pyramid import FINE, MIDDLE, TEXTURED, Level
from napari_pamreg.core.sections.prepare.reduce import blurred, quantile

WINDOW = 6  # MIDDLE pixels: the σ over which textures are correlated, wide enough for different stains
GOOD_CORRELATION = 0.6  # a place agrees if it has half of this, or half of what the best places have
GRAIN = 10  # pixels of a texture that hold one independent value, as measured on unrelated sections


class Agreement:
    """The detail that a section shares with its neighbour under one map. Masks may be of any level's shape."""

    def __init__(self, own: list[Level], other: list[Level], found: Blocks) -> None:
        sums = []
        for number in (MIDDLE, FINE):
            first, second = own[number].texture, laid_on(own[number], other[number], found)
            self._products = first * second
            sums.append(
                on_shape(cv2.merge([self._products, first * first, second * second]), own[MIDDLE].texture.shape)
            )
        self._sums = (sums[0] + sums[1]) / 2

    def region(self, within: np.ndarray) -> np.ndarray:
        """Return the largest patch of a mask in which the two agree."""
        small = on_shape(within, self._sums.shape) > 0
        return (on_shape(largest(self._agreeing(small)), within.shape) > 0.5) & within

    def unmatched(self) -> float:
        """Return the largest patch in which they do not, as a share of the section's textured area."""
        textured = blurred(self._sums[..., 1], WINDOW / 3) > TEXTURED
        return float(largest(textured & ~self._agreeing(textured)).sum() / max(textured.sum(), 1))

    def significance(self, within: np.ndarray) -> float:
        """Return by how many standard deviations the finer detail within a mask agrees better than by chance."""
        products = self._products * on_shape(within, self._products.shape)
        return float(products.sum() / np.sqrt(GRAIN * np.square(products).sum() + 1))

    def _agreeing(self, within: np.ndarray) -> np.ndarray:
        if not within.any():
            return within
        shared, own, other = cv2.split(blurred(self._sums * within[..., None], WINDOW))
        correlation = shared / np.sqrt(own * other + TEXTURED**2)
        return within & (correlation > min(quantile(correlation[within], 0.95), GOOD_CORRELATION) / 2)


def on_shape(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize an image or a mask from one level to another."""
    method = cv2.INTER_AREA if shape[0] < len(image) else cv2.INTER_LINEAR
    return cv2.resize(image.astype(np.float32, copy=False), shape[1::-1], interpolation=method)


def only(mask: np.ndarray, level: Level) -> Level:
    """Return a level with no texture outside the mask."""
    return Level(level.texture * on_shape(mask, level.texture.shape), level.step)


def largest(mask: np.ndarray) -> np.ndarray:
    """Return the largest connected patch of a mask."""
    labels, count = ndimage.label(mask)
    return labels == np.bincount(labels.ravel())[1:].argmax() + 1 if count else mask
