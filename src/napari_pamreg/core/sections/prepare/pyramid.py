"""Pyramids of band-passed images with even local contrast, on which sections are compared.

Stain, brightness and vignette drop out, and every patch of tissue has one vote. The filters are round,
so the angle at which a section lies makes no difference.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.caching import computed_once
from napari_pamreg.core.sections.prepare.reduce import blurred, quantile

CELL = 8  # pixels; every level is padded to whole cells
COARSEST_SIDE = 38  # levels are halved while the tissue stays this many pixels across
COARSE, MIDDLE, FINE = -1, -2, -3  # the last three levels of a pyramid; tissue is about 100 pixels across on MIDDLE
FLOOR = 0.15  # of strong contrast; fainter texture is not raised to unit variance
MARKED_FLOOR = 0.8  # higher where marks were painted over, since faint traces of them remain
STRONG = 0.95  # the quantile of local contrast that counts as strong
TEXTURED = 0.1  # the mean square of a texture, where tissue has about 1
MARGIN = 2  # cells around the texture, so that the blocks on its edge are whole
ROUNDING = 0.01  # squared grey levels; keeps the rounding of flat glass from being raised to texture


Box = tuple[slice, slice]  # rows and columns of cells


class Band(NamedTuple):
    """Gaussian widths in a level's pixels."""

    finest: float
    coarsest: float
    contrast: float  # over which the contrast is made even


NARROW = Band(0.7, 3, 5)  # sharp correlation peaks, for blocks
BROAD = Band(0.7, 20, 16)  # keeps the shapes of lumina, for optical flow


@dataclass(frozen=True)
class Level:
    texture: np.ndarray  # about unit variance on tissue and 0 off it
    step: int  # working pixels to one of its own

    def cells(self, side: int = CELL) -> tuple[int, int]:
        return self.texture.shape[0] // side, self.texture.shape[1] // side

    @computed_once
    def box(self) -> Box:
        """The cells that hold texture, and a margin. Nothing needs matching on the glass around them."""
        energy = cv2.resize(self.texture * self.texture, self.cells()[::-1], interpolation=cv2.INTER_AREA)
        left, top, width, height = cv2.boundingRect((energy > TEXTURED).view(np.uint8))
        spans = zip((top, left), (height, width), self.cells(), strict=True)
        rows, columns = (slice(max(low - MARGIN, 0), min(low + length + MARGIN, cells)) for low, length, cells in spans)
        return rows, columns

    def within(self, box: Box) -> np.ndarray:
        rows, columns = box
        return self.texture[CELL * rows.start : CELL * rows.stop, CELL * columns.start : CELL * columns.stop]


def depth_for(side: float) -> int:
    return max(3, 1 + int(np.log2(side / COARSEST_SIDE)))


def pyramid(image: np.ndarray, usable: np.ndarray | None, depth: int, band: Band, numbers: range) -> list[Level]:
    """Return some of a working image's `depth` levels, finest first. Only `usable` pixels hold texture."""
    plane = image.astype(np.float32)
    mask = None if usable is None else usable.astype(np.float32)
    coarsest_cell = CELL << (depth - 1)
    height, width = (-(-side // coarsest_cell) * coarsest_cell for side in image.shape)
    levels = []
    for number in range(numbers.stop):
        if number:
            plane, mask = _halved(plane), None if mask is None else _halved(mask)
        if number in numbers:
            texture = np.zeros((height >> number, width >> number), np.float32)
            texture[: len(plane), : plane.shape[1]] = _texture(plane, mask, band)
            levels.append(Level(texture, 1 << number))
    return levels


def _halved(plane: np.ndarray) -> np.ndarray:
    taps = np.array([1, 3, 3, 1], np.float32) / 8
    return cv2.sepFilter2D(plane, -1, taps, taps, anchor=(1, 1), borderType=cv2.BORDER_REFLECT)[::2, ::2].copy()


def _texture(plane: np.ndarray, mask: np.ndarray | None, band: Band) -> np.ndarray:
    detail = blurred(plane, band.finest) - blurred(plane, band.coarsest)
    if mask is not None:
        # A vignette leaves a slight offset, into which the mask would print its own fixed pattern.
        detail = (detail - blurred(detail, band.contrast)) * mask
    energy = blurred(detail * detail, band.contrast)
    floor = FLOOR if mask is None else MARKED_FLOOR
    return detail / np.sqrt(energy + (floor**2 * quantile(energy[::4, ::4], STRONG) + ROUNDING))
