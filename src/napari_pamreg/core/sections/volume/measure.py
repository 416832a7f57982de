"""What each aligned section shows, at a small size: its glass, its tissue, and how the two differ."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.prepare.bodies import LACE, Body, bodies_in, distance_from, mask_of, tissue_on
from napari_pamreg.core.sections.prepare.glass import PALEST, VISIBLE, depth_in
from napari_pamreg.core.sections.prepare.grouping import CRUMB
from napari_pamreg.core.sections.prepare.overview import Contrast, contrast_in
from napari_pamreg.core.sections.prepare.tissue import hull_of

ONE_SIDED = 0.85  # of the tissue; if less is darker than the glass, and less is brighter, that is no glass
HALO = 0.35  # of the typical stain; a paler pixel on the outline is mostly glass
FEW = 0.03  # of the pixels; too few to tell the noise from
NEAR = 0.03  # of the image's side; crumbs further than this from the tissue are dirt


class Look(NamedTuple):
    """One section, as its overview shows it."""

    tissue: np.ndarray  # flags
    glass: np.ndarray  # the level of each channel; NaN where the tissue fills the frame
    is_dark: bool  # whether the tissue is darker than the glass


def look_at(small: np.ndarray) -> Look:
    padding = _padding(small)
    slide = _with_noise_off(padding, contrast_in(small))
    if bodies := tissue_on(slide):
        covered = mask_of(bodies, small.shape[:2])
        darker = float((slide.tint[covered].sum(-1) < 0).mean())
        if max(darker, 1 - darker) > ONE_SIDED:
            tissue, bare = _with_pale_parts(bodies, slide), slide.strength <= VISIBLE * slide.noise
            return Look(
                tissue, np.median(small[bare & ~tissue if (bare & ~tissue).any() else bare], axis=0), darker > 0.5
            )
    return Look(~padding, np.full(small.shape[2], np.nan), False)


def _with_noise_off(padding: np.ndarray, slide: Contrast) -> Contrast:
    """The canvas has no noise, so measure that where the section differs from it the other way than its tissue does."""
    tint = slide.tint.sum(-1)
    contrary = (tint * tint.sum() < 0) & ~padding
    if contrary.mean() < FEW:
        return slide
    return slide._replace(noise=max(slide.noise, float(np.median(slide.strength[contrary]))))


def _with_pale_parts(bodies: list[Body], slide: Contrast) -> np.ndarray:
    """Take in the pale or thin tissue among the bodies, such as white matter or lung, but no hole that is bare."""
    shape, largest = slide.picture.shape[:2], max(body.area for body in bodies)
    reach = NEAR * np.sqrt(np.prod(shape))
    away = distance_from(mask_of([body for body in bodies if body.area > CRUMB * largest], shape))
    covered = mask_of([body for body in bodies if body.of(away).min() < reach or body.area > CRUMB**2 * largest], shape)
    stain, least = float(np.median(slide.strength[covered])), VISIBLE * slide.noise
    among = cv2.fillConvexPoly(np.zeros(shape, np.uint8), hull_of(covered), 1) > 0
    is_bright = slide.tint.sum(-1) > HALO * stain * slide.tint.shape[2]  # unlike ink
    covered |= among & _opened(is_bright, LACE)
    enclosed = ndimage.binary_fill_holes(_closed(covered, reach))
    bare = _opened(slide.strength <= max(least / 2, PALEST * stain / 3), LACE)
    bays = enclosed & ~ndimage.binary_fill_holes(covered)
    tissue = covered | (enclosed & ~bare & ~(bays & (slide.strength <= max(least, PALEST * stain))))
    return tissue & (ndimage.binary_erosion(tissue, border_value=1) | (slide.strength > HALO * stain))


def _closed(mask: np.ndarray, radius: float) -> np.ndarray:
    return mask | (depth_in(distance_from(mask) <= radius) > radius)


def _opened(mask: np.ndarray, width: int) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((width, width))) > 0


def _padding(small: np.ndarray) -> np.ndarray:
    """Flag the canvas around a section, which has one value throughout and reaches the edge."""
    planes = np.ascontiguousarray(np.moveaxis(small, -1, 0))
    flat = np.max([cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, np.ones((3, 3))) for plane in planes], 0)
    edge = np.ones(flat.shape, bool)
    edge[1:-1, 1:-1] = False
    patches = bodies_in(flat <= 1e-6 * np.abs(small).max())
    return ndimage.binary_dilation(mask_of([patch for patch in patches if patch.of(edge).any()], flat.shape))
