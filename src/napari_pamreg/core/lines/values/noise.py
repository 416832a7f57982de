"""Measuring how unequal the two directions' noise will be, and how much cleaning makes it equal.

Frames are normalised (frame, channel, line, sample). The evening is the share of the network's change that the
noisier direction is given: the backward lines or, if it is negative, the forward lines.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from napari_pamreg.core.lines.network.menders import LightSasNet, Mender, ResidualSasNet
from napari_pamreg.core.lines.network.tiles import in_tiles
from napari_pamreg.core.lines.padding import featureless
from napari_pamreg.core.lines.resample import CRISP, along, seen_by_all
from napari_pamreg.core.lines.scanlines import binned
from napari_pamreg.core.lines.values.brightness import belief, respond
from napari_pamreg.core.lines.values.groups import Groups

# The values below were set by trial, on simulated scanners and scenes.
RUN, REACH = 8, 2  # samples whose noise is taken together, and those on either side that this needs
FOURTH_DIFFERENCE = 70**0.5  # the size of that of unit noise
DARKEST = 10  # one run in so many is used: the scene's own grain, which passes for noise, is least in the dark
LEAST_SCATTER = 0.5  # of the log ratio from run to run, as in Gaussian noise; a few runs may show less by chance
BAND, BAND_PIXELS = 34, 2**15  # lines in a row, and pixels in all, on which the evening is tried out
PATCH = 64  # samples of a band that lie together
GOLDEN = 0.618  # the step from patch to patch that spreads them best
NUDGES = {LightSasNet: 0.6, ResidualSasNet: 1.4}  # of the noise: how much is added there, so that each acts as in use
STEPS = 4  # between the shares that are tried, from none to all

# A difference counts for nothing below the first of each pair, and in full above the second.
NOISE_EVIDENCE = 4, 6  # standard errors
BEYOND_GRAIN = 1.2, 2.4  # times what the scene's grain could explain
UNEVENNESS = 0.04, 0.08  # log of the ratio of the two directions' noise


class Noise(NamedTuple):
    level: Tensor  # of the raw forward lines
    ratio: Tensor  # of the backward lines' to that. It is 1 unless it clearly is not.


def recorded_noise(groups: Groups) -> Noise:
    """Measure the noise in the darkest runs of pairs of lines."""
    pairs, inner = groups.nearest[..., :4, :].unflatten(-2, (2, 2)), slice(REACH, -REACH)
    usable = binned(groups.usable[..., None, inner], RUN).eq_(1)
    brightness = binned(pairs.sum(-2)[..., inner], RUN).masked_fill_(usable == 0, torch.inf)
    darkest = brightness.flatten(-3).topk(max(2, brightness.shape[-3:].numel() // DARKEST), largest=False, sorted=False)

    # The runs go on the last axis, as (..., direction, sample, run), where sums over their samples are quick.
    runs, length = brightness.shape[-1], pairs.shape[-1]
    starts = darkest.indices // runs * length + darkest.indices % runs * RUN
    index = (starts[..., None, :] + torch.arange(RUN + 2 * REACH, device=starts.device)[:, None]).flatten(-2)
    lines = pairs.movedim(-2, -4).flatten(-3)
    dark = lines.gather(-1, index[..., None, :].expand(*lines.shape[:-1], -1)).unflatten(-1, (RUN + 2 * REACH, -1))
    bends = dark.mul_(darkest.values.isfinite()[..., None, None, :]).diff(2, -2)

    by_run = bends.diff(2, -2).square_().mean(-2)
    power = by_run.mean(-1)
    gap = power.log().diff()[..., 0].nan_to_num_(0, 0, 0) / 2
    scatter = (by_run / power[..., None]).diff(1, -2).std((-2, -1)) / 2
    error = scatter.clamp_(min=LEAST_SCATTER) / by_run.shape[-1] ** 0.5
    # What both directions share is the scene's grain, which gain and blur change although the noise is the same.
    ours, theirs = bends[..., 1:-1, :].flatten(-2).unbind(-2)
    grain = ((ours * theirs).sum(-1) / (ours.norm(dim=-1) * theirs.norm(dim=-1))).abs_()
    believed = belief(gap.abs() / error, NOISE_EVIDENCE) * belief(gap.abs() / grain, BEYOND_GRAIN)
    return Noise(power[..., 0].sqrt() / FOURTH_DIFFERENCE, (gap * believed).exp())


def fit_evening(frames: Tensor, sources: Tensor, response: Tensor, noise: Noise, network: Mender) -> Tensor:
    """Return the (frame, channel) evening that leaves both directions equally noisy once they are placed and toned.

    Some bands of lines are corrected twice, as they are and with noise added. The difference is what comes through.
    """
    pairs = min(BAND, frames.shape[-2] - 2) // 2
    bands, sources, counted = _patchwork(frames, sources, 2 * pairs)
    by_direction = NUDGES[type(network)] * torch.stack([noise.level, noise.level * noise.ratio], -1)
    spread = by_direction.repeat(1, 1, pairs)[:, :, None, :, None]
    nudged = torch.addcmul(bands, _white_noise(bands.shape[2:], bands.device), spread)
    trials = torch.stack([bands, nudged], 2)  # (frame, channel, trial, band, line, sample)
    trials = respond(along(trials, sources[:, :, None], CRISP), response[:, :, None, None])

    def through(lines: Tensor) -> Tensor:
        return (lines[:, :, 1] - lines[:, :, 0]).mul_(counted).flatten(2)

    forward, backward = (through(trials[..., first:-1:2, :]).abs_().sum(-1) for first in (2, 1))
    unevenness = (backward / forward).log().nan_to_num(0, 0, 0)

    # A band that starts one line later has the forward lines in the places of the backward ones.
    trials = trials[..., :-1, :].lerp(trials[..., 1:, :], (unevenness < 0).float()[..., None, None, None, None])
    before, own, after = trials[..., :-2:2, :], trials[..., 1::2, :], trials[..., 2::2, :]
    change = in_tiles(network.change, *(each.flatten(2, 4) for each in (before, own, after))).view(own.shape)
    share = _share_that_leaves(torch.minimum(forward, backward), through(own), through(change))
    return share * belief(unevenness.abs(), UNEVENNESS) * unevenness.sign()


def _patchwork(frames: Tensor, sources: Tensor, height: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return (frame, channel, band, line, sample) bands, their sources, and 1 at the samples that count.

    The network does more in some parts of a scene than in others, so the bands are made of patches from all over it.
    Each patch keeps its place along the line, and is moved by whole samples, which leaves its noise as it is.
    """
    count, length = frames.shape[-2:]
    rows = _patch_rows(count, length, height, frames.device)
    sources = sources.gather(-2, rows.expand(*sources.shape[:2], -1, -1))
    whole = sources.round()
    index = whole.clamp(0, length - 1).long().add_(rows, alpha=length).flatten(2).expand(*frames.shape[:2], -1)
    patches = frames.flatten(2).gather(-1, index).unflatten(2, (-1, height, length))
    sources, whole = (each.unflatten(2, (-1, height)) for each in (sources, whole))
    counted = (1 - featureless(patches).amax(-2, True)).mul_(seen_by_all(sources)[..., None, :])
    return patches, sources.sub_(whole).add_(torch.arange(length, device=frames.device).float()), counted


@lru_cache(4)
def _patch_rows(count: int, length: int, height: int, device: torch.device) -> Tensor:
    """Return the line of the frame that each (line, sample) of the bands comes from, band after band."""
    bands = max(1, min(count // height, round(BAND_PIXELS / (height * length))))
    shares = (torch.arange(bands)[:, None] + torch.arange(length) // PATCH * GOLDEN % 1) / bands
    starts = (shares * (count - height + 2) / 2).long() * 2
    return (starts[:, None] + torch.arange(height)[:, None]).flatten(0, 1).to(device)


def _share_that_leaves(total: Tensor, noise: Tensor, change: Tensor) -> Tensor:
    """Return the share of the change with which the sizes of the noise add up to `total`, or come nearest to it.

    The network also sharpens, so past some share the noise grows again.
    """
    sizes = torch.stack([noise.add(change, alpha=step / STEPS).abs_().sum(-1) for step in range(STEPS + 2)])
    enough, least = _steps_to_zero(sizes - total), _steps_to_zero(sizes[:-1] - sizes[1:]) + 0.5
    return (enough.minimum(least) / STEPS).clamp_(max=1)


def _steps_to_zero(values: Tensor) -> Tensor:
    """Return where values that fall along the first axis pass zero, or their last place."""
    return (values[:-1] / (values[:-1] - values[1:]).relu_()).nan_to_num_(0).clamp_(0, 1).sum(0)


@lru_cache(4)
def _white_noise(shape: torch.Size, device: torch.device) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device)
