"""A solved series as geometry alone: where each section's points go, at the fitted resolution or any other."""

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.canvas import Canvas, enclosing
from napari_pamreg.core.sections.links import NO_MATCHES, Matches
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.placement import Measurements, Placement
from napari_pamreg.core.sections.transforms import move, resizing
from napari_pamreg.core.sections.warps import Warp

Extent = Literal["union", "reference"]

# By how much the sizes of a rescaled series may stray from one common factor, as programs round them differently.
ROUNDING = 2  # fitted pixels
ROUNDING_SHARE = 0.005  # of the longest side, on top of that


@dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """The part of a `SectionFit` that needs no pixels."""

    settings: SectionSettings
    measurements: Measurements  # what was measured
    placement: Placement  # what was solved from it
    names: tuple[str, ...] = ()  # of the sections, where they were files or layers

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def shapes(self) -> np.ndarray:
        """The (N, 2) heights and widths of the sections that were fitted."""
        return self.measurements.shapes

    @property
    def reference(self) -> int:
        return self.placement.reference

    @property
    def matrices(self) -> np.ndarray:
        """(N, 3, 3) matrices from a section's (y, x, 1) to the reference's, less any deformation and loose pieces."""
        return self.placement.matrices.copy()

    def map_points(self, index: int, yx: ArrayLike) -> np.ndarray:
        """Take (..., 2) points from a section's pixels to the reference section's pixels.

        Subtract `origin()` for their place in what `apply` returns.
        """
        points = _as_points(yx)
        return self._warps[self.checked(index)].to_reference(points.reshape(-1, 2)).reshape(points.shape)

    def unmap_points(self, index: int, yx: ArrayLike) -> np.ndarray:
        """Take (..., 2) points from the reference section's pixels to a section's: `map_points` undone."""
        points = _as_points(yx)
        return self._warps[self.checked(index)].to_section(points.reshape(-1, 2)).reshape(points.shape)

    def matches(self, fixed: int, moving: int) -> Matches:
        """Return a sample of the matches between two sections, each point in its own section's pixels.

        `inliers` flags those that the fit kept, and `source` indexes `links.SOURCES`. Sections that
        are not linked have none.
        """
        pair = self.checked(fixed), self.checked(moving)
        for link in self.measurements.links:
            if {link.fixed, link.moving} == set(pair):
                found = link.matches
                points = (found.fixed, found.moving) if link.fixed == pair[0] else (found.moving, found.fixed)
                first, second = (self._in_own_pixels(k, p) for k, p in zip(pair, points, strict=True))
                return found._replace(fixed=first, moving=second)
        return NO_MATCHES

    def checked(self, index: Any) -> int:
        """Return the index of a section as an int, or refuse it."""
        if not hasattr(index, "__index__") or not 0 <= operator.index(index) < len(self):
            raise PamregError(f"There is no section {index}: they count from 0 to {len(self) - 1}.")
        return operator.index(index)

    def magnification(self, shapes: np.ndarray) -> np.ndarray:
        """Return the (N, 2) factors by which images of these shapes are larger than those fitted."""
        if len(shapes) != len(self):
            raise PamregError(f"The fit is for {len(self)} sections, but the data has {len(shapes)}.")
        factors = shapes / self.shapes
        typical = float(np.median(factors))
        whole = round(typical) if typical >= 1 else 1 / round(1 / typical)
        if (np.abs(shapes - whole * self.shapes) < max(whole, 1)).all():
            return np.full(factors.shape, float(whole))  # a pyramid level, its size rounded either way
        misfit = np.abs(shapes - typical * self.shapes).max(1) / max(typical, 1)
        if misfit.max() > ROUNDING + ROUNDING_SHARE * self.shapes.max():
            index = int(misfit.argmax())
            raise PamregError(
                "Section {} is {} × {} pixels, but was {} × {} when fitted. All sections must be at one "
                "multiple of their fitted size.".format(index, *shapes[index], *self.shapes[index])
            )
        return factors

    def warps(self, shapes: np.ndarray) -> list[Warp]:
        """Return each section's warp for images of these shapes."""
        factors = self.magnification(shapes)
        home = factors[self.reference]
        matrices = resizing(home) @ self.placement.matrices @ resizing(1 / factors)
        fields = [self.placement.field(index) for index in range(len(self))]
        if (home != 1).any():
            fields = [field and field.resized(home) for field in fields]
        torn = self.measurements.pieces if self.settings.moves_pieces else {}
        pieces = {
            index: found.resized(factors[index] / self.measurements.scales[index]) for index, found in torn.items()
        }
        return [
            Warp(matrix, field, pieces.get(index))
            for index, (matrix, field) in enumerate(zip(matrices, fields, strict=True))
        ]

    def layout(self, shapes: np.ndarray, canvas: Extent = "union") -> tuple[list[Warp], Canvas]:
        """Return the `warps`, and the canvas that they are drawn on."""
        if canvas not in ("union", "reference"):
            raise PamregError(f"canvas={canvas!r}: choose union or reference.")
        if (key := (shapes.tobytes(), canvas)) not in self._layouts:
            warps, own = self.warps(shapes), Canvas((0, 0), tuple(shapes[self.reference].tolist()))
            self._layouts[key] = warps, own if canvas == "reference" else enclosing(warps, shapes)
        return self._layouts[key]

    @cached_property
    def _layouts(self) -> dict[tuple[bytes, str], tuple[list[Warp], Canvas]]:
        """The layouts so far, so that a preview of one section need not place all of them again."""
        return {}

    @cached_property
    def _warps(self) -> list[Warp]:
        return self.warps(self.shapes)

    def _in_own_pixels(self, index: int, working: np.ndarray) -> np.ndarray:
        pieces = self.measurements.pieces.get(index)
        return move(resizing(1 / self.measurements.scales[index]), pieces.unmended(working)[0] if pieces else working)


def _as_points(yx: ArrayLike) -> np.ndarray:
    points = np.asarray(yx, float)
    if points.shape[-1:] != (2,):
        raise PamregError(f"Points must be (y, x) pairs, but their shape is {points.shape}.")
    return points
