"""Dust, slide edges and other marks that are fixed to the camera, and so would hold the sections still."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_pamreg.core.sections import blocks
from napari_pamreg.core.sections.pairs import Search
from napari_pamreg.core.sections.preprocess import blurred, stretched
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import move, swap_xy
from napari_pamreg.core.sections.views import Optics, View

NO_PATTERN = np.zeros((0, 0), bool)


def fixed_pattern(images: Sequence[np.ndarray], optics: Optics, settings: SectionSettings) -> np.ndarray:
    return NO_PATTERN


def view_without(pattern: np.ndarray, image: np.ndarray, optics: Optics) -> View:
    return View(image, None, optics)
