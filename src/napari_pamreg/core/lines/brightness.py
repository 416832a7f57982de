"""The brightness response: how backward lines must be toned and sharpened to look like forward lines.

All values are in units of the frame's white. The tone curve is piecewise linear, and changes slowly along the line.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.model import combined
from napari_pamreg.core.lines.resample import along, seen_at
from napari_pamreg.core.lines.scanlines import BRIGHTEST, binned, levels

BENDS = (0.07, 0.22, 0.5)  # where the tone curve may change its slope
TONES, DEGREES = 2 + len(BENDS), 4
SIZE = TONES * DEGREES + 1  # a response is the tone coefficients, then the sharpening; all zero changes nothing
RUN = 8  # samples averaged before lines are compared, which takes blur and most noise out of the tone fit

# The values below were set by trial, on simulated scanners and scenes.
GROUP, GROUP_PIXELS = 5, 45_000  # lines compared at once, and the pixels of a frame for each second line skipped
USUAL_TONES = (1, 1, 0.1, 0.1, 0.1)  # how large the offset, the gain and each bend tend to be
USUAL_TRENDS = (1, 0.3, 0.15, 0.1)  # and their changes along the line, from the constant up
CAUTION = 30  # weight of those sizes against the evidence
OUTLIER = 3  # standard deviations at which a run counts half
LEAST_CHANGE = 0.004  # RMS, of white: a smaller change of tone is not made
TONE_EVIDENCE = 150  # squared standard errors that a change must reach; chance gives about 20
LEAST_SHARPENING, MOST_SHARPENING = 0.06, 0.4  # the most undoes a blur of about 1.8 px
MISMATCH, MISMATCH_REACH = 0.4, 3  # of white, and samples: round such a gap, the lines show different things


def fit_response(frames: Tensor, sources: Tensor) -> Tensor:
    """Return the (..., SIZE) responses of raw frames, given where their backward samples are stored.

    A response that would change nothing that matters is zero.
    """
    # Large frames hold far more evidence than a response needs, so only some groups of five lines are read.
    count, length = frames.shape[-2:]
    starts = torch.arange(0, count - GROUP + 1, 2 * max(1, count * length // GROUP_PIXELS), device=frames.device)
    groups = starts + torch.arange(GROUP, device=frames.device)[:, None]
    sources = sources[..., groups[1::2] // 2, :]
    black, span = (level[..., None] for level in levels(frames))
    lines = frames.index_select(-2, groups.flatten()).unflatten(-2, groups.shape).sub_(black).div_(span)
    forward, backward = lines[..., 0::2, :, :], along(lines[..., 1::2, :, :], sources)
    usable = seen_at(sources).all(-3) & (torch.cat([forward, backward], -3).abs_().amax(-3) < BRIGHTEST)
    forward, backward = (lines.clamp_(-BRIGHTEST, BRIGHTEST) for lines in (forward, backward))
    tone, matters = _fit_tone(forward, backward, usable)
    sharpening = _fit_sharpening(forward, _toned(backward, tone[..., None, :, :]), usable)
    matters |= sharpening > LEAST_SHARPENING
    return torch.cat([tone.flatten(-2), sharpening[..., None]], -1) * matters[..., None]


def respond(backward: Tensor, response: Tensor) -> Tensor:
    """Make backward lines look like forward lines."""
    toned = _toned(backward, response[..., :-1].unflatten(-1, (TONES, DEGREES)))
    return toned.addcmul_(_peaks(toned.clamp(-BRIGHTEST, BRIGHTEST)), response[..., -1, None, None])


def gain_of(response: Tensor, length: int) -> Tensor:
    """Return the (..., length) contrast of raw backward lines over that of forward lines, from black to half white."""
    steps = response.new_tensor([[0.0], [0.5]]).expand(*response.shape[:-1], 2, length)
    black, grey = _toned(steps, response[..., :-1].unflatten(-1, (TONES, DEGREES))).unbind(-2)
    return 0.5 / (grey - black)


@lru_cache(8)
def _trends(length: int, device: torch.device) -> Tensor:
    """Legendre polynomials along the line, as (DEGREES, length)."""
    x = (2 * torch.arange(length, device=device) + 1) / length - 1
    return torch.stack([torch.ones_like(x), x, 1.5 * x**2 - 0.5, 2.5 * x**3 - 1.5 * x])


def _toned(lines: Tensor, tone: Tensor) -> Tensor:
    offset, slope, *bends = combined(tone, _trends(lines.shape[-1], lines.device))[..., None, :].unbind(-3)
    result = torch.addcmul(offset, lines, 1 + slope)
    for level, change in zip(BENDS, bends, strict=True):
        result.addcmul_((lines - level).relu_(), change)
    return result


def _peaks(lines: Tensor) -> Tensor:
    """The negated second difference over two samples, which is blind to the finest noise."""
    return functional.pad(2 * lines[..., 2:-2] - lines[..., 4:] - lines[..., :-4], (2, 2))


def _at_same_places(forward: Tensor, backward: Tensor) -> tuple[Tensor, Tensor]:
    """Estimate the middle line of each group from either direction, with the same blur across the lines.

    The two are the even and odd taps of one binomial filter. Plain neighbours would lose contrast in one only.
    """
    before, centre, after = forward.unbind(-3)
    left, right = backward.unbind(-3)
    return (before + after).add_(centre, alpha=6).div_(8), torch.lerp(left, right, 0.5)


def _fit_tone(forward: Tensor, backward: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
    def runs(lines: Tensor) -> Tensor:
        means = binned(lines, RUN)
        return torch.stack([torch.ones_like(means), means, *(binned((lines - b).relu_(), RUN) for b in BENDS)], -4)

    def design(terms: Tensor) -> Tensor:
        trends = _trends(terms.shape[-1], terms.device)
        return (terms[..., None, :, :] * trends[:, None]).flatten(-2).flatten(-3, -2)

    wanted, found = _at_same_places(runs(forward), runs(backward))
    allowed = (binned(usable.float(), RUN) > 0.999).flatten(-2)[..., None, :].float()
    count = allowed.sum(-1, keepdim=True).clamp(min=1)
    gap = (wanted - found)[..., 1, :, :].flatten(-2)[..., None, :]

    # Regressing on noisy lines would flatten them. Instruments that hold the noise of both directions do not.
    terms, instruments = design(found), design(found + wanted)
    identity = torch.eye(SIZE - 1, device=gap.device)
    scale = gap.new_tensor(USUAL_TONES)[:, None] * gap.new_tensor(USUAL_TRENDS)
    residual, weight = gap, allowed
    for _ in range(2):
        weighted = instruments * weight / count
        crossed = weighted @ terms.mT
        projection = torch.linalg.solve(weighted @ instruments.mT + 1e-5 * identity, crossed).mT
        variance = (weight * residual**2).sum(-1, keepdim=True) / count + 1e-7
        prior = CAUTION * variance / count * identity / scale.flatten() ** 2 + 1e-7 * identity
        tone = torch.linalg.solve(projection @ crossed + prior, projection @ (weighted @ gap.mT))
        residual = gap - tone.mT @ terms
        variance = (weight * residual**2).sum(-1, keepdim=True) / count + 1e-7
        weight = allowed / (1 + residual**2 / (OUTLIER**2 * variance))

    change = (weight * (gap - residual) ** 2).sum(-1, keepdim=True) / count
    matters = (change > LEAST_CHANGE**2) & (change * count > TONE_EVIDENCE * variance)
    return tone[..., 0].unflatten(-1, (TONES, DEGREES)), matters[..., 0, 0]


def _fit_sharpening(forward: Tensor, backward: Tensor, usable: Tensor) -> Tensor:
    wanted, found = _at_same_places(forward, backward)
    gap = wanted - found
    spoilt = functional.max_pool1d(
        ((gap.abs() > MISMATCH) | ~usable).flatten(0, -2).float(), 2 * MISMATCH_REACH + 1, 1, MISMATCH_REACH
    )
    peaks = _peaks(found).masked_fill_(spoilt.view_as(gap) > 0, 0)
    amount = (gap * peaks).sum((-2, -1)) / (peaks.square().sum((-2, -1)) + 1e-6)
    return amount.clamp(0, MOST_SHARPENING)  # noise asks for smoothing, which is not ours to do
