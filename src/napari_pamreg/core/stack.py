"""An image and what its file says about it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from napari_pamreg.core.axes import of_unnamed
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Stacked, transposed


@dataclass(frozen=True, eq=False)
class Stack:
    """An image with named axes.

    Attributes
    ----------
    data
        A NumPy array or, for a large file, a lazy one. Images of mixed sizes give a list of those.
    axes
        A letter an axis: Y and X the plane, T time, Z depth or section, C channel, S colour samples, A the
        samples of an A-line. I counts pages or files, and Q is an axis that the file does not name.
    spacing
        Micrometres between samples, by axis letter, where known.
    channels
        The names along C, or none.
    interval
        Seconds between frames, where known.
    guessed
        Whether the axes are a convention, because the file names none.
    colormap
        The display colours that the file asks for, as (N, 3) values from 0 to 1.
    levels
        The reduced copies of a pyramid, largest first.
    parts
        The images that were stacked along the first axis, such as a folder's files, by name.
    variables
        The names of all the images in a file that holds several. This one is the first.
    names
        The names along the first axis, such as the files that the sections came from, or none.
    planes
        The plane of the volume on which each image along the first axis lies, if a table gave them. They may skip some.
    remarks
        What the user should know of how the file was read, such as frames that were left out.
    """

    data: Any
    axes: str
    spacing: Mapping[str, float] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    interval: float | None = None
    guessed: bool = False
    colormap: np.ndarray | None = field(default=None, repr=False)
    levels: tuple[Any, ...] = field(default=(), repr=False)
    parts: Mapping[str, "Stack"] = field(default_factory=dict, repr=False)
    variables: tuple[str, ...] = ()
    names: tuple[str, ...] = field(default=(), repr=False)
    planes: tuple[int, ...] = field(default=(), repr=False)
    remarks: tuple[str, ...] = ()
    open_files: ExitStack = field(default_factory=ExitStack, repr=False)

    def close(self) -> None:
        """Let go of any file that lazy data is read from, as the end of a `with` block does. Loaded data stays."""
        self.open_files.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def renamed(self, axes: str) -> Self:
        """Return the same data under other letters. Each spacing stays with its axis."""
        if len(axes) != len(self.axes):
            raise PamregError(f"The axes {axes} do not fit an image with {len(self.axes)} axes ({self.axes}).")
        letters = dict(zip(self.axes, axes, strict=True))
        spacing = {letters[old]: step for old, step in self.spacing.items() if letters.get(old, "T") not in "TCS"}
        channels = self.channels if letters.get("C") == "C" else ()
        return replace(self, axes=axes, spacing=spacing, channels=channels, guessed=False)

    def reordered(self, axes: str) -> Self:
        """Return a view whose axes come in this order."""
        return self.transposed([self.axes.index(letter) for letter in axes])

    def transposed(self, order: Sequence[int]) -> Self:
        data, *levels = (transposed(level, order) for level in (self.data, *self.levels))
        return replace(self, data=data, axes="".join(self.axes[axis] for axis in order), levels=tuple(levels))

    def pixel_sizes(self) -> list[tuple[float, float]] | None:
        """Return the (y, x) pixel size of the whole or else of each of its parts, if all of those give one."""
        parts = [self] if {"Y", "X"} <= set(self.spacing) else list(self.parts.values())
        if not parts or not all({"Y", "X"} <= set(part.spacing) for part in parts):
            return None
        return [(part.spacing["Y"], part.spacing["X"]) for part in parts]

    def notes(self) -> dict[str, Any]:
        """Return the metadata as JSON-able values, for formats that have no fields of their own."""
        spacing = {letter: float(step) for letter, step in self.spacing.items()}
        named = {"channels": self.channels, "names": self.names, "planes": self.planes}
        return {"axes": self.axes, "spacing": spacing, "interval": self.interval, **named}

    @classmethod
    def from_notes(cls, data: Any, notes: Mapping[str, Any]) -> Self:
        channels, names = tuple(notes["channels"]), tuple(notes.get("names", ()))
        return cls(
            data,
            notes["axes"],
            notes["spacing"],
            channels,
            notes["interval"],
            names=names,
            planes=tuple(notes.get("planes", ())),
        )


def unnamed(data: Any) -> Stack:
    """Describe an array whose file names no axes."""
    return Stack(data, of_unnamed(data.shape), guessed=len(data.shape) > 2)


def combined(parts: Mapping[str, Stack]) -> Stack:
    """Stack images along a new first axis, I. Those that differ in size or type stay a list."""
    stacks = list(parts.values())
    first, arrays = stacks[0], [stack.data for stack in stacks]
    alike = len({(array.shape, array.dtype) for array in arrays}) == 1
    richest = max(stacks, key=lambda stack: len(stack.axes))
    spacing = first.spacing if all(stack.spacing == first.spacing for stack in stacks) else {}
    data = Stacked(arrays, [len(arrays)]) if alike else arrays
    return Stack(data, "I" + richest.axes, spacing, richest.channels, guessed=richest.guessed, parts=parts)
