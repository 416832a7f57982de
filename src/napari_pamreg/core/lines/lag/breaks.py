"""Lost and doubled lines. Either puts two lines of one direction side by side, and swaps the directions after them."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_pamreg.core.lines.lag.jumps import SHORTEST, find_jumps
from napari_pamreg.core.lines.lag.measure import Geometry
from napari_pamreg.core.lines.lag.texture import BINS_A_SAMPLE, bin_sizes, contrast, correlation
from napari_pamreg.core.lines.scanlines import binned

CLEAR_LAG = 0.25  # px that the lag must reach on both sides of zero, to count as changing its sign
STANDS_OUT = 4.0  # standard deviations of the frame's other pairs of lines
LEAST_SIGN = 0.03  # correlation, in frames that are so even that anything stands out
MIRRORED_SIGN = 2.0  # standard deviations of chance, where nothing else can confirm a break


def changes_sign(found: Geometry) -> np.ndarray:
    """Whether each frame's lag has both signs, from line to line."""
    curve, offsets = (values.cpu().numpy() for values in found.applied)
    level = ndimage.median_filter(offsets, (1, SHORTEST), mode="mirror") + curve.mean(1, keepdims=True)
    return np.asarray((level.max(1) > CLEAR_LAG) & (level.min(1) < -CLEAR_LAG))


def largest_jump(found: Geometry) -> float:
    return float(np.abs(find_jumps(found.applied.offsets.cpu().numpy())[2]).max(initial=0))


def likely_breaks(lines: Tensor, mirrored: bool) -> np.ndarray:
    """Return the (frame, line) lines that seem to follow one of their own direction. They are given as stored.

    Lines of one direction match without any lag. Elsewhere that holds for lines two apart, and not for neighbours.
    """
    texture = contrast(binned(lines, bin_sizes(lines.shape[-1])[0]))
    adjacent, two_apart = (correlation(texture[:, k:], texture[:, :-k], -1) for k in (1, 2))
    pair = adjacent[:, 2:-2]
    signs = torch.stack(
        [
            pair - adjacent[:, 1:-3],
            pair - adjacent[:, 3:-1],
            two_apart[:, :-3] - two_apart[:, 1:-2],
            two_apart[:, 3:] - two_apart[:, 2:-1],
        ]
    )
    strength, weakest = signs.mean(0).cpu().numpy(), signs.amin(0).cpu().numpy()
    spread = np.median(np.abs(strength), 1, keepdims=True) / 0.6745  # the median's share of a standard deviation
    is_break = strength > np.maximum(STANDS_OUT * spread, LEAST_SIGN)
    is_break &= strength == ndimage.maximum_filter(strength, (1, SHORTEST))
    is_break &= strength > strength.max(1, keepdims=True) / 2
    if mirrored:
        is_break &= weakest > MIRRORED_SIGN * (BINS_A_SAMPLE / texture.shape[-1]) ** 0.5
    return np.pad(is_break, ((0, 0), (3, 2)))


def directions_after(breaks: np.ndarray) -> np.ndarray:
    """Return which lines run against line 0, given those that follow one of their own direction."""
    return np.asarray((np.arange(len(breaks)) + breaks.cumsum()) % 2 == 1)
