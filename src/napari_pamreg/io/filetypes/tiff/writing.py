"""Writing TIFF uncompressed, so that the pixels can be filled in in any order."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.axes import COLOUR_COUNTS
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import transposed
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes.tiff.metadata import NAMES_INFO
from napari_pamreg.io.filetypes.tiff.ome import AXES_NOTE, NAMES_NOTE
from napari_pamreg.io.flat import FlatOutput
from napari_pamreg.io.limits import byte_count
from napari_pamreg.io.standard import standard_letters, standardised

ORDER = "TZCYXS"
IMAGEJ_TYPES = {"uint8", "uint16", "int16", "float32"}
OME_TYPES = {*IMAGEJ_TYPES, "int8", "uint32", "int32", "float64"}
LARGEST_CLASSIC = 2**32 - 2**25  # bytes that 32-bit offsets reach, less room for metadata
PAGE_HEADER = 512  # bytes, at most
STRIP = 2**22  # bytes; viewers read a strip at a time
CENTIMETRE = 1e4  # micrometres


@contextmanager
def create(path: Path, stack: Stack) -> Iterator[Output]:
    """Make an OME-TIFF for `.ome.tif`. For `.tif` make ImageJ's, or the nearest that holds the data."""
    dtype = stored_type(stack)
    stored = standardised(stack, ORDER)
    shape = stored.data.shape
    plane = shape[stored.axes.index("Y") :]
    samples = shape[-1] if "S" in stored.axes else 1
    big = byte_count(shape, dtype) + PAGE_HEADER * math.prod(shape[: -len(plane)]) > LARGEST_CLASSIC
    imagej = not big and (dtype.name in IMAGEJ_TYPES if samples == 1 else dtype == np.uint8 and samples == 3)
    if dtype.name in OME_TYPES:
        dialect = _imagej if imagej and ".ome." not in path.name.lower() else ome
    elif ".ome." in path.name.lower():
        raise PamregError(f"OME-TIFF cannot hold {dtype} values. Write a .tif, .ome.zarr or .npy file.")
    else:
        dialect = _plain
    rows = max(1, STRIP // byte_count(plane[1:], dtype))
    options = {"rowsperstrip": rows, **colours(stored), **dialect(stored, stack.axes)}
    span: Any = tifffile.imwrite(path, shape=shape, dtype=dtype, bigtiff=big, returnoffset=True, **options)
    order = [stored.axes.index(letter) for letter in standard_letters(stack.axes, ORDER)]
    yield transposed(FlatOutput(path, shape, dtype, span[0]), order)


def stored_type(stack: Stack) -> np.dtype:
    return np.dtype(np.uint8 if stack.data.dtype == bool else stack.data.dtype.name)


def colours(stack: Stack) -> dict[str, Any]:
    """Return tifffile's options for the colour samples or the lookup table of a stack in TIFF's order."""
    samples = stack.data.shape[-1] if "S" in stack.axes else 1
    if stack.colormap is not None and len(stack.colormap) == 256 and stored_type(stack) == np.uint8 and samples == 1:
        return {"photometric": "palette", "colormap": np.rint(stack.colormap.T * 65535).astype(np.uint16)}
    return {
        "photometric": "rgb" if samples in COLOUR_COUNTS else "minisblack",
        "planarconfig": "contig" if samples > 1 else None,
    }


def _resolution(stack: Stack, micrometres: float, unit: str) -> dict[str, Any]:
    if not {"Y", "X"} <= set(stack.spacing):
        return {}
    return {"resolution": [micrometres / stack.spacing[letter] for letter in "XY"], "resolutionunit": unit}


def _imagej(stack: Stack, axes: str) -> dict[str, Any]:
    fields: dict[str, Any] = {"axes": stack.axes, "pamreg_axes": axes}
    resolution = _resolution(stack, 1, "none")
    if resolution:
        fields["unit"] = "um"
    if "Z" in stack.spacing:
        fields |= {"spacing": stack.spacing["Z"], "zunit": "um"}
    elif resolution and "Z" in stack.axes:
        fields["zunit"] = "pixel"
    if stack.interval:
        fields["finterval"] = stack.interval
    if stack.names:
        fields["Info"] = NAMES_INFO + json.dumps(stack.names)
    if stack.names and stack.axes.index("Y") == 1:
        fields["Labels"] = list(stack.names)  # which Fiji shows above each slice
    if stack.channels:
        planes = math.prod(stack.data.shape[: stack.axes.index("C")])
        fields |= {"Labels": list(stack.channels) * planes, "mode": "composite"}
    return {"imagej": True, "metadata": fields, **resolution}


def ome(stack: Stack, axes: str) -> dict[str, Any]:
    """Return tifffile's options for the OME-XML of a stack in TIFF's order, which had these axes before."""
    fields: dict[str, Any] = {"axes": stack.axes, "Description": AXES_NOTE + axes}
    fields |= {f"PhysicalSize{letter}": step for letter, step in stack.spacing.items()}
    if stack.interval:
        fields["TimeIncrement"] = stack.interval
    if stack.channels:
        fields["Channel"] = {"Name": list(stack.channels)}
    if stack.names:
        fields["MapAnnotation"] = {"Namespace": NAMES_NOTE, **{str(at): name for at, name in enumerate(stack.names)}}
    return {"ome": True, "metadata": fields, **_resolution(stack, CENTIMETRE, "centimeter")}


def _plain(stack: Stack, axes: str) -> dict[str, Any]:
    fields = {"axes": stack.axes, "pamreg": stack.notes(), "pamreg_axes": axes}
    return {"metadata": fields, **_resolution(stack, CENTIMETRE, "centimeter")}
