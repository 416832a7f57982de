"""Reading scan lines between their samples. Positions past an end read that end."""

import numpy as np
import torch
from torch import Tensor

# Beside the orders 0 (the nearest sample), 1 (linear) and 3 (Catmull-Rom), there are two kernels for results.
# Midway between samples, Catmull-Rom keeps 80% of the noise, so a drifting lag would make the noise flicker.
CRISP, CRISPNESS = 4, 0.08  # that cubic with so much sharpening midway, which keeps 83% and more of the detail
SINC, LOBES = 9, 5  # Lanczos's kernel, which keeps the noise white, as the network expects it
BEFORE, AFTER = LOBES - 1, LOBES  # samples that the widest kernel reaches


def kernel(position: Tensor, length: int, order: int) -> tuple[Tensor, dict[int, Tensor]]:
    """Return the sample before each position, and the weights of the samples so many steps from it."""
    position = position.clamp(0, length - 1)
    if order == 0:
        return position.round_().long(), {0: torch.ones_like(position)}
    start, t = position.long(), position.frac_()
    u = 1 - t
    if order == 1:
        return start, {0: u, 1: t}
    if order == SINC:
        weights = {step: (t - step).sinc() * ((t - step) / LOBES).sinc() for step in range(-BEFORE, AFTER + 1)}
        weights |= {step: weight * (t > 0) for step, weight in weights.items() if step}  # whole steps stay exact
        total = sum(weights.values())
        return start, {step: weight / total for step, weight in weights.items()}
    bend = (t * u).mul_(-0.5)
    extra = 2 * CRISPNESS if order == CRISP else 0
    left, right = bend * (u + extra), bend.mul_(t + extra)
    return start, {-1: left, 0: u.add_(left, alpha=-2).add_(right), 1: t.add_(right, alpha=-2).add_(left), 2: right}


def _padded(lines: Tensor) -> Tensor:
    return torch.cat([lines[..., :1]] * BEFORE + [lines] + [lines[..., -1:]] * AFTER, -1)


def _weighted(padded: Tensor, start: Tensor, weights: dict[int, Tensor]) -> Tensor:
    """One index serves every tap, by reading views of the padded lines that begin a sample apart."""
    lead = np.broadcast_shapes(padded.shape[:-1], start.shape[:-1])
    padded, start = padded.expand(*lead, -1), start.expand(*lead, -1)
    result = padded[..., BEFORE:].gather(-1, start).mul_(weights[0])
    for step in sorted(weights.keys() - {0}):
        result.addcmul_(padded[..., BEFORE + step :].gather(-1, start), weights[step])
    return result


def seen_at(position: Tensor, length: int | None = None) -> Tensor:
    """Whether positions lie within their lines. By default there is a position for each sample."""
    return position.clamp(-0.5, (length or position.shape[-1]) - 0.5) == position


def along(lines: Tensor, position: Tensor, order: int = 3) -> Tensor:
    """Read each line at its own positions. The axes before the last broadcast."""
    if order == 1:
        return linearly(lines, position.clone())
    return _weighted(_padded(lines), *kernel(position, lines.shape[-1], order))


def linearly(lines: Tensor, position: Tensor) -> Tensor:
    """The same with the linear kernel, which is quick enough for measuring. The positions are used up."""
    position.clamp_(0, float(np.nextafter(np.float32(lines.shape[-1] - 1), 0)))  # so that a next sample exists
    lead = np.broadcast_shapes(lines.shape[:-1], position.shape[:-1])
    lines, start = lines.expand(*lead, -1), position.long().expand(*lead, -1)
    return lines.gather(-1, start).lerp_(lines[..., 1:].gather(-1, start), position.frac_())


def slid(lines: Tensor, starts: Tensor, length: int) -> Tensor:
    """Read `length` samples in a row from each of (frame, line) starts, linearly. They must lie inside."""
    frame, line = (torch.arange(n, device=lines.device) for n in starts.shape)
    windows = lines.expand(*starts.shape, -1).unfold(-1, length + 1, 1)[frame[:, None], line, starts.long()]
    return torch.lerp(windows[..., :-1], windows[..., 1:], starts.frac()[..., None])
