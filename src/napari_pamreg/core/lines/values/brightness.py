"""The brightness response: how the two directions must be toned and sharpened to look alike.

Frames are normalised, so values are in units of white. The backward lines take the forward lines' tone, by a curve
that is piecewise linear and changes slowly along the line. The blurrier direction is sharpened.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.model import combined
from napari_pamreg.core.lines.resample import along, seen_at
from napari_pamreg.core.lines.scanlines import BRIGHTEST, binned, featureless, groups_of

BENDS = (0.07, 0.22, 0.5)  # where the tone curve may change its slope
TONES, DEGREES = 2 + len(BENDS), 4
# A response is the tone coefficients, then the sharpening: of the backward lines or, if negative, of the forward lines.
SIZE = TONES * DEGREES + 1
RUN = 8  # samples averaged before lines are compared, which takes blur and most noise out of the tone fit

# The values below were set by trial, on simulated scanners and scenes.
GROUP, GROUP_PIXELS = 5, 130_000  # lines that are compared at once, and the pixels of a frame that are enough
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


def fit_response(frames: Tensor, sources: Tensor) -> Tensor:
    """Return the (..., SIZE) responses of frames whose samples are stored at `sources`. Zero changes nothing."""
    sources = groups_of(sources, GROUP, GROUP_PIXELS)
    lines = along(groups_of(frames, GROUP, GROUP_PIXELS), sources)
    usable = (seen_at(sources) & (lines.abs() < BRIGHTEST - MISMATCH) & ~featureless(lines)).all(-2)
    forward, backward = lines.movedim(-2, -3)[..., 0::2, :, :], lines.movedim(-2, -3)[..., 1::2, :, :]
    tone = _fit_tone(forward, backward, usable)
    sharpening = _fit_sharpening(forward, _toned(backward, tone[..., None, :, :]), usable)
    return torch.cat([tone.flatten(-2), sharpening[..., None]], -1)


def respond(frames: Tensor, response: Tensor) -> Tensor:
    """Make the two directions of (..., line, sample) frames look alike, in place."""
    forward, backward = frames[..., 0::2, :], frames[..., 1::2, :]
    backward.copy_(_toned(backward, response[..., :-1].unflatten(-1, (TONES, DEGREES))))
    for lines, amount in ((backward, response[..., -1]), (forward, -response[..., -1])):
        lines.addcmul_(_peaks(lines.clamp(-BRIGHTEST, BRIGHTEST)), amount.relu()[..., None, None])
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
    """The negated second difference over two samples, which is blind to the finest noise."""
    return functional.pad(2 * lines[..., 2:-2] - lines[..., 4:] - lines[..., :-4], (2, 2))


def _at_same_places(forward: Tensor, backward: Tensor) -> tuple[Tensor, Tensor]:
    """Estimate the middle line of each group from either direction, with the same blur across the lines.

    The two are the even and odd taps of one binomial filter. Plain neighbours would lose contrast in one only.
    """
    before, centre, after = forward.unbind(-3)
    left, right = backward.unbind(-3)
    return (before + after).add_(centre, alpha=6).div_(8), torch.lerp(left, right, 0.5)


def _fit_tone(forward: Tensor, backward: Tensor, usable: Tensor) -> Tensor:
    """Return the (..., TONES, DEGREES) curve, as far as it is believed, from (..., line, group, sample) lines."""

    def runs(lines: Tensor) -> Tensor:
        means = binned(lines, RUN)
        return torch.stack([torch.ones_like(means), means, *(binned((lines - b).relu_(), RUN) for b in BENDS)], -4)

    def design(terms: Tensor) -> Tensor:
        trends = _trends(terms.shape[-1], terms.device)
        return (terms[..., None, :, :] * trends[:, None]).flatten(-2).flatten(-3, -2)

    wanted, found = _at_same_places(runs(forward), runs(backward))
    allowed = binned((~usable).float(), RUN).eq_(0).flatten(-2)[..., None, :]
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

    change = gap - residual
    energy = (weight * change**2).sum(-1)
    scatter = (weight * change * residual).unflatten(-1, (usable.shape[-2], -1))
    believed = belief((energy / count[..., 0]).sqrt(), TONE_CHANGE)
    believed *= belief((energy / variance[..., 0]).sqrt(), TONE_EVIDENCE)
    believed *= belief(energy / _error_by_line(scatter), LINE_EVIDENCE)
    return (tone[..., 0] * believed).unflatten(-1, (TONES, DEGREES))


def _fit_sharpening(forward: Tensor, backward: Tensor, usable: Tensor) -> Tensor:
    wanted, found = _at_same_places(forward, backward)
    gap = wanted - found
    spoilt = ((gap.abs() > MISMATCH) | ~usable).flatten(0, -2).float()
    sound = functional.max_pool1d(spoilt, 2 * MISMATCH_REACH + 1, 1, MISMATCH_REACH).view_as(gap).eq_(0)

    def amount(lines: Tensor, lacking: Tensor) -> Tensor:
        """Noise asks for smoothing, so only what is clearly blur comes out above zero."""
        peaks = _peaks(lines).mul_(sound)
        support = (lacking * peaks).sum((-2, -1))
        best = (support / peaks.square().sum((-2, -1))).nan_to_num_(0)
        evidence = support / _error_by_line((lacking - best[..., None, None] * peaks) * peaks)
        return best.clamp(0, MOST_SHARPENING) * belief(best, SHARPENING) * belief(evidence, SHARPENING_EVIDENCE)

    return amount(found, gap) - amount(wanted, -gap)


def _error_by_line(scatter: Tensor) -> Tensor:
    """Return the standard error of the sum of (..., group, sample) values, taking each group as one measurement."""
    return scatter.sum(-1).norm(dim=-1)
