"""Photon counts: recognising them, and moving them so that they stay whole numbers with Poisson's variance.

Each photon is given a random place within its sample, and goes to the pixel that covers that place. Photons that are
shared out at random are again Poisson counts, whereas any weighted mean of counts is smoother than they are.
"""

import zlib
from functools import cache

import numpy as np
import torch
from scipy import special
from torch import Tensor

# Counts are recognised by variance over mean, in short runs of samples. The limits were set on simulated scanners.
ROUGHNESS = np.array([1, -4, 6, -4, 1]) / 70**0.5  # the fourth difference along a line
FLICKER = np.array([1, -1]) / 2**0.5  # the difference between two frames
MOST_SAMPLES = 2**17
HOT = 12  # the most that one run counts for, so that hot pixels and sharp specks do not decide
POISSON = 0.8, 1.25  # variance over mean, with room for dead time, afterpulses and the scene's own grain
CHANCE = 3  # standard errors that are allowed beyond that
DARKEST = 0.1  # the share of runs in which the scene's grain is least
DARK_COUNT = 32  # photons a sample. A darkest part above this may be a digitiser's black level.
LEAST_CAPPED, CAPPED_SPREAD = 0.47, 0.4  # mean and spread of a squared normal value of variance 0.8, capped at 1
FIRST_SMOOTH_OCTAVE = 2  # from four photons on, a difference of counts is about normal

PHOTONS, SHARES, DRAWS = 31, 64, 256  # the extent of the table of binomial draws


def are_whole(samples: np.ndarray) -> bool:
    """Whether the values could be counts."""
    return bool(
        samples.min() >= 0
        and (samples.dtype.kind != "f" or (np.isfinite(samples) & (samples == samples.round())).all())
    )


def are_counts(frames: np.ndarray) -> bool:
    """Whether one channel's (frame, line, sample) values are whole numbers whose variance equals their mean.

    The variance is taken along the lines and, since a bright scene's grain adds to that, from frame to frame.
    """
    size = len(ROUGHNESS)
    lines = frames[:, :: 1 + frames.size // MOST_SAMPLES, : frames.shape[-1] // size * size].astype(np.float32)
    if not are_whole(lines):
        return False
    pairs = np.stack([lines[:-1].ravel(), lines[1:].ravel()], 1)
    return _is_poisson(lines.reshape(-1, size), ROUGHNESS, DARK_COUNT) or _is_poisson(pairs, FLICKER, 0)


def _is_poisson(runs: np.ndarray, weights: np.ndarray, dark_count: float) -> bool:
    """Judge (run, sample) values by a weighted difference, which cancels the scene and keeps the noise's variance.

    If the darkest runs lie below `dark_count` and are Poisson's, the brighter ones may vary more.
    """
    mean = runs @ np.full(len(weights), 1 / len(weights), np.float32)
    runs, mean = runs[mean > 0], mean[mean > 0]
    if not len(mean):
        return False
    # Given a run's total, Poisson counts make these equal on average, however few they are.
    found, expected = ((runs @ weights) ** 2 / mean).clip(max=HOT), runs @ weights**2 / mean

    def limits(chosen: np.ndarray) -> tuple[float, float]:
        ratio, doubt = found[chosen].sum() / expected[chosen].sum(), CHANCE * (2 / chosen.sum()) ** 0.5
        return ratio - doubt, ratio + doubt

    octaves, dark = np.frexp(mean)[1], np.quantile(mean, DARKEST)
    least, most = np.transpose([limits(octaves == octave) for octave in np.unique(octaves)])
    highest = limits(mean <= dark)[0] if dark < dark_count else least.max()
    # Sharp edges could make up for a variance that is too low, but not once each run counts for at most 1.
    capped = (found / expected).clip(max=1)
    brighter = (capped[mean >= 2**octave] for octave in range(FIRST_SMOOTH_OCTAVE, octaves.max()))
    is_rough = all(each.mean() + CHANCE * CAPPED_SPREAD / len(each) ** 0.5 >= LEAST_CAPPED for each in brighter)
    return bool(is_rough and most.min() >= POISSON[0] and highest <= POISSON[1])


def draws_for(frames: np.ndarray, device: torch.device) -> Tensor:
    """Return two random bytes for each (frame, channel, line, sample), seeded by that frame's and channel's pixels."""
    planes = frames.reshape(-1, *frames.shape[2:])
    generators = (np.random.default_rng(zlib.crc32(plane.astype("<f4").tobytes())) for plane in planes)
    draws = np.stack([rng.integers(DRAWS, size=(2, *frames.shape[2:]), dtype=np.uint8) for rng in generators], 1)
    return torch.from_numpy(draws).to(device).unflatten(1, frames.shape[:2])


def counts_along(frames: Tensor, position: Tensor, draws: Tensor) -> Tensor:
    """Read each line of (frame, channel, line, sample) counts at its own positions."""
    length = frames.shape[-1]
    position = position.clamp(0, length - 1)
    first = position.floor().clamp_(max=length - 2)
    index, share = first.long().expand_as(frames), position - first
    near, far = (frames[..., step:].gather(-1, index) for step in (0, 1))
    near_draws, far_draws = (draws[..., step:].gather(-1, index) for step in (0, 1))
    return near - _before(near, near_draws, share) + _before(far, far_draws, share)


def _before(counts: Tensor, draws: Tensor, share: Tensor) -> Tensor:
    """Return how many of a sample's photons lie in its first `share`.

    Two pixels that part a sample between them use the same draw, so no photon is lost or taken twice.
    """
    few, step = counts.clamp(max=PHOTONS), (share * SHARES).round()
    taken = _binomials(counts.device)[((few * (SHARES + 1) + step) * DRAWS + draws).long()]
    # Beyond the table, the draw's distance from its mean grows with the root of the count.
    spread = (counts / few.clamp(min=1)).sqrt()
    return ((taken - few * step / SHARES) * spread + counts * step / SHARES).round()


@cache
def _binomials(device: torch.device) -> Tensor:
    """The binomial distribution's quantiles, flattened from (photons, share, draw)."""
    photons, share, taken = np.ogrid[: PHOTONS + 1, : SHARES + 1, : PHOTONS + 1]
    below = torch.from_numpy(special.bdtr(np.minimum(taken, photons), photons, share / SHARES))
    draws = ((torch.arange(DRAWS).double() + 0.5) / DRAWS).repeat(*below.shape[:2], 1)
    return torch.searchsorted(below, draws).flatten().to(device, torch.uint8)
