"""What is compared to find the lag: the lines' local contrast, with brightness and gain taken out."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.scanlines import between, binned, normalised, patched

COARSE = 256  # most bins along a line in the search
WINDOW = 15  # bins over which brightness and contrast are evened out


class Texture(NamedTuple):
    """Backward lines beside the mean of their forward neighbours, as (frame, backward line, bin)."""

    backward: Tensor
    reference: Tensor
    expected: Tensor  # (frame,) correlation of adjacent forward lines, which a right lag should beat
    size: int  # samples a bin

    def take(self, frames: slice | Tensor) -> Self:
        return type(self)(self.backward[frames], self.reference[frames], self.expected[frames], self.size)

    def centres(self, run: int = 1) -> Tensor:
        """Return the middle of each whole run of bins, in samples."""
        runs = torch.arange(self.backward.shape[-1] // run, device=self.backward.device)
        return (runs + 0.5) * run * self.size - 0.5

    @property
    def run(self) -> int:
        """Bins in a segment, the stretch of a line over which the lag counts as constant."""
        return max(4, self.backward.shape[-1] // 32)


def bin_sizes(length: int) -> list[int]:
    """Return the samples a bin at each scale, from the search's down to 1."""
    sizes = [-(-length // COARSE)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // 3))
    return sizes


def merged(frames: Tensor) -> Tensor:
    """Normalise (frame, channel, line, sample) frames, and add the channels in proportion to their structure."""
    frames = normalised(patched(frames)[0])
    if frames.shape[1] == 1:
        return frames[:, 0]
    forward = _contrast(binned(frames[:, :, 0::2], bin_sizes(frames.shape[-1])[0]))
    weight = correlation(forward[:, :, 1:], forward[:, :, :-1]).clamp(min=0.01)[..., None, None]
    return (frames * weight).sum(1) / weight.sum(1)


def texture_of(frames: Tensor, size: int) -> Texture:
    """Describe merged (frame, line, sample) frames, in bins of `size` samples."""
    lines = _contrast(binned(frames, size))
    forward, backward = lines[:, 0::2], lines[:, 1::2].contiguous()
    expected = correlation(forward[:, 1:], forward[:, :-1])
    return Texture(backward, between(forward, backward.shape[1]), expected, size)


def correlation(a: Tensor, b: Tensor) -> Tensor:
    """The correlation of textures over their last two axes. It is 0 where one is flat."""
    norms = torch.linalg.vector_norm(a, dim=(-2, -1)) * torch.linalg.vector_norm(b, dim=(-2, -1))
    return (a * b).sum((-2, -1)) / (norms + 1e-6)


def _contrast(lines: Tensor) -> Tensor:
    """Filters run along the lines only, so the texture of a shifted line is the shifted texture."""
    padded = functional.pad(lines.flatten(0, -3), (1, 1), "replicate").view(*lines.shape[:-1], -1)
    detail = (padded[..., 2:] + padded[..., :-2]).add_(lines, alpha=2).sub_(_local_mean(lines), alpha=4)
    energy = detail.square()
    floor = energy.mean((-2, -1), keepdim=True) + 1e-8  # keeps empty stretches from being raised to full contrast
    return detail.mul_(_local_mean(energy).add_(floor).rsqrt_())


def _local_mean(lines: Tensor) -> Tensor:
    sums = functional.pad(lines.flatten(0, -3), (WINDOW // 2 + 1, WINDOW // 2), "reflect").cumsum(-1)
    return (sums[..., WINDOW:] - sums[..., :-WINDOW]).div_(WINDOW).view(lines.shape)
