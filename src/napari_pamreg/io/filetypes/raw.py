"""Headerless files, as acquisition cards write them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.flat import FlatFile
from napari_pamreg.io.limits import byte_count
from napari_pamreg.io.request import Request

ABORTED = " If the scan was aborted, give -1 for the number of lines, as the first size."


def read(path: Path, request: Request) -> Stack:
    layout = request.layout
    if not (layout.shape and layout.dtype):
        raise PamregError(f"{path} has no header. Give the shape option and the dtype option, or the layout option.")
    dtype = np.dtype(layout.dtype).newbyteorder("<" if layout.byte_order == "little" else ">")
    size = path.stat().st_size
    shape = layout.sizes((size - layout.header_bytes) // dtype.itemsize)
    needed = layout.header_bytes + byte_count(shape, dtype)
    if size < needed or (size > needed and not layout.is_open_ended):
        raise PamregError(
            f"{path} has {size:,} bytes, but shape {shape} of {layout.dtype} after a header of "
            f"{layout.header_bytes:,} bytes needs {needed:,}.{ABORTED * (size < needed)}"
        )
    stack = folded(FlatFile(path, shape, dtype, layout.header_bytes))
    return stack if size == needed else cut_short(stack, path, f"{size - needed:,} bytes")


def folded(data: Array) -> Stack:
    """Label a rig's samples. Three axes may be frames or a volume of A-lines, so they stay unnamed."""
    count = len(data.shape)
    return Stack(data, "YX") if count == 2 else Stack(data, "Q" * count, guessed=True)


def cut_short(stack: Stack, path: Path, rest: str) -> Stack:
    """Tell the user what was left of a file. A wrong shape leaves a rest too, so that is named."""
    remark = (
        f"{path.name} is read as {' × '.join(map(str, stack.data.shape))}, and its last {rest} are left out. "
        "Either the scan was aborted, or the shape is wrong."
    )
    return replace(stack, remarks=(remark,))
