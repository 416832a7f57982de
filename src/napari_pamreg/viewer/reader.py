"""The napari reader, which keeps axes, pixel size and channel names.

It offers itself for stacks whose metadata napari's own reader drops, and for files that napari cannot open.
Single pictures, NPY files and headerless files are left to other readers.
"""

import itertools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.axes import COLOUR_COUNTS, plane_last
from napari_pamreg.core.lazy import Box, LazyArray, Part, Stacked, extent, slices
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import ReadingWarning, read
from napari_pamreg.io.paths import INSTRUMENTS, format_of, images_in, stem
from napari_pamreg.io.variables import ComplexError, SeveralArraysError

LayerData = tuple[Any, dict[str, Any], str]
OFFERED = ("tiff", "ome_zarr", "nifti", "hdf5", "matlab", "tdms", *INSTRUMENTS)
MOST_LAYERS = 16  # of a file with more scenes, only the first is opened
MOST_NAMED = 4  # channels that fit into a layer's name
ALPHA = 3  # the place of opacity among the colour samples


def get_reader(path: str | Sequence[str]) -> Callable[[str], list[LayerData]] | None:
    """Return the function that reads the path, if it is one of ours."""
    if not isinstance(path, str | Path) or not Path(path).exists():
        return None
    source = Path(path)
    kind = format_of(source)
    return read_layers if kind in OFFERED or (not kind and source.is_dir() and images_in(source)) else None


def read_layers(path: str) -> list[LayerData]:
    """Read a file as one layer, or as a layer for each of its arrays, scenes or merged stains."""
    name = stem(Path(path))
    try:
        stack = read(path)
        if not 1 < len(stack.variables) <= MOST_LAYERS:
            count = len(stack.variables)
            if stack.axes == "CYXS" and stack.channels:  # brightfield stains, which no slider would name
                return [
                    layer_data(stain, title) for title, stain in zip(stack.channels, each_channel(stack), strict=True)
                ]
            return [layer_data(stack, f"{name} (first of {count})" if count else name)]
        stack.close()
        variables = stack.variables
    except SeveralArraysError as error:
        if len(variables := tuple(error.choices)) > MOST_LAYERS:
            raise
    layers = []
    for each in variables:
        try:
            layers.append(layer_data(read(path, variable=each, lazy=True), f"{name}: {each}"))
        except ComplexError as error:
            warnings.warn(str(error), ReadingWarning, stacklevel=2)
    return layers


def layer_data(stack: Stack, name: str) -> LayerData:
    """Describe a stack as one image layer, with the plane on its last axes.

    The layer's metadata holds its `axes` and `channels`, and the `stack` as it was read. Images of mixed
    sizes are shown padded with zeros; `metadata["stack"].data` has them as they are.
    """
    shown = _joined(stack) if stack.parts else stack
    if {"Y", "X"} <= set(shown.axes):
        shown = shown.transposed(plane_last(shown.axes))
    rgb = shown.axes.endswith("S") and shown.data.shape[-1] in COLOUR_COUNTS
    letters = shown.axes[:-1] if rgb else shown.axes
    options = {
        "name": f"{name} [{', '.join(stack.channels)}]" if 0 < len(stack.channels) <= MOST_NAMED else name,
        "rgb": rgb,
        "multiscale": bool(shown.levels),
        "axis_labels": tuple(letters),
        "scale": tuple(shown.spacing.get(letter, 1.0) for letter in letters),
        "units": tuple("micrometer" if letter in shown.spacing else "pixel" for letter in letters),
        "metadata": {"axes": shown.axes, "channels": stack.channels, "stack": stack},
    }
    if stack.colormap is not None:
        options["colormap"] = {"colors": stack.colormap, "name": f"{name} colours"}
    return [shown.data, *shown.levels] if shown.levels else shown.data, options, "image"


def each_channel(stack: Stack) -> list[Stack]:
    """Split a stack whose first axis is C, without copying any pixels."""

    def channel(index: int) -> Stack:
        arrays = (stack.data, *stack.levels)
        data, *levels = (each[index] if isinstance(each, np.ndarray) else Part(each, (index,)) for each in arrays)
        return replace(stack, data=data, axes=stack.axes[1:], channels=(), names=(), levels=tuple(levels))

    return list(map(channel, range(stack.data.shape[0])))


def _joined(stack: Stack) -> Stack:
    """Return a folder's images as one array, with the levels of their pyramids for as long as those are alike."""
    count, parts = len(stack.axes) - 1, list(stack.parts.values())
    data = _padded(stack.data, count, "S" in stack.axes) if isinstance(stack.data, list) else stack.data

    def is_alike(level: tuple[Array, ...]) -> bool:
        factors = {round(max(part.data.shape) / max(image.shape)) for part, image in zip(parts, level, strict=True)}
        return len(factors) == 1

    levels = itertools.takewhile(is_alike, zip(*(part.levels for part in parts), strict=False))
    return replace(stack, data=data, levels=tuple(_padded(level, count, "S" in stack.axes) for level in levels))


def _padded(images: Sequence[Array], count: int, is_colour: bool) -> Stacked:
    shape = np.max([(*image.shape, 1)[:count] for image in images], axis=0)
    dtype = np.result_type(*{image.dtype for image in images})
    return Stacked([Padded(image, shape, dtype, is_colour) for image in images], [len(images)])


class Padded(LazyArray):
    """An image in the corner of a larger one of zeros. A grey image fills all the colours, and alpha is opaque."""

    def __init__(self, image: Array, shape: Sequence[int], dtype: np.dtype, is_colour: bool) -> None:
        super().__init__(shape, dtype)
        self.image, self.is_colour = image, is_colour

    def read(self, box: Box) -> np.ndarray:
        values = np.zeros(extent(box), self.dtype)
        if self.is_colour and ALPHA in box[-1]:
            values[..., -1] = np.iinfo(self.dtype.name).max if self.dtype.kind in "iu" else 1
        inside = tuple(
            range(r.start, min(r.stop, size), r.step) for r, size in zip(box, self.image.shape, strict=False)
        )
        if all(inside):
            found = np.asarray(self.image[slices(inside)])
            values[tuple(map(slice, found.shape))] = found if found.ndim == self.ndim else found[..., None]
        return values
