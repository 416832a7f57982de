"""Frames as scan lines.

Inside this package a frame is a tensor of (..., line, sample): even lines are forward, odd lines backward.
"""

import torch
from torch import Tensor
from torch.nn import functional

BRIGHTEST = 3.0  # in units of white. Fits and networks see nothing brighter, so that saturation stays local.
PATCH = 5  # samples whose mean stands in for a missing one
MARK_GAP = 2  # times the range of all other values, by which a mark for no data lies beyond them
GLIMPSE, FEWEST_MARKS = 7, 8  # marks are sought in one line and sample in so many, where so many must turn up
LEVEL_RUN, LEVEL_PIXELS = 16, 2**17  # samples in a run, and the pixels of a frame for each second line skipped
DARKEST, LIGHTEST = 10, 50  # one run in so many is below black, and one in so many reaches above white


def neighbours(forward: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the forward lines before and after each of `count` backward lines."""
    after = torch.cat([forward[..., 1:, :], forward[..., -1:, :]], -2)
    return forward[..., :count, :], after[..., :count, :]


def between(forward: Tensor, count: int) -> Tensor:
    """Return what the forward lines alone say about each of `count` backward lines."""
    return torch.lerp(*neighbours(forward, count), 0.5)


def beside(frames: Tensor, first: int = 0, step: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """Return the lines `first::step`, between the lines before and after them. An edge line has one on both sides."""
    padded, count = torch.cat([frames[..., 1:2, :], frames, frames[..., -2:-1, :]], -2), frames.shape[-2]
    before, own, after = (padded[..., first + k : count + k : step, :] for k in range(3))
    return before, own, after


def groups_of(frames: Tensor, size: int, pixels: int) -> Tensor:
    """Return (..., group, line, sample): evenly spread runs of lines that start forward, and hold about `pixels`."""
    count, length = frames.shape[-2:]
    step = 2 * max(1, size // 2, round(count * length * size / (2 * pixels)))
    return frames.unfold(-2, size, min(step, (count - size) // 2 * 2)).mT


def interleave(forward: Tensor, backward: Tensor) -> Tensor:
    frames = forward.new_empty(*forward.shape[:-2], forward.shape[-2] + backward.shape[-2], forward.shape[-1])
    frames[..., 0::2, :], frames[..., 1::2, :] = forward, backward
    return frames


def binned(lines: Tensor, size: int) -> Tensor:
    """Average runs of `size` samples. Samples left over at the end are dropped."""
    if size == 1:
        return lines
    count = lines.shape[-1] // size
    if size % 2 == 0:  # the usual case, and a slow one for a matrix product
        return binned(torch.lerp(lines[..., 0 : size * count : 2], lines[..., 1 : size * count : 2], 0.5), size // 2)
    return lines[..., : count * size].unflatten(-1, (count, size)) @ lines.new_full((size,), 1 / size)


def patched(frames: Tensor) -> tuple[Tensor, Tensor | None]:
    """Replace missing samples by the mean of those nearby on their line. Also return where they were.

    They are NaN or infinite, or hold a mark for no data, such as -9999, that lies far beyond all other values.
    """
    glimpse = frames[..., ::GLIMPSE, ::GLIMPSE].contiguous()
    lowest, highest = glimpse.amin((-2, -1), True), glimpse.amax((-2, -1), True)
    off_middle = torch.add(lowest + highest, glimpse, alpha=-2).abs_().amin((-2, -1), True)
    has_no_gap = off_middle * (MARK_GAP + 1) <= (highest - lowest) * (MARK_GAP - 1)  # the usual case, and quick to tell
    if (is_finite := frames.sum().isfinite()) & has_no_gap.all():
        return frames, None
    marks = _mark(torch.stack([glimpse, -glimpse]))
    if is_finite & marks.isnan().all():
        return frames, None
    known = frames.isfinite() & (frames != marks[0]) & (frames != -marks[1])
    values = frames.where(known, 0)
    sums, counts = (
        functional.avg_pool1d(x.flatten(0, -2), PATCH, 1, PATCH // 2).view(frames.shape)
        for x in (values, known.float())
    )
    overall = values.sum((-2, -1), keepdim=True) / known.sum((-2, -1), keepdim=True).clamp(min=1)
    return values.where(known, torch.where(counts > 0, sums / counts, overall)), ~known


def _mark(frames: Tensor) -> Tensor:
    """Return each frame's highest value if many samples hold it and the rest lie far below, and otherwise NaN."""
    lowest, highest = frames.amin((-2, -1), True), frames.amax((-2, -1), True)
    is_highest = frames == highest
    next_highest = lowest.where(is_highest, frames).amax((-2, -1), True)
    is_apart = (highest - next_highest > MARK_GAP * (next_highest - lowest)) & (next_highest > lowest)
    return highest.where(is_apart & (is_highest.sum((-2, -1), True) >= FEWEST_MARKS), torch.nan)


def levels(frames: Tensor, pixels: int = LEVEL_PIXELS) -> tuple[Tensor, Tensor]:
    """Return each frame's black level, and the span from there to white, as (..., 1, 1).

    Both come from short runs of the forward lines, so neither noise nor a few hot pixels move them.
    """
    step = 2 * max(1, frames.shape[-2] * frames.shape[-1] // pixels)
    runs = frames[..., ::step, : frames.shape[-1] // LEVEL_RUN * LEVEL_RUN].unflatten(-1, (-1, LEVEL_RUN))
    means, peaks = runs.mean(-1).flatten(-2), runs.amax(-1).flatten(-2)
    count = means.shape[-1]
    black = means.topk(1 + count // DARKEST, largest=False, sorted=False).values.amax(-1)
    brightest = peaks.topk(1 + count // LIGHTEST, sorted=False).values
    span = brightest.amin(-1) - black
    span = span.where(span > 0, brightest.amax(-1) - black)
    return black[..., None, None], span.where(span > 0, 1)[..., None, None]


def normalised(frames: Tensor, pixels: int = LEVEL_PIXELS) -> Tensor:
    """Scale frames so that black is 0 and white is 1, and clip the outliers."""
    black, span = levels(frames, pixels)
    return (frames - black).mul_(1 / span).clamp_(-BRIGHTEST, BRIGHTEST)


def batch_pixels(device: torch.device) -> int:
    """Return how many pixels to work on at once: what fits a CPU's cache, or keeps a GPU busy."""
    return 2**19 if device.type == "cpu" else 2**24


def batch_size(frames: Tensor) -> int:
    return max(1, batch_pixels(frames.device) // frames[0].numel())
