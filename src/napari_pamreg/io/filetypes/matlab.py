"""MATLAB files, v5 and v7.3, with each array in the shape that MATLAB shows.

We write the image as `data`, with Y and X first, and its description as JSON text in `pamreg`.
"""

import json
import warnings
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat, savemat, whosmat

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.lazy import reversed_axes
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes import hdf5
from napari_pamreg.io.lazy import Guarded, copy
from napari_pamreg.io.limits import byte_count, check_size
from napari_pamreg.io.paths import Compression
from napari_pamreg.io.request import Request
from napari_pamreg.io.variables import check_real, choose

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
CLASSES = {"double": "float64", "single": "float32", "logical": "bool", **{name: name for name in INTEGERS}}
IMAGE, NOTES = "data", "pamreg"
LARGEST_VERSION_5 = 2**27  # bytes; more programs read this version, but it is written from memory
HEADER_7_3 = b"MATLAB 7.3 MAT-file, written by napari-pamreg. HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM"
HEADER_ROOM = 512  # bytes that HDF5 leaves for it


def read(path: Path, request: Request) -> Stack:
    name, data, text = (_version_7_3 if h5py.is_hdf5(path) else _version_5)(path, request)
    notes = json.loads(text) if name == IMAGE and text else {}
    if notes.get("shape") == list(data.shape):
        return Stack.from_notes(data, notes).transposed(np.argsort(notes["order"]).tolist())
    count = len(data.shape)
    return Stack(data, {2: "YX", 3: "YXZ"}.get(count, "Q" * count), guessed=count > 2)


def _version_7_3(path: Path, request: Request) -> tuple[str, Array, str]:
    found = hdf5.datasets(path, request)
    classes = {name: np.bytes_(item.attrs.get("MATLAB_class", b"double")).decode() for name, item in found.items()}
    shapes = {name: item.shape[::-1] for name, item in found.items() if classes[name] in CLASSES}
    name = choose(path, shapes, request.layout.variable)
    check_real(path, name, found[name].dtype)
    text = "".join(map(chr, found[NOTES][...].ravel())) if classes.get(NOTES) == "char" else ""
    return name, reversed_axes(Guarded(path, found[name], bool if classes[name] == "logical" else None)), text


def _version_5(path: Path, request: Request) -> tuple[str, Array, str]:
    """Load one variable, or one field of a struct as `scan/image`. This version cannot be read in pieces.

    MATLAB stores whole numbers in the smallest type that holds them, so the array is given its class back.
    """
    listed = {name: (shape, kind) for name, shape, kind in whosmat(path, appendmat=False)}
    shapes = {name: shape for name, (shape, kind) in listed.items() if kind in CLASSES}
    structs = [name for name, described in listed.items() if described == ((1, 1), "struct")]
    fields = {key: array for name in structs for key, array in _fields(name, _load(path, name)).items()}
    name = choose(path, shapes | {name: field.shape for name, field in fields.items()}, request.layout.variable)
    if name in fields:
        check_real(path, name, fields[name].dtype)
        struct = name.split("/")[0]
        with warnings.catch_warnings(action="ignore"):  # of any complex field beside it, which SciPy makes real
            return name, _fields(struct, _load(path, struct, mat_dtype=True))[name], ""
    dtype = CLASSES[listed[name][1]]
    check_size(path, shapes[name], dtype, whole=True)
    values = _load(path, name)
    check_real(path, name, values.dtype)
    text = _load(path, NOTES).item() if NOTES in listed and listed[NOTES][1] == "char" else ""
    return name, values.astype(dtype, copy=False), text


def _load(path: Path, name: str, **options: Any) -> np.ndarray:
    return loadmat(path, appendmat=False, variable_names=[name], **options)[name]


def _fields(name: str, value: object) -> dict[str, np.ndarray]:
    if not isinstance(value, np.ndarray):
        return {}
    if value.dtype.names and value.size == 1:
        nested = (_fields(f"{name}/{field}", value[field].item()) for field in value.dtype.names)
        return {key: array for fields in nested for key, array in fields.items()}
    return {name: value} if value.dtype.kind in "buifc" else {}


def save(path: Path, stack: Stack, compression: Compression, progress: Progress | None) -> None:
    """Put Y and X first and the other axes in reverse, as MATLAB's own image stacks are: ZYXS becomes YXSZ."""
    order = sorted(range(len(stack.axes)), key=lambda axis: ("XY".find(stack.axes[axis]), axis), reverse=True)
    stored = stack.transposed(order)
    text = json.dumps(stored.notes() | {"shape": stored.data.shape, "order": order})
    dtype = np.dtype(np.float32 if stack.data.dtype == np.float16 else stack.data.dtype.name)
    if byte_count(stored.data.shape, dtype) <= LARGEST_VERSION_5:
        savemat(path, {IMAGE: np.asarray(stored.data, dtype), NOTES: text}, appendmat=False)
        return
    with h5py.File(path, "w", userblock_size=HEADER_ROOM) as file:
        image = file.create_dataset(IMAGE, stored.data.shape[::-1], np.uint8 if dtype.kind == "b" else dtype)
        image.attrs["MATLAB_class"] = np.bytes_(next(kind for kind, name in CLASSES.items() if name == dtype.name))
        if dtype.kind == "b":
            image.attrs["MATLAB_int_decode"] = np.int32(1)
        copy(reversed_axes(stored.data), image, progress)
        file[NOTES] = np.array([[ord(character)] for character in text], np.uint16)
        file[NOTES].attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_int_decode=np.int32(2))
    with path.open("r+b") as file:
        file.write(HEADER_7_3)
