"""Which frames of a recording look so alike that one frame's tone, sharpening and evening serve the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.resample import linearly, seen_at
from napari_pamreg.core.lines.scanlines import binned

STRETCHES = 4  # parts of the line whose brightness is compared
RUN = 4  # samples in whose mean the scene's detail outweighs the noise
PLACED_BY = 16  # pairs of lines, whose mean sources stand for all
SPAN = 8  # frames: a recording is cut into spans of so many, and a look serves only within its own
# By how much like frames may differ: in the forward lines, then in the backward lines beyond what that explains.
# Within these, another frame's look is about as good as the frame's own, which is measured on half of its lines.
MEAN = 0.04, 0.004  # of white
CONTRAST = 0.04, 0.006  # RMS, of white
ROUGHNESS = 0.08, 0.03  # log ratio


class Look(NamedTuple):
    frame: int
    kind: bytes  # what else must be the same in a frame that takes it
    traits: np.ndarray
    response: np.ndarray  # see Frames
    evening: np.ndarray


def traits(frames: Tensor, sources: Tensor) -> Tensor:
    """Describe normalised (frame, channel, line, sample) frames as (frame, channel, direction, trait).

    The traits are the mean of each stretch, then its RMS, then the roughness of single samples and of runs.
    """
    pairs, sources = (each[..., : each.shape[-2] // 2 * 2, :].unflatten(-2, (-1, 2)) for each in (frames, sources))
    runs = binned(pairs, RUN)
    roughness = torch.stack([each.diff().abs_().mean(-1).mean(-2) for each in (pairs, runs)], -1).log_()

    # In their places, both directions show the same scene, so what differs between them is the scanner's doing.
    places = binned(sources[..., :: max(1, pairs.shape[-3] // PLACED_BY), :, :].mean(-3), RUN).sub((RUN - 1) / 2) / RUN
    is_seen = seen_at(places).all(-2, keepdim=True)
    profiles = linearly(torch.stack([runs.mean(-3), runs.square().mean(-3)]), places) * is_seen
    mean, power = binned(profiles, profiles.shape[-1] // STRETCHES)[..., :STRETCHES]
    return torch.cat([mean, power.sqrt(), roughness], -1).nan_to_num_(0, 0, 0)


def like_look(looks: Sequence[Look], own: Look) -> Look:
    """Return the latest of the looks that can stand for a frame's own, or else its own."""
    recent = [look for look in looks[-SPAN:][::-1] if (look.frame // SPAN, look.kind) == (own.frame // SPAN, own.kind)]
    if not recent:
        return own
    is_like = _are_like(np.array([look.traits for look in recent]), own.traits)
    return recent[is_like.argmax()] if is_like.any() else own


def _are_like(others: np.ndarray, own: np.ndarray) -> np.ndarray:
    mean, rms, roughness = np.s_[..., :STRETCHES], np.s_[..., STRETCHES : 2 * STRETCHES], np.s_[..., 2 * STRETCHES :]
    forward, backward = np.moveaxis(own - others, -2, 0)
    # A change of the scene shows in the backward lines too, by their gain.
    gain = others[..., 1, :][rms] / others[..., 0, :][rms].clip(min=CONTRAST[1])
    changes = [
        (forward[mean].mean(-1, keepdims=True), backward[mean] - gain * forward[mean], MEAN),
        (forward[rms].mean(-1, keepdims=True), (backward[rms] - gain * forward[rms]).mean(-1, keepdims=True), CONTRAST),
        (forward[roughness], backward[roughness] - forward[roughness], ROUGHNESS),
    ]
    shares = [part for scene, scanner, (loose, close) in changes for part in (scene / loose, scanner / close)]
    return np.asarray(np.abs(np.concatenate(shares, -1)).max((1, 2)) < 1)
