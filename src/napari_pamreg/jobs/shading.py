"""Showing any section as bright tissue on black, so that its background has no colour in an overlay."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

from napari_pamreg.core.arrays import cast
from napari_pamreg.core.sections.prepare.reduce import CLIPPED, FLAT, border_level

DARKER = 1.5  # times as far as it reaches above the background, a picture must reach below it to count as brightfield
LEAST_SPAN = 12  # times the noise, so that an empty picture stays dark
GLASS = 0.1  # of a picture's range: how near to its brightest all that borders on the padding is, if that is glass
RIM = 5  # pixels


class Shading(NamedTuple):
    """How the values of one channel become brightness."""

    background: float
    span: float  # from there to the strongest tissue: negative in brightfield
    is_padded: bool = False  # whether 0 is what the scanner left out, and not dark tissue

    @classmethod
    def of(cls, plane: np.ndarray) -> Self:
        """Measure a picture of a whole section."""
        valid = np.isfinite(plane)
        plane = np.where(valid, plane, np.median(plane[valid]) if valid.any() else 0)
        background, glass = border_level(plane), _glass_within_padding(plane)
        values = plane if glass is None else plane[plane != 0]
        background = background if glass is None else glass
        low, high = np.quantile(values, [CLIPPED, 1 - CLIPPED]).tolist()
        if low == high:  # a few points are all there is
            low, high = float(values.min()), float(values.max())
        noise = float(np.median(np.abs(np.diff(plane[::4], axis=1)))) if plane.shape[1] > 1 else 0
        least = max(LEAST_SPAN * noise, FLAT * abs(background)) or float(np.finfo(np.float32).tiny)
        is_dark = background - low > DARKER * (high - background)
        span = -max(background - low, least) if is_dark else max(high - background, least)
        return cls(background, span, glass is not None)

    def __call__(self, plane: np.ndarray) -> np.ndarray:
        brightness = np.nan_to_num((plane - self.background) / self.span).clip(0, 1)
        return brightness * (plane != 0) if self.is_padded else brightness


def shaded(planes: Sequence[np.ndarray], shadings: Sequence[Shading]) -> np.ndarray:
    """Return the brightest of a section's channels, as uint8."""
    return cast(255 * np.max([shade(plane) for plane, shade in zip(planes, shadings, strict=True)], 0), np.uint8)


def _glass_within_padding(plane: np.ndarray) -> float | None:
    """Return the level of the glass, if this is a brightfield picture with black round it or in its corners."""
    if plane.min() != 0 or (plane[[0, -1]].all() and plane[:, [0, -1]].all()):
        return None
    kernel = np.ones((RIM, RIM), np.uint8)
    inside = cv2.erode((plane > 0).view(np.uint8), kernel)
    rim = plane[inside > cv2.erode(inside, kernel, borderValue=(0,))]
    if not rim.size:
        return None
    darkest, brightest = np.quantile(plane[inside > 0], [CLIPPED, 1 - CLIPPED])
    is_glass = np.quantile(rim, 0.25) > (1 - GLASS) * brightest > darkest
    return float(np.median(rim)) if is_glass else None
