"""The lag of each channel. Wavelengths that fire in turn, and detectors with their own delays, differ by a constant."""

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.lag.matching import aligned_reference, frame_by_frame
from napari_pamreg.core.lines.lag.measure import CHANCE
from napari_pamreg.core.lines.lag.model import Lag
from napari_pamreg.core.lines.lag.refine import newton_terms
from napari_pamreg.core.lines.lag.search import REACH
from napari_pamreg.core.lines.lag.texture import Texture, cross_correlation, merged, texture_of

DIFFERENT = 5  # standard errors between two channels' lags that show a real difference
NEGLIGIBLE = 0.1  # px between two channels' lags that are not worth mending
KNOWN = 0.1  # px: a channel whose lag is less certain, and not clearly different, shares the common one
MOST_STEPS, SETTLED = 4, 0.05  # Newton steps, until one is this share of a bin


def channel_delays(frames: Tensor, lag: Lag, signs: Tensor, slant: Tensor, size: int) -> tuple[np.ndarray, int]:
    """Return the lag that each channel of (frame, channel, line, sample) has besides `lag`, and the clearest channel.

    `signs` is -1 for the frames that start in the other direction. All is 0 unless two channels clearly differ.
    """
    textures = (texture_of(merged(one), size, slant if slant.any() else None) for one in frames.split(1, 1))
    delays, errors = np.transpose([_delay(texture, lag, signs, frames.shape[-1]) for texture in textures])
    clearest = int(errors.argmin())
    gaps = np.abs(delays - delays[clearest])
    differs = gaps > np.maximum(DIFFERENT * np.hypot(errors, errors[clearest]), NEGLIGIBLE)
    is_told = differs | (errors < KNOWN)
    is_told[clearest] = True
    return delays * is_told * differs.any(), clearest


def _delay(texture: Texture, lag: Lag, signs: Tensor, length: int) -> tuple[float, float]:
    """Return one channel's extra lag and its standard error, in pixels, from all the frames together."""
    reach = int(REACH * texture.backward.shape[-1])
    profiles = cross_correlation(texture.backward, aligned_reference(texture, lag, length), reach)
    profile = profiles.where(signs[:, None] > 0, profiles.flip(1)).sum(0) / (texture.chance * len(signs) ** 0.5)
    if profile.max() < CHANCE:
        return 0, np.inf
    # A peak elsewhere must clearly beat the common lag, or a repeating pattern could pass for a delay.
    is_elsewhere = profile.max() > 2 * profile[reach] + CHANCE
    delay = float(profile.argmax() - reach) * texture.size if is_elsewhere else 0.0
    for _ in range(MOST_STEPS):
        terms = frame_by_frame(newton_terms, texture, lag._replace(curve=lag.curve + delay * signs[:, None]), length)
        slopes, curvature = terms[:, 0].sum(-1) * signs[:, None], terms[:, 1].sum().clamp(min=1e-9)
        move, error = (torch.stack([slopes.sum(), (2 * slopes.numel() * slopes.var()).sqrt()]) / curvature).tolist()
        delay += float(np.clip(move, -texture.size, texture.size))
        if abs(move) < SETTLED * texture.size:
            break
    return delay, error
