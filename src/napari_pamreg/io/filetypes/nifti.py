"""NIfTI, in its own axis order, with the header's slope and intercept applied."""

from pathlib import Path
from typing import Any

import nibabel

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.lazy import Guarded
from napari_pamreg.io.limits import check_size
from napari_pamreg.io.units import micrometres, seconds


def read(path: Path, layout: Layout, as_stored: bool) -> Stack:
    image: Any = nibabel.load(path, mmap=False, keep_file_open=True)  # or gzip starts again for every slice
    check_size(path, image.shape, image.get_data_dtype())
    axes = "XYZTC".ljust(image.ndim, "Q")[: image.ndim]
    steps = dict(zip(axes, image.header.get_zooms(), strict=True))
    length, time = image.header.get_xyzt_units()
    unit = "mm" if length == "unknown" else length  # as other NIfTI readers assume
    spacing = micrometres({letter: (steps.get(letter), unit) for letter in "XYZ"}, axes)
    scaled_dtype = image.dataobj[(slice(1),) * image.ndim].dtype
    data = Guarded(path, image.dataobj, scaled_dtype)
    return Stack(data, axes, spacing, interval=seconds(steps.get("T"), time))
