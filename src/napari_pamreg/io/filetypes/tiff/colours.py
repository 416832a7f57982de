"""Showing a TIFF as it is meant to be seen: in its palette or in RGB, and upright."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from napari_pamreg.core.arrays import Array, cast
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, Mapped, slices
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.filetypes.picture import upright
from napari_pamreg.io.limits import check_size

LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # whose decoder gives RGB by itself
CMYK = 1  # the value of the InkSet tag
LUMA = (299, 1000, 587, 1000, 114, 1000)  # TIFF 6.0's default shares of red, green and blue, as fractions


def as_seen(path: Path, stack: Stack, page: Any, measured: bool) -> Stack:
    """Apply colours and orientation. In a microscope's file, a palette or an inversion only styles the values."""
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        stack = _with_palette(stack, page.colormap.T, measured)
    elif page.photometric == PHOTOMETRIC.MINISWHITE and measured:
        stack = replace(stack, colormap=np.linspace([1, 1, 1], [0, 0, 0], 256))
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        stack = _wrapped(stack, Mapped, partial(_inverted, bits=page.bitspersample))
    elif "S" in stack.axes:
        stack = _in_rgb(path, stack, page)
    return _upright(path, stack, page.tags.valueof("Orientation", 1))


def _wrapped(stack: Stack, wrapper: Callable[..., Array], function: Callable[[np.ndarray], np.ndarray]) -> Stack:
    data, *levels = (wrapper(level, function) for level in (stack.data, *stack.levels))
    return replace(stack, data=data, levels=tuple(levels))


def _with_palette(stack: Stack, table: np.ndarray, measured: bool) -> Stack:
    table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    if measured:
        return replace(stack, colormap=table / 255)
    if np.ptp(table, axis=1).any():
        return replace(_wrapped(stack, Mapped, partial(table.take, axis=0)), axes=stack.axes + "S")
    return _wrapped(stack, Mapped, table[:, 0].take)


def _inverted(values: np.ndarray, bits: int) -> np.ndarray:
    if values.dtype.kind == "u":
        return values.dtype.type(2**bits - 1) - values
    return -values if values.dtype.kind == "f" else ~values


class Rgb(LazyArray):
    """A source whose last axis holds other colours, through a function that makes RGB of them."""

    def __init__(self, source: Array, function: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__((*source.shape[:-1], 3), source.dtype)
        self.source, self.function = source, function

    def read(self, box: Box) -> np.ndarray:
        *place, samples = slices(box)
        return cast(self.function(self.source[*place, :].astype(np.float32))[..., samples], self.dtype)


def _in_rgb(path: Path, stack: Stack, page: Any) -> Stack:
    white = 1 if page.dtype.kind == "f" else 2**page.bitspersample - 1
    is_decoded = page.compression in JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    if page.photometric in LAB:
        raise PamregError(f"{path} holds L*a*b* colours. Save it as RGB.")
    if page.photometric == PHOTOMETRIC.SEPARATED:
        if page.tags.valueof("InkSet", CMYK) != CMYK or page.samplesperpixel < len("CMYK"):
            return stack.renamed(stack.axes.replace("S", "Q" if "C" in stack.axes else "C"))
        function = partial(_from_cmyk, white=white)
    elif page.photometric == PHOTOMETRIC.YCBCR and not is_decoded:
        shares, limits = (page.tags.valueof(name) for name in ("YCbCrCoefficients", "ReferenceBlackWhite"))
        function = partial(_from_ycbcr, white=white, shares=shares, limits=limits)
    else:
        return stack
    colour_last = sorted(range(len(stack.axes)), key=lambda axis: stack.axes[axis] == "S")
    return _wrapped(stack.transposed(colour_last), Rgb, function)


def _from_cmyk(inks: np.ndarray, white: float) -> np.ndarray:
    return (white - inks[..., :3]) * (1 - inks[..., 3:4] / white)


def _from_ycbcr(codes: np.ndarray, white: int, shares: Any, limits: Any) -> np.ndarray:
    """Follow sections 20 and 21 of TIFF 6.0. With no range given, the codes use all of theirs."""
    middle = (white + 1) // 2
    full = (0, 1, white, 1, *(middle, 1, white, 1) * 2)
    red, green, blue = np.divide(*np.reshape(shares or LUMA, (-1, 2)).T)
    low, high = np.divide(*np.reshape(limits or full, (-1, 2)).T).reshape(3, 2).T
    luma, cb, cr = np.moveaxis((codes[..., :3] - low) * [white, middle - 1, middle - 1] / (high - low), -1, 0)
    r, b = luma + cr * (2 - 2 * red), luma + cb * (2 - 2 * blue)
    return np.stack([r, (luma - red * r - blue * b) / green, b], axis=-1)


def _upright(path: Path, stack: Stack, orientation: int) -> Stack:
    if orientation not in range(2, 9) or "YX" not in stack.axes:
        return stack
    check_size(path, stack.data.shape, stack.data.dtype, whole=True)
    swap = {"Y": "X", "X": "Y"} if orientation > 4 else {}
    spacing = {swap.get(letter, letter): step for letter, step in stack.spacing.items()}
    data = upright(stack.data[...], orientation, stack.axes.index("YX"))
    return replace(stack, data=data, spacing=spacing, levels=())
