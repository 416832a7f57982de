"""How much later, and how much stronger, echoes are on the backward lines than on the forward lines beside them."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch

from napari_pamreg.core.echoes.pulse import Pulse
from napari_pamreg.core.lines.lag.places import Places
from napari_pamreg.core.lines.resample import along, seen_at

SURE = 4  # standard errors by which a difference must stand out
LEAST_DELAY, LEAST_GAIN = 0.05, 0.01  # samples, and a share. Less shows in no picture.
FEWEST_LINES = 8  # with loud echoes, whose scatter gives the standard error
MOST_SAMPLES = 128  # along each line, that are compared


class Comparison(NamedTuple):
    """Each (line, sample) echo of one channel against the mean of those on the lines to either side."""

    delay: np.ndarray  # of the backward direction, in samples
    contrast: np.ndarray  # backward less forward, over their sum
    timed: np.ndarray  # the weight of each delay, which is 0 where the echoes are faint or not the same
    heard: np.ndarray  # and of each contrast

    @classmethod
    def of(cls, stored: np.ndarray, places: Places, channel: int, pulse: Pulse) -> Self:
        """Compare one frame's amplitude and depth, as they are stored."""
        planes = places.arranged(torch.from_numpy(stored)[None])[0]
        sources, every = places.sources[0, channel % places.sources.shape[1]], 1 + planes.shape[-1] // MOST_SAMPLES
        seen, sources = seen_at(sources)[:, ::every].numpy(), sources[:, ::every]
        (amplitude, between), nearest = along(planes, sources, 1).numpy(), along(planes[1], sources, 0).numpy()
        depth = np.where(np.abs(between - nearest) < pulse.width / 4, between, nearest)  # not between two vessels
        before, own, after = np.s_[:-2], np.s_[1:-1], np.s_[2:]
        backward = places.backward[0, :, None]
        sign = np.where(backward[own], np.float32(1), np.float32(-1))
        takes_turns = (backward[before] != backward[own]) & (backward[after] != backward[own])
        usable = takes_turns & seen[before] & seen[own] & seen[after]

        beside = (amplitude[before] + amplitude[after]) / 2
        total = amplitude[own] + beside + np.finfo(np.float32).tiny
        faintest = np.minimum(np.minimum(amplitude[before], amplitude[after]), amplitude[own])
        is_one_echo = (faintest > pulse.loud) & (np.abs(depth[before] - depth[after]) < pulse.width)
        return cls(
            delay=sign * (depth[own] - (depth[before] + depth[after]) / 2),
            contrast=sign * (amplitude[own] - beside) / total,
            timed=faintest * (usable & is_one_echo),
            heard=total * (usable & (total > 2 * pulse.loud)),
        )

    @classmethod
    def joined(cls, frames: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*frames, strict=True)))

    def sure_delay(self, pulse: Pulse) -> float:
        """Return the samples by which backward echoes come later, or 0 without evidence."""
        if not self.timed.any():
            return 0
        is_near = np.abs(self.delay - np.median(self.delay[self.timed > 0])) < pulse.width
        return _sure_mean(self.delay, self.timed * is_near, LEAST_DELAY)

    def sure_gain(self) -> float:
        """Return the backward echoes' amplitude over the forward ones', or 1 without evidence."""
        contrast = _sure_mean(self.contrast, self.heard, LEAST_GAIN / 2)
        return (1 + contrast) / (1 - contrast) if abs(contrast) < 1 else 1


def _sure_mean(values: np.ndarray, weights: np.ndarray, least: float) -> float:
    """Return the weighted mean of (line, sample) values if it is at least so large, and the lines agree on it."""
    sums, totals = (values * weights).sum(1, float), weights.sum(1, float)
    if np.count_nonzero(totals) < FEWEST_LINES:
        return 0
    mean = float(sums.sum() / totals.sum())
    error = math.sqrt(2 * np.sum((sums - mean * totals) ** 2)) / totals.sum()  # each line is in its neighbours' too
    return mean if abs(mean) > max(least, SURE * error) else 0
