"""Measuring how unequal the two directions' noise will be, and how much cleaning makes it equal.

Frames are normalised (frame, channel, line, sample). The evening is the share of the network's change that the
noisier direction is given: the backward lines or, if it is negative, the forward lines.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.network.sasnet import ResidualSasNet
from napari_pamreg.core.lines.network.tiles import in_tiles
from napari_pamreg.core.lines.resample import CRISP, along, seen_at
from napari_pamreg.core.lines.scanlines import binned, featureless, groups_of
from napari_pamreg.core.lines.values.brightness import belief, respond

# The values below were set by trial, on simulated scanners and scenes.
RUN, NOISE_PIXELS = 8, 2**17  # samples whose noise is taken together, and the pixels of a frame that are enough
FOURTH_DIFFERENCE = 70**0.5  # the size of that of unit noise
DARKEST = 10  # one run in so many is used: the scene's own grain, which passes for noise, is least in the dark
LEAST_SCATTER = 0.5  # of the log ratio from run to run, as in Gaussian noise; a few runs may show less by chance
BAND, BAND_PIXELS = 34, 2**15  # lines in a row, and pixels in all, on which the evening is tried out
PATCH, GOLDEN = (
    32,
    0.618,
)  # samples of a band that lie together, and the step from patch to patch that spreads them best
NUDGE = 2**0.5  # of the noise: how much is added there, which is what two recordings of one scene differ by
BISECTIONS = 6  # which find the share to a hundredth

# A difference counts for nothing below the first of each pair, and in full above the second.
NOISE_EVIDENCE = 4, 6  # standard errors
BEYOND_GRAIN = 1.2, 2.4  # times what the scene's grain could explain
UNEVENNESS = 0.04, 0.08  # log of the ratio of the two directions' noise


def fit_evening(frames: Tensor, sources: Tensor, response: Tensor, network: ResidualSasNet) -> Tensor:
    """Return the (frame, channel) evening that leaves both directions equally noisy once they are placed and toned.

    Some bands of lines are corrected twice, as they are and with noise added. The difference is what comes through.
    """
    noise, ratio = _recorded_noise(frames, sources)
    differs = response.any(-1) | (ratio != 1)
    if not differs.any():
        return torch.zeros_like(noise)
    pairs = min(BAND, frames.shape[-2] - 2) // 2
    bands, sources, counted = _patchwork(frames, sources, 2 * pairs)
    spread = NUDGE * torch.stack([noise, noise * ratio], -1).repeat(1, 1, pairs)[:, :, None, :, None]
    nudged = torch.addcmul(bands, _white_noise(bands.shape[2:], bands.device), spread)
    trials = torch.stack([bands, nudged], 2)  # (frame, channel, trial, band, line, sample)
    trials = respond(along(trials, sources[:, :, None], CRISP), response[:, :, None, None])

    def through(lines: Tensor) -> Tensor:
        return (lines[:, :, 1] - lines[:, :, 0]).mul_(counted).flatten(2)

    forward, backward = (through(trials[..., first:-1:2, :]).abs_().sum(-1) for first in (2, 1))
    unevenness = (backward / forward).log().nan_to_num(0, 0, 0)
    believed = belief(unevenness.abs(), UNEVENNESS) * differs
    if not believed.any():
        return believed

    # A band that starts one line later has the forward lines in the places of the backward ones.
    trials = trials[..., :-1, :].where((unevenness > 0)[..., None, None, None, None], trials[..., 1:, :])
    before, own, after = trials[..., :-2:2, :], trials[..., 1::2, :], trials[..., 2::2, :]
    cleaned = in_tiles(network.mended, *(each.flatten(2, 4) for each in (before, own, after))).view(own.shape)
    share = _share_that_leaves(torch.minimum(forward, backward), through(own), through(cleaned))
    return share * believed * unevenness.sign()


def _patchwork(frames: Tensor, sources: Tensor, height: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return (frame, channel, band, line, sample) bands, their sources, and the samples that count.

    The network does more in some parts of a scene than in others, so the bands are made of patches from all over it.
    Each patch keeps its place along the line, and is moved by whole samples, which leaves its noise as it is.
    """
    (count, length), samples = frames.shape[-2:], torch.arange(frames.shape[-1], device=frames.device)
    bands = max(1, min(count // height, round(BAND_PIXELS / (height * length))))
    shares = (torch.arange(bands, device=frames.device)[:, None] + samples // PATCH * GOLDEN % 1) / bands
    starts = (shares * (count - height + 2) / 2).long() * 2
    rows = (starts[:, None] + torch.arange(height, device=frames.device)[:, None]).flatten(0, 1)
    sources = sources.gather(-2, rows.expand(*sources.shape[:2], -1, -1))
    whole = sources.round()
    index = (rows * length + whole.clamp(0, length - 1).long()).flatten(2).expand(*frames.shape[:2], -1)
    patches = frames.flatten(2).gather(-1, index).unflatten(2, (bands, height, length))
    sources, whole = (each.unflatten(2, (bands, height)) for each in (sources, whole))
    return patches, sources - whole + samples, (seen_at(sources) & ~featureless(patches)).all(-2, keepdim=True)


def _share_that_leaves(total: Tensor, noise: Tensor, cleaned: Tensor) -> Tensor:
    """Bisect for the share of the way from `noise` to `cleaned` at which the sizes add up to `total`."""
    share = torch.full_like(total, 0.5)
    for step in range(2, BISECTIONS + 2):
        is_noisier = torch.lerp(noise, cleaned, share[..., None]).abs_().sum(-1) > total
        share += (2 * is_noisier - 1) / 2**step
    return share


def _recorded_noise(frames: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
    """Return the raw forward lines' noise, and the backward lines' over it. That is 1 unless it clearly is not."""
    lines, sources = (groups_of(each, 2, NOISE_PIXELS) for each in (frames, sources))
    lines = along(lines, sources, order=0)  # whole steps leave the noise as it is
    bends = lines.diff(2)
    inner, rough = np.s_[..., 2:-2], bends.diff(2) / FOURTH_DIFFERENCE
    spoilt = binned((featureless(lines) | ~seen_at(sources)).any(-2)[inner].float(), RUN).flatten(-2) > 0
    brightness = binned(lines[inner], RUN).sum(-2).flatten(-2).masked_fill_(spoilt, torch.inf)
    darkest = brightness.topk(max(2, brightness.shape[-1] // DARKEST), largest=False, sorted=False).indices

    def in_the_dark(values: Tensor) -> Tensor:
        return binned(values, RUN).flatten(-2).masked_fill_(spoilt, 0).gather(-1, darkest)

    forward, backward = (in_the_dark(each.square()) for each in rough.unbind(-2))
    power = forward.mean(-1), backward.mean(-1)
    gap = (power[1] / power[0]).log().nan_to_num(0, 0, 0) / 2
    scatter = (backward / power[1][..., None] - forward / power[0][..., None]).std(-1) / 2
    error = scatter.clamp(min=LEAST_SCATTER) / darkest.shape[-1] ** 0.5
    # What both directions share is the scene's grain, which gain and blur change although the noise is the same.
    ours, theirs = bends[..., 1:-1].unbind(-2)
    shared, *own = (in_the_dark(a * b).mean(-1) for a, b in ((ours, theirs), (ours, ours), (theirs, theirs)))
    grain = (shared / (own[0] * own[1]).sqrt()).abs()
    believed = belief(gap.abs() / error, NOISE_EVIDENCE) * belief(gap.abs() / grain, BEYOND_GRAIN)
    return power[0].sqrt(), (gap * believed).exp()


@lru_cache(4)
def _white_noise(shape: torch.Size, device: torch.device) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device)
