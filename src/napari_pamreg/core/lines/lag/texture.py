"""What is compared to find the lag: the lines' local contrast, with brightness and gain taken out."""

from functools import reduce
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.batches import batchwise
from napari_pamreg.core.lines.lag.model import Grid, grid_of
from napari_pamreg.core.lines.padding import unpadded
from napari_pamreg.core.lines.resample import linearly
from napari_pamreg.core.lines.scanlines import binned, neighbours, normalised, patched

COARSE = 256  # most bins along a line in the search
WINDOW = 15  # bins over which brightness and contrast are evened out; an odd multiple of 3
BINS_A_SAMPLE = 2.5  # bins that count as one independent sample, once the lines are smoothed
SEGMENTS, SHORTEST_SEGMENT = 32, 4  # along a line, and in bins
SCALE_STEP = 3  # from one bin size to the next finer one, which Newton steps bridge safely
FFT_STEP = 64  # transforms are quickest at multiples of this
ROUGH_LEVELS = 2**15  # see LEVEL_PIXELS. A texture hardly depends on the levels.
LEAST_WEIGHT = 0.01  # of a channel with no structure, so that blank frames merge too


class Texture(NamedTuple):
    """Backward lines beside the mean of their forward neighbours, as (frame, backward line, bin)."""

    backward: Tensor
    reference: Tensor
    expected: Tensor  # (frame, backward line) correlation of those two neighbours, which a right lag should beat
    size: int  # samples a bin
    length: int  # samples a line

    def take(self, frames: slice | Tensor) -> Self:
        return type(self)(self.backward[frames], self.reference[frames], self.expected[frames], self.size, self.length)

    @property
    def bins(self) -> Grid:
        return grid_of(self.length, self.size, self.backward.device)

    @property
    def segments(self) -> Grid:
        return grid_of(self.length, self.size * self.run, self.backward.device)

    @property
    def chance(self) -> float:
        """The standard deviation of a frame's correlation, if its lines are unrelated."""
        return float((BINS_A_SAMPLE / self.backward.shape[1:].numel()) ** 0.5)

    @property
    def run(self) -> int:
        """Bins in a segment, the stretch of a line over which the lag counts as constant."""
        return max(SHORTEST_SEGMENT, self.backward.shape[-1] // SEGMENTS)


def bin_sizes(length: int) -> list[int]:
    """Return the samples a bin at each scale, from the search's down to 1."""
    sizes = [-(-length // COARSE)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // SCALE_STEP))
    return sizes


def merged(frames: Tensor) -> Tensor:
    """Normalise (frame, channel, line, sample) frames, and add the channels in proportion to their structure."""
    frames = normalised(unpadded(patched(frames)[0]), ROUGH_LEVELS)
    if frames.shape[1] == 1:
        return frames[:, 0]
    weight = structure(frames).clamp(min=LEAST_WEIGHT)[..., None, None]
    return (frames * weight).sum(1) / weight.sum(1)


def structure(frames: Tensor) -> Tensor:
    """Return the (frame, channel) correlation between the even lines of normalised frames, which no lag affects."""
    even = contrast(binned(frames[:, :, 0::2], bin_sizes(frames.shape[-1])[0]))
    return correlation(even[:, :, 1:], even[:, :, :-1])


def texture_of(frames: Tensor, size: int, slant: Tensor | None = None) -> Texture:
    """Describe merged (frame, line, sample) frames, in bins of `size` samples.

    With each frame's `slant`, in pixels a line, the neighbours are taken along the slant and not straight across.
    """
    count = frames.shape[1] // 2
    backward, reference = frames.new_empty(2, len(frames), count, frames.shape[2] // size)
    expected = frames.new_empty(len(frames), count)

    def describe(batch: slice) -> None:
        lines = contrast(binned(frames[batch], size))
        before, after = neighbours(lines[:, 0::2], count)
        if slant is not None:
            step = slant[batch, None, None] / size
            before, after = shifted(before, -step), shifted(after, step)
        backward[batch], expected[batch] = lines[:, 1::2], correlation(before, after, -1)
        torch.lerp(before, after, 0.5, out=reference[batch])

    batchwise(describe, frames)
    expected[:, -1] = expected[:, -2]  # the last line may have one neighbour only
    return Texture(backward, reference, expected, size, frames.shape[2])


def shifted(lines: Tensor, by_line: Tensor, by_bin: Tensor | float = 0) -> Tensor:
    """Read (frame, line, bin) textures further on, by the sum of two shifts in bins. Outside them it is 0."""
    places = torch.arange(1, lines.shape[-1] + 1, device=lines.device, dtype=lines.dtype)
    return linearly(functional.pad(lines, (1, 2)), places + by_bin + by_line)


def cross_correlation(lines: Tensor, others: Tensor, reach: int) -> Tensor:
    """Return the (frame, shift) correlation of textures with others that are read -reach to reach bins further on."""
    size = FFT_STEP * -(-(lines.shape[-1] + reach) // FFT_STEP)
    spectrum = (torch.fft.rfft(others, size) * torch.fft.rfft(lines, size).conj()).sum(1)
    norms = torch.linalg.vector_norm(lines, dim=(1, 2)) * torch.linalg.vector_norm(others, dim=(1, 2))
    return torch.fft.irfft(spectrum, size).roll(reach, -1)[:, : 2 * reach + 1] / (norms[:, None] + 1e-6)


def independent_samples(lines: Tensor) -> Tensor:
    """Return how many independent samples each line of a texture is worth: few, if it crosses a single structure."""
    energy = lines.square()
    return energy.sum(-1).square() / (energy.square().sum(-1) + 1e-12)


def correlation(a: Tensor, b: Tensor, axes: int | tuple[int, int] = (-2, -1)) -> Tensor:
    """The correlation of textures, whose means are 0. It is 0 where one is flat."""
    norms = torch.linalg.vector_norm(a, dim=axes) * torch.linalg.vector_norm(b, dim=axes)
    return (a * b).sum(axes) / (norms + 1e-6)


def contrast(lines: Tensor) -> Tensor:
    """Filters run along the lines only, so the texture of a shifted line is the shifted texture."""
    length, half = lines.shape[-1], WINDOW // 2
    padded = _reflected(lines, half)
    pairs = padded[..., half - 1 : half + length] + padded[..., half : half + length + 1]
    detail = (pairs[..., 1:] + pairs[..., :-1]).sub_(_window_sums(padded), alpha=4 / WINDOW)
    energy = detail.square()
    floor = energy.mean((-2, -1), keepdim=True) + 1e-8  # keeps empty stretches from being raised to full contrast
    return detail.mul_(torch.add(floor, _window_sums(_reflected(energy, half)), alpha=1 / WINDOW).rsqrt_())


def _reflected(lines: Tensor, count: int) -> Tensor:
    return torch.cat([lines[..., :count].flip(-1), lines, lines[..., -count:].flip(-1)], -1)


def _window_sums(lines: Tensor) -> Tensor:
    """Sum every WINDOW bins in a row, from sums of three and six: several times quicker than a convolution."""
    threes = (lines[..., :-2] + lines[..., 1:-1]).add_(lines[..., 2:])
    sixes, count = threes[..., :-3] + threes[..., 3:], lines.shape[-1] - WINDOW + 1
    runs = [sixes[..., start : start + count] for start in range(0, WINDOW - 3, 6)]
    return reduce(torch.add, runs).add_(threes[..., -count:])
