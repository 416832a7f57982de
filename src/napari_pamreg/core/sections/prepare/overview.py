"""A small copy of an image with its channels apart, and the tissue that shows against the glass in it."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from napari_pamreg.core.sections.prepare.glass import LEAST_NOISE, glass_under
from napari_pamreg.core.sections.prepare.reduce import STRIP_VALUES, blurred, quantile
from napari_pamreg.core.sections.series import Section

FLATTEST = 0.25  # of the pixels near the glass's level; at least so many are bare
GLASS_SIDE = 160  # pixels; glass is smooth, so a copy of this size is enough to fit it
SHADING = 30  # grey levels by which uneven light may change the glass
OTHER_VOTE = 0.05  # for the level of the glass, of a pixel that is not beside the middle of the slide
LEVELS = 255  # to which the range of a channel is brought, since thresholds are in 8-bit grey levels


def overview(section: Section, side: float, check_cancelled: Callable[[], object] = lambda: None) -> np.ndarray:
    """Read an image in strips, and return it as float32 (Y, X, channels) of about `side` squared pixels, or fewer.

    Opacity is left out, and invalid pixels take the median.
    """
    (height, width), channels = section.shape, 3 if section.is_rgb else section.channels
    zoom = min(1, side / np.sqrt(height * width))
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    rows, strips = max(1, STRIP_VALUES // (width * section.channels)), []
    for top in range(0, height, rows):
        check_cancelled()
        strips.append(_resized(section.read(slice(top, top + rows), slice(None))[..., :channels], size[0], None))
    small = _resized(np.vstack(strips), *size)
    invalid = ~np.isfinite(small)
    return np.where(invalid, np.median(small[~invalid]) if not invalid.all() else 0, small).astype(np.float32)


def _resized(image: np.ndarray, width: int, height: int | None) -> np.ndarray:
    planes = (image[..., channel].astype(np.float32) for channel in range(image.shape[2]))
    return np.dstack([cv2.resize(p, (width, height or len(image)), interpolation=cv2.INTER_AREA) for p in planes])


class Contrast(NamedTuple):
    """An overview taken apart. The unit is 1/255 of each channel's range."""

    picture: np.ndarray  # (Y, X, channels)
    glass: np.ndarray  # what each pixel would be if it were bare
    noise: float  # of the bare glass

    @property
    def tint(self) -> np.ndarray:
        """What the tissue adds to each channel, or takes from it."""
        return self.picture - self.glass

    @property
    def strength(self) -> np.ndarray:
        """(Y, X): the contrast with the glass in the channel that has most."""
        return reduce(np.maximum, np.moveaxis(np.abs(self.tint), -1, 0))  # NumPy is slow over a short last axis


def contrast_in(small: np.ndarray) -> Contrast:
    """Find the glass among the smoothest pixels. They need not be at the edge, where a label or a frame may be."""
    low, high = small.min((0, 1)), small.max((0, 1))
    picture = blurred((small - low) * (LEVELS / np.maximum(high - low, 1e-30)), 0.7).reshape(small.shape)
    grey = picture.mean(-1)
    roughness = np.sqrt(blurred((grey - blurred(grey, 1.5)) ** 2, 1.5))
    near = np.abs(grey - _commonest_in_the_middle(grey, roughness)) < SHADING
    smooth = near & (roughness <= 2 * quantile(roughness[near], FLATTEST) + LEAST_NOISE / 4)
    step = max(1, round(np.sqrt(grey.size) / GLASS_SIDE))
    planes = [glass_under(picture[::step, ::step, c], smooth[::step, ::step]) for c in range(small.shape[2])]
    glass = cv2.resize(np.dstack(planes).astype(np.float32), grey.shape[::-1]).reshape(small.shape)
    noise = quantile(np.abs(picture - glass).max(-1)[smooth], 0.5) + LEAST_NOISE
    return Contrast(picture, glass, noise)


def _commonest_in_the_middle(grey: np.ndarray, roughness: np.ndarray) -> float:
    """Return the level of the glass. A label may be as large, but lies at an end, and plain tissue in the middle."""
    along = int(grey.shape[1] > grey.shape[0])
    y, x = (np.abs(np.linspace(-1, 1, length)) for length in sorted(grey.shape))  # across the slide, and along it
    beside_the_middle = np.outer(y > 0.5, x < 0.3)
    votes = np.where(beside_the_middle if along else beside_the_middle.T, 1, OTHER_VOTE) / (roughness + 1) ** 2
    counts = np.bincount(np.rint(grey).astype(int).ravel(), votes.ravel())
    return float(gaussian_filter1d(counts, SHADING / 6, mode="constant").argmax())
