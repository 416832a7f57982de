"""Reading and writing any supported file. Each format's module, and its library, loads on first use."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_pamreg.core.arrays import Output, as_image
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack, combined, unnamed
from napari_pamreg.core.storage import PathLike, atomic
from napari_pamreg.io.flat import FlatFile
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.lazy import copy
from napari_pamreg.io.limits import byte_count, check_size, decoding, size_text
from napari_pamreg.io.paths import FORMATS, check_output, format_of, images_in, reader_of, writer_of
from napari_pamreg.io.volumes import ReadAhead, staged

LARGEST_LOADED = 2**27  # bytes; anything larger stays on disk


@options_from(Layout)
def read(
    path: PathLike,
    layout: Layout | PathLike | None = None,
    *,
    lazy: bool | None = None,
    as_stored: bool = False,
    **options: Any,
) -> Stack:
    """Read an image file, or a folder of images in natural order.

    Parameters
    ----------
    layout
        What the file does not say about itself, or the file that such a layout was saved to. The other
        parameters below override it.
    lazy
        Whether the pixels stay on disk until they are indexed. By default those of a large file do.
    as_stored
        Keep palette indices, inverted values and the stored orientation, as label images need.
    """
    path = Path(path)
    saved = layout if isinstance(layout, Layout) else Layout.load(layout) if layout else Layout()
    layout = saved.but(**options)
    if not path.exists():
        raise PamregError(f"{path} does not exist.")
    opener = _read_folder if path.is_dir() and not format_of(path) else _read_file
    stack = _overridden(path, opener(path, layout, as_stored), layout)
    arrays = stack.data if isinstance(stack.data, list) else [stack.data]
    size = sum(byte_count(array.shape, array.dtype) for array in arrays)
    check_size(path, [size], np.uint8)
    if lazy or (lazy is None and size > LARGEST_LOADED):
        return replace(stack, data=ReadAhead(stack.data, stack.axes)) if _is_stored_by_plane(stack) else stack
    arrays = [np.asarray(array) for array in arrays]
    return replace(stack, data=arrays if isinstance(stack.data, list) else arrays[0])


def _is_stored_by_plane(stack: Stack) -> bool:
    """Tell whether the stack may be a volume of A-lines that do not each lie in one piece on disk."""
    if not isinstance(stack.data, LazyArray) or (isinstance(stack.data, FlatFile) and stack.axes[-1] == "A"):
        return False
    return {"Y", "X"} <= set(stack.axes) and bool(set(stack.axes) & set("AZIQ"))


def _module(kind: str) -> Any:
    return import_module(f"napari_pamreg.io.filetypes.{kind}")


def _read_file(path: Path, layout: Layout, as_stored: bool) -> Stack:
    with decoding(path):
        if not (kind := reader_of(path) or ("raw" if layout.shape else None)):
            raise PamregError(f"{path} is not a kind of file that can be read: {' '.join(FORMATS)}.")
        stack: Stack = _module(kind).read(path, layout, as_stored)
    if isinstance(stack.data, list):
        return stack
    as_image(stack.data, str(path))
    sizes = dict(zip(stack.axes, stack.data.shape, strict=False))
    if len(stack.axes) != len(stack.data.shape):
        raise PamregError(f"{path} is damaged: its axes {stack.axes} do not fit its shape {stack.data.shape}.")
    return stack if len(stack.channels) == sizes.get("C") else replace(stack, channels=())


def _read_folder(folder: Path, layout: Layout, as_stored: bool) -> Stack:
    if not (paths := images_in(folder)):
        raise PamregError(f"{folder} holds no TIFF, PNG, JPEG, BMP or NPY images.")
    with decoding(paths[0]):
        if reader_of(paths[0]) == "tiff" and _module("tiff").spans_files(paths[0]):
            return _read_file(paths[0], layout, as_stored)
    parts = {path.name: _read_file(path, layout, as_stored) for path in paths}
    for name, part in parts.items():
        if part.axes == "SYX":
            parts[name] = part.reordered("YXS")
        first = parts[paths[0].name]
        if part.variables or isinstance(part.data, list):
            raise PamregError(f"{folder / name} holds several images. Open it by itself, or give --variable.")
        if (axes := parts[name].axes).rstrip("S") != first.axes.rstrip("S"):
            raise PamregError(f"{folder} is not one stack: {paths[0].name} has axes {first.axes}, {name} {axes}.")
    return combined(parts)


def _overridden(path: Path, stack: Stack, layout: Layout) -> Stack:
    if layout.axes:
        if len(layout.axes) != len(stack.axes):
            shape = f"axes {stack.axes}" if isinstance(stack.data, list) else f"shape {stack.data.shape}"
            raise PamregError(f"{path} has {shape}, so --axes needs {len(stack.axes)} letters, not {layout.axes}.")
        stack = stack.renamed(layout.axes)
    depth = next((letter for letter in "AZIQ" if letter in stack.axes), "Z")
    steps = {"Y": layout.y_step, "X": layout.x_step, depth: layout.z_step}
    given = {letter: step for letter, step in steps.items() if step and letter in stack.axes}
    return replace(stack, spacing={**stack.spacing, **given})


@contextmanager
def writing(
    path: PathLike,
    shape: Sequence[int],
    dtype: DTypeLike,
    like: Stack,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Iterator[Output]:
    """Yield an array on disk to fill in pieces, with the axes and metadata of `like`.

    The file takes its name only once the block has succeeded. The ending of the name picks the format:
    `.ome.tif`, `.tif` (ImageJ's, where that can hold the data), `.ome.zarr` or `.npy`.
    """
    path, blank = Path(path), LazyArray(shape, dtype)
    kind = writer_of(path)
    check_output(path, overwrite=overwrite)
    check_size(path, shape, dtype)
    if len(like.axes) != blank.ndim:
        raise PamregError(f"The axes {like.axes} do not fit an image of shape {blank.shape}.")
    if like.channels and len(like.channels) != dict(zip(like.axes, shape, strict=True)).get("C"):
        raise PamregError(f"{len(like.channels)} channel names do not fit axes {like.axes} of shape {blank.shape}.")
    in_strips = like.axes.find("A") > min(like.axes.find("Y"), like.axes.find("X"))
    direct = not in_strips or blank.nbytes <= LARGEST_LOADED or (kind, like.axes[-1]) == ("npy", "A")
    with atomic(path) as scratch, ExitStack() as files:
        needed, free = blank.nbytes * (1 if direct else 2), shutil.disk_usage(scratch.parent).free
        if free < needed:
            raise PamregError(f"{path} needs {size_text(needed)}, but its disk has {size_text(free)} free.")
        output = files.enter_context(_module(kind).create(scratch, replace(like, data=blank, levels=())))
        if not direct:
            output = files.enter_context(staged(output, like.axes, scratch.with_name("a-lines"), progress))
        yield output


def write(
    path: PathLike,
    image: Any,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    channels: Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Write a `Stack` or an array, atomically, as `.ome.tif`, `.tif`, `.ome.zarr` or `.npy`.

    A lazy array is copied a piece at a time. `axes`, `spacing` (axis letter to micrometres) and `channels`
    describe a bare array, or override a stack's.
    """
    data = as_image(image.data if isinstance(image, Stack) else image)
    stack = image if isinstance(image, Stack) else unnamed(data)
    stack = stack.renamed(str(Layout.of(axes=axes).axes)) if axes else stack
    stack = replace(stack, spacing=spacing or stack.spacing, channels=tuple(channels or stack.channels))
    with writing(path, data.shape, data.dtype, stack, overwrite=overwrite, progress=progress) as output:
        copy(data, output, progress)
