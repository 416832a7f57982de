"""What the core asks of an array, and how floats are converted to its dtype."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Item


class Array(Protocol):
    """A NumPy, dask, zarr or HDF5 array. The core reads it with integers and slices, a piece at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class Output(Array, Protocol):
    """An array that the core fills with integers and slices, a piece at a time."""

    def __setitem__(self, key: Any, value: Any, /) -> None: ...


def as_image(data: Any, name: str = "The image") -> Array:
    """Return the data as an array of real numbers with two or more axes, without loading a lazy one."""
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise PamregError(f"{name} is a path, not an array. Pass read(path).")
    if not isinstance(getattr(data, "dtype", None), np.dtype):
        try:
            data = np.asarray(data)
        except ValueError:
            raise PamregError(f"{name} is not one array: its parts differ in size.") from None
    if data.dtype.kind not in "buif":
        raise PamregError(f"{name} holds {data.dtype} values, but real numbers are needed.")
    if len(data.shape) < 2 or 0 in data.shape:
        raise PamregError(f"{name} has shape {tuple(data.shape)}, but two or more axes, none empty, are needed.")
    return data


def cast(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Convert floats to the dtype. Integers are rounded and clipped, so that overshoot never wraps round."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind in "iu":
        limits, top = np.iinfo(dtype.name), values.dtype.type(np.iinfo(dtype.name).max)
        if int(top) > limits.max:  # a wide integer's maximum rounds up as a float
            top = np.nextafter(top, values.dtype.type(0))
        values = np.rint(values).clip(limits.min, top)
    return values.astype(dtype, copy=False)


def spread_sample(items: Sequence[Item], count: int) -> list[Item]:
    """Return up to `count` items, evenly spread from the first to the last."""
    return [items[k] for k in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]
