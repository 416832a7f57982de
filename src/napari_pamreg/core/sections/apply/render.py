"""Resampling sections onto a canvas: once, through the composed transform, and a tile at a time."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.arrays import Output, cast
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.sections.series import Section, Series
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.core.values import stored

TILE = 1024
MARGIN = 3  # source pixels that cubic interpolation reaches
WIDEST_WINDOW = 3  # tiles; a tile that shows more of its section is drawn in halves
ALIASING = 1.3  # a section that shrinks more is blurred first
BLUR = 0.4  # σ in output pixels that leaves it as sharp as the others
# Whole numbers need no more than plain rounding if they span many levels, and few pixels undershoot.
MANY_LEVELS, FEW_PIXELS = 32, 0.001
MAX_CANVAS_SIDE = 2_000_000
MAX_BYTES_IN_MEMORY = 64 << 30


class Canvas(NamedTuple):
    """The rectangle of the reference's pixel grid that the output covers."""

    origin: tuple[int, int]  # the reference's (y, x) at output pixel (0, 0)
    shape: tuple[int, int]


def enclosing(warps: Sequence[Warp], shapes: np.ndarray) -> Canvas:
    """Return the smallest canvas that crops none of the sections."""
    bounds = np.array([warp.bounds(shape) for warp, shape in zip(warps, shapes, strict=True)])
    low, high = np.rint(bounds[:, 0].min(0)), np.rint(bounds[:, 1].max(0))
    if not (high - low < MAX_CANVAS_SIDE).all():
        raise PamregError(f"The fit is degenerate: it spreads the sections over {MAX_CANVAS_SIDE:,} pixels.")
    (top, left), (height, width) = low.astype(int).tolist(), (high - low + 1).astype(int).tolist()
    return Canvas((top, left), (height, width))


def render(
    series: Series,
    warps: Sequence[Warp],
    canvas: Canvas,
    labels: bool,
    out: Output | None = None,
    progress: Progress | None = None,
) -> Output:
    """Draw each section through its warp, into `out` or a new array."""
    series.check_channels()
    out = _checked_output(out, series.output_shape(canvas.shape), series.dtype)
    rows, columns = ([slice(at, min(at + TILE, n)) for at in range(0, n, TILE)] for n in canvas.shape)
    tiles = list(itertools.product(range(len(series)), rows, columns))
    for index, down, across in tracked(tiles, progress, "Resampling sections"):
        section = series[index]
        if down.start == across.start == 0:
            fill = np.zeros(section.channels, section.data.dtype) if labels else background(section)
        y, x = np.r_[down] + canvas.origin[0], np.r_[across] + canvas.origin[1]
        series.write(out, index, down, across, draw_tile(section, warps[index], y, x, fill, labels))
    return out


def background(section: Section) -> np.ndarray:
    """Return each channel's median along the middle of the top and bottom edges, and of the sides."""
    height, width = section.shape
    rows, columns = (slice(max(0, n // 2 - TILE), n // 2 + TILE) for n in (height, width))
    if max(height, width) <= 2 * TILE:  # one read, since a lazy image may be decoded whole for each
        image = section.read(rows, columns)
        edges = [image[0], image[-1], image[:, 0], image[:, -1]]
    else:
        edges = [section.read(slice(y, y + 1), columns)[0] for y in (0, height - 1)]
        edges += [section.read(rows, slice(x, x + 1))[:, 0] for x in (0, width - 1)]
    border = np.ma.masked_invalid(np.concatenate(edges).astype(float))
    return cast(np.ma.median(border, axis=0).filled(0), section.data.dtype)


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


def draw_tile(section: Section, warp: Warp, y: np.ndarray, x: np.ndarray, fill: np.ndarray, labels: bool) -> np.ndarray:
    """Return the (Y, X, channels) pixels that the section shows at reference rows y and columns x."""
    shrink = 1 / np.sqrt(abs(np.linalg.det(warp.matrix / warp.matrix[2, 2])))
    blur = BLUR * np.sqrt(shrink**2 - 1) if shrink > ALIASING and not labels else 0
    tile = np.broadcast_to(fill, (len(y), len(x), len(fill)))
    for places, shown in warp.grid_by_piece(y, x):
        nearest = labels or (warp.is_whole and np.array_equal(places[0], np.rint(places[0])))
        drawn = _sampled(section, np.moveaxis(places, -1, 0), fill, nearest, blur)
        tile = drawn if np.all(shown) else np.where(np.expand_dims(shown, -1), drawn, tile)
    return tile


def _sampled(section: Section, grid: np.ndarray, fill: np.ndarray, nearest: bool, blur: float) -> np.ndarray:
    """Return the section's pixels at (2, Y, X) coordinates, reading only the window that they cover."""
    margin = MARGIN + 3 * blur
    low = (grid.min((1, 2)) - margin).clip(0, section.shape).astype(int)
    high = (grid.max((1, 2)) + margin + 1).clip(0, section.shape).astype(int)
    if (low >= high).any():
        return np.broadcast_to(fill, (*grid.shape[1:], len(fill)))
    if (high - low).max() > WIDEST_WINDOW * TILE and max(grid.shape[1:]) > 1:
        axis = int(np.argmax(grid.shape[1:]))
        halves = np.array_split(grid, 2, axis + 1)
        return np.concatenate([_sampled(section, half, fill, nearest, blur) for half in halves], axis)

    window = section.read(slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1])))
    grid = (grid - low[:, None, None]).astype(np.float32, order="C")
    height, width = window.shape[:2]
    outside = (grid[0] < -0.5) | (grid[0] >= height - 0.5) | (grid[1] < -0.5) | (grid[1] >= width - 0.5)
    if nearest:
        rows, columns = (
            (places.clip(0, size - 1) + 0.5).astype(np.intp) for places, size in zip(grid, (height, width), strict=True)
        )
        tile = window.reshape(height * width, -1).take(rows * width + columns, axis=0)
    else:
        tile = np.stack([_interpolate(window[..., c], grid, blur) for c in range(section.channels)], -1)
    tile[np.nonzero(outside)] = fill
    return tile


def _interpolate(plane: np.ndarray, grid: np.ndarray, blur: float) -> np.ndarray:
    """Interpolate cubically, within the plane's own range, and so that counts keep their total."""
    plane = np.ascontiguousarray(plane)
    finite = plane[np.isfinite(plane)] if plane.dtype.kind == "f" else plane
    low, high = (finite.min().item(), finite.max().item()) if finite.size else (0, 0)

    def cubic(values: np.ndarray) -> np.ndarray:
        smooth = cv2.GaussianBlur(values, (0, 0), blur) if blur else values
        return cv2.remap(smooth, grid[1], grid[0], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    # OpenCV rounds these types itself, which is quicker. A picture that is mostly at its minimum holds counts.
    if plane.dtype in (np.uint8, np.uint16, np.int16) and high - low >= MANY_LEVELS and _few(plane[::4, ::4] == low):
        rounded = cubic(plane)
        if _few(rounded <= low):
            return rounded.clip(low, high, out=rounded)
    return stored(cubic(plane.astype(np.result_type(plane.dtype, np.float32), copy=False)), plane.dtype, low, high)


def _few(flags: np.ndarray) -> bool:
    return bool(np.count_nonzero(flags) <= FEW_PIXELS * flags.size)
