"""Headerless files, as acquisition cards write them."""

from pathlib import Path

import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.flat import FlatFile
from napari_pamreg.io.limits import byte_count
from napari_pamreg.io.request import Request


def read(path: Path, request: Request) -> Stack:
    layout = request.layout
    if not (layout.shape and layout.dtype):
        raise PamregError(f"{path} has no header. Give the shape option and the dtype option, or the layout option.")
    dtype = np.dtype(layout.dtype).newbyteorder("<" if layout.byte_order == "little" else ">")
    size = path.stat().st_size
    shape = layout.sizes((size - layout.header_bytes) // dtype.itemsize)
    if size != (needed := layout.header_bytes + byte_count(shape, dtype)):
        raise PamregError(
            f"{path} has {size:,} bytes, but shape {shape} of {layout.dtype} after a header of "
            f"{layout.header_bytes:,} bytes needs {needed:,}."
        )
    return folded(FlatFile(path, shape, dtype, layout.header_bytes))


def folded(data: Array) -> Stack:
    """Label a rig's samples. Three axes may be frames or a volume of A-lines, so they stay unnamed."""
    count = len(data.shape)
    return Stack(data, "YX") if count == 2 else Stack(data, "Q" * count, guessed=True)
