"""A sample of a recording's A-lines, which is enough to tell what they are all like."""

import math

import numpy as np

from napari_pamreg.core.arrays import Array

SAMPLED_ROWS, SAMPLED_COLUMNS, SAMPLED_FRAMES = 16, 32, 3
FEW_COUNTS = 10  # a digitiser that gives no negative values rests far above this


def sampled(data: Array, axes: str) -> np.ndarray:
    """Return a few hundred A-lines from all over some of the volumes, as finite (channel, A-line, sample) float32."""
    most = {"Y": SAMPLED_ROWS, "X": SAMPLED_COLUMNS}
    key = []
    for letter, size in zip(axes, data.shape, strict=True):
        step = 1 if letter in "CSA" else size // most.get(letter, SAMPLED_FRAMES) | 1  # odd, to meet both directions
        key.append(slice(step // 2, None, step))
    order = sorted(range(len(axes)), key=lambda axis: {"C": -2, "S": -1, "A": 1}.get(axes[axis], 0))
    traces = np.asarray(data[tuple(key)]).transpose(order).astype(np.float32)
    channels = math.prod(traces.shape[: len(set(axes) & set("CS"))])
    traces = traces.reshape(channels, -1, traces.shape[-1])
    known = np.isfinite(traces)
    return traces if known.all() else np.where(known, traces, np.median(traces[known]) if known.any() else 0)


def are_counts(traces: np.ndarray) -> bool:
    """Whether traces count events, as a histogram of photons does, and so are no swings about a baseline."""
    return bool(traces.min() >= 0 and traces.mean() < FEW_COUNTS and (traces % 1 == 0).all())
