"""Which frames were scanned the other way: starting with a backward line, or from the last line to the first."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage
from torch import Tensor

from napari_pamreg.core.lines.frames import Frames, nearest
from napari_pamreg.core.lines.scanlines import binned

THUMBNAIL, BACKGROUND = 32, 3  # bins across a thumbnail, and the blur in bins that is taken off it
STRIPED = 6  # standard errors from which the directions differ in brightness
LEAST_STRIPES = 0.01  # and the share of the mean brightness
END_EFFECT = 2  # a lag brings other parts into view, which changes a line's mean by up to this times its share
LEAST_LAG = 0.2  # px from which a lag's sign tells the direction
STEADY, MOSTLY = (0.6, 1.6), 0.85  # a lag is steady if this share of frames is within these factors of the median
SWINGS = 3  # by which an alternating part must exceed the steady part, and its own standard error
SAME_SCENE, CLEARLY = 0.5, 0.2  # the correlation of thumbnails of one scene, and by which a flip must raise it
POOLED = 6  # standard errors by which flips must win, over many faint frames


class Glances(NamedTuple):
    """What consecutive frames are compared by."""

    curve: np.ndarray  # as measured: line 1's direction against line 0's
    stripes: np.ndarray  # by what share line 1's direction is brighter
    is_striped: np.ndarray  # and whether that is sure
    thumbnail: np.ndarray
    matches: np.ndarray  # with the frame before; see _flipped_matches
    measured: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, thumbnails: np.ndarray, frames: Frames, earlier: Self | None) -> Self:
        """Take what `glance_at` saw in frames whose lag has been measured, each against its own line 0."""
        steps = (means[:, 1:-1] - (means[:, :-2] + means[:, 2:]) / 2) * np.where(frames.backward[:, 1:-1], 1, -1)
        step, error = steps.mean(1), steps.std(1) * np.sqrt(2 / steps.shape[1])
        share = step / (np.abs(means).mean(1) + 1e-6)
        is_striped = (np.abs(step) > STRIPED * error) & (np.abs(share) > LEAST_STRIPES)
        small = thumbnails.reshape(len(means), means.shape[1] // _bin_size(means.shape[1]), -1)
        small = small - ndimage.gaussian_filter(small, BACKGROUND, mode="nearest", axes=(1, 2))
        matches = _flipped_matches(np.concatenate([earlier.thumbnail[-1:] if earlier else small[:1], small]))
        return cls(frames.curve.copy(), share, is_striped, small, matches, frames.measured)

    def after(self, earlier: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(earlier, self, strict=True)))

    def last(self, count: int) -> Self:
        return type(self)(*(values[-count:] for values in self))


def glance_at(lines: Tensor) -> list[Tensor]:
    """Return the mean of each merged (frame, line, sample) line, and each frame's thumbnail in one row."""
    height, width = map(_bin_size, lines.shape[1:])
    return [lines.mean(-1), binned(lines.unfold(1, height, height).mT.sum(2), width).flatten(1)]


def other_ways(glances: Glances, mirrored: bool, length: int) -> np.ndarray:
    """Return (2, frame): whether each frame starts in the other direction than the first, and runs the other way."""
    ways = np.zeros((2, len(glances.curve)), bool)
    if glances.measured.sum() < 2:
        return ways
    matches = glances.matches[1:].transpose(1, 2, 0)
    ways[1] = _flips(matches[1].max(0), matches[0].max(0))
    if mirrored:  # a frame that starts backward then seems to be mirrored as a whole
        ways[0] = _flips(matches[:, 1].max(0), matches[:, 0].max(0))
        return ways
    lag = _signed_size(glances.curve * glances.measured[:, None])
    is_sure = glances.is_striped & (np.abs(glances.stripes) > END_EFFECT * np.abs(lag) / length)
    for values, least in [(np.sign(glances.stripes) * is_sure, 0.5), (lag, LEAST_LAG)]:
        if (signs := _signs(values, glances.measured, least)) is not None:
            ways[0] = signs ^ signs[0]
            break
    return ways


def _signed_size(curves: np.ndarray) -> np.ndarray:
    """Return each frame's lag as one number: how much it has of the shape that the frames have most."""
    inner = curves[:, 2:-2]  # the outer coefficients are extrapolated
    return np.asarray(inner @ np.linalg.eigh(inner.T @ inner)[1][:, -1] / inner.shape[1] ** 0.5)


def _signs(values: np.ndarray, measured: np.ndarray, least: float) -> np.ndarray | None:
    """Return which frames' values are negative, if their size is steady or their sign alternates. Else None."""
    known, odd = values[measured], np.arange(len(values)) % 2 == 1
    usual = np.median(np.abs(known))
    is_clear = measured & (np.abs(values) > STEADY[0] * usual) & (np.abs(values) < STEADY[1] * usual)
    if usual > least and is_clear.sum() >= MOSTLY * len(known):
        negative = values < 0
        alternating = (negative ^ odd)[is_clear]
        swing = odd * (np.count_nonzero(np.diff(alternating)) < np.count_nonzero(np.diff(negative[is_clear])))
        return np.asarray((negative ^ swing)[nearest(is_clear)] ^ swing)
    turned = np.where(odd[measured], -known, known)
    noise = max(abs(known.mean()), turned.std() / len(known) ** 0.5)
    return odd if abs(turned.mean()) > max(least, SWINGS * noise) and len(known) > SWINGS else None


def _flips(flipped: np.ndarray, straight: np.ndarray) -> np.ndarray:
    """Return which frames are flipped, given how each matches the one before, if flips are the rule."""
    gain = flipped - straight
    is_flip = (gain > CLEARLY) & (flipped > SAME_SCENE)
    is_straight = (gain < -CLEARLY) & (straight > SAME_SCENE)
    is_pooled = len(gain) > POOLED and gain.mean() > POOLED * gain.std() / len(gain) ** 0.5 + CLEARLY / 10
    if not (2 * is_flip.sum() >= len(gain) or is_pooled):
        return np.zeros(len(gain) + 1, bool)
    return np.asarray(np.append(0, ~is_straight).cumsum() % 2 == 1)  # a dropped frame leaves two alike


def _bin_size(extent: int) -> int:
    return max(1, extent // THUMBNAIL)


def _flipped_matches(thumbnails: np.ndarray) -> np.ndarray:
    """Return (pair, lines flipped, samples flipped): the best correlation of consecutive frames, at any shift."""
    unit = thumbnails / (np.linalg.norm(thumbnails, axis=(1, 2), keepdims=True) + 1e-9)
    flipped = np.stack([np.flip(unit[1:], axes) for axes in [(), (2,), (1,), (1, 2)]], 1)
    surfaces = fft.irfft2(fft.rfft2(flipped) * fft.rfft2(unit[:-1, None]).conj(), unit.shape[1:])
    return np.asarray(surfaces.max((2, 3)).reshape(-1, 2, 2))
