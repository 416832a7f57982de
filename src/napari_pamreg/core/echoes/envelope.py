"""The peak of each A-line's envelope: how high it is, and when it arrives.

The envelope is the size of the analytic signal, as from a Hilbert transform, less the noise above the pulse's band.
It is worked out only round the largest swing, so a long A-line costs little more than a short one.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_pamreg.core.echoes.pulse import Pulse

POINTS = np.linspace(-1.25, 1.25, 21)  # widths from the largest swing. The nearest is within 1% of the peak's height.
WINDOW = 2  # widths to either side, from which those points are worked out
CACHED = 2**18  # samples that are worked on at once
# Smoothing by the pulse's own shape, a Gaussian one width wide at half its height, times a peak nearly as well as noise
# allows.
SMOOTHING = (0.5 ** (2 * (POINTS[:, None] - POINTS)) ** 2).astype(np.float32)


def peaks(traces: np.ndarray, pulse: Pulse) -> np.ndarray:
    """Return (2, A-line): the amplitude above each (A-line, sample) trace's own mean, and the depth in samples."""
    gated, reach = traces[:, pulse.gate :], math.ceil(WINDOW * pulse.width)
    delays = POINTS[:, None] * pulse.width - np.arange(-reach, reach + 1)
    analytic = 2 * pulse.band * np.sinc(pulse.band * delays) * np.exp(1j * np.pi * pulse.band * delays)
    weights = np.concatenate([analytic.real, analytic.imag]).astype(np.float32)

    result, step = np.empty((2, len(gated)), np.float32), max(1, CACHED // gated.shape[1])
    padded = np.zeros((min(step, len(gated)), reach + gated.shape[1] + reach), np.float32)
    windows = sliding_window_view(padded, 2 * reach + 1, 1)
    for start in range(0, len(gated), step):
        samples, mean = _with_mean(gated[start : start + step])
        swings = np.subtract(samples, mean, out=padded[: len(samples), reach:-reach])
        largest = np.abs(swings, out=samples).argmax(1)
        parts = weights @ windows[np.arange(len(largest)), largest].T
        power = np.add(*np.split(np.square(parts, out=parts), 2))
        depth = largest + pulse.width * _summit(power.T @ SMOOTHING)
        result[:, start : start + step] = np.sqrt(power.max(0)), pulse.gate + depth.clip(0, gated.shape[1] - 1)
    return result


def trace_by_trace(traces: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """Return a copy in which each (..., sample) trace lies in one piece."""
    if traces.strides[-1] != traces.itemsize:  # turning a compact copy over is three times as quick
        traces = traces.copy("K")
    return traces.astype(dtype, order="C")


def _with_mean(traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a float32 copy and each trace's mean. NaN and infinite samples are set to the mean of the others."""
    samples = trace_by_trace(traces, np.float32)
    with np.errstate(invalid="ignore"):
        mean = (samples @ np.ones((samples.shape[1], 1), np.float32)) / samples.shape[1]
    if not np.isfinite(mean).all():
        known = np.isfinite(samples)
        mean = (samples.sum(1, where=known) / known.sum(1).clip(1)).astype(np.float32)[:, None]
        np.copyto(samples, mean, where=~known)
    return samples, mean


def _summit(curves: np.ndarray) -> np.ndarray:
    """Return where (A-line, point) curves peak, in widths, by a parabola through the highest point and the next two."""
    highest = curves.argmax(1).clip(1, len(POINTS) - 2)
    at = highest + np.arange(0, curves.size, len(POINTS))
    before, top, after = (curves.take(at + step) for step in (-1, 0, 1))
    bend = np.maximum(2 * top - before - after, np.abs(after - before)) + np.finfo(np.float32).tiny
    return np.asarray(POINTS[highest] + (POINTS[1] - POINTS[0]) * (after - before) / (2 * bend))
