"""The napari reader, which keeps axes, pixel size and channel names.

It offers itself for stacks whose metadata napari's own reader drops, and for files that napari cannot open.
Single pictures, NPY files and headerless files are left to other readers.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.lazy import Stacked
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.formats import read
from napari_pamreg.io.lazy import Decoded
from napari_pamreg.io.paths import format_of, images_in, stem
from napari_pamreg.io.variables import SeveralArraysError

LayerData = tuple[Any, dict[str, Any], str]
OFFERED = ("tiff", "ome_zarr", "nifti", "hdf5", "matlab", "tdms")
MOST_LAYERS = 16


def get_reader(path: str | Sequence[str]) -> Callable[[str], list[LayerData]] | None:
    """Return the function that reads the path, if it is one of ours."""
    if not isinstance(path, str | Path) or not Path(path).exists():
        return None
    source = Path(path)
    kind = format_of(source)
    return read_layers if kind in OFFERED or (not kind and source.is_dir() and images_in(source)) else None


def read_layers(path: str) -> list[LayerData]:
    """Read a file as one layer, or as a layer for each of its arrays."""
    name = stem(Path(path))
    try:
        stack = read(path)
        if not 1 < len(stack.variables) <= MOST_LAYERS:
            count = len(stack.variables)
            return [layer_data(stack, f"{name} (first of {count})" if count else name)]
        variables = stack.variables
    except SeveralArraysError as error:
        if len(variables := tuple(error.choices)) > MOST_LAYERS:
            raise
    return [layer_data(read(path, variable=each, lazy=True), f"{name}: {each}") for each in variables]


def layer_data(stack: Stack, name: str) -> LayerData:
    """Describe a stack as one image layer, with the plane on its last axes.

    The layer's metadata holds its `axes` and `channels`, and the `stack` as it was read. Images of mixed
    sizes are shown padded with zeros; `metadata["stack"].data` has them as they are.
    """
    shown = _padded(stack) if isinstance(stack.data, list) else stack
    if {"Y", "X"} <= set(shown.axes):
        shown = _plane_last(shown)
    rgb = shown.axes.endswith("S") and shown.data.shape[-1] in (3, 4)
    letters = shown.axes[:-1] if rgb else shown.axes
    options = {
        "name": f"{name} [{', '.join(stack.channels)}]" if 0 < len(stack.channels) <= 4 else name,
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


def _plane_last(stack: Stack) -> Stack:
    order = sorted(range(len(stack.axes)), key=lambda axis: "YXS".find(stack.axes[axis]))
    return stack.transposed(order)


def _padded(stack: Stack) -> Stack:
    images, count = stack.data, len(stack.axes) - 1
    shape = np.max([(*image.shape, 1)[:count] for image in images], axis=0)
    dtype = np.result_type(*{image.dtype for image in images})

    def pad(image: Array) -> np.ndarray:
        canvas = np.zeros(shape, dtype)
        if "S" in stack.axes and shape[-1] == 4:
            canvas[..., 3] = np.iinfo(dtype).max if dtype.kind in "iu" else 1
        box = tuple(map(slice, image.shape))
        canvas[box] = image[...] if len(box) == count else image[...][..., None]
        return canvas

    planes = [
        Decoded(Path(name), shape, dtype, partial(pad, image)) for name, image in zip(stack.parts, images, strict=True)
    ]
    return replace(stack, data=Stacked(planes, [len(planes)]))
