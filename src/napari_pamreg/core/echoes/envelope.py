"""The peak of each A-line's envelope: how high it is, and when it arrives.

The envelope is the size of the analytic signal, as from a Hilbert transform, less the noise above the pulse's band.
It is worked out only round the largest swing, so a long A-line costs little more than a short one.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.echoes.layout import as_floats
from napari_pamreg.core.echoes.pulse import Pulse

POINTS = np.linspace(-1.25, 1.25, 21)  # widths from the largest swing. The nearest is within 1% of the peak's height.
WINDOW = 2  # widths to either side, from which those points are worked out
CACHED = 2**19  # samples that are worked on at once
WITHOUT_SIGN = 2**31 - 1  # the bits of a float32
# Smoothing by the pulse's own shape, a Gaussian one width wide at half its height, times a peak nearly as well as noise
# allows.
SMOOTHING = torch.from_numpy(0.5 ** (2 * (POINTS[:, None] - POINTS)) ** 2).float()


@torch.inference_mode()
def peaks(traces: np.ndarray, pulse: Pulse) -> np.ndarray:
    """Return (2, A-line): the amplitude above each (A-line, sample) trace's own mean, and the depth in samples."""
    gated, weights = traces[:, pulse.gate :], _analytic(pulse.width, pulse.band)
    length, reach, step = gated.shape[1], weights.shape[1] // 2, max(1, CACHED // gated.shape[1])
    # The traces lie end to end with silence between them, so that a window is a run of samples from any start.
    run = torch.zeros(reach + min(step, len(gated)) * (length + reach), dtype=torch.float32)
    swings, windows = run[reach:].view(-1, length + reach)[:, :length], run.unfold(0, 2 * reach + 1, 1)
    starts, result = torch.arange(len(swings)) * (length + reach), torch.empty(2, len(gated), dtype=torch.float32)
    for start in range(0, len(gated), step):
        samples, mean = _with_mean(gated[start : start + step])
        count, (amplitude, depth) = len(samples), result[:, start : start + step]
        largest = _largest(torch.sub(samples, mean, out=swings[:count]), 1, scratch=samples)
        real, imaginary = (weights @ windows.index_select(0, starts[:count] + largest).T).chunk(2)
        power = real.square_().addcmul_(imaginary, imaginary)
        torch.amax(power, 0, out=amplitude)
        torch.add(largest, _summit(SMOOTHING @ power, scratch=imaginary), alpha=pulse.width, out=depth)
    result[0].sqrt_()
    result[1].clamp_(0, length - 1).add_(pulse.gate)
    return result.numpy()


def _largest(values: Tensor, axis: int, scratch: Tensor) -> Tensor:
    """Return where along an axis of a float32 matrix the size is largest, several times as fast as `argmax` does.

    Without their sign, floats sort as their bits do. The last few bits give way to the place, which the maximum keeps.
    """
    count = values.shape[axis]
    mask = 2 ** (count - 1).bit_length() - 1
    places = torch.arange(mask, mask - count, -1, dtype=torch.int32)  # backwards, so that the first wins a tie
    bits = torch.bitwise_and(values.view(torch.int32), WITHOUT_SIGN - mask, out=scratch.view(torch.int32))
    return bits.add_(places.unsqueeze(1 - axis)).amax(axis).bitwise_not_().bitwise_and_(mask)


@lru_cache(4)
def _analytic(width: float, band: float) -> Tensor:
    """Return the weights of a window's samples that give the analytic signal at the points: real, then imaginary."""
    reach = math.ceil(WINDOW * width)
    delays = POINTS[:, None] * width - np.arange(-reach, reach + 1)
    analytic = 2 * band * np.sinc(band * delays) * np.exp(1j * np.pi * band * delays)
    return torch.from_numpy(np.concatenate([analytic.real, analytic.imag])).float()


def _with_mean(traces: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return a float32 copy and each trace's mean. NaN and infinite samples are set to the mean of the others."""
    samples = as_floats(traces, torch.float32)
    mean = samples.mean(1, keepdim=True)
    if traces.dtype.kind == "f" and not np.isfinite(mean.numpy()).all():
        mean = samples.nan_to_num_(math.nan, math.nan, math.nan).nanmean(1, keepdim=True).nan_to_num_(0, 0, 0)
        samples = mean.where(samples.isnan(), samples)
    return samples, mean


def _summit(curves: Tensor, scratch: Tensor) -> Tensor:
    """Return where (point, A-line) curves peak, in widths, by a parabola through the highest point and the next two."""
    first = _largest(curves, 0, scratch).sub_(1).clamp_(0, len(POINTS) - 3)
    before, top, after = curves.gather(0, first + torch.arange(3)[:, None])
    rise = after - before
    bend = (2 * top - before - after).maximum(rise.abs()).add_(np.finfo(np.float32).tiny)
    return torch.addcdiv(first, rise, bend, value=0.5).mul_(POINTS[1] - POINTS[0]).add_(POINTS[1])
