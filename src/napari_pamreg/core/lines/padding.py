"""Padding round (..., line, sample) frames, and dropped lines. They were never scanned, so they have no lag."""

import torch
from torch import Tensor

ABUTTING = 0.6  # the share of lines on which data must start together. With a lag, only half of a scene's would.
UNSEEN = -1.0  # a position outside the line


def unpadded(frames: Tensor) -> Tensor:
    """Continue each line through the padding at its ends, whose straight edge would speak against any lag."""
    if (found := _data(frames)) is None:
        return frames
    samples, (first, last, _) = torch.arange(frames.shape[-1], device=frames.device), found
    return frames.gather(-1, samples.clamp(first, last).expand_as(frames))


def kept_out_of_padding(frames: Tensor, sources: Tensor) -> Tensor:
    """Return sources that leave padding where it is, and by which no line's data reads any of it."""
    if (found := _data(frames)) is None:
        return sources
    samples, (first, last, is_blank) = torch.arange(frames.shape[-1], device=frames.device), found
    inside = sources.where((sources >= first - 0.5) & (sources <= last + 0.5), UNSEEN)
    return inside.where((samples >= first) & (samples <= last) & ~is_blank, samples)


def _data(frames: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """Return each frame's first and last sample that is no padding, and its blank lines. None if all is data."""
    ends, varies = frames[..., :: frames.shape[-1] - 1].nan_to_num(), frames.amin(-1) < frames.amax(-1)
    if varies.all() & (ends != ends[..., :1, :]).any(-2).all():
        return None
    frames = frames.nan_to_num()
    is_blank = frames.amin(-1, True) == frames.amax(-1, True)

    def padded_samples(frames: Tensor) -> Tensor:
        share = (frames != frames[..., :1, :1]).sum(-2, True) / (~is_blank).sum(-2, True)
        count = (share > 0).byte().argmax(-1, keepdim=True)
        return count * (share.gather(-1, count) > ABUTTING)

    return padded_samples(frames), frames.shape[-1] - 1 - padded_samples(frames.flip(-1)), is_blank
