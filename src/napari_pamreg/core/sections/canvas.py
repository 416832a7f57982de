"""The rectangle on which aligned sections are drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.transforms import corners, move
from napari_pamreg.core.sections.warps import Warp

MAX_CANVAS_SIDE = 2_000_000
OUTWARDS = np.array([[-1], [1]])  # for the least and the greatest (y, x)


class Canvas(NamedTuple):
    """The rectangle of the reference's pixel grid that the output covers."""

    origin: tuple[int, int]  # the reference's (y, x) at output pixel (0, 0)
    shape: tuple[int, int]


def enclosing(warps: Sequence[Warp], shapes: np.ndarray) -> Canvas:
    """Return the smallest canvas that crops none of the sections."""
    low, high = np.rint(_bounds(warps, shapes))
    if not (high - low < MAX_CANVAS_SIDE).all():
        raise PamregError(f"The fit is degenerate: it spreads the sections over {MAX_CANVAS_SIDE:,} pixels.")
    (top, left), (height, width) = low.astype(int).tolist(), (high - low + 1).astype(int).tolist()
    return Canvas((top, left), (height, width))


def _bounds(warps: Sequence[Warp], shapes: np.ndarray) -> np.ndarray:
    """Return the `bounds` of all the sections together. Only those that may reach furthest are looked at closely."""
    placed = move(np.array([warp.matrix for warp in warps]), corners(shapes))
    limits = np.stack([placed.min(1), placed.max(1)], 1) * OUTWARDS
    slack = [np.inf if warp.pieces else warp.field.largest if warp.field else 0 for warp in warps]
    limits += np.reshape(slack, (-1, 1, 1))
    reach = warps[0].bounds(shapes[0]) * OUTWARDS
    while (gains := limits - reach).max() > 0:
        index = int(gains.max((1, 2)).argmax())
        reach, limits[index] = np.maximum(reach, warps[index].bounds(shapes[index]) * OUTWARDS), -np.inf
    return reach * OUTWARDS
