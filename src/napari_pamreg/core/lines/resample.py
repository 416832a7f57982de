"""Reading scan lines between their samples. Positions past an end read that end."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor


def _kernel(position: Tensor, length: int, order: int) -> tuple[Tensor, dict[int, Tensor]]:
    """Return the sample before each position, and the weights of the samples so many steps from it.

    Order 0 takes the nearest sample, 1 is linear and 3 is Catmull-Rom.
    """
    position = position.clamp(0, length - 1)
    if order == 0:
        return position.round_().long(), {0: torch.ones_like(position)}
    start, t = position.long(), position.frac_()
    u = 1 - t
    if order == 1:
        return start, {0: u, 1: t}
    bend = (t * u).mul_(-0.5)
    left, right = bend * u, bend.mul_(t)
    return start, {-1: left, 0: u.add_(left, alpha=-2).add_(right), 1: t.add_(right, alpha=-2).add_(left), 2: right}


def _taps(position: Tensor, length: int, order: int) -> Iterator[tuple[Tensor, Tensor]]:
    start, weights = _kernel(position, length, order)
    for step, weight in weights.items():
        yield (start + step).clamp_(0, length - 1), weight


def seen_at(position: Tensor) -> Tensor:
    """Whether positions along whole lines lie within them."""
    return (position >= -0.5) & (position <= position.shape[-1] - 0.5)


def along(lines: Tensor, position: Tensor, order: int = 3) -> Tensor:
    """Read each line at its own positions. The axes before the last broadcast."""
    lead = np.broadcast_shapes(lines.shape[:-1], position.shape[:-1])
    start, weights = _kernel(position, lines.shape[-1], order)
    # One index serves every tap, by reading views of the lines that start a sample apart.
    padded = torch.cat([lines[..., :1], lines, lines[..., -1:], lines[..., -1:]], -1).expand(*lead, -1)
    start = start.expand(*lead, -1)
    result = padded[..., 1:].gather(-1, start).mul_(weights.pop(0))
    for step, weight in weights.items():
        result.addcmul_(padded[..., 1 + step :].gather(-1, start), weight)
    return result


def slid(lines: Tensor, starts: Tensor, length: int) -> Tensor:
    """Read `length` samples in a row from each of (frame, line) starts, linearly. They must lie inside."""
    frame, line = (torch.arange(n, device=lines.device) for n in starts.shape)
    windows = lines.expand(*starts.shape, -1).unfold(-1, length + 1, 1)[frame[:, None], line, starts.long()]
    return torch.lerp(windows[..., :-1], windows[..., 1:], starts.frac()[..., None])


def anywhere(frames: Tensor, line: Tensor, sample: Tensor, shift: Tensor | None = None, order: int = 3) -> Tensor:
    """Read (frame, channel, line, sample) frames at (frame, 1, line, sample) positions.

    With `shift`, sample s of each line is stored at s + shift. The two moves compose, so pixels are read once.
    """
    count, length = frames.shape[-2:]

    def pick(source: Tensor, index: Tensor) -> Tensor:
        return (
            source.flatten(2).gather(2, index.flatten(2).expand(-1, source.shape[1], -1)).unflatten(2, index.shape[2:])
        )

    result = frames.new_zeros(*frames.shape[:2], *line.shape[2:])
    for row, across_weight in _taps(line, count, order):
        start, position = row * length, sample
        if shift is not None:
            position = sample + sum(pick(shift, start + i) * w for i, w in _taps(sample, length, 1))
        for index, weight in _taps(position, length, order):
            result.addcmul_(pick(frames, start + index), weight * across_weight)
    return result
