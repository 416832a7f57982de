"""Lazy access to a TIFF's pixels, and the checks that all of them are there."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from tifffile import TiffFile, TiffPageSeries

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Stacked
from napari_pamreg.io.flat import FlatFile
from napari_pamreg.io.lazy import Decoded, Pieced
from napari_pamreg.io.limits import check_length, check_size
from napari_pamreg.io.recent import recent

LARGEST_WHOLE_PAGE = 2**26  # bytes; past this, only the strips or tiles that are asked for are decoded
MEANINGFUL_TAGS = (270, 282, 283, 320)  # description, x and y resolution, palette

_reopening = Lock()


def opened(path: Path, **dialect: Any) -> TiffFile:
    return TiffFile(path, is_scanimage=False, **dialect)  # tifffile's shortcut for ScanImage drops the last page


def check_complete(path: Path, file: TiffFile) -> None:
    """Refuse a file that was cut short. tifffile only logs that, and returns the pages that it found."""
    first = file.pages.first
    check_size(path, first.shape, first.dtype or np.uint8)
    if any(code in MEANINGFUL_TAGS and code not in first.tags for code in _listed_tags(file)):
        raise PamregError(f"{path} is truncated or damaged: its axes, pixel size or palette are cut off.")
    described = {"shaped": file.is_shaped, "imagej": file.is_imagej}
    if any(described.values()) and file.series[0].kind not in (*described, "ome", "mmstack"):
        raise PamregError(f"{path} is truncated or damaged: it holds fewer images than its header lists.")
    file.filehandle.seek(file.pages.next_page_offset or 0)
    (following,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    stopped = first.is_scanimage and following == file.filehandle.size  # an acquisition ended between frames
    if following and not stopped:
        raise PamregError(f"{path} is truncated or damaged: it breaks off after page {len(file.pages)}.")


def _listed_tags(file: TiffFile) -> list[int]:
    """Return the codes in the first page's directory, with those whose values tifffile could not reach."""
    handle, tiff = file.filehandle, file.tiff
    handle.seek(file.pages.first.offset)
    (count,) = struct.unpack(tiff.tagnoformat, handle.read(tiff.tagnosize))
    return [struct.unpack_from(f"{tiff.byteorder}H", handle.read(tiff.tagsize))[0] for _ in range(count)]


def series_array(path: Path, series: TiffPageSeries, shape: Sequence[int]) -> Array:
    """Return a series' pages in the shape given."""
    check_size(path, shape, series.dtype)
    if series.dataoffset is not None and not series.is_multifile:
        return _flat(series.keyframe, shape, series.dataoffset)
    pages = list(series)
    if missing := sum(page is None for page in pages):
        raise PamregError(f"{path} lacks {missing} of its {len(pages)} planes. Is a file of the set missing?")
    depth = next((at for at in range(len(shape), -1, -1) if math.prod(shape[at:]) == series.keyframe.size), None)
    if depth is None or math.prod(shape[:depth]) != len(pages):
        raise PamregError(f"{path} is truncated or damaged: {len(pages)} pages do not fill shape {tuple(shape)}.")
    arrays = [page_array(page, shape[depth:]) for page in pages]
    return Stacked(arrays, shape[:depth]) if depth else arrays[0]


def page_array(page: Any, shape: Sequence[int]) -> Array:
    path, keyframe = Path(page.parent.filehandle.path), page.keyframe
    if keyframe.is_final:
        return _flat(page, shape, page.dataoffsets[0])
    check_length(path, max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))))
    if keyframe.nbytes > LARGEST_WHOLE_PAGE and len(page.dataoffsets) > 1 and tuple(shape) == keyframe.shape:
        return _by_segment(path, page)
    return Decoded(path, shape, keyframe.dtype, lambda: _decode(page))


def _flat(page: Any, shape: Sequence[int], offset: int) -> Array:
    dtype = page.keyframe.dtype.newbyteorder(page.parent.byteorder)
    return FlatFile(Path(page.parent.filehandle.path), shape, dtype, offset)


def _by_segment(path: Path, page: Any) -> Array:
    """Return a page of which only the tiles or strips that are asked for are decoded."""
    keyframe = page.keyframe
    with _reopened(keyframe):
        decode = partial(keyframe.decode, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader)
    sizes = {
        "Z": keyframe.tiledepth,
        "Y": keyframe.tilelength or keyframe.rowsperstrip,
        "X": keyframe.tilewidth or keyframe.imagewidth,
        "S": keyframe.shaped[-1],
    }
    piece = [sizes[letter] for letter in keyframe.axes]
    grid = [-(-length // size) for length, size in zip(keyframe.shape, piece, strict=True)]

    def segment(index: int) -> np.ndarray:
        with path.open("rb") as file:
            file.seek(page.dataoffsets[index])
            values, _, shape = decode(file.read(page.databytecounts[index]) or None, index)
        return np.full(shape, keyframe.nodata, keyframe.dtype) if values is None else values  # left out, as blank

    def fetch(key: tuple[slice, ...]) -> np.ndarray:
        place = [cut.start // size for cut, size in zip(key, piece, strict=True)]
        index = int(np.ravel_multi_index(place, grid))
        values = recent.get(segment, index, partial(segment, index))
        inside = {
            letter: slice(cut.start - at * sizes[letter], cut.stop - at * sizes[letter])
            for letter, cut, at in zip(keyframe.axes, key, place, strict=True)
        }
        return values[tuple(inside.get(letter, 0) for letter in "ZYXS")]

    return Pieced(path, keyframe.shape, keyframe.dtype, piece, fetch, thread_safe=True)


def _decode(page: Any) -> np.ndarray:
    with _reopened(page):
        return page.asarray()


@contextmanager
def _reopened(page: Any) -> Iterator[None]:
    """Open the file for this page alone: a folder may hold more files than a process can keep open."""
    handle = page.parent.filehandle
    with _reopening:
        was_closed = handle.closed
        handle.open()
        try:
            yield
        finally:
            if was_closed:
                handle.close()
