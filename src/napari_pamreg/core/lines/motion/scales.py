"""What is compared to find the motion: the detail of (frame, line, sample) frames, in bins of a few sizes."""

import math
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.motion.model import Shape

COARSEST, FEWEST_BINS = 128, 16  # bins along the longer side at the first scale, and at least along the shorter
FINER_SCALES = 2  # halvings after that, at most
# Blurs by 1, 2, 1 follow each other with gaps of so many bins. The first few take out the noise, and all together leave
# the background.
WIDE = (1,), (2, 4)  # standard deviations of 0.7 and 3.2 bins
NARROW = (), (1, 2)  # for bins of two pixels, which makes it the same detail as in single pixels


def bin_sizes(shape: Shape) -> list[int]:
    """Return the pixels a bin at each scale, halving from the coarsest. Only small frames go down to single pixels."""
    halvings = max(0, min(round(math.log2(max(shape) / COARSEST)), int(math.log2(min(shape) / FEWEST_BINS))))
    finest = max(halvings - FINER_SCALES, int(halvings > 1))
    return [2**k for k in range(halvings, finest - 1, -1)]


def template_size(shape: Shape) -> int:
    """Return the pixels a bin in which templates are made and frames are handed over: half the finest compared."""
    return max(1, bin_sizes(shape)[-1] // 2)


def in_template_bins(frames: Tensor) -> Tensor:
    for _ in range(template_size((frames.shape[1], frames.shape[2])).bit_length() - 1):
        frames = _halved(frames)
    return frames


def textures(frames: Tensor, shape: Shape) -> dict[int, Tensor]:
    """Return the frames' detail for each bin size, from the coarsest on."""
    levels = _levels(frames, shape, bin_sizes(shape)[0])
    return {size: _detail(levels[size], size, shape) for size in bin_sizes(shape)}


def dense_textures(template: Tensor, shape: Shape) -> dict[int, Tensor]:
    """The same for a (line, sample) template, and also for the bins that lie midway between those.

    Bins are too few to interpolate exactly. Read from these, a frame in bins is placed as well as by all its pixels.
    """
    levels, result = _levels(template[None], shape, bin_sizes(shape)[0] // 2), {}
    for size in bin_sizes(shape):
        if size == 1:
            result[size] = _detail(levels[size], size, shape)
            continue
        (height, width), padded = (
            levels[size // 2].shape[1:],
            functional.pad(levels[size // 2], (0, 1) * 2, "replicate"),
        )
        starts = torch.cat([padded[:, y : y + height, x : x + width] for y in (0, 1) for x in (0, 1)])
        result[size] = functional.pixel_shuffle(_detail(_halved(starts), size, shape), 2)[:, :-1, :-1].contiguous()
    return result


def _levels(frames: Tensor, shape: Shape, largest: int) -> dict[int, Tensor]:
    levels = {(size := template_size(shape)): frames}
    while size < largest:
        levels[2 * size] = _halved(levels[size])
        size *= 2
    return levels


def _halved(frames: Tensor) -> Tensor:
    """Join bins in pairs. Those beside a pair count a third, so that fine detail does not pass for coarse."""
    for _ in range(2):
        count = frames.shape[1] // 2
        first, second = frames[:, 0 : 2 * count : 2], frames[:, 1 : 2 * count : 2]
        joined = first + second
        joined[:, 1:].add_(second[:, :-1], alpha=1 / 3)
        joined[:, :-1].add_(first[:, 1:], alpha=1 / 3)
        joined[:, :: count - 1].mul_(8 / 7)  # the end pairs have one neighbour
        frames = joined.mT
    return frames.mul_((3 / 8) ** 2)


def _detail(bins: Tensor, size: int, shape: Shape) -> Tensor:
    """Keep what lies between the noise and the background, with a mean square of 1."""
    noise_gaps, background_gaps = NARROW if size == 2 and bin_sizes(shape)[-1] == 2 else WIDE
    reach = sum(background_gaps)
    smooth = reduce(_blurred, noise_gaps, functional.pad(bins, (sum(noise_gaps) + reach,) * 4, "replicate"))
    detail = smooth[:, reach:-reach, reach:-reach] - reduce(_blurred, background_gaps, smooth)
    return detail.mul_((mean_square(detail) + 1e-12).rsqrt())


def _blurred(bins: Tensor, gap: int) -> Tensor:
    """Average each bin with those a gap away, by 1, 2, 1. The result lacks a gap at each edge."""
    for _ in range(2):
        bins = torch.lerp(bins[:, gap:], bins[:, :-gap], 0.5)
        bins = torch.lerp(bins[..., gap:], bins[..., :-gap], 0.5)
    return bins


def mean_square(planes: Tensor) -> Tensor:
    """Return it as (frame, 1, 1). Lines are summed first, so that it rounds the same in a batch of any size."""
    return torch.linalg.vector_norm(planes, dim=2, keepdim=True).square_().mean(1, keepdim=True) / planes.shape[2]
