"""Section alignment of layers: moving images, labels and points by the fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Labels, Points
from scipy import ndimage

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.labels import holds_labels
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections.canvas import Canvas
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.series import Series, as_series
from napari_pamreg.core.sections.transforms import resizing
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.jobs.side_views import WIDEST, Slice, side_views
from napari_pamreg.viewer import scratch
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.layers import Result
from napari_pamreg.viewer.on_demand import Placed
from napari_pamreg.viewer.pyramids import Pyramids, level_for
from napari_pamreg.viewer.source import Source

LARGEST_MASK = 1024  # pixels across; fitting looks at sections that are smaller still
LARGEST_AT_ONCE = 2**27  # bytes of a result; this much is resampled in about a second
LARGEST_AFTER_REPAIR = 2**23  # and this much with no wait to speak of


def series_of(source: Source) -> Series:
    series = as_series(source.stack)
    if not series.along:
        raise PamregError(
            f"{source.name} is one image. Choose a stack or a folder, or select a layer for each section."
        )
    return series


def pixel_sizes(source: Source) -> list[list[float]] | None:
    """Return each section's (y, x) pixel size, or None if all pixels are the same square."""
    series, stack = series_of(source), source.file
    of_files = stack.pixel_sizes() if stack and not stack.spacing else None
    if len(source.layers) > 1:
        home = source.grids[0].plane()
        sizes = np.array([np.hypot(*grid.plane().onto(home)[:2, :2]) * home.scale for grid in source.grids])
    elif of_files and len(of_files) == len(series):
        sizes = np.array(of_files)
    else:
        sizes = np.abs([source.grid().scale[[series.axes.index(letter) for letter in "YX"]]])
    return None if np.allclose(sizes / sizes[0, 0], 1) else sizes.tolist()


def apply(source: Source, fit: SectionFit, target: Source, progress: Progress, is_repair: bool = False) -> Result:
    """Align the fitted source, or another layer of the same sections."""
    if target.kind is Points:
        return _moved_points(source, fit, target)
    if target is not source:
        target = _read_like(source, target)
    series_of(target)
    stack = _aligned(fit, target, LARGEST_AFTER_REPAIR if is_repair else LARGEST_AT_ONCE, progress)
    origin, grid = dict(zip("YX", fit.origin(target.stack), strict=True)), target.grid(fit.reference)
    return Result(target, fit, stack, grid.shifted([origin.get(letter, 0) for letter in stack.axes[: grid.ndim]]))


def _aligned(fit: SectionFit, source: Source, at_once: int, progress: Progress) -> Stack:
    """Resample up to so many bytes at once. A pyramid, or a larger stack, is drawn where it is looked at."""
    options, pyramids = ApplySettings(labels=source.labels), Pyramids.of(source)
    result, stack = fit.empty_result(source.stack, options), fit.as_fitted(source.stack)
    can_be_painted = source.kind is Labels and max(result.data.shape) <= scratch.LARGEST_SINGLE_LEVEL
    if pyramids.depth == 1 and (result.data.nbytes <= at_once or can_be_painted):
        return scratch.applied(fit, source, options, progress)
    series = as_series(stack)
    series.check_channels()
    pyramids.complete(progress)
    warps, canvas = fit.layout(series.shapes)
    placed = Placed(series, pyramids.in_order_of(fit), warps, *canvas, holds_labels(stack, source.labels), pyramids)
    data, *levels = placed.pyramid(pyramids.depth)
    return replace(result, data=data, levels=tuple(levels))


def blank_mask(source: Source) -> tuple[np.ndarray, Grid]:
    """Return a (section, Y, X) array to paint in, coarser than large sections, and where it lies."""
    series, grid = series_of(source), source.grid()
    leading = [len(series) if letter == series.along else 1 for letter in series.axes[: grid.ndim - 2]]
    step = math.ceil(series.shapes.max() / LARGEST_MASK)
    zoom = np.r_[np.ones(grid.ndim - 2), step, step]
    shape = (*leading, *(-(-series.shapes.max(0) // step)))
    return np.zeros(shape, np.uint8), replace(grid.shifted((zoom - 1) / 2), scale=grid.scale * zoom)


def mask_on(source: Source, mask: Source) -> list[np.ndarray]:
    """Return what a Labels layer covers of each section, wherever the two lie in the viewer."""
    series, planes = series_of(source), []
    leading = series.axes[: source.grid().ndim - 2][source.grid().ndim - mask.grid().ndim :]
    counts = dict(zip(leading, mask.data.shape, strict=False))
    if len(leading) != mask.grid().ndim - 2 or counts.get(series.along, len(series)) != len(series):
        raise PamregError(f"{mask.name} must be one image, or have one for each of the {len(series)} sections.")
    for index, shape in enumerate(series.shapes):
        grid = source.grids[index].stacked() if len(source.layers) > 1 else source.grid()
        position = [index if letter == series.along else 0 for letter in series.axes[: grid.ndim - 2]]
        painted = np.asarray(mask.data[tuple(position[grid.ndim - mask.grid().ndim :])]) != 0
        step = max(1, shape.max() / LARGEST_MASK)
        to_mask = grid.plane(position, resizing(step)).onto(mask.grid().plane(position))
        size = tuple(np.rint(shape / step).astype(int))
        planes.append(ndimage.affine_transform(painted, to_mask, output_shape=size, order=0, mode="grid-constant"))
    return planes


class _Corner(LazyArray):
    """The top left of one image of a stack whose last axes are YX."""

    def __init__(self, stack: Any, index: int, plane: tuple[int, int]) -> None:
        super().__init__((*stack.shape[1:-2], *plane), stack.dtype)
        self.stack, self.index = stack, index

    def read(self, box: Box) -> np.ndarray:
        return np.asarray(self.stack[(self.index, *slices(box))])


def _read_like(source: Source, target: Source) -> Source:
    """Give a layer that was drawn over the source its axes and, where that is shown padded, its true sizes."""
    series = series_of(source)
    if target.axes is None and target.grid().ndim == source.grid().ndim:
        target = replace(target, axes=series.axes[: source.grid().ndim])
    if isinstance(source.data, list) and not isinstance(target.data, list):
        shape = target.data.shape
        if (shape[0], *shape[-2:]) == (len(series), *series.shapes.max(0)):
            corners = [_Corner(target.data, index, series[index].shape) for index in range(len(series))]
            return replace(target, levels=(corners,))
    return target


def _moved_points(source: Source, fit: SectionFit, target: Source) -> Result:
    series, grid = series_of(source), target.grid()
    along, plane = series.axes.index(series.along), [series.axes.index(letter) for letter in "YX"]
    if grid.ndim != source.grid().ndim:
        raise PamregError(
            f"The points of {target.name} have {grid.ndim} coordinates, but the stack has {source.grid().ndim} axes."
        )

    def mapped(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
        return points @ matrix[:-1, :-1].T + matrix[:-1, -1]

    indices = np.rint(mapped(grid.onto(source.grid()), target.data)[:, along]).astype(int)
    moved, warps = target.data.astype(float), fit.warps(series.shapes)
    for index in np.unique(indices):
        pixels = mapped(grid.onto(source.grid(fit.checked(index))), target.data[indices == index])
        pixels[:, plane] = warps[index].to_reference(pixels[:, plane])
        moved[indices == index] = mapped(source.grid(fit.reference).onto(grid), pixels)
    return Result(target, fit, Stack(moved, ""), grid)


def side_views_of(result: Result, across: str, share: float, progress: Progress) -> list[np.ndarray]:
    """Cut through a result and its source, each at a level that is quick to read."""
    assert isinstance(result.fit, SectionFit)
    aligned = zip(*(as_series(level, result.stack.axes).sections for level in result.levels), strict=True)
    canvas = Canvas(result.fit.origin(result.source.stack), as_series(result.stack)[0].shape)
    zoom = WIDEST / 2 / max(canvas.shape)
    sections = [
        Slice(level_for(before, zoom)[0], level_for(list(after), zoom)[0], before[0].shape)
        for before, after in zip(Pyramids.of(result.source).in_order_of(result.fit), aligned, strict=True)
    ]
    return side_views(sections, canvas, across, share, progress)
