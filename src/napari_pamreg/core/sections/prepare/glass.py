"""The bare glass of a slide, and what lies on it."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.sections.prepare.reduce import blurred, resized

SIDE = 224  # pixels; enough to part a pen line from the tissue beside it
RIM = 1 / 16  # of the shorter side: the band along the image's edge, at least half of which must be bare
ROUGHEST = 8  # grey levels of noise; bare glass measures under 4, and tissue that fills the frame over 13
BARE = 3  # times the noise; what is nearer to the glass than this takes part in fitting it
VISIBLE = 5  # likewise; what is further from it is not glass
LEAST_NOISE = 0.6  # grey levels; what rounding and JPEG leave on a white slide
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
    noise = float(np.median(contrast[rim])) + LEAST_NOISE
    visible = contrast > VISIBLE * noise
    if noise > ROUGHEST or not visible.any():
        return None
    # Weighting by depth lets the bulk of the tissue outvote a long line of ink.
    typical = np.quantile(contrast[visible], 0.5, weights=depth_in(visible)[visible] ** 2, method="inverted_cdf")
    return Slide(zoom, glass, np.where(visible & (contrast > PALEST * typical), contrast / typical, 0))


def depth_in(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the nearest one outside the mask, or outside the image."""
    return cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]


def glass_under(image: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """Fit a paraboloid, which follows a vignette, to the bare pixels: first those of the rim, then all."""
    y, x = np.indices(image.shape, np.float32) / max(image.shape) - 0.5
    terms = np.stack([np.ones_like(y), y, x, y * y, x * x, y * x])
    glass, everywhere = np.full_like(image, np.median(image[rim])), np.ones_like(rim)
    for region in (rim, rim, everywhere, everywhere):
        contrast = np.abs(image - glass)
        bare = (region & (contrast <= BARE * (np.median(contrast[rim]) + LEAST_NOISE)))[::3, ::3]
        weights = np.linalg.lstsq(terms[:, ::3, ::3][:, bare].T, image[::3, ::3][bare], rcond=1e-3)[0]
        glass = np.tensordot(weights, terms, 1)
    return glass
