"""Arrays that stay on disk, and hand over only the box that is asked for."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_pamreg.core.arrays import Array

Box = tuple[range, ...]
"""The indices wanted along every axis: ascending, and none empty."""


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(indices[0], indices[-1] + 1, indices.step) for indices in box)


def extent(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


class LazyArray:
    """Index it with integers and slices to get a NumPy array. `np.asarray` loads all of it."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype).newbyteorder("=")
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def read(self, box: Box) -> np.ndarray:
        raise NotImplementedError

    def write(self, box: Box, values: np.ndarray) -> None:
        """The values may be the caller's own, so copy what is to be kept."""
        raise TypeError("This array is read-only.")

    def __getitem__(self, key: Any) -> np.ndarray:
        box, finish = self._locate(key)
        values = self.read(box) if all(box) else np.empty(extent(box), self.dtype)
        return values.astype(self.dtype, copy=False)[finish]

    def __setitem__(self, key: Any, value: Any) -> None:
        box, finish = self._locate(key)
        if np.shape(value) == extent(box) and 0 not in finish:
            values = np.asarray(value, self.dtype)[finish]
        else:
            values = np.empty(extent(box), self.dtype)
            values[finish] = value
        if all(box):
            self.write(box, values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<lazy array of shape {self.shape} and dtype {self.dtype}>"

    def _locate(self, key: Any) -> tuple[Box, tuple[Any, ...]]:
        """Split an index into the box to fetch, and the index that drops or reverses axes of that box."""
        keys = list(key) if isinstance(key, tuple) else [key]
        gap = next((at for at, part in enumerate(keys) if part is ...), len(keys))
        keys[gap : gap + 1] = [slice(None)] * (self.ndim - len(keys) + (gap < len(keys)))
        if len(keys) > self.ndim:
            raise IndexError(f"Too many indices for an array of shape {self.shape}.")
        box: list[range] = []
        finish: list[int | slice] = []
        for part, size in zip(keys, self.shape, strict=True):
            chosen = range(size)[part]
            if isinstance(chosen, range):
                direction = 1 if chosen.step > 0 else -1
                box.append(chosen[::direction])
                finish.append(slice(None, None, direction))
            else:
                box.append(range(chosen, chosen + 1))
                finish.append(0)
        return tuple(box), tuple(finish)


class Mapped(LazyArray):
    """Each value of the source through a function. One that returns colours adds a last axis."""

    def __init__(self, source: Array, function: Callable[[np.ndarray], np.ndarray]) -> None:
        sample = function(np.zeros(1, source.dtype))
        super().__init__((*source.shape, *sample.shape[1:]), sample.dtype)
        self.source, self.function = source, function

    def read(self, box: Box) -> np.ndarray:
        count = len(self.source.shape)
        return self.function(self.source[slices(box[:count])])[(slice(None),) * count + slices(box[count:])]


class Transposed(LazyArray):
    """The source with its axes in another order, as `np.transpose` gives it. Writes go through."""

    def __init__(self, source: Any, order: Sequence[int]) -> None:
        super().__init__([source.shape[axis] for axis in order], source.dtype)
        self.source, self.order, self.inverse = source, tuple(order), tuple(np.argsort(order))

    def read(self, box: Box) -> np.ndarray:
        return np.asarray(self.source[self._in_source(box)]).transpose(self.order)

    def write(self, box: Box, values: np.ndarray) -> None:
        self.source[self._in_source(box)] = values.transpose(self.inverse)

    def _in_source(self, box: Box) -> tuple[slice, ...]:
        return slices(tuple(box[axis] for axis in self.inverse))


def transposed(source: Any, order: Sequence[int]) -> Any:
    if list(order) == sorted(order):
        return source
    return source.transpose(order) if isinstance(source, np.ndarray) else Transposed(source, order)


def reversed_axes(source: Array) -> Array:
    """Return the view in which an array stored column by column has its own shape."""
    return transposed(source, range(len(source.shape))[::-1])


class Stacked(LazyArray):
    """Arrays of one shape along new leading axes, which they fill in C order."""

    def __init__(self, parts: Sequence[Array], leading: Sequence[int]) -> None:
        super().__init__((*leading, *parts[0].shape), parts[0].dtype)
        self.parts, self.leading = parts, tuple(leading)

    def read(self, box: Box) -> np.ndarray:
        outer, inner = box[: len(self.leading)], box[len(self.leading) :]
        values = np.empty((math.prod(extent(outer)), *extent(inner)), self.dtype)
        for at, index in enumerate(itertools.product(*outer)):
            values[at] = self.parts[int(np.ravel_multi_index(index, self.leading))][slices(inner)]
        return values.reshape(extent(box))


class Part(LazyArray):
    """The source at an index of integers and ascending slices, which is read only when this is."""

    def __init__(self, source: Array, key: Sequence[int | slice]) -> None:
        keys = itertools.zip_longest(source.shape, key, fillvalue=slice(None))
        self.source, self.chosen = source, [range(size)[part] for size, part in keys]  # type: ignore[arg-type]
        super().__init__([len(part) for part in self.chosen if isinstance(part, range)], source.dtype)

    def read(self, box: Box) -> np.ndarray:
        cuts = iter(slices(box))
        key = (slices((part[next(cuts)],))[0] if isinstance(part, range) else part for part in self.chosen)
        return np.asarray(self.source[tuple(key)])
