"""NumPy's format. It has no field for metadata, so ours follows the array, where `np.load` ignores it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import reversed_axes
from napari_pamreg.core.stack import Stack, unnamed
from napari_pamreg.io.flat import FlatFile, FlatOutput
from napari_pamreg.io.limits import MAX_TEXT, byte_count
from napari_pamreg.io.request import Request

MARK = b"\nnapari-pamreg "


def read(path: Path, request: Request) -> Stack:
    with path.open("rb") as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
        if dtype.hasobject:
            raise PamregError(f"{path} holds pickled objects, which are not safe to load. Save a plain array.")
        flat = FlatFile(path, shape[::-1] if by_column else shape, dtype, file.tell())
        file.seek(flat.offset + flat.nbytes)
        notes = json.loads(file.read(MAX_TEXT)) if file.read(len(MARK)) == MARK else None
    data = reversed_axes(flat) if by_column else flat
    return Stack.from_notes(data, notes) if notes else unnamed(data)


@contextmanager
def create(path: Path, stack: Stack) -> Iterator[Output]:
    shape, dtype = stack.data.shape, stack.data.dtype
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
        offset = file.tell()
        file.seek(offset + byte_count(shape, dtype))
        file.write(MARK + json.dumps(stack.notes()).encode())
    yield FlatOutput(path, shape, dtype, offset)
