"""Where a layer's pixels lie in the viewer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from napari.components import Dims
from napari.layers import Layer
from napari.utils.transforms import CompositeAffine
from scipy.linalg import block_diag


@dataclass(frozen=True, eq=False)
class Grid:
    """A layer's transform, in the parts that napari keeps. `affine` acts after the others."""

    scale: np.ndarray
    translate: np.ndarray
    rotate: np.ndarray
    shear: np.ndarray
    affine: np.ndarray
    units: tuple[Any, ...]
    axis_labels: tuple[str, ...]

    @classmethod
    def of(cls, layer: Layer) -> Self:
        parts = layer.scale, layer.translate, layer.rotate, layer.shear, layer.affine.affine_matrix
        scale, translate, rotate, shear, affine = (np.array(part, float) for part in parts)
        return cls(scale, translate, rotate, shear, affine, tuple(layer.units), tuple(layer.axis_labels))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and all(
            np.array_equal(value, getattr(other, name)) for name, value in self.options().items()
        )

    def options(self) -> dict[str, Any]:
        """Return the keywords that put a layer on this grid."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def ndim(self) -> int:
        return len(self.scale)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The homogeneous matrix from pixels to the world, in this grid's units."""
        return self.affine @ self._physical

    def micrometres(self) -> dict[int, float]:
        """Return the size of a pixel along each axis whose unit is a length."""
        sizes = np.linalg.norm(self.matrix[:-1, :-1], axis=0)
        steps = {axis: sizes[axis] * unit for axis, unit in enumerate(self.units) if unit != "pixel"}
        return {axis: float(step.m_as("um")) for axis, step in steps.items() if step.check("[length]")}

    def shifted(self, offset: Sequence[float]) -> Self:
        """Return the grid whose first pixel is this one's pixel at `offset`."""
        return replace(self, translate=(self._physical @ [*offset, 1])[:-1])

    def stacked(self) -> Self:
        """Return the grid with a new first axis, Z, that counts images."""
        return type(self)(
            np.r_[1, self.scale],
            np.r_[0, self.translate],
            block_diag(1, self.rotate),
            np.r_[np.zeros(self.ndim), self.shear],
            block_diag(1, self.affine),
            ("pixel", *self.units),
            ("Z", *self.axis_labels),
        )

    def plane(self, position: Sequence[int] = (), inner: np.ndarray | None = None) -> Self:
        """Return the grid of the last two axes at a position, for pixels that the 3 × 3 `inner` takes to ours."""
        leading = [*position, *[0] * self.ndim][: self.ndim - 2]
        matrix = self.matrix[-3:, -3:].copy()
        matrix[:, 2] = self.matrix[-3:] @ [*leading, 0, 0, 1]
        matrix = matrix if inner is None else matrix @ inner
        scale = np.hypot(*matrix[:2, :2])
        turn = matrix[:2, :2] / scale
        translate = np.linalg.solve(turn, matrix[:2, 2])
        names = self.units[-2:], self.axis_labels[-2:]
        return type(self)(scale, translate, np.eye(2), np.zeros(1), block_diag(turn, 1), *names)

    def onto(self, other: "Grid") -> np.ndarray:
        """Return the homogeneous matrix from this grid's pixels to those of another with as many axes."""
        return np.linalg.solve(other.matrix, np.diag([*_factors(self.units, other.units), 1]) @ self.matrix)

    def position(self, dims: Dims) -> tuple[int, ...]:
        """Return the pixel that the viewer's sliders point at. It may lie outside the data."""
        point = np.array([*[0.0] * self.ndim, *dims.point][-self.ndim :])
        pixel = np.linalg.solve(self.matrix, [*point / self._in_viewer(dims), 1])
        return tuple(np.rint(pixel[:-1]).astype(int).tolist())

    def go_to(self, dims: Dims, indices: Mapping[int, int]) -> None:
        """Move the viewer's sliders to these indices, by axis of this grid."""
        pixel = [indices.get(axis, index) for axis, index in enumerate(self.position(dims))]
        point = (self.matrix @ [*pixel, 1])[:-1] * self._in_viewer(dims)
        for axis in indices:
            if (slider := dims.ndim - self.ndim + axis) >= 0:
                dims.set_point(slider, point[axis])

    @property
    def _physical(self) -> np.ndarray:
        parts = CompositeAffine(self.scale, self.translate, rotate=self.rotate, shear=self.shear)
        return np.asarray(parts.affine_matrix)

    def _in_viewer(self, dims: Dims) -> np.ndarray:
        return _factors(self.units, [*self.units, *(dims.units or ())][-self.ndim :])


def _factors(units: Sequence[Any], others: Sequence[Any]) -> np.ndarray:
    """Return what converts each axis to the other unit. If one cannot be converted, napari converts none."""
    try:
        return np.array([1 if a == b else (1 * a).m_as(b) for a, b in zip(units, others, strict=True)], float)
    except (TypeError, AttributeError):
        return np.ones(len(units))
