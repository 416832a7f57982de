"""Choosing a TIFF's image, naming its axes, and showing it as it is meant to be seen."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from napari_pamreg.core.lazy import Mapped
from napari_pamreg.core.stack import Stack, combined
from napari_pamreg.io.filetypes.picture import upright
from napari_pamreg.io.filetypes.tiff import metadata
from napari_pamreg.io.filetypes.tiff.pixels import check_complete, page_array, series_array
from napari_pamreg.io.filetypes.tiff.writing import ORDER
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.limits import check_size
from napari_pamreg.io.standard import restored, standard_letters
from napari_pamreg.io.variables import choose

ORIENTATION_TAG = 274


def spans_files(path: Path) -> bool:
    """Tell whether the file is one of a set that together holds one OME image."""
    with TiffFile(path) as file:
        return file.is_ome and file.series[0].is_multifile


def read(path: Path, layout: Layout, as_stored: bool) -> Stack:
    with TiffFile(path, is_scanimage=False) as file:  # tifffile's shortcut for ScanImage drops the last page
        check_complete(path, file)
        found = {str(at): series for at, series in enumerate(file.series) if at == 0 or not series.keyframe.is_reduced}
        if len(found) > 1 and layout.variable is None and all(map(_is_loose, found.values())):
            pages = (page.aspage() for page in file.pages)
            pages = (page for page in pages if not page.is_reduced)
            return combined({f"page {at + 1}": _read_page(path, page, as_stored) for at, page in enumerate(pages)})
        shapes = {name: series.shape for name, series in found.items()}
        name = choose(path, shapes, layout.variable or "0") if len(found) > 1 else "0"
        stack = _read_series(path, file, int(name))
        if not as_stored:
            stack = _as_seen(path, stack, found[name].keyframe, measured=file.is_imagej or file.is_ome)
        return replace(stack, variables=tuple(found)) if len(found) > 1 and not layout.variable else stack


def _is_loose(series: TiffPageSeries) -> bool:
    """Tell whether a series is only pages that were appended one by one, or that happen to share a size."""
    return series.kind == "generic" or (series.kind == "shaped" and series.shape == series.keyframe.shape)


def _read_page(path: Path, page: Any, as_stored: bool) -> Stack:
    stack = metadata.with_resolution(Stack(page_array(page, page.shape), page.axes), page)
    return stack if as_stored else _as_seen(path, stack, page, measured=False)


def _read_series(path: Path, file: TiffFile, index: int) -> Stack:
    series = file.series[index]
    page = series.keyframe
    if series.kind == "shaped":
        return _read_shaped(path, series, (file.shaped_metadata or ())[index])
    if series.kind != "ome" and page.is_scanimage:
        sizes, channels = metadata.scanimage_frames(series)
        data = series_array(path, series, (*sizes.values(), *page.shape))
        return metadata.with_resolution(Stack(data, "".join(sizes) + page.axes, channels=channels), page)
    axes = series.axes.replace("A", "Q")  # tifffile's A is an angle
    stack = _with_levels(path, series, axes if "C" in axes else axes.replace("E", "C"))  # E is a wavelength
    if series.kind != "ome" and not file.is_imagej:
        return metadata.with_resolution(stack, page)
    if noted := metadata.noted_axes(file, index):
        stack = _unsqueezed(path, series, stack, standard_letters(noted, ORDER))
    stack = metadata.with_ome(stack, file, index) if series.kind == "ome" else metadata.with_imagej(stack, file)
    return restored(stack, noted, ORDER)


def _with_levels(path: Path, series: TiffPageSeries, axes: str) -> Stack:
    data, *levels = (series_array(path, level, level.shape) for level in series.levels)
    return Stack(data, axes, levels=tuple(levels))


def _read_shaped(path: Path, series: TiffPageSeries, fields: dict[str, Any]) -> Stack:
    """Read an array that tifffile saved. Unless told the axes, it marks three or four planes as colour."""
    stack = metadata.with_resolution(_with_levels(path, series, series.axes), series.keyframe)
    if "pamreg" in fields:
        return restored(Stack.from_notes(stack.data, fields["pamreg"]), fields["pamreg_axes"], ORDER)
    if "axes" in fields:
        return stack
    axes = stack.axes.replace("SYX", "QYX")
    return replace(stack, axes=axes, guessed="Q" in axes)


def _unsqueezed(path: Path, series: TiffPageSeries, stack: Stack, letters: str) -> Stack:
    """Give one of our own files back its axes of length 1, which TIFF readers drop."""
    if not set(stack.axes) < set(letters):
        return stack
    axes, sizes = "".join(sorted(letters, key=ORDER.index)), dict(zip(stack.axes, series.shape, strict=True))
    return Stack(series_array(path, series, [sizes.get(letter, 1) for letter in axes]), axes)


def _as_seen(path: Path, stack: Stack, page: Any, measured: bool) -> Stack:
    """Apply palette, inversion and orientation. In a microscope's file the first two only style values."""
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        table = page.colormap.T
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        if measured:
            stack = replace(stack, colormap=table / 255)
        elif np.ptp(table, axis=1).any():
            stack = replace(_mapped(stack, lambda values: table.take(values, 0)), axes=stack.axes + "S")
        else:
            stack = _mapped(stack, table[:, 0].take)
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        if measured:
            stack = replace(stack, colormap=np.linspace([1, 1, 1], [0, 0, 0], 256))
        else:
            stack = _mapped(stack, lambda values: _inverted(values, page.bitspersample))
    return _upright(path, stack, page.tags.valueof(ORIENTATION_TAG, 1))


def _mapped(stack: Stack, function: Callable[[np.ndarray], np.ndarray]) -> Stack:
    data, *levels = (Mapped(level, function) for level in (stack.data, *stack.levels))
    return replace(stack, data=data, levels=tuple(levels))


def _inverted(values: np.ndarray, bits: int) -> np.ndarray:
    if values.dtype.kind == "u":
        return values.dtype.type(2**bits - 1) - values
    return -values if values.dtype.kind == "f" else ~values


def _upright(path: Path, stack: Stack, orientation: int) -> Stack:
    if orientation not in range(2, 9) or "YX" not in stack.axes:
        return stack
    check_size(path, stack.data.shape, stack.data.dtype, whole=True)
    swap = {"Y": "X", "X": "Y"} if orientation > 4 else {}
    spacing = {swap.get(letter, letter): step for letter, step in stack.spacing.items()}
    data = upright(stack.data[...], orientation, stack.axes.index("YX"))
    return replace(stack, data=data, spacing=spacing, levels=())
