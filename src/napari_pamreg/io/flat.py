"""Arrays stored as one run of samples in C order.

They are read and written with plain file calls, not through a memory map: mapped pages count as resident
memory, a mapped file cannot be replaced on Windows, and a full disk kills the process that writes to one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from napari_pamreg.core.lazy import Box, LazyArray, extent
from napari_pamreg.io.limits import byte_count, check_length, check_size, decoding

LONGEST_RUN = 2**24  # samples
SEEK_COST = 2**13  # a seek takes about as long as copying this many samples


class Runs:
    """The cheapest cover of a box by runs of consecutive samples, all of one length."""

    def __init__(self, box: Box, shape: Sequence[int]) -> None:
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        counts = extent(box)
        steps = [indices.step * stride for indices, stride in zip(box, strides, strict=True)]
        reach = [(count - 1) * step for count, step in zip(counts, steps, strict=True)]
        depth = min(
            (depth for depth in range(len(box) + 1) if sum(reach[depth:]) < LONGEST_RUN),
            key=lambda depth: math.prod(counts[:depth]) * (sum(reach[depth:]) + SEEK_COST),
        )
        self.first = sum(indices.start * stride for indices, stride in zip(box, strides, strict=True))
        self.length = sum(reach[depth:]) + 1
        self.has_gaps = self.length > math.prod(counts[depth:])
        self._outer, self._inner = (counts[:depth], steps[:depth]), (counts[depth:], steps[depth:])

    def __iter__(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Return each run's index into the box, and its first sample."""
        counts, steps = self._outer
        starts = np.tensordot(np.array(steps, np.int64), np.indices(counts, np.int64), 1) + self.first
        return zip(itertools.product(*map(range, counts)), starts.ravel().tolist(), strict=True)

    def wanted(self, run: np.ndarray) -> np.ndarray:
        """Return a view of the samples of a run that lie in the box."""
        counts, steps = self._inner
        return np.ndarray(counts, run.dtype, run.data, strides=[step * run.itemsize for step in steps])


class FlatFile(LazyArray):
    """Uncompressed samples at an offset in a file, which is open only during each access."""

    def __init__(self, path: Path, shape: Sequence[int], dtype: DTypeLike, offset: int = 0) -> None:
        super().__init__(shape, dtype)
        check_size(path, shape, dtype)
        check_length(path, offset + self.nbytes)
        self.path, self.stored, self.offset = path.absolute(), np.dtype(dtype), offset

    def read(self, box: Box) -> np.ndarray:
        runs, values = Runs(box, self.shape), np.empty(extent(box), self.dtype)
        run = np.empty(runs.length, self.stored)
        wanted = runs.wanted(run)
        with decoding(self.path), self.path.open("rb") as file:
            for index, start in runs:
                file.seek(self.offset + start * run.itemsize)
                if file.readinto(run.data) < run.nbytes:
                    raise EOFError("it has shrunk since it was opened")
                values[index] = wanted
        return values


class FlatOutput(FlatFile):
    """The same, in a file that was made to be filled."""

    @classmethod
    def created(cls, path: Path, shape: Sequence[int], dtype: DTypeLike) -> Self:
        """Return a new file of zeros, with no header."""
        with path.open("wb") as file:
            file.truncate(byte_count(shape, dtype))
        return cls(path, shape, dtype)

    def write(self, box: Box, values: np.ndarray) -> None:
        runs = Runs(box, self.shape)
        run = np.empty(runs.length, self.stored)
        wanted = runs.wanted(run)
        with self.path.open("r+b") as file:
            for index, start in runs:
                position = file.seek(self.offset + start * run.itemsize)
                if runs.has_gaps:
                    file.readinto(run.data)
                    file.seek(position)
                wanted[...] = values[index]
                file.write(run.data)
