"""The axes and units of ImageJ, OME-TIFF and OME-Zarr, which know only T, Z, C, Y, X and colour."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.stack import Stack

MICROMETRES = {
    **dict.fromkeys(["å", "angstrom"], 1e-4),
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["μm", "\\u00b5m", "um", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["in", "inch"], 25400.0),
    **dict.fromkeys(["m", "meter"], 1e6),
}
SECONDS = {
    **dict.fromkeys(["μs", "us", "microsecond"], 1e-6),
    **dict.fromkeys(["ms", "msec", "millisecond"], 1e-3),
    **dict.fromkeys(["s", "sec", "second"], 1.0),
    **dict.fromkeys(["min", "minute"], 60.0),
    **dict.fromkeys(["h", "hour"], 3600.0),
}


def converted(value: Any, unit: Any, units: Mapping[str, float]) -> float | None:
    """Return a step in micrometres or seconds, or None where it is missing or has no physical unit."""
    step = float(value or 0) * units.get(unicodedata.normalize("NFKC", str(unit)).lower(), 0)
    return step if 0 < step < math.inf else None


def micrometres(steps: Mapping[str, tuple[Any, Any]], axes: str) -> dict[str, float]:
    """Return the spacing of those axes that have a usable value and unit."""
    spacing = {letter: converted(*steps[letter], MICROMETRES) for letter in axes if letter in steps}
    return {letter: step for letter, step in spacing.items() if step}


def standard_letters(axes: str, order: str) -> str:
    """Give each axis a letter of `order`: its own, or the most fitting one that is free."""
    letters = ""
    for letter in axes:
        if letter not in order or letter in letters:
            fitting = {"A": "ZTC", "S": "CZT"}.get(letter, "TZC")
            letter = next((free for free in fitting if free not in axes + letters), "")
        letters += letter
    if len(letters) < len(axes) or not {"Y", "X"} <= set(letters):
        raise PamregError(f"This format cannot hold the axes {axes}. Write a .npy file.")
    return letters


def standardised(stack: Stack, order: str) -> Stack:
    """Return a view of the stack with the format's letters, in the format's order."""
    letters = standard_letters(stack.axes, order)
    return stack.renamed(letters).reordered("".join(sorted(letters, key=order.index)))


def restored(stack: Stack, axes: str | None, order: str) -> Stack:
    """Undo `standardised`, given the axes noted in the file, unless another program has changed them."""
    if not axes or sorted(letters := standard_letters(axes, order)) != sorted(stack.axes):
        return stack
    return replace(stack.reordered(letters).renamed(axes), guessed="Q" in axes)
