"""Reduced copies of a large plane, by which viewers draw it quickly."""

import itertools
from collections.abc import Callable
from typing import Any

from napari_pamreg.core.arrays import Array, Output
from napari_pamreg.core.progress import Progress, tracked

LARGE = 4096  # pixels along the longer side from which a file gets a pyramid: about a screen's width
SMALL = 1024  # pixels along the longer side of the last level, at most: a viewer loads that one whole


def level_shapes(shape: tuple[int, ...], axes: str, count: int = 1, large: int = LARGE) -> list[tuple[int, ...]]:
    """Return the shape and its halvings: `count` levels, or more if a side of the plane is `large`."""
    shapes = [shape]

    def side() -> int:
        return max(shapes[-1][axes.index(letter)] for letter in "YX")

    last = SMALL if side() >= large else large
    while side() > 1 and (len(shapes) < count or side() > last):
        shapes.append(tuple(-(-n // 2) if letter in "YX" else n for letter, n in zip(axes, shapes[-1], strict=True)))
    return shapes


def pyramid(
    data: Array,
    axes: str,
    empty: Callable[[tuple[int, ...]], Output],
    *,
    count: int = 1,
    large: int = LARGE,
    progress: Progress | None = None,
) -> list[Any]:
    """Return the data and the halvings of `level_shapes`.

    `empty` makes the array for a level, given its shape. Every second pixel is kept, which suits labels too.
    """
    levels = [data]
    for shape in level_shapes(data.shape, axes, count, large)[1:]:
        levels.append(_halved(levels[-1], axes, empty(shape), progress))
    return levels


def _halved(data: Array, axes: str, half: Output, progress: Progress | None) -> Output:
    strides = [2 if letter in "YX" else 1 for letter in axes]
    sizes = [SMALL if letter in "YXS" else 1 for letter in axes]
    cuts = ([slice(at, at + size) for at in range(0, n, size)] for n, size in zip(half.shape, sizes, strict=True))
    for box in tracked(list(itertools.product(*cuts)), progress, "Building the pyramid"):
        half[box] = data[tuple(slice(b.start * k, b.stop * k, k) for b, k in zip(box, strides, strict=True))]
    return half
