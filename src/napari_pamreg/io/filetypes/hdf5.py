"""HDF5, with axes from its dimension labels and spacing from Fiji's `element_size_um`."""

from dataclasses import replace
from pathlib import Path

import h5py

from napari_pamreg.core.stack import Stack, unnamed
from napari_pamreg.io.lazy import Guarded
from napari_pamreg.io.request import Request
from napari_pamreg.io.units import micrometres
from napari_pamreg.io.variables import check_real, choose, is_complex

CHUNK_CACHE = 2**28  # bytes; chunks often span many frames, and would be decompressed again for each
LETTERS = {"time": "T", "channel": "C", "depth": "Z"}


def datasets(path: Path, request: Request) -> dict[str, h5py.Dataset]:
    """Return the arrays of numbers by name, complex ones too."""
    file, names = request.keep_open(h5py.File(path, "r", rdcc_nbytes=CHUNK_CACHE)), list[str]()
    file.visit(names.append)
    items = ((name, file[name]) for name in names)
    return {
        name: item
        for name, item in items
        if isinstance(item, h5py.Dataset) and item.shape and (item.dtype.kind in "buif" or is_complex(item.dtype))
    }


def read(path: Path, request: Request) -> Stack:
    found = datasets(path, request)
    name = choose(path, {name: item.shape for name, item in found.items()}, request.layout.variable)
    check_real(path, name, (dataset := found[name]).dtype)
    stack = unnamed(Guarded(path, dataset))
    labels = [LETTERS.get(axis.label.lower(), axis.label.upper()) for axis in dataset.dims]
    if {"Y", "X"} <= set(labels):
        stack = stack.renamed("".join(label if len(label) == 1 else "Q" for label in labels))
    steps = dict(zip("XYZ", ((step, "um") for step in dataset.attrs.get("element_size_um", [])[::-1]), strict=False))
    if stack.axes == "QYX" and "Z" in steps:
        stack = stack.renamed("ZYX")
    return replace(stack, spacing=micrometres(steps, stack.axes))
