"""Evening out brightness and stain.

Each section is compared with the next at the same places, so a structure that comes and goes is not taken for a
change of stain. The slow part of those changes is a real trend, and only the rest is taken out.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from napari_pamreg.core.sections.volume.measure import Look

SIDE = 96  # pixels; at this size neighbouring sections show the same structures
FEWEST_PIXELS = 20  # that two sections must share to be compared
FAINT = 0.02  # of the strongest colour, or of a channel's own signal; a contrast below this is mostly noise
DIMMEST = 1e-3  # of the glass; darker pixels count as this, since they have no finite density
STRONGEST_GAIN = 4
OUTLIER = 2.5  # times the usual step off the trend, at which a section's say in the trend is halved
ROUNDS = 4


class Tone(NamedTuple):
    """Takes a section's `level` to `target`, and scales its contrast with that level. Each has a value a channel."""

    level: np.ndarray
    target: np.ndarray
    gain: np.ndarray
    absorbs: bool  # stain on bright glass adds up in optical density, and light that is given off as it is

    def applied(self, values: np.ndarray) -> np.ndarray:
        level, target, gain = (part.astype(values.dtype) for part in self[:3])
        if self.absorbs:
            return target * (np.maximum(values, 0) / level) ** gain
        return target + gain * (values - level)


class Sample(NamedTuple):
    """What evening needs of a section."""

    picture: np.ndarray
    inside: np.ndarray
    look: Look

    @classmethod
    def of(cls, small: np.ndarray, look: Look) -> "Sample":
        zoom = min(1, SIDE / np.sqrt(look.tissue.size))
        size = max(1, round(small.shape[1] * zoom)), max(1, round(small.shape[0] * zoom))
        planes = (*np.moveaxis(small, -1, 0), look.tissue.astype(np.float32))
        *picture, cover = (cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes)
        return cls(np.dstack(picture), cover > 0.99, look._replace(tissue=np.zeros(0)))


def tones_of(samples: Sequence[Sample], planes: Sequence[int], trend: int, is_rgb: bool) -> list[Tone]:
    """Return the change that evens out each section. `trend` is the shortest real period, in sections."""
    glass = np.array([sample.look.glass for sample in samples])
    on_glass = np.isfinite(glass[:, 0])
    has_glass = on_glass.mean() > 0.5
    if has_glass:
        target = np.median(glass[on_glass], axis=0)
        levels, targets = np.where(on_glass[:, None], glass, target), np.broadcast_to(target, glass.shape)
    else:
        levels = np.array([np.median(each.picture[each.inside | ~each.inside.any()], axis=0) for each in samples])
        targets = _trend_of(levels, planes, trend)
    absorbs = bool(has_glass and np.mean([each.look.is_dark for each in samples]) > 0.5 and (levels > 0).all())

    contrasts = [
        -np.log(np.maximum(each.picture / level, DIMMEST)) if absorbs else each.picture - level
        for each, level in zip(samples, levels, strict=True)
    ]
    usable = [index for index, sample in enumerate(samples) if sample.inside.sum() >= FEWEST_PIXELS]
    steps = [np.zeros(glass.shape[1])]
    for first, second in itertools.pairwise(usable):
        shared = samples[first].inside & samples[second].inside
        pair = contrasts[first][shared], contrasts[second][shared]
        steps.append(
            steps[0] if shared.sum() < FEWEST_PIXELS else _step(*pair, is_rgb) if has_glass else _spread_step(*pair)
        )
    gains = np.ones(glass.shape)
    if usable:
        strengths = np.cumsum(steps, axis=0)
        gains[usable] = np.exp(_trend_of(strengths, [planes[index] for index in usable], trend) - strengths)
    gains = gains.clip(1 / STRONGEST_GAIN, STRONGEST_GAIN)
    return [Tone(*each, absorbs) for each in zip(levels, targets, gains, strict=True)]


def _step(first: np.ndarray, second: np.ndarray, is_rgb: bool) -> np.ndarray:
    """Return the logarithm of how many times stronger each channel is, at the typical stained pixel of both."""
    first, second = np.abs(first), np.abs(second)
    signal = np.quantile(first + second, 0.9, axis=0) / 2
    floor = FAINT * (signal.max() if is_rgb else signal) + 1e-30
    ratios = np.log((second + floor) / (first + floor))
    stained = (first + second) / 2 >= signal / 4
    return np.array([np.median(ratio[where]) for ratio, where in zip(ratios.T, stained.T, strict=True)])


def _spread_step(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Likewise for tissue that fills the frame, whose contrast is the spread around its own level."""
    spreads = [np.abs(each - np.median(each, axis=0)).mean(0) + 1e-30 for each in (first, second)]
    return np.log(spreads[1] / spreads[0])


def _trend_of(values: np.ndarray, planes: Sequence[int], period: int) -> np.ndarray:
    """Smooth (section, channel) values by a spline. It keeps a straight trend exactly, and half of that period."""
    if len(planes) < 3:
        return values
    gaps = np.diff(planes) / np.median(np.diff(planes))
    slopes = sparse.diags([-1 / gaps, 1 / gaps], [0, 1], (len(gaps), len(planes))).tocsr()
    bends = sparse.diags(np.sqrt(2 / (gaps[1:] + gaps[:-1]))) @ (slopes[1:] - slopes[:-1])
    penalty = (period / (2 * np.pi)) ** 4 * bends.T @ bends
    trends = np.empty_like(values, float)
    for channel, series in enumerate(values.T):
        weights = np.ones(len(series))
        for _ in range(ROUNDS):  # one badly stained section must not pull its neighbours along
            trends[:, channel] = spsolve((sparse.diags(weights) + penalty).tocsc(), weights * series)
            off = np.abs(series - trends[:, channel])
            weights = 1 / (1 + (off / (OUTLIER * np.median(off) + 1e-12)) ** 2) + 1e-6
    return trends
