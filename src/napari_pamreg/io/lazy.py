"""Lazy arrays that are tied to a file, and copying one piece by piece."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import DTypeLike

from napari_pamreg.core.arrays import Array, Output
from napari_pamreg.core.lazy import Box, LazyArray, Stacked, extent, slices
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.io.limits import byte_count, check_size, decoding
from napari_pamreg.io.recent import recent

PIECE = 2**26  # bytes copied at a time
BLOCK = 1024  # pixels across: a chunk of OME-Zarr, or four tiles of a TIFF and one of its next level
THREADS = min(8, os.cpu_count() or 1)  # that decode or compress pieces at once; more only wait for the disk


def pieces(
    source: Array, progress: Progress | None = None, grain: Sequence[int] = ()
) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """Yield each piece's index and values, in C order. Along each axis, a piece is a multiple of the `grain` long."""
    shape = source.shape
    sizes = list(map(min, grain or [1] * len(shape), shape))
    for axis in reversed(range(len(shape))):
        sizes[axis] *= max(1, PIECE // byte_count(sizes, source.dtype))
        if sizes[axis] < shape[axis]:
            break
        sizes[axis] = shape[axis]
    cuts = ([slice(at, at + size) for at in range(0, n, size)] for n, size in zip(shape, sizes, strict=True))
    for piece in tracked(list(itertools.product(*cuts)), progress, "Writing"):
        yield piece, np.asarray(source[piece])


def copy(source: Array, target: Output, progress: Progress | None = None, axes: str = "") -> None:
    """Given the axes, it goes in whole blocks of the plane, which a tiled target compresses at once."""
    grain = [BLOCK if letter in "YX" and "A" not in axes else 1 for letter in axes]
    for piece, values in pieces(source, progress, grain):
        target[piece] = values


class Guarded(LazyArray):
    """A library's own lazy array, read in native byte order and with errors that name the file."""

    def __init__(self, path: Path, source: Array, dtype: DTypeLike | None = None) -> None:
        super().__init__(source.shape, source.dtype if dtype is None else dtype)
        check_size(path, self.shape, self.dtype)
        chunk = getattr(source, "chunksize", getattr(source, "chunks", None))  # dask's word, then zarr's and HDF5's
        check_size(path, chunk or (), self.dtype, whole=True)
        self.path, self.source = path, source

    def read(self, box: Box) -> np.ndarray:
        with decoding(self.path):
            return np.asarray(self.source[slices(box)])


class Decoded(LazyArray):
    """An image that can only be decoded whole."""

    def __init__(self, path: Path, shape: Sequence[int], dtype: DTypeLike, decode: Callable[[], np.ndarray]) -> None:
        super().__init__(shape, dtype)
        check_size(path, shape, dtype, whole=True)
        self.path, self.decode = path, decode

    def read(self, box: Box) -> np.ndarray:
        with decoding(self.path):
            return recent.get(self, None, self.decode).reshape(self.shape)[slices(box)].copy()


def by_plane(
    path: Path, shape: Sequence[int], dtype: DTypeLike, leading: int, decode: Callable[[tuple[int, ...]], np.ndarray]
) -> LazyArray:
    """Return an image of which a library decodes whole planes, one at a time, given their index on the leading axes."""
    check_size(path, shape, dtype)
    lock = Lock()

    def plane(index: tuple[int, ...]) -> np.ndarray:
        with lock:
            return decode(index)

    planes = [Decoded(path, shape[leading:], dtype, partial(plane, index)) for index in np.ndindex(*shape[:leading])]
    return Stacked(planes, shape[:leading]) if leading else planes[0]


class Pieced(LazyArray):
    """An image on a grid of pieces, such as tiles or planes. Only those that an index touches are fetched.

    `fetch` gets a slice an axis, all within one piece, and returns those values. It may leave out axes of length 1.
    It is called from several threads at once only if it is `thread_safe`.
    """

    def __init__(
        self,
        path: Path,
        shape: Sequence[int],
        dtype: DTypeLike,
        piece: Sequence[int],
        fetch: Callable[[tuple[slice, ...]], np.ndarray],
        *,
        thread_safe: bool = False,
    ) -> None:
        super().__init__(shape, dtype)
        check_size(path, shape, dtype)
        check_size(path, piece, dtype, whole=True)
        self.path, self.piece, self.fetch = path, piece, fetch
        self.lock = None if thread_safe else Lock()

    def read(self, box: Box) -> np.ndarray:
        values = np.empty(extent(box), self.dtype)

        def fill(cuts: tuple[slice, ...]) -> None:
            wanted = [indices[cut] for indices, cut in zip(box, cuts, strict=True)]
            dense = self.fetch(tuple(slice(indices[0], indices[-1] + 1) for indices in wanted))
            dense = dense.reshape([indices[-1] + 1 - indices[0] for indices in wanted])
            values[cuts] = dense[tuple(slice(None, None, indices.step) for indices in wanted)]

        pieces = list(itertools.product(*map(_cuts, box, self.piece)))
        with decoding(self.path), self.lock or nullcontext(), ThreadPoolExecutor(THREADS) as pool:
            list((map if self.lock or len(pieces) == 1 else pool.map)(fill, pieces))
        return values


def _cuts(indices: range, size: int) -> list[slice]:
    """Cut the indices wherever they pass from one piece into another."""
    starts = np.flatnonzero(np.diff(np.arange(indices.start, indices.stop, indices.step) // size)) + 1
    return [slice(*ends) for ends in itertools.pairwise([0, *starts.tolist(), len(indices)])]
