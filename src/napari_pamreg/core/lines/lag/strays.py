"""Single lines that lie far from their place, as after a false trigger."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.jumps import centred, senses
from napari_pamreg.core.lines.lag.search import REACH
from napari_pamreg.core.lines.lag.texture import (
    bin_sizes,
    contrast,
    correlation,
    cross_correlation,
    independent_samples,
)
from napari_pamreg.core.lines.scanlines import binned

FORWARD_DIP, BACKWARD_DIP = 0.85, 0.5  # of the match of the lines further out
LEAST_MATCH = 0.4  # correlation, below which lines are too faint to be judged one by one
SURE, CLEARLY = 5, 3  # standard deviations of chance that a moved line's match must reach, and must gain
AS_NEAR = 0.9  # of the correlation between its neighbours, which it then reaches


def stray_lines(match: Tensor) -> Tensor:
    """Return the (frame, pair of lines, direction) lines that are suspect, because the `match` dips there.

    A stray backward line spoils its own match, and a stray forward line that of the backward lines on both sides.
    """
    match = functional.pad(match, (2, 1), "replicate")
    further, before, own, after = match.unfold(-1, 4, 1).unbind(-1)
    forward, backward = torch.maximum(before, own) / torch.minimum(further, after), own / torch.minimum(before, after)
    return torch.stack([forward < FORWARD_DIP, backward < BACKWARD_DIP], -1) & (after > LEAST_MATCH)[..., None]


def stray_offsets(lines: Tensor, curve: Tensor, steady: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Return the (frame, line) pixels that each suspect must move to fit between its neighbours, if it then does."""
    offsets, size, count = np.zeros_like(steady), bin_sizes(lines.shape[-1])[0], lines.shape[1]
    frames, places = np.nonzero(suspects.reshape(len(suspects), -1)[:, 1 : count - 1])
    places += 1  # the first and the last line have one neighbour only
    if len(frames):
        near = frames[:, None], places[:, None] + (-1, 0, 1)
        placed = centred(lines[near], curve[frames], senses(count)[near[1]], steady[near])
        before, own, after = contrast(binned(placed, size)).split(1, 1)
        reach = int(REACH * own.shape[-1])
        profile = cross_correlation(own, before + after, reach)
        peak, place = profile.max(1)
        # A line in place is nearer its neighbours than they are to each other. One that crosses a single structure
        # matches anything, so only its independent samples count.
        agreed, chance = correlation(before, after), independent_samples(own[:, 0]).rsqrt()
        is_found = (peak > SURE * chance) & (peak > AS_NEAR * agreed) & (peak > profile[:, reach] + CLEARLY * chance)
        offsets[frames, places] = (is_found * (place - reach) * size).cpu().numpy()
    return offsets
