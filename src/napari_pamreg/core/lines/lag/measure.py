"""Measuring the lag of a block of consecutive frames, and how far to trust it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor

from napari_pamreg.core.lines.lag.matching import agreement, frame_by_frame
from napari_pamreg.core.lines.lag.model import KNOTS, Lag
from napari_pamreg.core.lines.lag.refine import evidence, step
from napari_pamreg.core.lines.lag.search import search
from napari_pamreg.core.lines.lag.texture import Texture, bin_sizes, texture_of

CHANCE = 6.0  # standard deviations of agreement that a search finds in pure noise, with room to spare
STARVED = 0.25  # below this agreement, finer bins add more noise than detail
FAINT = 0.12  # below this agreement, frames are also averaged
SETTLED = 0.1  # bins: after a step this small, the next would be a tenth of it
NEGLIGIBLE = 0.1  # px


class Geometry(NamedTuple):
    lag: Lag
    score: Tensor  # the agreement after correction, in standard deviations of chance
    structured: Tensor  # whether the forward lines hold anything to match
    sound: Tensor  # whether the lag rests on evidence
    displaced: Tensor  # whether it differs from zero

    def take(self, frames: Tensor) -> Self:
        return type(self)(self.lag.take(frames), *(values[frames] for values in self[1:]))


def measure(
    frames: Tensor, manual: float | None = None, check_cancelled: Callable[[], object] = lambda: None
) -> Geometry:
    """Measure merged (frame, line, sample) frames, or only rate a lag that the user gave.

    `check_cancelled` is called between the stages, so that a job can be cancelled.
    """
    length = frames.shape[-1]
    coarsest, *finer = bin_sizes(length)
    coarse = texture_of(frames, coarsest)
    count, lines, bins = coarse.backward.shape
    deviations = (lines * bins / 2.5) ** 0.5  # of chance in a correlation; smoothing makes 2.5 bins one sample
    expected = coarse.expected.mean(-1)
    structured = expected * deviations > CHANCE
    if manual is not None:
        lag = Lag(frames.new_full((count, KNOTS), manual), frames.new_zeros(count, lines))
        always = torch.ones_like(structured)
        return Geometry(lag, agreement(coarse, lag, length) * deviations, structured, always, always & (manual != 0))

    check_cancelled()
    lag = search(coarse, length)
    check_cancelled()
    start = lag.offsets
    lag, error, weight = _refined(coarse, lag, start, length, 5)
    match = agreement(coarse, lag, length)
    if match.max() > STARVED:
        for size in finer:
            check_cancelled()
            lag, error, weight = _refined(texture_of(frames, size), lag, start, length, 3)
    score = match * deviations
    sound = _significant(score) & (match > 0.7 * expected - 3 / deviations)
    negligible = NEGLIGIBLE * match.clamp(min=0.1).rsqrt()  # noise hides a larger lag
    displaced = _mean_square(lag, weight, length).sqrt() > torch.maximum(3 * error, negligible)
    found = Geometry(lag, score, structured, sound, displaced)
    if count < 4 or match.median() > FAINT:
        return found
    means, member = averaged(frames)
    grouped = measure(means, None, check_cancelled).take(member)
    return _better_of(found, grouped, agreement(coarse, grouped.lag, length) * deviations)


def averaged(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Return the means of runs of even frames and of odd frames, in turn, and the mean that each frame is in.

    Of a scene that holds still, a mean says far more about the lag than its frames do apart.
    """
    index = torch.arange(len(frames), device=frames.device)
    runs = max(1, len(frames) // 16)
    member = 2 * (index * runs // len(frames)) + index % 2
    return torch.stack([frames[member == k].mean(0) for k in range(2 * runs)]), member


def _better_of(alone: Geometry, grouped: Geometry, fitting: Tensor) -> Geometry:
    """Take the group's lag, unless a frame fits its own better than chance explains, or is blank among the rest."""
    use = grouped.sound & (grouped.score > alone.score) & (fitting > alone.score - 4)
    use &= (fitting != 0) & ((fitting > CHANCE) | (fitting > fitting.median() - 4))
    lag = Lag(*(b.where(use[:, None], a) for a, b in zip(alone.lag, grouped.lag, strict=True)))
    return Geometry(lag, *(b.where(use, a) for a, b in zip(alone[1:], grouped[1:], strict=True)))


def _refined(texture: Texture, lag: Lag, start: Tensor, length: int, steps: int) -> tuple[Lag, Tensor, Tensor]:
    """Return the lag once it settles or the steps run out, its uncertainty, and where the evidence for it lies."""
    for _ in range(steps):
        found = frame_by_frame(evidence, texture, lag, length)
        before, weight = lag, found[:, 1].relu()
        lag, error = step(found, lag, start, texture.centres(texture.run), texture.size, length)
        change = Lag(lag.curve - before.curve, lag.offsets - before.offsets)
        typical, largest = _mean_square(change, weight, length).max().sqrt(), torch.cat(change, 1).abs().max()
        if torch.maximum(typical, largest / 6) < SETTLED * texture.size:
            break
    return lag, error, weight


def _mean_square(lag: Lag, weight: Tensor, length: int) -> Tensor:
    centres = (torch.arange(weight.shape[-1], device=weight.device) + 0.5) * length / weight.shape[-1]
    return (lag.at(centres, length).square() * weight).sum((1, 2)) / (weight.sum((1, 2)) + 1e-9)


def _significant(score: Tensor) -> Tensor:
    """Frames too weak to stand alone still count if together they beat chance."""
    weak = (score <= CHANCE) & (score != 0)
    count = weak.sum().clamp(min=1)
    mean = (score * weak).sum() / count
    return (score > CHANCE) | (weak & ((mean - 2.5) * count.sqrt() > CHANCE))
