"""Measuring the lag of a block of consecutive frames, and how far to trust it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor

from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.lag import KNOTS, Lag
from napari_pamreg.core.lines.refine import Evidence, evidence, step
from napari_pamreg.core.lines.scanlines import batch_size
from napari_pamreg.core.lines.search import agreement, search
from napari_pamreg.core.lines.texture import Texture, bin_sizes, texture_of

CHANCE = 6.0  # standard deviations of agreement that a search finds in pure noise, with room to spare
STARVED = 0.25  # below this agreement, finer bins add more noise than detail
FAINT = 0.12  # below this agreement, frames are also averaged
NEGLIGIBLE = 0.1  # px


class Geometry(NamedTuple):
    lag: Lag
    score: Tensor  # the agreement after correction, in standard deviations of chance
    structured: Tensor  # whether the forward lines hold anything to match
    sound: Tensor  # whether the lag rests on evidence
    displaced: Tensor  # whether it differs from zero

    def take(self, frames: Tensor) -> Self:
        return type(self)(self.lag.take(frames), *(values[frames] for values in self[1:]))


def measure(frames: Tensor, manual: float | None = None, pulse: Callable[[], object] = lambda: None) -> Geometry:
    """Measure merged (frame, line, sample) frames, or only rate a lag that the user gave.

    `pulse` is called between the stages, so that a job can be cancelled.
    """
    length = frames.shape[-1]
    coarsest, *finer = bin_sizes(length)
    coarse = _texture(frames, coarsest)
    count, lines, bins = coarse.backward.shape
    deviations = (lines * bins / 2.5) ** 0.5  # of chance in a correlation; smoothing makes 2.5 bins one sample
    structured = coarse.expected * deviations > CHANCE
    if manual is not None:
        lag = Lag(frames.new_full((count, KNOTS), manual), frames.new_zeros(count, lines))
        always = torch.ones_like(structured)
        return Geometry(lag, _agreement(coarse, lag, length) * deviations, structured, always, always & (manual != 0))

    pulse()
    lag = search(coarse, length)
    pulse()
    start = lag.offsets
    lag, error, weight = _refined(coarse, lag, start, length, 3 if finer else 4)
    match = _agreement(coarse, lag, length)
    if match.max() > STARVED:
        for size in finer:
            pulse()
            lag, error, weight = _refined(_texture(frames, size), lag, start, length, 2)
    score = match * deviations
    sound = _significant(score) & (match > 0.7 * coarse.expected - 3 / deviations)
    displaced = _mean_square(lag, weight, length).sqrt() > (3 * error).clamp(min=NEGLIGIBLE)
    found = Geometry(lag, score, structured, sound, displaced)
    if count < 4 or match.median() > FAINT:
        return found
    means, member = averaged(frames)
    grouped = measure(means, None, pulse).take(member)
    return _better_of(found, grouped, _agreement(coarse, grouped.lag, length) * deviations)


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


def _texture(frames: Tensor, size: int) -> Texture:
    parts = list(in_batches(lambda batch: texture_of(frames[batch], size)[:3], len(frames), batch_size(frames)))
    backward, reference, expected = map(torch.cat, zip(*parts, strict=True))
    return Texture(backward, reference, expected, size)


def _agreement(texture: Texture, lag: Lag, length: int) -> Tensor:
    size = batch_size(texture.backward)
    return torch.cat([*in_batches(lambda b: agreement(texture.take(b), lag.take(b), length), len(lag.curve), size)])


def _refined(texture: Texture, lag: Lag, start: Tensor, length: int, steps: int) -> tuple[Lag, Tensor, Tensor]:
    """Return the lag after some steps, its uncertainty, and where the evidence for it lies."""

    def gather(batch: slice) -> Evidence:
        return evidence(texture.take(batch), lag.take(batch), length)

    for _ in range(steps):
        parts = in_batches(gather, len(start), batch_size(texture.backward))
        found = Evidence(*map(torch.cat, zip(*parts, strict=True)))
        lag, error = step(found, lag, start, texture.centres(texture.run), texture.size, length)
    return lag, error, found.curvature.relu()


def _mean_square(lag: Lag, weight: Tensor, length: int) -> Tensor:
    centres = (torch.arange(weight.shape[-1], device=weight.device) + 0.5) * length / weight.shape[-1]
    return (lag.at(centres, length).square() * weight).sum((1, 2)) / (weight.sum((1, 2)) + 1e-9)


def _significant(score: Tensor) -> Tensor:
    """Frames too weak to stand alone still count if together they beat chance."""
    weak = (score <= CHANCE) & (score != 0)
    count = weak.sum().clamp(min=1)
    mean = (score * weak).sum() / count
    return (score > CHANCE) | (weak & ((mean - 2.5) * count.sqrt() > CHANCE))
