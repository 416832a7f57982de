"""MRC, as electron microscopes and IMOD write it. mrcfile reads the header, and the samples follow in one run."""

from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile.utils import data_dtype_from_header, data_shape_from_header

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.flat import FlatFile
from napari_pamreg.io.request import Request
from napari_pamreg.io.units import micrometres

ANGSTROM = 1e-4  # micrometres
IMOD_STAMP = 1146047817  # at byte 152, followed by flags of which the lowest says that bytes are signed
IMOD_STAMP_AT = 152


def read(path: Path, request: Request) -> Stack:
    with mrcfile.open(path, header_only=True) as file:
        header = file.header
    shape, dtype = data_shape_from_header(header), data_dtype_from_header(header)
    data = FlatFile(path, shape, np.uint8 if _has_unsigned_bytes(header) else dtype, header.nbytes + int(header.nsymbt))
    axes = "TZYX"[-len(shape) :]
    cells = {1: (header.cella.x, header.mx), 2: (header.cella.y, header.my), 3: (header.cella.z, header.mz)}
    order = [int(header.mapc), int(header.mapr), int(header.maps)]  # the cell's axes along columns, rows and sections
    steps = {}
    for letter, axis in zip("XYZ", order if sorted(order) == list(cells) else cells, strict=True):
        length, count = cells[axis]
        steps[letter] = (float(length) / int(count) * ANGSTROM if count else 0, "um")
    return Stack(data, axes, micrometres(steps, axes))


def _has_unsigned_bytes(header: Any) -> bool:
    """The standard's bytes are signed. IMOD's are not unless it says so, and nor are those of older programs."""
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, count=2, offset=IMOD_STAMP_AT)
    return header.mode == 0 and (not flags & 1 if stamp == IMOD_STAMP else header.dmax > np.iinfo(np.int8).max)
