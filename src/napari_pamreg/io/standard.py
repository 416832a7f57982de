"""The axes of ImageJ, OME-TIFF and OME-Zarr, which know only T, Z, C, Y, X and colour."""

import itertools
from dataclasses import replace

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.stack import Stack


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


def squeezed(stack: Stack, kept: str = "YX") -> Stack:
    """Return the stack without the axes of length 1 that a format always has, other than those to be kept."""
    stays = [size > 1 or letter in kept for letter, size in zip(stack.axes, stack.data.shape, strict=True)]
    key = [slice(None) if stay else 0 for stay in stays]
    data, *levels = (Part(level, key) for level in (stack.data, *stack.levels))
    axes = "".join(itertools.compress(stack.axes, stays))
    spacing = {letter: step for letter, step in stack.spacing.items() if letter in axes}
    return replace(stack, data=data, axes=axes, spacing=spacing, levels=tuple(levels))
