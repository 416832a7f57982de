"""The ways from any section of a fit to any other, or to the canvas, at one resolution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.naming import named
from napari_pamreg.core.sections.canvas import Canvas
from napari_pamreg.core.sections.geometry import Geometry
from napari_pamreg.core.sections.names import ENDING, in_order, in_order_of
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.sections.transfer.chain import chained
from napari_pamreg.core.sections.transforms import translation
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.core.stack import Stack

Place = int | str | None
"""A section's index or name, or "canvas" or None for the canvas of the aligned sections."""

CANVAS = "canvas"
NEARLY_SAME = 0.05  # an image whose size differs by a smaller share is another section's, and not a rescaled one
MOSTLY = 0.5  # the share of points outside their section from which they seem to be at another resolution


class Route(NamedTuple):
    """From one place to another: the warp takes pixels of the first to a grid, of which `area` is the second."""

    warp: Warp
    area: Canvas
    start: tuple[int, int]  # the shape of the first
    pixel_sizes: tuple[np.ndarray, np.ndarray] | None  # (y, x) micrometres of each, if known
    doubts: tuple[str, ...]
    is_strict: bool

    def moved(self, points: np.ndarray) -> np.ndarray:
        """Carry (N, 2) points."""
        if not np.isfinite(points).all():
            raise PamregError("A point has a coordinate that is not a number.")
        return self.warp.to_reference(points) - self.area.origin

    def remarks(self, points: np.ndarray) -> list[str]:
        """Return the doubts about the sections, and about whether these points belong to the first."""
        outside = np.count_nonzero(((points < -1) | (points > self.start)).any(1))
        if outside <= MOSTLY * len(points):
            return list(self.doubts)
        stray = (
            f"{outside:,} of {len(points):,} points lie outside their section, of {self.start[0]} × {self.start[1]} "
            "pixels. If they were marked on a larger copy, give the series at that size as the sections option."
        )
        if self.is_strict:
            raise PamregError(stray)
        return [*self.doubts, stray]


@dataclass(frozen=True, eq=False)
class Routes:
    """A fit, and what is known of the images that it is to be used on."""

    fit: Geometry
    shapes: np.ndarray
    names: tuple[str, ...]  # without their endings, or none
    pixel_sizes: np.ndarray | None  # (N, 2) micrometres
    canvas: str
    is_strict: bool = False  # whether to refuse points that seem to belong elsewhere, as a file's may, or only warn

    @classmethod
    def of(
        cls,
        fit: Geometry,
        sections: Sections | None = None,
        axes: str | None = None,
        pixel_sizes: ArrayLike | None = None,
        canvas: str = "union",
    ) -> Self:
        """Take the sizes, pixel sizes and names from `sections`, whose pixels are not read, or else from the fit."""
        if canvas not in ("union", "reference"):
            raise PamregError(f"canvas={canvas!r}: choose union or reference.")
        shapes, names = fit.shapes, fit.names
        if sections is not None:
            stack = in_fitted_order(fit, sections, axes)
            shapes, names = as_series(stack).shapes, stack.names if len(stack.names) == len(fit) else names
            pixel_sizes = stack.pixel_sizes() if pixel_sizes is None else pixel_sizes
            fit.magnification(shapes)
        sizes = None if pixel_sizes is None else _each(pixel_sizes, len(fit))
        return cls(fit, shapes, _without_endings(names), sizes, canvas)

    @cached_property
    def warps(self) -> list[Warp]:
        return self.fit.warps(self.shapes)

    @property
    def area(self) -> Canvas:
        return self.fit.layout(self.shapes, "reference" if self.canvas == "reference" else "union")[1]

    def index(self, place: Place) -> int | None:
        """Return the section's index, or None for the canvas."""
        if place is None or place == CANVAS:
            return None
        if not isinstance(place, str):
            return self.fit.checked(place)
        if place.isdecimal():
            return self.fit.checked(int(place))
        wanted = {place.casefold(), ENDING.sub("", place).casefold()}
        found = [index for index, name in enumerate(self.names) if name.casefold() in wanted]
        if len(found) != 1:
            problem = "Several sections are" if found else "No section is"
            raise PamregError(f"{problem} named {place}. Give a number from 0 to {len(self.fit) - 1}, or {CANVAS}.")
        return found[0]

    def title(self, index: int | None) -> str:
        if index is None:
            return "the canvas"
        return f"section {index} ({self.names[index]})" if self.names else f"section {index}"

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"section {index}"

    def between(self, source: Place, target: Place) -> Route:
        """Return the route, if both ends were placed."""
        ends = self.index(source), self.index(target)
        self.check_placed(*ends)
        return self.as_drawn(*ends)

    def as_drawn(self, source: int | None, target: int | None) -> Route:
        """Return the route by where `apply` draws the sections, which for one that failed is a guess."""
        first = Warp(translation(self.area.origin)) if source is None else self.warps[source]
        if target is None:
            warp = first
        elif target == source:
            warp = Warp(np.eye(3))
        else:
            warp = chained(first, self.warps[target])
        sizes, ends = self.pixel_sizes, [self.fit.reference if end is None else end for end in (source, target)]
        return Route(
            warp,
            self.rectangle(target),
            self.rectangle(source).shape,
            None if sizes is None else (sizes[ends[0]], sizes[ends[1]]),
            tuple(self.doubts(source, target)),
            self.is_strict,
        )

    def check_placed(self, *indices: int | None) -> None:
        for index in indices:
            if index is not None and self.fit.placement.status[index] == "failed":
                raise PamregError(f"{self._verdict(index)} Repair it first.")

    def doubts(self, *indices: int | None) -> list[str]:
        """Say which of these sections cannot be trusted unseen."""
        status, sections = self.fit.placement.status, dict.fromkeys(k for k in indices if k is not None)
        return [self._verdict(k) for k in sections if status[k] in ("failed", "doubtful", "excluded")]

    def suiting(self, source: Place, shape: tuple[int, int]) -> Self:
        """Return the routes at the resolution at which the source has this shape."""
        index = self.index(source)
        own = self.rectangle(index).shape
        if shape == own:
            return self
        factors = np.divide(shape, own)
        shapes = np.rint(self.shapes * factors).astype(int).clip(1)
        problem = PamregError(
            f"The image is {shape[0]} × {shape[1]} pixels, but {self.title(index)} is {own[0]} × {own[1]}. "
            "Give the section that it belongs to, whole, at that size or a multiple of it."
        )
        if index is None or np.abs(factors - 1).max() < NEARLY_SAME:
            raise problem
        try:
            self.fit.magnification(shapes)
        except PamregError:
            raise problem from None
        sizes = None if self.pixel_sizes is None else self.pixel_sizes / factors
        return replace(self, shapes=shapes, pixel_sizes=sizes)

    def knowing(self, source: Place, pixel_size: Sequence[float]) -> Self:
        """Return the routes with the pixel sizes that follow from one, since the fit knows their ratios."""
        index = self.index(source)
        ratios = self.fit.measurements.scales / self.fit.magnification(self.shapes)
        return replace(self, pixel_sizes=ratios / ratios[self.fit.reference if index is None else index] * pixel_size)

    def rectangle(self, index: int | None) -> Canvas:
        return self.area if index is None else Canvas((0, 0), tuple(self.shapes[index].tolist()))

    def _verdict(self, index: int) -> str:
        placement, title = self.fit.placement, self.title(index)
        verdict = "could not be placed" if placement.status[index] == "failed" else f"is {placement.status[index]}"
        return f"S{title[1:]} {verdict}: {placement.reasons[index]}."


def in_fitted_order(fit: Geometry, sections: Sections, axes: str | None = None) -> Stack:
    """Return the sections as a stack. Files are put in the fit's order by their names, or by the numbers in those."""
    stack = named(sections, axes, "sections")
    given, fitted = _without_endings(stack.names), _without_endings(fit.names)
    if stack.parts and given != fitted and sorted(set(given)) == sorted(fitted):
        return in_order(stack, list(map(given.index, fitted)))
    return in_order_of(stack, fit.names)


def _without_endings(names: Sequence[str]) -> tuple[str, ...]:
    are_files = all(map(ENDING.search, names))
    return tuple(ENDING.sub("", name) if are_files else name for name in names)


def _each(pixel_sizes: Any, count: int) -> np.ndarray:
    try:
        sizes = np.asarray(pixel_sizes, float)
        sizes = np.broadcast_to(sizes[:, None] if sizes.ndim == 1 else sizes, (count, 2))
    except (TypeError, ValueError):
        sizes = np.zeros(1)
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise PamregError(f"The pixel size must be above 0: one for all, or one for each of the {count} sections.")
    return sizes
