"""A section beside its neighbour, reduced for display, and what the user points out on the two."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
from napari.components import Dims

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.apply.render import enclosing
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.links import NO_MATCHES, Matches
from napari_pamreg.core.sections.prepare.reduce import border_level, reduced, stretched
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.transforms import move, resizing, translation
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.sections import series_of
from napari_pamreg.viewer.source import Source

SIDE = 1024  # the most pixels across an overlay


@dataclass(frozen=True, eq=False)
class Pair:
    """Two sections as 8-bit pictures, bright on dark, on one grid. The matches are in its pixels."""

    index: int
    neighbour: int
    is_after: bool
    fixed: np.ndarray
    moving: np.ndarray
    grid: Grid
    matches: Matches

    def cut_out(self) -> tuple[np.ndarray, Grid]:
        """Return the moving section without the empty canvas round it, and where that lies."""
        left, top, width, height = cv2.boundingRect(self.moving)
        if not width:
            return self.moving, self.grid
        return self.moving[top : top + height, left : left + width], self.grid.shifted((top, left))


class Pairing:
    """A source's sections, as they lie and as a fit places them. Lengths are the reference's pixels."""

    def __init__(self, source: Source, fit: SectionFit | None, check_cancelled: Callable[[], object]) -> None:
        """`check_cancelled` is called while a section is read, and may raise to stop that."""
        self._check_cancelled = check_cancelled
        self.source, self.fit, self.series = source, fit, series_of(source)
        self.reference = fit.reference if fit else 0
        self.grid = source.grid(self.reference)
        self.axis = self.series.axes.index(self.series.along)
        self._thumbnail = lru_cache(8)(self._reduce)

    def locate(self, position: tuple[int, ...]) -> int:
        return min(max(0, position[self.axis]), len(self.series) - 1)

    def on_slider(self, dims: Dims) -> int:
        return self.locate(self.grid.position(dims))

    def neighbour_of(self, index: int) -> int:
        """Return the nearest section that is placed, and the one before if there is a choice."""
        unplaced = {*self.fit.failed, *self.fit.excluded} if self.fit else set()
        others = (other for other in range(len(self.series)) if other != index)
        return min(others, key=lambda other: (other in unplaced, abs(other - index)), default=index)

    def pair(self, position: tuple[int, ...], after: bool) -> Pair:
        if self.series.axes[self.grid.ndim - 2 :][:2] != "YX":
            raise PamregError(f"The axes are {self.series.axes}, and only a layer that ends in YX can be shown live.")
        index = self.locate(position)
        neighbour, warps = self.neighbour_of(index), self._placed if after else self._lying
        fixed, moving = (self._drawn(each, warps[each]) for each in (neighbour, index))
        grid = self.grid.plane(position, self._canvas[0])
        return Pair(index, neighbour, after, fixed, moving, grid, self._matches(neighbour, index, warps))

    def dragged(self, pair: Pair, grid: Grid) -> dict[str, Any]:
        """Return the options of `repair` for a section whose `cut_out` was moved to another grid."""
        assert self.fit
        shown = grid.onto(pair.grid) @ pair.grid.onto(pair.cut_out()[1])
        motion = self._to_fitted @ shown @ np.linalg.inv(self._to_fitted)
        return {"section": pair.index, "pose": (motion @ self.fit.matrices[pair.index]).tolist()}

    def clicked(self, pair: Pair, points: np.ndarray) -> dict[str, Any]:
        """Return the options of `repair` for clicks that alternate between the section and its neighbour."""
        assert self.fit
        if not len(points) or len(points) % 2:
            raise PamregError("Click in pairs: a landmark in green, then the same landmark in magenta.")
        places = move(self._to_fitted, points)
        own = self.fit.unmap_points(pair.index, places[0::2]).tolist()
        others = self.fit.unmap_points(pair.neighbour, places[1::2]).tolist()
        return {"section": pair.index, "neighbour": pair.neighbour, "points": (own, others)}

    @cached_property
    def _lying(self) -> list[Warp]:
        if len(self.source.layers) == 1:
            return [Warp(np.eye(3))] * len(self.series)
        return [Warp(grid.plane().onto(self.grid.plane())) for grid in self.source.grids]

    @cached_property
    def _placed(self) -> list[Warp]:
        return self.fit.warps(self.series.shapes) if self.fit else self._lying

    @cached_property
    def _canvas(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix from the pictures' pixels, and their shape. It holds before and after alike."""
        canvas = enclosing(self._lying + self._placed, np.tile(self.series.shapes, (2, 1)))
        step = max(1, max(canvas.shape) / SIDE)
        return translation(canvas.origin) @ resizing(step), np.ceil(np.divide(canvas.shape, step))

    @cached_property
    def _factors(self) -> np.ndarray:
        """How much larger the sections are than those that a loaded fit was made from."""
        assert self.fit
        return self.fit.magnification(self.series.shapes)

    @property
    def _to_fitted(self) -> np.ndarray:
        return resizing(1 / self._factors[self.reference]) @ self._canvas[0]

    def _reduce(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a small picture of a section, from the smallest level that serves, and its (y, x) zoom."""
        section = self.series[index]
        for level in self.source.levels[1:]:
            smaller = as_series(level, self.series.axes)
            if len(smaller) == len(self.series) and max(smaller[index].shape) >= SIDE:
                section = smaller[index]
        zoom = np.full(2, min(1, SIDE / max(section.shape)))
        picture = stretched(
            reduced(section, zoom, self.fit.settings.channel if self.fit else None, self._check_cancelled)
        )
        bright_field = border_level(picture) > 127
        return ~picture if bright_field else picture, zoom * section.shape / self.series[index].shape

    def _drawn(self, index: int, warp: Warp) -> np.ndarray:
        (picture, zoom), (matrix, shape) = self._thumbnail(index), self._canvas
        y, x = (np.arange(shape[axis]) * matrix[axis, axis] + matrix[axis, 2] for axis in range(2))
        rows, columns = ((warp.grid_to_section(y, x) + 0.5) * zoom[:, None, None] - 0.5).astype(np.float32)
        return cv2.remap(picture, columns, rows, cv2.INTER_LINEAR)

    def _matches(self, fixed: int, moving: int, warps: list[Warp]) -> Matches:
        if not self.fit or not len((matches := self.fit.matches(fixed, moving)).fixed):
            return NO_MATCHES

        def shown(index: int, points: np.ndarray) -> np.ndarray:
            placed = warps[index].to_reference(move(resizing(self._factors[index]), points))
            return move(np.linalg.inv(self._canvas[0]), placed)

        return matches._replace(fixed=shown(fixed, matches.fixed), moving=shown(moving, matches.moving))
