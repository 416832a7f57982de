"""Resampling sections onto a canvas: once, through the composed transform, and a tile at a time."""

import itertools
import math
import statistics
from collections.abc import Sequence
from contextlib import closing
from functools import cache

import numpy as np

from napari_pamreg.core.arrays import Output, cast
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.sections.apply.tile import draw_tile
from napari_pamreg.core.sections.canvas import Canvas
from napari_pamreg.core.sections.series import Section, Series
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.core.threads import side_by_side

TILE = 1024
MAX_BYTES_IN_MEMORY = 64 << 30


def render(
    series: Series,
    warps: Sequence[Warp],
    canvas: Canvas,
    labels: bool | None,
    out: Output | None = None,
    progress: Progress | None = None,
) -> Output:
    """Draw each section through its warp, into `out` or a new array.

    With `labels` None, it may hold labels: it gains no new values, but keeps its own background.
    """
    series.check_channels()
    out = _checked_output(out, series.output_shape(canvas.shape), series.dtype)
    rows, columns = ([slice(at, min(at + TILE, n)) for at in range(0, n, TILE)] for n in canvas.shape)
    tiles = list(itertools.product(range(len(series)), rows, columns))
    fill = cache(lambda index: background(series[index], labels))

    def draw(tile: tuple[int, slice, slice]) -> np.ndarray:
        index, down, across = tile
        y, x = np.r_[down] + canvas.origin[0], np.r_[across] + canvas.origin[1]
        return draw_tile(series[index], warps[index], y, x, fill(index), labels is not False)

    with closing(side_by_side(draw, tiles)) as drawn:
        for index, down, across in tracked(tiles, progress, "Resampling sections"):
            series.write(out, index, down, across, next(drawn))
    return out


def background(section: Section, labels: bool | None = False) -> np.ndarray:
    """Return each channel's median along the middle of the four edges, or 0 for what surely is labels."""
    if labels:
        return np.zeros(section.channels, section.data.dtype)
    height, width = section.shape
    rows, columns = (slice(max(0, n // 2 - TILE), n // 2 + TILE) for n in (height, width))
    if max(height, width) <= 2 * TILE:  # one read, since a lazy image may be decoded whole for each
        image = section.read(rows, columns)
        edges = [image[0], image[-1], image[:, 0], image[:, -1]]
    else:
        edges = [section.read(slice(y, y + 1), columns)[0] for y in (0, height - 1)]
        edges += [section.read(rows, slice(x, x + 1))[:, 0] for x in (0, width - 1)]
    finite = [channel[np.isfinite(channel)] for channel in np.concatenate(edges, dtype=float).T]
    median = np.median if labels is False else statistics.median_low  # which is one of the values
    return cast(np.array([median(each) if len(each) else 0.0 for each in finite]), section.data.dtype)


def _checked_output(out: Output | None, shape: tuple[int, ...], dtype: np.dtype) -> Output:
    if out is not None:
        if tuple(out.shape) != shape:
            raise PamregError(f"out has shape {tuple(out.shape)}, but the result has shape {shape}.")
        return out
    size = math.prod(shape) * dtype.itemsize
    problem = f"The result of shape {shape} takes {size / 2**30:,.0f} GB"
    if size > MAX_BYTES_IN_MEMORY:
        raise PamregError(f"{problem}, but the limit in memory is 64 GB. Pass an array on disk as out.")
    try:
        return np.empty(shape, dtype)
    except MemoryError:
        raise PamregError(f"{problem}, more than is free. Pass an array on disk as out.") from None
