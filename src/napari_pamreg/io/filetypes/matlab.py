"""MATLAB files, v5 and v7.3, with each array in the shape that MATLAB shows."""

from pathlib import Path

import h5py
import numpy as np
from scipy.io import loadmat, whosmat

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.lazy import reversed_axes
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes import hdf5
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.lazy import Guarded
from napari_pamreg.io.limits import check_size
from napari_pamreg.io.variables import choose

NUMERIC = {
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def read(path: Path, layout: Layout, as_stored: bool) -> Stack:
    data = (_version_7_3 if h5py.is_hdf5(path) else _version_5)(path, layout.variable)
    count = len(data.shape)
    return Stack(data, {2: "YX", 3: "YXZ"}.get(count, "Q" * count), guessed=count > 2)


def _version_7_3(path: Path, variable: str | None) -> Array:
    found = {
        name: item
        for name, item in hdf5.datasets(path).items()
        if np.bytes_(item.attrs.get("MATLAB_class", b"double")).decode() in NUMERIC
    }
    name = choose(path, {name: item.shape[::-1] for name, item in found.items()}, variable)
    return reversed_axes(Guarded(path, found[name]))


def _version_5(path: Path, variable: str | None) -> Array:
    """Load one variable, or one field of a struct as `scan/image`. This version cannot be read in pieces."""
    shapes: dict[str, tuple[int, ...]] = {}
    fields: dict[str, np.ndarray] = {}
    for name, shape, kind in whosmat(path, appendmat=False):
        if kind in NUMERIC:
            shapes[name] = shape
        elif kind == "struct" and shape == (1, 1):
            fields |= _fields(name, _load(path, name))
    name = choose(path, shapes | {name: field.shape for name, field in fields.items()}, variable)
    if name in fields:
        return fields[name]
    check_size(path, shapes[name], np.uint8, whole=True)
    return _load(path, name)


def _load(path: Path, name: str) -> np.ndarray:
    return loadmat(path, appendmat=False, variable_names=[name])[name]


def _fields(name: str, value: object) -> dict[str, np.ndarray]:
    if not isinstance(value, np.ndarray):
        return {}
    if value.dtype.names and value.size == 1:
        nested = (_fields(f"{name}/{field}", value[field].item()) for field in value.dtype.names)
        return {key: array for fields in nested for key, array in fields.items()}
    return {name: value} if value.dtype.kind in "buif" else {}
