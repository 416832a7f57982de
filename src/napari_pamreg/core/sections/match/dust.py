"""Dust, slide edges and other marks that are fixed to the camera, and so would hold the sections still.

Detail that all sections share in the same place is either such a mark, or tissue that is already aligned.
It is a mark if the rest of the picture, matched without it, moves and leaves it behind.
"""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.fft import dctn, idctn
from scipy.ndimage import map_coordinates

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.sections.match.search import Search
from napari_pamreg.core.sections.match.working import Setup, WorkingImage
from napari_pamreg.core.sections.prepare.reduce import blurred, quantile, stretched
from napari_pamreg.core.sections.prepare.tissue import tissue_mask
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import move

NO_PATTERN = np.zeros((0, 0), bool)
SAMPLE = 9  # sections
PROBES = 3  # pairs
FAINT = 0.4  # of the contrast that changes between the sections
REACH = 25  # working pixels across the surroundings that a mark is compared with
HARMLESS = 0.02  # of the tissue's area; robust fitting ignores fewer marks than this
EVERYTHING = 0.95  # likewise; if more than this is shared, the sections are aligned already
DETAIL_BAND = 0.7, 2  # the Gaussian widths, in working pixels, between which specks stand out
NEIGHBOURHOOD = 1.5  # the Gaussian width over which detail is correlated
SHARED = 0.4  # the mean correlation of detail that counts as shared, in a long series
ROUNDING = 0.1  # squared grey levels; the detail that 8 bits alone make
CORE = 0.12  # of the strongest contrast within REACH; fainter pixels are a mark's halo
SLOWEST_SHADING = 8  # radians across the image; slower shading fades when it is levelled
LEFT_BEHIND = 0.8  # of the marks' correlation in place


def fixed_pattern(images: Sequence[np.ndarray], setup: Setup, settings: SectionSettings) -> np.ndarray:
    """Flag the working pixels, counted from the top left corner, that show fixed marks."""
    sample = spread_sample(images, SAMPLE)
    height, width = np.min([image.shape for image in sample], 0)
    sample = [image[:height, :width] for image in sample]
    shared = _shared_detail(sample)
    if shared.mean() < HARMLESS / 10:
        return NO_PATTERN
    pattern = _cores(np.array(sample, np.float32).mean(0), shared)
    tissue = tissue_mask(sample[0])
    if not HARMLESS * tissue.sum() < (shared & tissue).sum() < EVERYTHING * tissue.sum():
        return NO_PATTERN
    for number, pair in enumerate(spread_sample(list(itertools.pairwise(images)), PROBES)):
        fixed, moving = (without_dust(pattern, image, setup) for image in pair)
        pose = Search(fixed, moving, settings).firm_pose(quick=number > 0)
        if pose is not None and _leaves_behind(pose, *pair, np.argwhere(shared)):
            return pattern
    return NO_PATTERN


def without_dust(pattern: np.ndarray, image: np.ndarray, setup: Setup) -> WorkingImage:
    """Return a working image in which the marks are levelled with their surroundings, and carry no texture."""
    if not pattern.size:
        return WorkingImage(image, None, setup)
    usable, part = np.ones(image.shape, bool), pattern[: image.shape[0], : image.shape[1]]
    usable[: part.shape[0], : part.shape[1]] = ~part
    return WorkingImage(stretched(_levelled(image, usable)), usable, setup)


def _levelled(image: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Rebuild an image from its gradients at usable pixels only, by solving Poisson's equation.

    That fills a speck from its surroundings, and also levels the step at a slide's edge.
    """
    plane = image.astype(np.float32)
    down = np.pad(np.diff(plane, axis=0) * (usable[1:] & usable[:-1]), [(1, 1), (0, 0)])
    across = np.pad(np.diff(plane, axis=1) * (usable[:, 1:] & usable[:, :-1]), [(0, 0), (1, 1)])
    rows, columns = (2 * np.cos(np.pi * np.arange(n) / n) - 2 for n in image.shape)
    # The small constant also lets the slowest shading, a vignette's, fade.
    eigenvalues = rows[:, None] + columns - (SLOWEST_SHADING / max(image.shape)) ** 2
    return idctn(dctn(np.diff(down, axis=0) + np.diff(across, axis=1)) / eigenvalues)


def _detail(image: np.ndarray) -> np.ndarray:
    plane = image.astype(np.float32)
    return blurred(plane, DETAIL_BAND[0]) - blurred(plane, DETAIL_BAND[1])


def _shared_detail(images: Sequence[np.ndarray]) -> np.ndarray:
    """Flag the pixels around which the images' detail has a high mean correlation, pair by pair."""
    details = np.array([_detail(image) for image in images])
    apart, together = blurred((details**2).sum(0), NEIGHBOURHOOD), blurred(details.sum(0) ** 2, NEIGHBOURHOOD)
    shared, whole = (together - apart) / (len(images) - 1), apart
    # Detail much fainter than what changes between the sections does no harm.
    faint = FAINT**2 * quantile((whole - shared)[::2, ::2], 0.95) + ROUNDING * len(images)
    return shared / (whole + faint) > SHARED + 1 / len(images)  # few images often agree by chance


def _cores(mean: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Narrow the shared detail, which spreads as far as the filters do, to the marks and edges themselves."""
    spots = np.abs(mean - cv2.medianBlur(mean.round().astype(np.uint8), REACH))
    strength = np.maximum(spots, np.hypot(*np.gradient(mean)))
    cores = strength > CORE * cv2.dilate(strength, np.ones((REACH, REACH)))
    near = cv2.dilate(shared.view(np.uint8), np.ones((5, 5)))
    return cv2.dilate(near & cores, np.ones((3, 3))) > 0


def _leaves_behind(matrix: np.ndarray, fixed: np.ndarray, moving: np.ndarray, marks: np.ndarray) -> bool:
    """Whether the detail at the (N, 2) marks agrees clearly worse once the moving image is moved."""

    def detail_at(image: np.ndarray, points: np.ndarray) -> np.ndarray:
        return map_coordinates(_detail(image), points.T, order=1)

    own = detail_at(moving, marks)
    return bool(own @ detail_at(fixed, move(matrix, marks)) < LEFT_BEHIND * (own @ detail_at(fixed, marks)))
