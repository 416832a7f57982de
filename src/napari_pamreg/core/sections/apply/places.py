"""Where in a section each pixel of a tile comes from: by a matrix, which is quicker, or one by one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from napari_pamreg.core.sections.transforms import corners, move, swap_xy, translation
from napari_pamreg.core.sections.warps import Warp


@dataclass(frozen=True, eq=False)
class Affine:
    matrix: np.ndarray  # from the tile's (y, x) to the section's
    shape: tuple[int, ...]

    @cached_property
    def reach(self) -> np.ndarray:
        """The least and the greatest (y, x)."""
        ends = move(self.matrix, corners(self.shape))
        return np.array([ends.min(0), ends.max(0)])

    def halves(self, axis: int) -> list["Affine"]:
        cut = np.eye(2, dtype=int)[axis] * (self.shape[axis] // 2)
        first = tuple(np.where(cut, cut, self.shape).tolist())
        return [Affine(self.matrix, first), Affine(self.matrix @ translation(cut), tuple((self.shape - cut).tolist()))]

    def counted_from(self, origin: np.ndarray) -> "Affine":
        return Affine(translation(-origin) @ self.matrix, self.shape)

    def sample(self, image: np.ndarray, interpolation: int, **border: Any) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, swap_xy(self.matrix)[:2], self.shape[::-1], flags=flags, **border)


@dataclass(frozen=True, eq=False)
class Listed:
    grid: np.ndarray  # (2, Y, X)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape[1:]

    @cached_property
    def reach(self) -> np.ndarray:
        return np.array([[plane.min() for plane in self.grid], [plane.max() for plane in self.grid]])

    def halves(self, axis: int) -> list["Listed"]:
        return [Listed(half) for half in np.array_split(self.grid, 2, axis + 1)]

    def counted_from(self, origin: np.ndarray) -> "Listed":
        """Once they are small, the numbers lose nothing in the single precision that OpenCV takes."""
        return Listed(np.subtract(self.grid, origin[:, None, None], out=np.empty(self.grid.shape, np.float32)))

    def sample(self, image: np.ndarray, interpolation: int, **border: Any) -> np.ndarray:
        return cv2.remap(image, self.grid[1], self.grid[0], interpolation, **border)


Places = Affine | Listed


def places_by_piece(warp: Warp, y: np.ndarray, x: np.ndarray) -> Iterator[tuple[Places, np.ndarray | bool]]:
    """For each piece that shows at these evenly spaced rows and columns, yield its places and where it shows."""
    if warp.is_affine:
        to_reference = translation([y[0], x[0]]) @ np.diag([np.ptp(y[:2]), np.ptp(x[:2]), 1])
        yield Affine(np.linalg.solve(warp.matrix / warp.matrix[2, 2], to_reference), (len(y), len(x))), True
    else:
        yield from ((Listed(np.moveaxis(grid, -1, 0)), shown) for grid, shown in warp.grid_by_piece(y, x))
