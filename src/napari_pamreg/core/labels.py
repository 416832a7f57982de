"""Telling a mask or a label image from a measured one, by a few windows of it."""

import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Literal

import numpy as np

from napari_pamreg.core.arrays import Array, spread_sample
from napari_pamreg.core.axes import plane_last
from napari_pamreg.core.stack import Stack

PLANES = 5  # that are looked at
WINDOW = 512  # pixels across
GLANCE = 128  # pixels across the window in the middle that is looked at first
NOISY = 0.1  # a glance with a smaller share of flat patches than this, and many values, is no mask's
WINDOWS = 3  # along each side of a plane, at most
# Of the pixels off the background, the share that lie in a flat 2 × 2 patch. Discs 6 px across have half of theirs
# in one. Noise leaves a measured image almost none.
FLAT = 0.5
OWN_PATCH = 0.9  # the share of a mask's values that have a flat patch; those on a soft edge have none
FEW_VALUES = 16  # a smooth 8-bit picture also has flat patches, but of more values than these, a step of 1 apart
SMOOTH = 0.5  # the share of the steps between neighbours that are of 1, from which a picture counts as smooth


def is_mask(stack: Stack) -> Literal["yes", "maybe", "no"]:
    """Tell whether the values name regions, so that no new ones may be made. On "maybe", ask the user."""
    images = spread_sample(stack.data, PLANES) if isinstance(stack.data, list) else [stack.data]
    axes = stack.axes[isinstance(stack.data, list) :]
    if images[0].dtype == bool:
        return "yes"
    if not {"Y", "X"} <= set(axes):
        return "no"
    if _is_noisy(next(_windows(images[0], axes, GLANCE))):  # spares most images all the other windows
        return "no"
    windows = [window for image in images for window in _windows(image, axes, WINDOW)]
    values, counts = np.unique(np.concatenate([window.ravel() for window in windows]), return_counts=True)
    flat = np.concatenate([_flat_values(window) for window in windows])
    if len(values) == 1:
        return "maybe"
    if np.count_nonzero(flat != values[counts.argmax()]) < FLAT * (counts.sum() - counts.max()):
        return "maybe" if len(values) == 2 else "no"  # a traced line has no patches, and nor have single photons
    if len(np.unique(flat)) < OWN_PATCH * len(values):
        return "maybe"
    steps = np.abs(np.concatenate([np.diff(window).ravel() for window in windows]))
    is_smooth = len(values) > FEW_VALUES and np.count_nonzero(steps == 1) > SMOOTH * np.count_nonzero(steps)
    return "maybe" if is_smooth else "yes"


def holds_labels(stack: Stack, labels: bool | None) -> bool:
    """Return what the user said or, if they said nothing, whether the stack clearly is a mask."""
    return is_mask(stack) == "yes" if labels is None else labels


def labels_or_doubt(stack: Stack, labels: bool | None) -> bool | None:
    """As `holds_labels`, for data that was not fitted and with nobody to ask. A doubt gives None, and a warning.

    Such data is to take the nearest pixel. That does a picture little harm, but new values spoil a mask.
    """
    if labels is None and (labels := {"yes": True, "no": False}.get(is_mask(stack))) is None:
        advice = "Give labels=True if it is one, or labels=False to interpolate it."
        warnings.warn(f"The image may be a mask, so it gained no new values. {advice}", stacklevel=3)
    return labels


def _is_noisy(window: np.ndarray) -> bool:
    return len(np.unique(window)) > FEW_VALUES and len(_flat_values(window)) < NOISY * window.size


def _windows(image: Array, axes: str, side: int) -> Iterator[np.ndarray]:
    """Yield (Y, X) windows from all over the image, with a colour's samples joined into one number."""
    axes = axes[: len(image.shape)]  # a grey section among coloured ones has fewer
    stack = Stack(image, axes).transposed(plane_last(axes))
    *leading, height, width = stack.data.shape[: -1 if "S" in axes else None]
    planes = [np.unravel_index(at, leading) for at in spread_sample(range(math.prod(leading)), PLANES)]
    for plane, top, left in itertools.product(planes, _starts(height, side), _starts(width, side)):
        window = np.nan_to_num(np.asarray(stack.data[*plane, top : top + side, left : left + side], float))
        yield window @ 256.0 ** np.arange(window.shape[-1]) if "S" in axes else window


def _starts(size: int, side: int) -> list[int]:
    """The middle comes first, since an image's edge is often empty."""
    starts = spread_sample(range(max(1, size - side + 1)), min(WINDOWS, -(-size // side)))
    return sorted(starts, key=lambda start: abs(2 * start + side - size))


def _flat_values(window: np.ndarray) -> np.ndarray:
    corner = window[:-1, :-1]
    return corner[(corner == window[1:, :-1]) & (corner == window[:-1, 1:]) & (corner == window[1:, 1:])]
