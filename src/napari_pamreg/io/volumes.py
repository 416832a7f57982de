"""Volumes with A after Y or X are corrected in strips of scan lines, but most formats store them plane by plane.

A strip then touches the whole file. `ReadAhead` and `staged` keep a file from being gone through once a strip.
"""

import math
from pathlib import Path

import numpy as np

from napari_pamreg.core.arrays import Array, Output
from napari_pamreg.core.lazy import Box, LazyArray, extent, slices, transposed
from napari_pamreg.io.flat import FlatOutput
from napari_pamreg.io.limits import byte_count

BLOCK = 2**29  # bytes that are read ahead
SHALLOWEST = 16  # planes; fewer are channels or a batch of frames


class ReadAhead(LazyArray):
    """When a thin strip through many planes is asked for, read the strips after it too."""

    def __init__(self, source: Array, axes: str) -> None:
        super().__init__(source.shape, source.dtype)
        self.source, self.plane = source, (axes.index("Y"), axes.index("X"))
        self._held: tuple[Box, np.ndarray] | None = None

    def read(self, box: Box) -> np.ndarray:
        held = self._held
        if held is None or not all(r[0] in h and r[-1] in h for r, h in zip(box, held[0], strict=True)):
            held = self._held = None
            if (wide := self._widened(box)) is None:
                return np.asarray(self.source[slices(box)])
            held = self._held = wide, np.asarray(self.source[slices(wide)])
        inside = (range(r.start - h.start, r.stop - h.start, r.step) for r, h in zip(box, held[0], strict=True))
        return held[1][slices(tuple(inside))].copy()

    def _widened(self, box: Box) -> Box | None:
        thin = [axis for axis in self.plane if len(box[axis]) < self.shape[axis]]
        planes = math.prod(len(indices) for axis, indices in enumerate(box) if axis not in self.plane)
        if len(thin) != 1 or planes < SHALLOWEST or any(indices.step > 1 for indices in box):
            return None
        axis, strip = thin[0], box[thin[0]]
        width = max(len(strip), BLOCK * len(strip) // byte_count(extent(box), self.dtype))
        return (*box[:axis], range(strip.start, min(strip.start + width, self.shape[axis])), *box[axis + 1 :])


def staged(path: Path, like: Array, axes: str) -> Output:
    """Return a scratch file to fill, from which an output is then made. Any A-lines lie whole, to suit strips."""
    order = sorted(range(len(axes)), key=lambda axis: "YXA".find(axes[axis]) if "A" in axes else 0)
    stage = FlatOutput.created(path, [like.shape[axis] for axis in order], like.dtype)
    return transposed(stage, np.argsort(order).tolist())
