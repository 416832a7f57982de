"""Padding round (..., line, sample) frames, and dropped lines. They were never scanned, so they have no lag."""

import torch
from torch import Tensor
from torch.nn import functional

ABUTTING = 0.6  # the share of lines on which data must start together. With a lag, only half of a scene's would.
UNSEEN = -1.0  # a position outside the line
FLAT, FLAT_RUN = 1e-6, (1, 2, 4)  # of white, and the steps by which a run of equal samples doubles to eight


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


def featureless(frames: Tensor) -> Tensor:
    """Return 1 in padding, masks and clipped areas, and 0 elsewhere.

    They are a line of one value, or two lines that share one for eight samples.
    """
    steps = frames.diff().abs_()
    flat = frames.diff(dim=-2).abs_()[..., 1:].maximum(steps[..., 1:, :]).lt_(FLAT)
    flat = flat.bool().view(torch.uint8)  # bytes combine several times faster than booleans
    for step in FLAT_RUN:
        flat = flat[..., step:] & flat[..., :-step]
    reach = 1 + sum(FLAT_RUN)
    flat = functional.pad(flat, (reach, reach, 1, 1))
    for step in (1, *FLAT_RUN):
        flat = flat[..., step:] | flat[..., :-step]
    return (flat[..., 1:, :] | flat[..., :-1, :]).float().clamp_(min=steps.amax(-1, True).lt_(FLAT))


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
