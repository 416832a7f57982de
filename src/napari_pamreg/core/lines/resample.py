"""Reading scan lines between their samples. Positions past an end read that end."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor


def taps(position: Tensor, length: int, order: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the indices and weights of nearest (order 0), linear (1) or Catmull-Rom (3) interpolation."""
    position = position.clamp(0, length - 1)
    if order == 0:
        yield position.round().long(), torch.ones_like(position)
        return
    index, t = position.long(), position.frac()
    u = 1 - t
    if order == 1:
        yield index, u
        yield (index + 1).clamp_(max=length - 1), t
        return
    bend = -0.5 * t * u
    outer_left, outer_right = bend * u, bend * t
    yield (index - 1).clamp_(min=0), outer_left
    yield index, u.add(outer_left, alpha=-2).add_(outer_right)
    yield (index + 1).clamp_(max=length - 1), t.add(outer_right, alpha=-2).add_(outer_left)
    yield (index + 2).clamp_(max=length - 1), outer_right


def along(lines: Tensor, position: Tensor, order: int = 3) -> Tensor:
    """Read each line at its own positions. The axes before the last broadcast."""
    lead = np.broadcast_shapes(lines.shape[:-1], position.shape[:-1])
    lines, result = lines.expand(*lead, -1), lines.new_zeros(*lead, position.shape[-1])
    for index, weight in taps(position, lines.shape[-1], order):
        result.addcmul_(lines.gather(-1, index.expand(*lead, -1)), weight)
    return result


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
    for row, across_weight in taps(line, count, order):
        start, position = row * length, sample
        if shift is not None:
            position = sample + sum(pick(shift, start + i) * w for i, w in taps(sample, length, 1))
        for index, weight in taps(position, length, order):
            result.addcmul_(pick(frames, start + index), weight * across_weight)
    return result
