"""The lag of each channel. Wavelengths that fire in turn, and detectors with their own delays, differ by a constant."""

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.lag.jumps import senses
from napari_pamreg.core.lines.lag.matching import aligned_reference, frame_by_frame
from napari_pamreg.core.lines.lag.measure import CHANCE, Geometry, measure
from napari_pamreg.core.lines.lag.model import Lag
from napari_pamreg.core.lines.lag.refine import newton_terms
from napari_pamreg.core.lines.lag.search import REACH
from napari_pamreg.core.lines.lag.texture import Texture, cross_correlation, merged, structure, texture_of
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import patched

DIFFERENT = 5  # standard errors between two channels' lags that show a real difference
NEGLIGIBLE = 0.1  # px between two channels' lags that are not worth mending
KNOWN = 0.1  # px: a channel whose lag is less certain, and not clearly different, shares the common one
HOPPING = 1.5  # px of offset from which the lines of a sum may be following different channels
MOST_STEPS, SETTLED = 4, 0.05  # Newton steps, until one is this share of a bin


def channel_delays(frames: Tensor, found: Geometry, signs: Tensor) -> np.ndarray:
    """Return the lag that each channel of (frame, channel, line, sample) has besides a common one.

    `found` was measured on the channels' sum, and `signs` is -1 for the frames that start in the other direction.
    All is 0 unless two channels clearly differ.
    """
    channels = torch.stack([merged(one) for one in frames.split(1, 1)], 1)
    delays = _delays(channels, found, signs)
    is_plain = (found.verdict == Verdict.SOUND).all() and found.lag.offsets.abs().max() < HOPPING
    if is_plain and not delays.any():
        return delays
    # The sum's lag follows whichever channel is brightest at each place, so one channel is the surer reference.
    return _delays(channels, measure(channels[:, int(structure(channels).mean(0).argmax())]), signs)


def in_step(frames: Tensor, delays: np.ndarray) -> Tensor:
    """Take the (frame, channel) delays out of (frame, channel, line, sample) frames, half in each direction."""
    shifts = frames.new_tensor(delays[..., None] * senses(frames.shape[2]) / 2)
    return along(patched(frames)[0], torch.arange(frames.shape[3], device=frames.device) - shifts[..., None], 1)


def _delays(channels: Tensor, found: Geometry, signs: Tensor) -> np.ndarray:
    size, slant = int(found.size.max()), found.slant if found.slant.any() else None
    textures = (texture_of(lines, size, slant) for lines in channels.unbind(1))
    delays, errors = np.transpose([_delay(texture, found.lag, signs) for texture in textures])
    clearest = errors.argmin()
    differs = np.abs(delays - delays[clearest]) > np.maximum(DIFFERENT * np.hypot(errors, errors[clearest]), NEGLIGIBLE)
    is_told = differs | (errors < KNOWN) | (errors == errors[clearest])
    return np.asarray((delays - delays[is_told].mean()) * is_told * differs.any())


def _delay(texture: Texture, lag: Lag, signs: Tensor) -> tuple[float, float]:
    """Return one channel's extra lag and its standard error, in pixels, from all the frames together."""
    reach = int(REACH * texture.backward.shape[-1])
    profiles = cross_correlation(texture.backward, aligned_reference(texture, lag), reach)
    profile = profiles.where(signs[:, None] > 0, profiles.flip(1)).sum(0) / (texture.chance * len(signs) ** 0.5)
    if profile.max() < CHANCE:
        return 0, np.inf
    # A peak elsewhere must clearly beat the common lag, or a repeating pattern could pass for a delay.
    is_elsewhere = profile.max() > 2 * profile[reach] + CHANCE
    delay = float(profile.argmax() - reach) * texture.size if is_elsewhere else 0.0
    for _ in range(MOST_STEPS):
        terms = frame_by_frame(newton_terms, texture, lag._replace(curve=lag.curve + delay * signs[:, None]))
        slopes, curvature = terms[:, 0].sum(-1) * signs[:, None], terms[:, 1].sum().clamp(min=1e-9)
        move, error = (torch.stack([slopes.sum(), (2 * slopes.numel() * slopes.var()).sqrt()]) / curvature).tolist()
        delay += float(np.clip(move, -texture.size, texture.size))
        if abs(move) < SETTLED * texture.size:
            break
    return delay, error
