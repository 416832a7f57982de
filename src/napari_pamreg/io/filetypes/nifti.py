"""NIfTI. It is read in its own axis order, with the header's slope and intercept applied."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import Guarded, pieces
from napari_pamreg.io.limits import check_size
from napari_pamreg.io.paths import Compression
from napari_pamreg.io.request import Request
from napari_pamreg.io.standard import restored, squeezed, standard_letters, standardised
from napari_pamreg.io.units import micrometres, seconds

ORDER = "CTZYX"  # on disk, slowest first
MARK = b"napari-pamreg "  # starts the header extension that holds what NIfTI has no field for
MILLIMETRE = 1000  # micrometres; many programs take a NIfTI's unit for this one, whatever it says
LONGEST_VERSION_1 = 2**15 - 1  # samples along an axis
WIDER_TYPES = {"bool": "uint8", "float16": "float32"}


def read(path: Path, request: Request) -> Stack:
    image: Any = nibabel.load(path, mmap=False)
    check_size(path, image.shape, image.get_data_dtype())
    axes = "XYZTC".ljust(image.ndim, "Q")[: image.ndim]
    steps = dict(zip(axes, image.header.get_zooms(), strict=True))
    length, time = image.header.get_xyzt_units()
    unit = "mm" if length == "unknown" else length  # as other NIfTI readers assume
    spacing = micrometres({letter: (steps.get(letter), unit) for letter in "XYZ"}, axes)
    file = request.keep_open(ImageOpener(str(path)))  # or gzip starts again for every slice
    stored = image.dataobj
    values = ArrayProxy(file.fobj, (stored.shape, stored.dtype, stored.offset, stored.slope, stored.inter), mmap=False)
    data = Guarded(path, values, values[(slice(1),) * image.ndim].dtype)
    return _as_written(Stack(data, axes, spacing, interval=seconds(steps.get("T"), time)), image.header)


def _as_written(stack: Stack, header: Any) -> Stack:
    """Give one of our own files its axes and names back, unless another program has changed its grid."""
    texts = [each.content.removeprefix(MARK) for each in header.extensions if each.content.startswith(MARK)]
    notes = json.loads(texts[0].rstrip(b"\0")) if texts else {}
    if notes.get("grid") != _grid(header):
        return stack
    stack = restored(squeezed(stack, standard_letters(notes["axes"], ORDER)), notes["axes"], ORDER)
    return Stack.from_notes(stack.data, notes)


def _grid(header: Any) -> list[float]:
    return [*map(int, header.get_data_shape()), *map(float, header.get_zooms())]


def save(path: Path, stack: Stack, compression: Compression, progress: Progress | None) -> None:
    if "Z" not in stack.axes and stack.axes[0] in "IQ":  # a NIfTI is a volume first, so these are its slices
        stack = stack.renamed("Z" + stack.axes[1:])
    stored = standardised(stack, ORDER)
    sizes = dict(zip(stored.axes, stored.data.shape, strict=True))
    letters = ORDER[ORDER.index(stored.axes[0]) :][::-1]
    header: Any = nibabel.Nifti1Header() if max(sizes.values()) <= LONGEST_VERSION_1 else nibabel.Nifti2Header()
    header.set_data_dtype(WIDER_TYPES.get(stack.data.dtype.name, stack.data.dtype.name))
    header.set_data_shape([sizes.get(letter, 1) for letter in letters])
    _place(header, replace(stored, axes=letters))
    if "C" in sizes:
        header.set_intent("vector")
    notes = json.dumps(stack.notes() | {"grid": _grid(header)}).encode()
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", MARK + notes))
    with ImageOpener(str(path), "wb") as file:
        header.write_to(file)
        for _, values in pieces(stored.data, progress):
            file.write(np.asarray(values, header.get_data_dtype()).tobytes())


def _place(header: Any, stack: Stack) -> None:
    """Set the steps. X and Y run against NIfTI's own, so that ITK and Slicer show a section as it is stored."""
    steps = {letter: step / MILLIMETRE for letter, step in stack.spacing.items()} | {"T": stack.interval or 1}
    affine = np.diag([-steps.get("X", 1), -steps.get("Y", 1), steps.get("Z", 1), 1])
    header.set_qform(affine, "aligned")
    header.set_sform(affine, "aligned")
    header.set_zooms([steps.get(letter, 1) for letter in stack.axes])
    header.set_xyzt_units("mm" if stack.spacing else "unknown", "sec" if stack.interval else "unknown")
