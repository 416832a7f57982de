"""Single lines that lie far from their place, as after a false trigger."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.jumps import centred, senses
from napari_pamreg.core.lines.lag.search import REACH
from napari_pamreg.core.lines.lag.texture import (
    BINS_A_SAMPLE,
    Texture,
    bin_sizes,
    contrast,
    correlation,
    cross_correlation,
    independent_samples,
)
from napari_pamreg.core.lines.scanlines import binned

DIP = 0.75  # of the correlation that the pairs of lines further out have
SUSPECT, CLEARLY = 1.5, 3  # standard deviations of chance by which a stray line falls short, and gains once it is moved
AS_NEAR = 0.9  # of the correlation between its neighbours, which it then reaches


def stray_lines(texture: Texture) -> Tensor:
    """Return the (frame, pair of lines, direction) lines that match neither neighbour of their own direction."""
    lines = texture.backward
    backward = functional.pad(correlation(lines[:, 1:], lines[:, :-1], -1), (0, 1), "replicate")
    to_next = functional.pad(torch.stack([texture.expected, backward], 1), (2, 1), "replicate")
    further, before, after, beyond = to_next.unfold(-1, 4, 1).unbind(-1)
    usual, own = torch.minimum(further, beyond), torch.maximum(before, after)
    return ((own < DIP * usual) & (usual - own > SUSPECT * (BINS_A_SAMPLE / lines.shape[-1]) ** 0.5)).mT


def stray_offsets(lines: Tensor, curve: Tensor, steady: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Return the (frame, line) pixels that each suspect must move to fit between its neighbours, if it then does."""
    offsets, size, count = np.zeros_like(steady), bin_sizes(lines.shape[-1])[0], lines.shape[1]
    frames, places = np.nonzero(suspects.reshape(len(suspects), -1)[:, : count - 1])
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
        is_found = (
            (agreed > CLEARLY * chance) & (peak > AS_NEAR * agreed) & (peak > profile[:, reach] + CLEARLY * chance)
        )
        offsets[frames, places] = (is_found * (place - reach) * size).cpu().numpy()
    return offsets
