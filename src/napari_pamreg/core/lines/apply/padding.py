"""Padding at the ends of the lines, which was never scanned and so has no lag."""

import torch
from torch import Tensor

ABUTTING = 0.6  # the share of lines on which data must start together. With a lag, only half of a scene's would.
UNSEEN = -1.0  # a position outside the line


def kept_out_of_padding(frames: Tensor, sources: Tensor) -> Tensor:
    """Return sources that leave padding where it is, and by which no line's data reads any of it."""
    ends = frames[..., :: frames.shape[-1] - 1]
    if not (ends == ends[..., :1, :]).all(-2).any():
        return sources
    samples = torch.arange(frames.shape[-1], device=frames.device, dtype=sources.dtype)
    first, last = _padding(frames), samples[-1] - _padding(frames.flip(-1))
    inside = sources.where((sources >= first - 0.5) & (sources <= last + 0.5), UNSEEN)
    return inside.where((samples >= first) & (samples <= last), samples)


def _padding(frames: Tensor) -> Tensor:
    """Return how many samples at the start of all lines are padding, as (..., 1, 1)."""
    share = (frames != frames[..., :1, :1]).float().mean(-2, keepdim=True)
    count = (share > 0).byte().argmax(-1, keepdim=True)
    return count * (share.gather(-1, count) > ABUTTING)
