"""The brightness response: how the two directions must be toned and sharpened to look alike.

Frames are normalised, so values are in units of white. The backward lines take the forward lines' tone, by a curve
that is piecewise linear and changes slowly along the line. The blurrier direction is sharpened.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.model import combined
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import BRIGHTEST, binned
from napari_pamreg.core.lines.values.groups import Groups

BENDS = (0.07, 0.22, 0.5)  # where the tone curve may change its slope
TONES, DEGREES = 2 + len(BENDS), 4
# A response is the tone coefficients, then the sharpening: of the backward lines or, if negative, of the forward lines.
SIZE = TONES * DEGREES + 1
INNER = slice(2, -2)  # the samples of a line that can be sharpened
RUN = 8  # samples averaged before lines are compared, which takes blur and most noise out of the tone fit

# The values below were set by trial, on simulated scanners and scenes.
USUAL_TONES = (1, 1, 0.1, 0.1, 0.1)  # how large the offset, the gain and each bend tend to be
USUAL_TRENDS = (1, 0.3, 0.15, 0.1)  # and their changes along the line, from the constant up
CAUTION = 30  # weight of those sizes against the evidence
OUTLIER = 3  # standard deviations at which a run counts half
MOST_SHARPENING = 0.4  # which undoes a blur of about 1.8 px
MISMATCH, MISMATCH_REACH = 0.4, 3  # of white, and samples: round such a gap, the lines show different things

# A change is not made at all below the first of each pair, and is made in full above the second.
TONE_CHANGE = 0.003, 0.005  # RMS, of white
TONE_EVIDENCE = 9, 13  # standard errors; chance gives about the root of the number of coefficients
LINE_EVIDENCE = 8, 12  # standard errors, taking whole lines as the samples, since a laser flickers by the line
SHARPENING = 0.025, 0.05  # the second undoes a blur of 0.6 px
SHARPENING_EVIDENCE = 4, 6  # standard errors


def belief(amount: Tensor, limits: tuple[float, float]) -> Tensor:
    """Rise evenly from 0 to 1 between the limits, so that no switch flips between frames that are nearly alike."""
    return ((amount - limits[0]) / (limits[1] - limits[0])).nan_to_num_(0).clamp_(0, 1)


def fit_response(groups: Groups) -> Tensor:
    """Return the (..., SIZE) responses of the frames that the groups come from. Zero changes nothing."""
    lines = along(groups.stored, groups.sources)
    usable = lines.abs().amax(-2).lt_(BRIGHTEST - MISMATCH).mul_(groups.usable)
    forward, backward = lines.movedim(-2, -3)[..., 0::2, :, :], lines.movedim(-2, -3)[..., 1::2, :, :]
    tone = _fit_tone(lines, usable)
    sharpening = _fit_sharpening(forward, _toned(backward, tone[..., None, :, :]), usable)
    return torch.cat([tone.flatten(-2), sharpening[..., None]], -1)


def respond(frames: Tensor, response: Tensor) -> Tensor:
    """Make the two directions of (..., line, sample) frames look alike, in place."""
    forward, backward = frames[..., 0::2, :], frames[..., 1::2, :]
    backward.copy_(_toned(backward, response[..., :-1].unflatten(-1, (TONES, DEGREES))))
    peaks, amount = _peaks(frames.clamp(-BRIGHTEST, BRIGHTEST)), response[..., -1, None, None]
    backward[..., INNER].add_(peaks[..., 1::2, :].mul_(amount.relu()))
    forward[..., INNER].add_(peaks[..., 0::2, :].mul_((-amount).relu()))
    return frames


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
    """The negated second difference of the inner samples, over two samples, which is blind to the finest noise."""
    return lines[..., INNER].sub(lines[..., 4:]).add_(lines[..., INNER]).sub_(lines[..., :-4])


def _at_same_places(forward: Tensor, backward: Tensor) -> tuple[Tensor, Tensor]:
    """Estimate the middle line of each group from either direction, with the same blur across the lines.

    The two are the even and odd taps of one binomial filter. Plain neighbours would lose contrast in one only.
    """
    before, centre, after = forward.unbind(-3)
    left, right = backward.unbind(-3)
    return torch.lerp(before, after, 0.5).lerp_(centre, 0.75), torch.lerp(left, right, 0.5)


@lru_cache(4)
def _penalties(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the identity, and how much each tone coefficient counts against its usual size."""
    usual = torch.outer(torch.tensor(USUAL_TONES), torch.tensor(USUAL_TRENDS)).flatten()
    return torch.eye(SIZE - 1).to(device), (CAUTION / usual**2).diag().to(device)


def _tone_terms(lines: Tensor) -> tuple[Tensor, Tensor]:
    """Return what each of the TONES multiplies in the runs of the groups, by forward and by backward lines."""
    means = [binned(lines, RUN), *(binned(lines.clamp(min=level), RUN).sub_(level) for level in BENDS)]
    runs = torch.stack([torch.ones_like(means[0]), *means], -4).movedim(-2, -3)
    return _at_same_places(runs[..., 0::2, :, :], runs[..., 1::2, :, :])


def _fit_tone(lines: Tensor, usable: Tensor) -> Tensor:
    """Return the (..., TONES, DEGREES) curve, as far as it is believed, from (..., group, line, sample) lines."""

    def design(terms: Tensor) -> Tensor:
        trends = _trends(terms.shape[-1], terms.device)
        return (terms[..., None, :, :] * trends[:, None]).flatten(-2).flatten(-3, -2)

    wanted, found = _tone_terms(lines)
    allowed = binned(usable, RUN).eq_(1).flatten(-2)[..., None, :]
    count = allowed.sum(-1, keepdim=True).clamp_(min=1)
    gap = (wanted[..., 1, :, :] - found[..., 1, :, :]).flatten(-2)[..., None, :]

    # Regressing on noisy lines would flatten them. Instruments that hold the noise of both directions do not.
    terms, instruments = design(found), design(found + wanted)
    columns = torch.cat([instruments, terms, gap], -2).mT
    identity, penalty = _penalties(gap.device)
    residual, weight = gap, allowed / count

    def variance_of(residual: Tensor) -> Tensor:
        return (weight * residual).mul_(residual).sum(-1, keepdim=True).add_(1e-7)

    for _ in range(2):
        own, crossed = ((instruments * weight) @ columns).tensor_split([SIZE - 1], -1)
        normal = _solved(own.add(identity, alpha=1e-5), crossed[..., :-1]).mT @ crossed
        prior = (variance_of(residual) / count * penalty).add_(identity, alpha=1e-7)
        tone = _solved(normal[..., :-1] + prior, normal[..., -1:])
        residual = gap - tone.mT @ terms
        variance = variance_of(residual)
        weight = allowed / residual.square().div_(OUTLIER**2 * variance).add_(1).mul_(count)

    change = gap - residual
    energy = (weight * change).mul_(change).sum(-1)
    scatter = (weight * change).mul_(residual).unflatten(-1, (usable.shape[-2], -1)).sum(-1)  # of each group
    believed = belief(energy.sqrt(), TONE_CHANGE)
    believed *= belief((energy * count[..., 0] / variance[..., 0]).sqrt(), TONE_EVIDENCE)
    believed *= belief(energy / scatter.norm(dim=-1), LINE_EVIDENCE)
    return (tone[..., 0] * believed).unflatten(-1, (TONES, DEGREES))


def _solved(matrix: Tensor, right: Tensor) -> Tensor:
    """The matrices here cannot be singular, and a check of that would make the host wait for the device."""
    return torch.linalg.solve_ex(matrix, right).result


def _fit_sharpening(forward: Tensor, backward: Tensor, usable: Tensor) -> Tensor:
    wanted, found = _at_same_places(forward, backward)
    gap = wanted - found
    spoilt = 1 - gap.abs().le_(MISMATCH).mul_(usable).flatten(0, -2)
    sound = functional.max_pool1d(spoilt, 2 * MISMATCH_REACH + 1, 1, MISMATCH_REACH).view_as(gap).eq_(0)

    # Each direction is tried for the blurrier one. Noise asks for smoothing, so only clear blur comes out above zero.
    peaks = _peaks(torch.stack([found, -wanted])).mul_(sound[..., INNER])
    support, power = (gap[..., INNER] * peaks).sum(-1), peaks.square_().sum(-1)  # of each group
    best = (support.sum(-1) / power.sum(-1)).nan_to_num_(0)
    evidence = support.sum(-1) / (support - best[..., None] * power).norm(dim=-1)
    amounts = best.clamp(0, MOST_SHARPENING) * belief(best, SHARPENING) * belief(evidence, SHARPENING_EVIDENCE)
    return amounts[0] - amounts[1]
