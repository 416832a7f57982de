"""Reading scan lines between their samples. Positions past an end read that end."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

# Beside the orders 0 (the nearest sample), 1 (linear) and 3 (Catmull-Rom), there are two kernels for results.
# Midway between samples, Catmull-Rom keeps 80% of the noise, so a drifting lag would make the noise flicker.
CRISP, CRISPNESS = 4, 0.08  # that cubic with so much sharpening midway, which keeps 83% and more of the detail
SINC, LOBES = 9, 5  # Lanczos's kernel, which keeps the noise white, as the network expects it
BAND = 2**18  # samples whose indices and weights fit in a CPU's cache
BEFORE, AFTER = LOBES - 1, LOBES  # samples that the widest kernel reaches


def kernel(position: Tensor, length: int, order: int) -> tuple[Tensor, dict[int, Tensor]]:
    """Return the sample before each position, and the weights of the samples so many steps from it."""
    position = position.clamp(0, length - 1)
    if order == 0:
        return position.round_().long(), {0: torch.ones_like(position)}
    start, t = _split(position)
    if order == 1:
        return start, {0: 1 - t, 1: t}
    if order == SINC:
        return start, _lanczos(t)
    bend, share = _bend(t.clone(), order)
    right = share.mul_(bend)
    left = bend.sub_(right)
    own, following = (1 - t).add_(left, alpha=-2).add_(right), t.add_(right, alpha=-2).add_(left)
    return start, {-1: left, 0: own, 1: following, 2: right}


def _split(position: Tensor) -> tuple[Tensor, Tensor]:
    """Return the whole part and the fraction of positions, which are used up. Two conversions are quicker than one."""
    return position.int().long(), position.frac_()


def _bend(t: Tensor, order: int) -> tuple[Tensor, Tensor]:
    """A cubic is the straight line, plus some of the second differences at its two ends.

    Return how much, and the share of the later end. The fractions `t` are used up.
    """
    extra = 2 * CRISPNESS if order == CRISP else 0
    return torch.addcmul(t, t, t, value=-1).mul_(-0.5 - extra), t.add_(extra).mul_(1 / (1 + 2 * extra))


def _lanczos(t: Tensor) -> dict[int, Tensor]:
    """All taps share the factor sin(pi t), but for its sign. It cancels, so t stands in for it."""
    weights = {0: (math.pi / LOBES * t).sin_().div_(t).nan_to_num_(math.pi / LOBES)}
    for step in (*range(-BEFORE, 0), *range(1, AFTER + 1)):
        away = t - step
        weights[step] = ((-1) ** step * math.pi / LOBES * away).sin_().mul_(t).div_(away.square_())
    total = sum(weights.values())
    return {step: weight.div_(total) for step, weight in weights.items()}


def _padded(lines: Tensor, before: int, after: int, gap: int = 1) -> Tensor:
    return torch.cat([lines[..., :gap]] * before + [lines] + [lines[..., -gap:]] * after, -1)


def _read(lines: Tensor, start: Tensor, step: int = 0) -> Tensor:
    """One index serves every tap, by reading views of the lines that begin a sample apart."""
    lead = np.broadcast_shapes(lines.shape[:-1], start.shape[:-1])
    return lines[..., step:].expand(*lead, -1).gather(-1, start.expand(*lead, -1))


def _between(lines: Tensor, start: Tensor, share: Tensor, gap: int = 1) -> Tensor:
    return _read(lines, start).lerp_(_read(lines, start, gap), share)


def _cubic(values: Tensor, start: Tensor, t: Tensor, order: int, gap: int = 1) -> Tensor:
    """Read a fraction `t` of the way from each start to its neighbour, which lies a `gap` further on."""
    padded = _padded(values, 1, 2, gap)
    own = padded[..., gap:-gap]
    straight = _between(own, start, t, gap)
    differences = torch.add(padded[..., : -2 * gap], padded[..., 2 * gap :]).sub_(own, alpha=2)
    bend, share = _bend(t, order)
    return straight.addcmul_(_between(differences, start, share, gap), bend)


def seen_at(position: Tensor, length: int | None = None) -> Tensor:
    """Whether positions lie within their lines. By default there is a position for each sample."""
    return position.clamp(-0.5, (length or position.shape[-1]) - 0.5) == position


def seen_by_all(position: Tensor) -> Tensor:
    """Return the (..., sample) samples at which all of some (..., line, sample) positions lie within their lines."""
    return seen_at(position.amin(-2)) & seen_at(position.amax(-2))


def along(lines: Tensor, position: Tensor, order: int = 3) -> Tensor:
    """Read each line at its own positions. The axes before the last broadcast."""
    if order == 1:
        return linearly(lines, position.clone())
    return _in_bands(partial(_along, order=order), lines, position)


def _along(lines: Tensor, position: Tensor, order: int) -> Tensor:
    if order in (3, CRISP):
        return _cubic(lines, *_split(position.clamp(0, lines.shape[-1] - 1)), order)
    padded, (start, weights) = _padded(lines, BEFORE, AFTER), kernel(position, lines.shape[-1], order)
    result = _read(padded, start, BEFORE).mul_(weights.pop(0))
    for step, weight in weights.items():
        result.addcmul_(_read(padded, start, BEFORE + step), weight)
    return result


def across(frames: Tensor, position: Tensor) -> Tensor:
    """Read each sample of (..., line, sample) frames at its own position between the lines, which is used up."""
    count, length = frames.shape[-2:]
    samples = torch.arange(length, dtype=torch.int32, device=frames.device)
    start = torch.add(samples, position.clamp_(0, count - 1).int(), alpha=length).long()
    return _cubic(frames.flatten(-2), start.flatten(-2), position.frac_().flatten(-2), 3, length).view(frames.shape)


def linearly(lines: Tensor, position: Tensor) -> Tensor:
    """The same with the linear kernel, which is quick enough for measuring. The positions are used up."""
    position.clamp_(0, float(np.nextafter(np.float32(lines.shape[-1] - 1), 0)))  # so that a next sample exists
    return _in_bands(lambda band, places: _between(band, *_split(places)), lines, position)


def _in_bands(read: Callable[[Tensor, Tensor], Tensor], lines: Tensor, position: Tensor) -> Tensor:
    """Read a large frame some lines at a time. Whole, it would not fit in a CPU's cache."""
    is_large = lines.is_cpu and position.shape[-2:].numel() > 2 * BAND and lines.shape[-2:-1] == position.shape[-2:-1]
    if not is_large or position.ndim < 2:
        return read(lines, position)
    count = max(1, BAND // position.shape[-1])
    return torch.cat(list(map(read, lines.split(count, -2), position.split(count, -2))), -2)


def slid(lines: Tensor, starts: Tensor, length: int) -> Tensor:
    """Read `length` samples in a row from each of (frame, line) starts, linearly. They must lie inside."""
    frame, line = (torch.arange(n, device=lines.device) for n in starts.shape)
    windows = lines.expand(*starts.shape, -1).unfold(-1, length + 1, 1)[frame[:, None], line, starts.long()]
    return torch.lerp(windows[..., :-1], windows[..., 1:], starts.frac()[..., None])
