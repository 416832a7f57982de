"""The bare glass of a slide, and what lies on it."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.sections.prepare.reduce import blurred, quantile, resized
from napari_pamreg.core.sections.transforms import weighted_median

SIDE = 224  # pixels; enough to part a pen line from the tissue beside it
RIM = 1 / 16  # of the shorter side: the band along the image's edge, at least half of which must be bare
ROUGHEST = 8  # grey levels of noise; bare glass measures under 4, and tissue that fills the frame over 13
BARE = 3  # times the noise; what is nearer to the glass than this takes part in fitting it
VISIBLE = 5  # likewise; what is further from it is not glass
LEAST_NOISE = 0.6  # grey levels; what rounding and JPEG leave on a white slide
SAMPLING = 3  # pixels between those that the glass is fitted to
POWERS = [0, 1, 0, 2, 0, 1], [0, 0, 1, 0, 2, 1]  # of y and of x, in the terms of a paraboloid
PALEST = 0.15  # of the tissue's typical contrast; anything paler is a stain on the glass


class Slide(NamedTuple):
    """A reduced working image, taken apart. It is the same for dark tissue on bright glass and the reverse."""

    zoom: float  # its pixels to one working pixel
    glass: np.ndarray  # the grey level that each pixel would have if it were bare
    density: np.ndarray  # the contrast with the glass: 0 where it is bare, and 1 on typical tissue

    @property
    def covered(self) -> np.ndarray:
        return self.density > 0


def slide_of(image: np.ndarray) -> Slide | None:
    """Return None if the tissue fills the frame, or if there is nothing on the glass."""
    zoom = min(1, SIDE / np.sqrt(image.size))
    small = blurred(resized(image, zoom).astype(np.float32), 0.7)
    rim, width = np.ones(small.shape, bool), max(1, round(RIM * min(small.shape)))
    rim[width:-width, width:-width] = False
    glass = glass_under(small, rim)
    contrast = np.abs(small - glass)
    noise = quantile(contrast[rim], 0.5) + LEAST_NOISE
    visible = contrast > VISIBLE * noise
    if noise > ROUGHEST or not visible.any():
        return None
    # Weighting by depth lets the bulk of the tissue outvote a long line of ink.
    typical = weighted_median(contrast[visible], depth_in(visible)[visible] ** 2)
    return Slide(zoom, glass, np.where(visible & (contrast > PALEST * typical), contrast / typical, 0))


def depth_in(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the nearest one outside the mask, or outside the image."""
    framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    return cv2.distanceTransform(framed, cv2.DIST_L2, 5)[1:-1, 1:-1]


def glass_under(image: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Fit a paraboloid, which follows a vignette, to the bare pixels: first those of the rim, then all."""
    y, x = (np.arange(length) / max(image.shape) - 0.5 for length in image.shape)
    rows, columns = np.vander(y, 3, True), np.vander(x, 3, True)  # the powers 0, 1 and 2 of each
    terms = (rows[::SAMPLING, None, POWERS[0]] * columns[::SAMPLING, POWERS[1]]).reshape(-1, len(POWERS[0]))
    levels, on_rim = image[::SAMPLING, ::SAMPLING].ravel(), rim[::SAMPLING, ::SAMPLING].ravel()
    on_rim = on_rim if on_rim.any() else ~on_rim
    contrast = np.abs(levels - quantile(levels[on_rim], 0.5))
    for region in (on_rim, on_rim, True, True):
        bare = terms.T * (region & (contrast <= BARE * (quantile(contrast[on_rim], 0.5) + LEAST_NOISE)))
        weights = np.linalg.lstsq(bare @ terms, bare @ levels, rcond=1e-6)[0]
        contrast = np.abs(levels - terms @ weights)
    return (rows[:, POWERS[0]] * weights).astype(np.float32) @ columns[:, POWERS[1]].T.astype(np.float32)
