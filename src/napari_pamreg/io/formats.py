"""Reading and writing any supported file."""

import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_pamreg.core.arrays import Output, as_image
from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.axes import checked
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack, unnamed
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.flat import FlatFile
from napari_pamreg.io.folders import open_folder
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.limits import byte_count, check_size, size_text
from napari_pamreg.io.opening import open_file
from napari_pamreg.io.paths import Compression, check_output, format_of
from napari_pamreg.io.pulses import as_fired
from napari_pamreg.io.request import Request
from napari_pamreg.io.saving import Writer
from napari_pamreg.io.volumes import ReadAhead, staged

LARGEST_LOADED = 2**27  # bytes; anything larger stays on disk


class ReadingWarning(UserWarning):
    """One of a stack's `remarks`."""


@options_from(Layout)
def read(
    path: PathLike,
    layout: Layout | PathLike | None = None,
    *,
    lazy: bool | None = None,
    as_stored: bool = False,
    **options: Any,
) -> Stack:
    """Read an image file, a folder of images in natural order, or the sections that a CSV table lists.

    Where a folder's names can also be ordered by a later number, as 2567_s104 and 2568_s004 can, the pixels decide.
    A file that holds part of a recording gives the whole recording. This warns of the stack's `remarks`.

    Parameters
    ----------
    layout
        What the file does not say about itself, or the file that such a layout was saved to. The other
        parameters below override it.
    lazy
        Whether the pixels stay on disk until they are indexed. By default those of a large file do.
        The file may then stay open until the stack is closed.
    as_stored
        Keep palette indices, inverted values and the stored orientation, as label images need, and leave the
        pages of a ScanImage file as they come.
    """
    path = Path(path)
    saved = layout if isinstance(layout, Layout) else Layout.load(layout) if layout else Layout()
    layout = saved.but(**options)
    if not path.exists():
        raise PamregError(f"{path} does not exist.")
    opener = open_folder if path.is_dir() and not format_of(path) else open_file
    if path.suffix.lower() == ".csv":
        from napari_pamreg.io.series import open_series as opener  # spares images the loading of babel
    with ExitStack() as open_files:
        stack = _overridden(path, opener(path, Request(layout, as_stored, open_files)), layout)
        size = sum(byte_count(array.shape, array.dtype) for array in _arrays(stack))
        check_size(path, [size], np.uint8)
        for remark in stack.remarks:
            warnings.warn(remark, ReadingWarning, stacklevel=2)
        if lazy or (lazy is None and size > LARGEST_LOADED):
            data = ReadAhead(stack.data, stack.axes) if _is_stored_by_plane(stack) else stack.data
            return replace(stack, data=data, open_files=open_files.pop_all())
        return _loaded(stack)


def _arrays(stack: Stack) -> list[Any]:
    return stack.data if isinstance(stack.data, list) else [stack.data]


def _loaded(stack: Stack) -> Stack:
    """Return the stack with nothing left on disk, so that its files can be closed."""
    data: Any = [np.asarray(array) for array in stack.data] if isinstance(stack.data, list) else np.asarray(stack.data)
    parts = {name: replace(part, data=data[at], levels=()) for at, (name, part) in enumerate(stack.parts.items())}
    return replace(stack, data=data, levels=tuple(map(np.asarray, stack.levels)), parts=parts)


def _is_stored_by_plane(stack: Stack) -> bool:
    """Tell whether the stack may be a volume of A-lines that do not each lie in one piece on disk."""
    if not isinstance(stack.data, LazyArray) or (isinstance(stack.data, FlatFile) and stack.axes[-1] == "A"):
        return False
    return {"Y", "X"} <= set(stack.axes) and bool(set(stack.axes) & set("AZIQ"))


def _overridden(path: Path, stack: Stack, layout: Layout) -> Stack:
    if layout.axes:
        if len(layout.axes) != len(stack.axes):
            shape = f"axes {stack.axes}" if isinstance(stack.data, list) else f"shape {stack.data.shape}"
            raise PamregError(
                f"{path} has {shape}, so the axes option needs {len(stack.axes)} letters, not {layout.axes}."
            )
        stack = stack.renamed(layout.axes)
    stack = as_fired(path, stack, layout)
    depth = next((letter for letter in "AZIQ" if letter in stack.axes), "Z")
    steps = {"Y": layout.y_step, "X": layout.x_step, depth: layout.depth_step}
    given = {letter: step for letter, step in steps.items() if step and letter in stack.axes}
    return replace(stack, spacing={**stack.spacing, **given}, interval=layout.interval or stack.interval)


@contextmanager
def writing(
    path: PathLike,
    shape: Sequence[int],
    dtype: DTypeLike,
    like: Stack,
    *,
    compression: Compression = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Iterator[Output]:
    """Yield an array to fill in pieces, with the axes and metadata of `like`. The options are those of `write`.

    The file takes its name only once the block has succeeded.
    """
    blank = LazyArray(shape, dtype)
    stack = _checked(Path(path), replace(like, data=blank))
    writer = Writer.of(Path(path), stack, compression)
    is_small = blank.nbytes <= LARGEST_LOADED
    in_place = writer.fills_in_place and (is_small or writer.suits_strips(stack.axes))
    with _scratch(Path(path), blank.nbytes * (1 if in_place or is_small else 2), overwrite) as scratch:
        if in_place:
            with writer.create(scratch, stack, progress) as output:
                yield output
        else:
            stage = np.zeros(shape, blank.dtype) if is_small else staged(scratch.with_name(".stage"), blank, stack.axes)
            yield stage
            writer.save(scratch, replace(stack, data=stage), progress)


def write(
    path: PathLike,
    image: Any,
    *,
    axes: str | None = None,
    spacing: Mapping[str, float] | None = None,
    channels: Sequence[str] | None = None,
    compression: Compression = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Write a `Stack` or an array, atomically. A lazy one is copied a piece at a time.

    Parameters
    ----------
    path
        Its ending picks the format: `.ome.tif`, `.tif`, `.ome.zarr`, `.nii.gz`, `.nii`, `.mat` or `.npy`.
        With no ending it is a folder with a TIFF for each section.
    axes, spacing, channels
        Describe a bare array, or override a stack's. `spacing` maps an axis letter to micrometres.
    compression
        For TIFF. "lossless" and "jpeg" give a tiled OME-TIFF, with a pyramid if its planes are large.
        "auto" is "lossless" for large planes, and otherwise "none".
    """
    stack = image if isinstance(image, Stack) else unnamed(as_image(image))
    stack = stack.renamed(checked(axes)) if axes else stack
    stack = replace(stack, spacing=spacing or stack.spacing, channels=tuple(channels or stack.channels))
    if not isinstance(stack.data, list):
        stack = _checked(Path(path), replace(stack, data=as_image(stack.data)))
    writer = Writer.of(Path(path), stack, compression)
    size = sum(byte_count(array.shape, array.dtype) for array in _arrays(stack))
    with _scratch(Path(path), size, overwrite) as scratch:
        writer.save(scratch, stack, progress)


def _checked(path: Path, stack: Stack) -> Stack:
    """Return the stack as it is to be written, if its description fits its data."""
    shape, axes = tuple(stack.data.shape), stack.axes
    check_size(path, shape, stack.data.dtype)
    if len(axes) != len(shape):
        raise PamregError(f"The axes {axes} do not fit an image of shape {shape}.")
    if stack.channels and len(stack.channels) != dict(zip(axes, shape, strict=True)).get("C"):
        raise PamregError(f"{len(stack.channels)} channel names do not fit axes {axes} of shape {shape}.")
    return replace(stack, levels=(), names=stack.names if len(stack.names) == shape[0] else ())


@contextmanager
def _scratch(path: Path, needed: int, overwrite: bool) -> Iterator[Path]:
    """Yield the path to write to, in a folder of its own, if the output is allowed and there is room."""
    check_output(path, overwrite=overwrite)
    with atomic(path) as scratch:
        if (free := shutil.disk_usage(scratch.parent).free) < needed:
            raise PamregError(f"{path} needs {size_text(needed)}, but its disk has {size_text(free)} free.")
        yield scratch
