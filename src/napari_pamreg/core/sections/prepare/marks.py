"""Pen lines and coverslip edges, and painting those or anything else out of a working image."""

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.prepare.glass import depth_in, slide_of
from napari_pamreg.core.sections.prepare.reduce import stretched

NOTHING = np.zeros((0, 0), bool)
WIDEST_LINE = 0.06  # of the image's side; a marker pen's 1.5 mm on a slide of 25 mm
THINNER = 0.6  # a line is at most this share as wide as the thickest tissue
SHORTEST_LINE = 0.15  # of the image's side
SLENDER = 4  # a line is at least this many times as long as it is wide
# In pixels of the reduced slide.
LACE = 5  # gaps up to this wide are closed, so that lung or fat counts as one body and not as many lines
HALO = 2  # around a line, where its blurred edge still shows
DARKEST_TISSUE = 0.9  # the quantile of the tissue's density that ink must exceed to be followed across it


def lines_on(image: np.ndarray) -> np.ndarray:
    """Flag the long, thin lines that lie on the glass beside thicker tissue. Returns NOTHING if there are none."""
    if not (slide := slide_of(image)):
        return NOTHING
    side = np.sqrt(slide.density.size)
    covered = cv2.morphologyEx(slide.covered.view(np.uint8), cv2.MORPH_CLOSE, np.ones((LACE, LACE))) > 0
    depth = depth_in(covered)
    radius = min(WIDEST_LINE * side / 2, THINNER * depth.max())
    tissue = _grown(depth > radius, radius + HALO) & covered

    lines = np.zeros_like(covered)
    parts, _ = ndimage.label(covered & ~tissue, np.ones((3, 3)))
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        part = parts[box] == number
        if np.hypot(*part.shape) > max(SHORTEST_LINE * side, SLENDER * 2 * depth[box][part].max()):
            lines[box] |= part
    if not lines.any():
        return NOTHING
    ink = slide.density > max(np.median(slide.density[lines]) / 2, np.quantile(slide.density[tissue], DARKEST_TISSUE))
    if np.median(slide.density[lines]) > 2:
        lines = ndimage.binary_propagation(lines, mask=lines | ink)
    return at_size(_grown(lines, HALO), image.shape)


def painted_out(image: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """Return a working image in which the ignored pixels hold no detail, and its contrast stretched again.

    They are filled smoothly from around them. Bare glass stays glass, so that a mask which follows the
    tissue closely does not take its outline away.
    """
    if not ignored.any():
        return image
    ignored = at_size(ignored, image.shape)
    values, known = image.astype(np.float32), ~ignored
    if slide := slide_of(image):
        bare = ignored & ~at_size(slide.covered, image.shape)
        values[bare], known = cv2.resize(slide.glass, image.shape[::-1])[bare], known | bare
    return stretched(_filled(values, known.astype(np.float32)))


def at_size(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def _grown(mask: np.ndarray, pixels: float) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5) <= pixels


def _filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Blend each pixel, as far as it is not known, with the same fill of the image at half the size."""
    if known.min() > 0 or max(values.shape) == 1:
        return values
    weights = cv2.pyrDown(known)
    halved = _filled(cv2.pyrDown(values * known) / (weights + 1e-12), np.minimum(4 * weights, 1))
    return known * values + (1 - known) * cv2.pyrUp(halved, dstsize=values.shape[::-1])
