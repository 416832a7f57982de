"""Which frames of a recording look so alike that one frame's tone, sharpening and evening serve the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.scanlines import binned, normalised
from napari_pamreg.core.metrics import PLANE

STRETCHES = 4  # parts of the line whose brightness is compared
RUN = 4  # samples in whose mean the scene's detail outweighs the noise
SPAN = 8  # frames: a recording is cut into spans of so many, and a look serves only within its own
# By how much like frames may differ: in the forward lines, then in the backward lines less the forward lines.
# The second of each pair is no more than what brightness.py and noise.py take for no difference.
BRIGHTNESS = 0.03, 0.003  # of white
ROUGHNESS = 0.05, 0.02  # log ratio


class Look(NamedTuple):
    frame: int
    traits: np.ndarray
    response: np.ndarray  # see Frames
    evening: np.ndarray


def traits(frames: Tensor) -> Tensor:
    """Describe (frame, channel, line, sample) frames by numbers. Like frames' differ by less than 1."""

    def described(lines: Tensor) -> tuple[Tensor, Tensor]:
        runs = binned(lines, RUN)
        profile, contrast = runs.mean(-2), runs.square().mean(PLANE).sqrt()
        brightness = torch.cat([binned(profile, profile.shape[-1] // STRETCHES), contrast[..., None]], -1)
        return brightness, torch.stack([each.diff().abs_().mean(PLANE) for each in (lines, runs)], -1).log()

    frames, parts = normalised(frames), []
    even, odd = described(frames[..., 0::2, :]), described(frames[..., 1::2, :])
    for ours, theirs, (loosely, closely) in zip(even, odd, (BRIGHTNESS, ROUGHNESS), strict=True):
        parts += [ours / loosely, (theirs - ours) / closely]
    return torch.cat(parts, -1).flatten(1).nan_to_num_(0, 0, 0)


def like_look(looks: Sequence[Look], own: Look) -> Look:
    """Return the latest of the looks that can stand for a frame's own, or else its own."""
    recent = (look for look in looks[::-1][:SPAN] if look.frame // SPAN == own.frame // SPAN)
    return next((look for look in recent if np.abs(look.traits - own.traits).max() < 1), own)
