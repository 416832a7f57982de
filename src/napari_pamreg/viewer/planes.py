"""Laying pictures and shapes over a layer whose Y and X may be any two of its axes."""

from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from napari.components import Dims, ViewerModel
from napari.layers import Layer

from napari_pamreg.viewer.grid import Grid

_faced: WeakKeyDictionary[Layer, tuple[int, int]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Plane:
    """A layer's Y and X, at one position along its other axes. Axes count from the end, as napari lines them up."""

    grid: Grid
    shape: tuple[int, ...]
    axes: tuple[int, int]
    position: tuple[int, ...]

    @classmethod
    def at(cls, dims: Dims, grid: Grid, shape: tuple[int, ...], letters: str) -> Self:
        """Return the plane that the sliders are on. The samples of an A-line are all one plane."""
        pixel = zip(grid.position(dims), shape, letters, strict=False)
        position = tuple(0 if letter in "YXA" else min(max(0, at), size - 1) for at, size, letter in pixel)
        return cls(grid, shape[: grid.ndim], (letters.index("Y") - grid.ndim, letters.index("X") - grid.ndim), position)

    @property
    def is_last(self) -> bool:
        return min(self.axes) == -2

    def is_in_view(self, dims: Dims) -> bool:
        return {axis - dims.ndim for axis in dims.displayed} == set(self.axes)

    def placed(self, picture: np.ndarray) -> tuple[np.ndarray, Grid]:
        """Return a (Y, X) or (Y, X, RGB) picture as the data of a layer that covers the plane, with its grid."""
        picture = picture if self.axes[0] < self.axes[1] else picture.swapaxes(0, 1)
        if self.is_last:
            return picture, self.grid.plane(self.position)
        spread = np.expand_dims(picture, _ending_in(self.axes, self.grid.ndim)[:-2])
        return np.broadcast_to(spread, (*self.shape, *picture.shape[2:])), self.grid

    def grid_for_shapes(self) -> Grid:
        """Return a grid on which a shape is seen wherever the sliders are: one of its steps spans each other axis."""
        if self.is_last:
            return self.grid.plane(self.position)
        steps = 2 * np.array(self.shape)
        steps[list(self.axes)] = 1
        return replace(self.grid, scale=self.grid.scale * steps)

    def from_layer(self, grid: Grid) -> np.ndarray:
        """Return the 3 × 3 matrix that takes the same two axes of another layer to this plane's (y, x)."""
        return self._flat(grid, (0,) * grid.ndim).onto(self._flat(self.grid, self.position))

    def _flat(self, grid: Grid, position: tuple[int, ...]) -> Grid:
        order = _ending_in(self.axes, grid.ndim)
        turned = replace(
            grid,
            scale=np.ones(grid.ndim),
            translate=np.zeros(grid.ndim),
            rotate=np.eye(grid.ndim),
            shear=0 * grid.shear,
            affine=grid.matrix[np.ix_([*order, -1], [*order, -1])],
            units=tuple(grid.units[axis] for axis in order),
        )
        return turned.plane([position[axis] for axis in order])


def face(viewer: ViewerModel, layer: Layer, plane: Plane) -> bool:
    """Tell whether the plane is in view. napari would show the last two axes, so the view is turned to it once."""
    dims = viewer.dims
    if _faced.get(layer, (-2, -1)) != plane.axes:
        _faced[layer] = plane.axes
        if dims.ndisplay == 2 and not plane.is_in_view(dims):
            dims.order = _ending_in(plane.axes, dims.ndim)
            viewer.reset_view()
    return plane.is_in_view(dims)


def _ending_in(axes: tuple[int, int], count: int) -> tuple[int, ...]:
    """Return the order of so many axes that puts these two last."""
    last = [axis + count for axis in axes]
    return (*(axis for axis in range(count) if axis not in last), *last)
