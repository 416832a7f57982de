"""Lost and doubled lines. Either puts two lines of one direction side by side, and swaps the directions after them."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_pamreg.core.lines.batches import joined
from napari_pamreg.core.lines.lag.jumps import SHORTEST, centred, senses
from napari_pamreg.core.lines.lag.measure import Geometry
from napari_pamreg.core.lines.lag.model import curve_by_place
from napari_pamreg.core.lines.lag.texture import BINS_A_SAMPLE, bin_sizes, contrast, correlation
from napari_pamreg.core.lines.scanlines import binned
from napari_pamreg.core.metrics import blur

CLEAR_LAG = 0.3  # px that the lag must reach on both sides of zero, to count as changing its sign
BESIDE, BLURRED = 12, 2  # backward lines on each side of a change that give its lags, and those too near to count
UNEQUAL, UNEQUAL_SHARE = 0.4, 0.1  # px, and of the change, by which those two lags may differ in size
SUDDEN = 1.5  # times the usual lag, which the change must reach: a lag that drifts through zero is small there
NEAR = 12  # lines from such a change, within which the break lies
STANDS_OUT = 2.5  # standard deviations of chance by which a break shows without it
LEAST_SEAM, CLEAR_SEAM = 1.5, 4  # and by which a pair falls short of those beside it, to be tried, and to be doubted
BETTER = 0.45  # in Fisher's z, by which turning a line must raise its match. 500 false seams reached 0.36.


def sign_changes(found: Geometry) -> np.ndarray:
    """Return the (frame, backward line) lines at which the lag suddenly changes its sign and keeps its size."""
    curve, offsets = (values.cpu().numpy() for values in found.lag)
    lag = offsets + curve[:, 1:-1].mean(1, keepdims=True)
    if not ((lag.max(1) > CLEAR_LAG) & (lag.min(1) < -CLEAR_LAG)).any():
        return np.zeros(lag.shape, bool)
    reach, count = BESIDE // 2 + BLURRED, lag.shape[1]
    level = ndimage.median_filter(np.pad(lag, ((0, 0), (reach, reach)), "edge"), (1, BESIDE), mode="nearest")
    before, after = level[:, :count], level[:, -count:]
    change, size = np.abs(before - after), np.median(np.abs(lag), 1, keepdims=True)
    is_change = (np.abs(before + after) < UNEQUAL + UNEQUAL_SHARE * change) & (before * after < -(CLEAR_LAG**2))
    is_change &= change > SUDDEN * size
    # Each run of such lines holds one change, where the lag is steepest.
    steepness, runs = np.abs(ndimage.gaussian_filter1d(lag, BLURRED, order=1)) * is_change, (1, 2 * reach + 1)
    return np.asarray(is_change & (steepness == ndimage.maximum_filter(steepness, runs)))


def find_breaks(lines: Tensor, found: Geometry, changes: np.ndarray, suspects: np.ndarray) -> np.ndarray:
    """Return the (frame, line) lines that seem to follow one of their own direction, given the `sign_changes`.

    Two such lines match as they are stored, better than with the lag, and better than the pairs beside them do.
    Only the frames that are `suspects` are looked at.
    """
    result, frames, chance = np.zeros(lines.shape[:2], bool), np.flatnonzero(suspects), _chance(lines)
    if not len(frames):
        return result
    offsets = found.lag.offsets.cpu().numpy()
    opening = [np.median(row[: change.argmax() or None]) for row, change in zip(offsets, changes, strict=True)]
    moves = np.outer(opening, senses(lines.shape[1]) / 2)
    views = (_pairs(lines, sign * found.lag.curve, sign * moves, frames) for sign in (1, -1, 0))
    for frame, lagging, swapped, stored in zip(frames, *views, strict=True):
        lead = stored - np.max([lagging, swapped, _beside(stored).max(0)], 0)
        breaks = lead > STANDS_OUT * chance
        for order, line in enumerate(2 * np.flatnonzero(changes[frame])):
            near, (old, new) = slice(max(1, line - NEAR), line + NEAR + 1), np.roll([lagging, swapped], order, 0)
            if not breaks[near].any():  # a small lag hides the pair itself, but not where its sign changes
                best = near.start + ((old - new).cumsum() - old + stored)[near].argmax()
                breaks[best] = lead[best] > -STANDS_OUT * chance
        result[frame] = _apart(breaks, lead)
    return result


def find_mirrored_breaks(lines: Tensor, knots: Tensor, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for frames whose odd lines were turned round, and whether each has a seam that no break explains.

    There a break leaves a seam, and the picture after it matches the picture before only once it is turned round.
    """
    chance, (count, length) = _chance(lines), lines.shape[1:]
    pairs = _pairs(lines, knots, offsets, np.arange(len(lines)))
    seam = _beside(pairs).min(0) - pairs
    breaks = _apart((seam > LEAST_SEAM * chance) & (pairs < 2 * seam), seam)
    frames, places = np.nonzero(breaks)
    if len(frames):
        near = frames[:, None], places[:, None] + (-1, 0)
        placed = centred(lines[near], curve_by_place(knots, 0.5, length)[frames], senses(count)[near[1]], offsets[near])
        profiles = blur(placed, (0, 1))
        before, after = (profiles - profiles.mean(-1, keepdim=True)).unbind(1)
        straight, turned = (correlation(before, each, -1).atanh() for each in (after, after.flip(-1)))
        breaks[frames, places] = (turned - straight > BETTER).cpu().numpy()
    is_cut = (seam > CLEAR_SEAM * chance) & (pairs < seam)
    return breaks, (is_cut & ~breaks).any(1)


def directions_after(breaks: np.ndarray) -> np.ndarray:
    """Return which lines run against line 0, given those that follow one of their own direction."""
    return np.asarray((np.arange(len(breaks)) + breaks.cumsum()) % 2 == 1)


def flipped(lines: Tensor, which: np.ndarray) -> Tensor:
    return lines.flip(-1).where(torch.tensor(which, device=lines.device)[:, None], lines)


def _pairs(lines: Tensor, knots: Tensor, offsets: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the (frame, line) correlation of each line of some frames with the line before it, once both are moved."""
    count, length = lines.shape[1:]
    curve = curve_by_place(knots, 0.5, length)

    def correlations(batch: slice) -> Tensor:
        part = frames[batch]
        texture = contrast(
            binned(centred(lines[part], curve[part], senses(count), offsets[part]), bin_sizes(length)[0])
        )
        return correlation(texture[:, 1:], texture[:, :-1], -1)

    return np.pad(joined(correlations, lines, len(frames)).cpu().numpy(), ((0, 0), (1, 0)), "edge")


def _chance(lines: Tensor) -> float:
    """The standard deviation of the correlation between two unrelated lines."""
    return float((BINS_A_SAMPLE * bin_sizes(lines.shape[-1])[0] / lines.shape[-1]) ** 0.5)


def _beside(values: np.ndarray) -> np.ndarray:
    return np.stack([np.roll(values, 1, -1), np.roll(values, -1, -1)])


def _apart(breaks: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """Keep the clearest of breaks that lie close together, and none at the frame's edges."""
    breaks[..., :2] = breaks[..., -1] = False
    return np.asarray(breaks & (lead >= ndimage.maximum_filter1d(np.where(breaks, lead, -np.inf), SHORTEST)))
