"""What a layer says of its axes, and what is to be asked where it says nothing."""

from typing import Any

from napari.layers import Layer

from napari_pamreg.core.axes import JobName, are_valid, is_unsafe_guess, of_unnamed, plane_last, readings
from napari_pamreg.core.stack import Stack

ANSWER = "named_axes"  # the key in a layer's metadata


def file_of(layer: Layer) -> Stack | None:
    """Return what the layer's file said, if this plugin read it."""
    return stack if isinstance(stack := layer.metadata.get("stack"), Stack) else None


def named_axes(layer: Layer) -> str | None:
    """Return the axes that the layer's labels, the user or its file name. Labels come first, as users edit them."""
    colour = _colour(layer)
    labels = "".join(label.upper() if len(label) == 1 else "?" for label in layer.axis_labels) + colour
    stored, file = str(layer.metadata.get("axes", "")), file_of(layer)
    guess = stored if file and file.guessed else None
    for axes in (labels if labels != guess else "", layer.metadata.get(ANSWER, ""), "" if guess else stored):
        if are_valid(axes, layer.ndim + len(colour)):
            return str(axes)
    return "Q" * (layer.ndim - 2) + "YXS" if colour and not guess else None


def open_question(layer: Any, job: JobName) -> dict[str, str]:
    """Return the likely axes, in the layer's order, if a guess could give a wrong result. An answer can be changed."""
    if named_axes(layer) not in (None, layer.metadata.get(ANSWER)):
        return {}
    shape, file = layer.data.shape, file_of(layer)
    axes, order = of_unnamed(shape), list(range(len(shape)))
    if file and len(file.axes) == len(shape) and not isinstance(file.data, list):
        axes, shape = file.axes, file.data.shape
        order = plane_last(axes) if layer.metadata.get("axes") != axes else order  # as the reader showed it
    if len(shape) < 3 or not is_unsafe_guess(axes, shape, job):
        return {}
    return {"".join(each[axis] for axis in order): meaning for each, meaning in readings(axes, job).items()}


def answer(layer: Layer, axes: str) -> None:
    layer.metadata[ANSWER] = axes
    layer.axis_labels = tuple(axes[: layer.ndim])


def _colour(layer: Layer) -> str:
    return "S" if getattr(layer, "rgb", False) else ""
