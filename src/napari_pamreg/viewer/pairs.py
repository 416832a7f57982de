"""A section on or beside another, drawn for display, and what the user points out on the two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from napari.components import Dims

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.canvas import enclosing
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.links import NO_MATCHES, Matches
from napari_pamreg.core.sections.prepare.reduce import reduced_planes
from napari_pamreg.core.sections.series import Section
from napari_pamreg.core.sections.transforms import move, resizing, translation
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.jobs.pictures import magenta_green
from napari_pamreg.jobs.shading import Shading, shaded
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.pyramids import Pyramids, level_for
from napari_pamreg.viewer.sections import series_of
from napari_pamreg.viewer.source import Source

SIDE = 1024  # the most pixels across an overlay of whole sections
ZOOMED_SIDE = 1536  # the most pixels across the part of it that is in view: about a canvas
ZOOMED = 0.7  # of an overlay's side; with no more in view, that part is drawn again
MARGIN = 4  # pixels of a picture, read round what is in view
GAP = 0.04  # of a section's width, between two that lie side by side


class Sheet(NamedTuple):
    """The pixels of a picture, as the matrix that takes them to the reference's pixels, and their number."""

    matrix: np.ndarray
    shape: np.ndarray

    @classmethod
    def over(cls, origin: Any, size: Any, side: int) -> "Sheet":
        step = max(1, max(size) / side)
        return cls(translation(origin) @ resizing(step), np.ceil(np.divide(size, step)).astype(int))

    @property
    def step(self) -> float:
        return float(self.matrix[0, 0])

    def places(self, shift: np.ndarray) -> list[np.ndarray]:
        """Return the reference's y of each row and x of each column, for a section that is shown shifted."""
        return [np.arange(self.shape[axis]) * self.step + self.matrix[axis, 2] - shift[axis] for axis in range(2)]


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
    sheet: Sheet
    position: tuple[int, ...]
    shift: np.ndarray  # of the neighbour from where it belongs, in the reference's pixels
    divide: float | None  # the column between the two, if they lie side by side

    @property
    def is_apart(self) -> bool:
        return self.divide is not None

    def picture(self, with_moving: bool = True) -> np.ndarray:
        if self.is_apart:
            return np.dstack([np.maximum(self.fixed, self.moving)] * 3)
        return magenta_green(self.fixed, self.moving * with_moving)

    def cut_out(self) -> tuple[np.ndarray, Grid]:
        """Return the moving section without the empty canvas round it, and where that lies."""
        left, top, width, height = cv2.boundingRect(self.moving)
        if not width:
            return self.moving, self.grid
        return self.moving[top : top + height, left : left + width], self.grid.shifted((top, left))

    def is_on_the_left(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(points[:, 1] < self.divide)

    def gains_by_zoom(self, corners: np.ndarray) -> bool:
        """Whether the part between two (y, x) corners of the picture has finer detail to show."""
        size = corners[1] - corners[0]
        return bool(self.sheet.step > 1 and size.min() > 0 and size.max() < ZOOMED * self.sheet.shape.max())


class Pairing:
    """A source's sections, as they lie and as a fit places them. Lengths are the reference's pixels."""

    def __init__(self, source: Source, fit: SectionFit | None, check_cancelled: Callable[[], object]) -> None:
        """`check_cancelled` is called while a section is read, and may raise to stop that."""
        self._check_cancelled = check_cancelled
        self.source, self.fit, self.series = source, fit, series_of(source)
        self.reference = fit.reference if fit else 0
        self._channel = fit.settings.channel if fit else None
        self.grid = source.grid(self.reference)
        self.axis = self.series.axes.index(self.series.along)
        self._pyramids = Pyramids.of(source)
        self.levels = self._pyramids.in_order_of(fit)
        self.shapes = np.array([levels[0].shape for levels in self.levels])
        self._thumbnail = lru_cache(8)(self._reduce)

    def take_over(self, earlier: "Pairing") -> None:
        """Keep the small pictures of another fit of the same sections, which spares a repair the reading."""
        if earlier.levels is self.levels and earlier._channel == self._channel:
            self._thumbnail = earlier._thumbnail

    def locate(self, position: tuple[int, ...]) -> int:
        return min(max(0, position[self.axis]), len(self.series) - 1)

    def on_slider(self, dims: Dims) -> int:
        return self.locate(self.grid.position(dims))

    def neighbour_of(self, index: int) -> int:
        """Return the nearest section that is placed, and if there is a choice the one towards the reference."""
        unplaced = {*self.fit.failed, *self.fit.excluded} if self.fit else set()
        others = (other for other in range(len(self.series)) if other != index)
        return min(others, key=lambda k: (k in unplaced, abs(k - index), abs(k - self.reference)), default=index)

    def pair(self, position: tuple[int, ...], after: bool, other: int | None = None, apart: bool = False) -> Pair:
        """Draw the section at a position with the `other` one, or else with its neighbour."""
        if self.series.axes[self.grid.ndim - 2 :][:2] != "YX":
            raise PamregError(f"The axes are {self.series.axes}, and only a layer that ends in YX can be shown live.")
        index, warps = self.locate(position), self._warps(after)
        other = self.neighbour_of(index) if other is None or other == index else other
        sheet, shift, divide = self._apart(index, other, warps) if apart else (self._sheet, np.zeros(2), None)
        fixed = self._drawn(other, warps[other], sheet.places(shift))
        moving = self._drawn(index, warps[index], sheet.places(np.zeros(2)))
        grid = self.grid.plane(position, sheet.matrix)
        matches = NO_MATCHES if apart else self._matches(other, index, warps)
        return Pair(index, other, after, fixed, moving, grid, matches, sheet, position, shift, divide)

    def zoomed(self, pair: Pair, corners: np.ndarray, check_cancelled: Callable[[], object]) -> Pair:
        """Draw the part of a pair between two corners of its picture again, as finely as a screen shows it."""
        low, high = np.rint(move(pair.sheet.matrix, corners + np.array([[-0.5], [0.5]])))
        sheet, warps = Sheet.over(low, high - low + 1, ZOOMED_SIDE), self._warps(pair.is_after)
        fixed, moving = (
            self._detail(index, warps[index], sheet, shift, check_cancelled)
            for index, shift in ((pair.neighbour, pair.shift), (pair.index, np.zeros(2)))
        )
        return replace(pair, fixed=fixed, moving=moving, sheet=sheet, grid=self.grid.plane(pair.position, sheet.matrix))

    def dragged(self, pair: Pair, grid: Grid, sections: Sequence[int]) -> list[dict[str, Any]]:
        """Return the options of `repair` for sections that move as the pair's `cut_out` was moved to another grid."""
        assert self.fit
        shown, to_fitted = grid.onto(pair.grid) @ pair.grid.onto(pair.cut_out()[1]), self._to_fitted @ pair.sheet.matrix
        poses = to_fitted @ shown @ np.linalg.inv(to_fitted) @ self.fit.matrices
        return [{"section": index, "pose": poses[index].tolist()} for index in sections]

    def clicked(self, pair: Pair, points: np.ndarray) -> dict[str, Any]:
        """Return the options of `repair` for clicks on two sections side by side. They pair up in their order."""
        assert self.fit
        places, is_left = move(pair.sheet.matrix, points), pair.is_on_the_left(points)
        if (left := int(is_left.sum())) != (right := len(points) - left):
            raise PamregError(f"Click in pairs: section {pair.index} has {left} on the left, and {right} on the right.")
        own = self.fit.unmap_points(pair.index, move(self._to_fitted, places[is_left]))
        others = self.fit.unmap_points(pair.neighbour, move(self._to_fitted, places[~is_left] - pair.shift))
        return {"section": pair.index, "neighbour": pair.neighbour, "points": (own.tolist(), others.tolist())}

    def _warps(self, after: bool) -> list[Warp]:
        return self._placed if after else self._lying

    @cached_property
    def _lying(self) -> list[Warp]:
        if len(self.source.layers) == 1:
            return [Warp(np.eye(3))] * len(self.series)
        return [Warp(grid.plane().onto(self.grid.plane())) for grid in self.source.grids]

    @cached_property
    def _placed(self) -> list[Warp]:
        return self.fit.layout(self.shapes)[0] if self.fit else self._lying

    @cached_property
    def _canvas(self) -> np.ndarray:
        """The first and the last (y, x) of what holds all the sections, before and after alike."""
        canvases = [enclosing(self._lying, self.shapes), *(self.fit.layout(self.shapes)[1:] if self.fit else ())]
        origins, shapes = np.swapaxes(canvases, 0, 1)
        return np.array([origins.min(0), (origins + shapes).max(0) - 1])

    @cached_property
    def _sheet(self) -> Sheet:
        return Sheet.over(self._canvas[0], self._canvas[1] - self._canvas[0] + 1, SIDE)

    def _apart(self, index: int, other: int, warps: list[Warp]) -> tuple[Sheet, np.ndarray, float]:
        """Shift the other section to the right of this one. The sheet still hides all that lies under the overlay."""
        left, right = (warps[each].bounds(self.shapes[each]) for each in (index, other))
        gap = GAP * np.ptp(left[:, 1])
        shift = np.array([left[:, 0].mean() - right[:, 0].mean(), left[1, 1] + gap - right[0, 1]])
        corners = np.r_[self._canvas, right + shift]
        sheet = Sheet.over(corners.min(0), np.ptp(corners, axis=0) + 1, ZOOMED_SIDE)
        return sheet, shift, float((left[1, 1] + gap / 2 - sheet.matrix[1, 2]) / sheet.step)

    @cached_property
    def _factors(self) -> np.ndarray:
        """How much larger the sections are than those that a loaded fit was made from."""
        assert self.fit
        return self.fit.magnification(self.shapes)

    @property
    def _to_fitted(self) -> np.ndarray:
        return resizing(1 / self._factors[self.reference])

    def _planes(self, part: Section, zoom: float, check_cancelled: Callable[[], object]) -> list[np.ndarray]:
        return reduced_planes(part, np.full(2, zoom), self._channel, check_cancelled)

    def _reduce(self, index: int) -> tuple[np.ndarray, np.ndarray, list[Shading]]:
        """Return a small picture of a whole section, its (y, x) zoom, and how its channels were shaded."""
        level, own = level_for(self.levels[index], SIDE / self.shapes[index].max())
        zoom = min(1, SIDE / max(level.shape))
        planes = self._planes(level, zoom, self._check_cancelled)
        shadings = [*map(Shading.of, planes)]
        return shaded(planes, shadings), zoom * own, shadings

    def _drawn(self, index: int, warp: Warp, places: list[np.ndarray]) -> np.ndarray:
        picture, zoom, _ = self._thumbnail(index)
        return _sampled(picture, np.moveaxis(warp.grid_to_section(*places), 0, -1), zoom)

    def _detail(
        self, index: int, warp: Warp, sheet: Sheet, shift: np.ndarray, check_cancelled: Callable[[], object]
    ) -> np.ndarray:
        """Read only the window that each piece of a section shows on the sheet."""
        wanted = float(np.sqrt(abs(np.linalg.det(warp.matrix[:2, :2])))) / sheet.step
        level, own = level_for(self.levels[index], wanted)
        zoom, picture = min(1, wanted / own.max()), np.zeros(tuple(sheet.shape), np.uint8)
        for places, shown in warp.grid_by_piece(*sheet.places(shift)):
            places, shown = (places + 0.5) * own - 0.5, np.broadcast_to(shown, picture.shape)
            used = [places[..., axis][shown] for axis in range(2)]
            low = np.clip([each.min(initial=np.inf) - MARGIN / zoom for each in used], 0, level.shape).astype(int)
            high = np.clip([each.max(initial=-np.inf) + MARGIN / zoom for each in used], 0, level.shape).astype(int)
            if (high - low).min() * zoom >= 1:
                planes = self._planes(level.cropped(low, high), zoom, check_cancelled)
                window = shaded(planes, self._thumbnail(index)[2])
                picture = np.where(shown, _sampled(window, places - low, zoom), picture)
        return picture

    def _matches(self, fixed: int, moving: int, warps: list[Warp]) -> Matches:
        if not self.fit or not len((matches := self.fit.matches(fixed, moving)).fixed):
            return NO_MATCHES

        def shown(index: int, points: np.ndarray) -> np.ndarray:
            placed = warps[index].to_reference(move(resizing(self._factors[index]), points))
            return move(np.linalg.inv(self._sheet.matrix), placed)

        return matches._replace(fixed=shown(fixed, matches.fixed), moving=shown(moving, matches.moving))


def _sampled(picture: np.ndarray, places: np.ndarray, zoom: np.ndarray | float) -> np.ndarray:
    """Return a reduced picture's values at (Y, X, 2) places of the image that it was reduced from."""
    rows, columns = np.moveaxis((places + 0.5) * zoom - 0.5, -1, 0).astype(np.float32, order="C")
    return cv2.remap(picture, columns, rows, cv2.INTER_LINEAR)
