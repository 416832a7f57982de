"""Triggers that jitter: each A-line starts a little early or late, so that neighbours would cancel when mixed."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.echoes.pulse import Pulse

TAPS = 8  # of a windowed sinc, which keeps amplitudes to 1% up to a quarter of the sampling rate
FRACTIONS = 512  # of a sample, to which a move is exact
NEIGHBOURS = 3  # A-lines to either side, along the line, whose echoes say when one's own was due
SAME_ECHO = 4.5  # standard deviations of the jitter, within which two neighbours' echoes lie 999 times in 1000
STRAY = 1.5  # widths off its neighbours, from which an echo is another vessel's
FEWEST = 100  # echoes, to measure on
LEAST_PHASE = 0.15  # radians in the middle of the band. Less jitter than this cancels under 0.5%.
WHITE = 1.5  # jitter is as rough over two A-lines as over one, where a smooth surface is four times as rough
HELPS = 0.01  # by which taking the jitter out must raise the correlation of neighbouring A-lines


def jitter_of(planes: np.ndarray, pulse: Pulse) -> float:
    """Return the standard deviation in samples by which (line, sample) echoes jitter, or 0 if they do not."""
    amplitude, depth = planes
    is_loud = amplitude > 2 * pulse.loud  # fainter ones are timed no better than they jitter

    def roughness(step: int) -> float:
        before, own, after = np.s_[:, : -2 * step], np.s_[:, step:-step], np.s_[:, 2 * step :]
        off = (depth[own] - (depth[before] + depth[after]) / 2)[is_loud[before] & is_loud[own] & is_loud[after]]
        off = off[np.abs(off) < STRAY * pulse.width]
        return math.sqrt(np.mean(off**2) / 1.5) if len(off) >= FEWEST else 0  # 1.5 = 1 + 2 × (1/2)²

    jitter = roughness(1)
    return jitter if jitter * np.pi * pulse.band > LEAST_PHASE and roughness(2) < WHITE * jitter else 0


def lateness(planes: np.ndarray, jitter: float) -> np.ndarray:
    """Return by how many samples each (line, sample) echo comes later than the same echo in its neighbours."""
    amplitude, depth = planes
    total, weights = np.zeros_like(depth), amplitude + np.finfo(np.float32).tiny
    for step in range(1, NEIGHBOURS + 1):
        first, second = np.s_[:, :-step], np.s_[:, step:]
        gap = depth[first] - depth[second]
        weight = np.minimum(amplitude[first], amplitude[second]) * (np.abs(gap) < SAME_ECHO * jitter)
        for side, sign in [(first, 1), (second, -1)]:
            total[side] += sign * weight * gap
            weights[side] += weight
    return total / weights


def is_helped(traces: np.ndarray, late: np.ndarray) -> bool:
    """Whether (line, sample, depth) traces agree better with their neighbours once they are that much earlier."""
    swings = torch.from_numpy(traces.astype(np.float32)).nan_to_num_(0, 0, 0)
    swings -= swings.mean(-1, keepdim=True)
    before, after = (
        float(functional.cosine_similarity(each[:, 1:].flatten(), each[:, :-1].flatten(), 0))
        for each in (swings, make_earlier(swings.clone(), late))
    )
    return after > before + HELPS


def make_earlier(traces: Tensor, late: np.ndarray | float, gain: float = 1, offset: float = 0) -> Tensor:
    """Move (line, sample, depth) traces up in place, by any number of samples: one for each of them, or one for all.

    They also take a gain and then an offset, which costs nothing more.
    """
    depth, whole = traces.shape[-1], np.floor(late).astype(int)
    weights = _weights().take(np.rint((late - whole) * FRACTIONS).astype(int), 1) * np.float32(gain)
    reach = int(np.abs(whole).max()) + TAPS // 2
    runs = traces.new_empty(*traces.shape[:-1], reach + depth + reach)
    runs[..., :reach], runs[..., reach:-reach], runs[..., -reach:] = traces[..., :1], traces, traces[..., -1:]
    starts = whole + (reach + 1 - TAPS // 2)
    if starts.ndim:
        starts = torch.from_numpy(starts.ravel() + runs.shape[-1] * np.arange(starts.size)).to(traces.device)
        run = runs.flatten().unfold(0, depth + TAPS - 1, 1).index_select(0, starts).unflatten(0, whole.shape)
    else:
        run = runs.narrow(-1, int(starts), depth + TAPS - 1)
    weights = torch.from_numpy(weights[..., None]).to(traces)
    traces.fill_(offset)
    for samples, weight in zip(run.unfold(-1, depth, 1).unbind(-2), weights, strict=True):
        traces.addcmul_(samples, weight)
    return traces


@cache
def _weights() -> np.ndarray:
    """Return the (tap, fraction) weights that read between two samples."""
    distances = np.linspace(0, 1, FRACTIONS + 1)[:, None] - np.arange(1 - TAPS // 2, 1 + TAPS // 2)
    weights = np.sinc(distances) * np.cos(distances * (np.pi / (TAPS + 1))) ** 2
    return np.ascontiguousarray(weights.T / weights.sum(1), np.float32)
