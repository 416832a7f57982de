"""Recognising an axis of raw RF samples, which a network must never take for frames."""

from weakref import WeakKeyDictionary

import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.lazy import LazyArray

SHORTEST = 16  # samples of an A-line
TRACES_A_SIDE = 16  # that are looked at
# How much of a trace's energy is left when it is summed: next to none of an RF pulse, about half of noise, and far
# more of a picture.
PULSE_COHERENCE, NOISE_COHERENCE, PICTURE_COHERENCE = 0.3, 0.5, 2
PULSE_KURTOSIS = 2.6  # the picture of a grating sums to nothing too, but has 1.5

_LOOKED_AT = WeakKeyDictionary[LazyArray, dict[int, bool]]()


def with_a_lines(data: Array, axes: str, guessed: bool) -> str:
    """Rename an axis to A if it holds RF samples. Where the axes are `guessed`, that may move the plane."""
    if "A" in axes or len(axes) < 3:
        return axes
    if guessed and min(data.shape[-3:]) >= SHORTEST and _holds_pulses(data, len(axes) - 1):
        return axes[:-3] + "YXA"
    depths = [len(axes) - 3] if guessed else [axis for axis, letter in enumerate(axes) if letter in "ZQI"]
    for axis in depths:
        if data.shape[axis] >= SHORTEST and _holds_pulses(data, axis):
            return axes[:axis] + "A" + axes[axis + 1 :]
    return axes


def _holds_pulses(data: Array, axis: int) -> bool:
    """Each step of a job names its image again, but a file is looked at only once."""
    known = _LOOKED_AT.setdefault(data, {}) if isinstance(data, LazyArray) else {}
    if axis not in known:
        known[axis] = _oscillates(data, axis)
    return known[axis]


def _oscillates(data: Array, axis: int) -> bool:
    if data.dtype.kind == "b":
        return False
    middle = data.shape[axis] // 2
    glimpse = slice(middle - SHORTEST // 2, middle + SHORTEST // 2)  # spares most recordings a pass over the file
    if _coherence(_traces(data, axis, glimpse)) > PICTURE_COHERENCE:
        return False
    traces = _traces(data, axis, slice(None))
    is_pulsed = np.mean(traces**4) > PULSE_KURTOSIS * np.mean(traces**2) ** 2
    return bool(_coherence(traces) < PULSE_COHERENCE and is_pulsed)


def _traces(data: Array, axis: int, part: slice) -> np.ndarray:
    """Return (place, sample) values along an axis, less what all share: the baseline, and any flat echo."""
    key = [slice(size // (2 * TRACES_A_SIDE), None, max(1, size // TRACES_A_SIDE)) for size in data.shape]
    key[axis] = part
    traces = np.moveaxis(np.nan_to_num(np.asarray(data[tuple(key)], float), posinf=0, neginf=0), axis, -1)
    traces = traces.reshape(-1, traces.shape[-1])
    return traces - traces.mean(0)


def _coherence(traces: np.ndarray) -> float:
    energy = np.square(traces[:, 1:] + traces[:, :-1]).sum(1).mean()
    return float(traces.sum(1).var() / energy) if energy else NOISE_COHERENCE
