"""Measuring the lag of a block of consecutive frames, and how far to trust it."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.evidence import Evidence, evidence_for, has_band_astray
from napari_pamreg.core.lines.lag.matching import agreement, frame_by_frame
from napari_pamreg.core.lines.lag.model import KNOTS, Lag
from napari_pamreg.core.lines.lag.refine import newton_terms, step
from napari_pamreg.core.lines.lag.search import search
from napari_pamreg.core.lines.lag.slant import slant_of
from napari_pamreg.core.lines.lag.strays import stray_lines
from napari_pamreg.core.lines.lag.texture import SEGMENTS, Texture, bin_sizes, texture_of
from napari_pamreg.core.lines.lag.verdict import MEASURED, Verdict

# In standard deviations of chance, or standard errors:
CHANCE = 6.0  # the agreement that a search of all lags finds in pure noise, with room to spare
USUAL_LUCK = 2.5  # and what it finds on average
ADVANTAGE = 3.0  # by which a lag must beat leaving the lines alone. Fitting 15 coefficients to noise gains about 2.
USUAL_ADVANTAGE = 0.5  # and what a curve that many frames share gains in each
SLACK = 3.0  # by which an estimate may miss
GROUP_SLACK = 4.0  # by which a frame may match its group's lag less than its own, which was fitted to its noise
# Correlations:
STARVED = 0.25  # below this, finer bins add more noise than detail
FAINT = 0.12  # below this, frames are also averaged
NEIGHBOURLY = 0.7  # of the correlation between forward lines, which backward lines in place reach
TWIN, TWIN_GAIN = 0.6, 0.3  # of the match and of its gain, which the opposite lag reaches only if the picture repeats
SLIP, SLIP_GAIN = 3, 0.15  # lines that move by so many bins must raise the match by this share; ripple does less
# Pixels:
PRECISE = 0.15  # over the samples a bin: below this uncertainty, finer bins change the lag by only 0.01 px
NEGLIGIBLE = 0.1  # a lag that is not worth resampling for, in a clear frame
JITTER_ALONE = 0.5  # and jitter, if there is no lag besides
CLEARED = 1 / 3  # the largest uncertainty at which a frame can be called free of lag, to a pixel
ROUGH = 0.5  # the uncertainty from which a correction is doubtful

COARSE_STEPS, FINE_STEPS = 5, 3  # most Newton steps at a scale
SETTLED, SETTLED_ANYWHERE = 0.1, 0.6  # bins: after a typical and a largest step this small, the next is a tenth of it
ALONE = 0.25  # of those, for a frame by itself. A block steps on until all its frames have settled, and so gets closer.
JITTER_LINES = 15  # backward lines over which jitter averages out
GROUP, FEWEST_TO_GROUP = 16, 4  # frames that are averaged, even and odd ones apart
OF_A_WHOLE_FRAME = ("verdict", "score", "advantage", "slant", "size")  # what a frame takes over from its group


class Geometry(NamedTuple):
    lag: Lag  # the best that was found, whatever the verdict
    verdict: Tensor
    score: Tensor  # the agreement at that lag, in standard deviations of chance
    advantage: Tensor  # over leaving the lines alone, in standard errors; 0 unless the lag is to be applied
    slant: Tensor  # see slant_of
    size: Tensor  # samples a bin, at the finest scale that holds evidence
    strays: Tensor  # see stray_lines

    def take(self, frames: Tensor | slice) -> Self:
        return type(self)(self.lag.take(frames), *(values[frames] for values in self[1:]))

    @property
    def sound(self) -> Tensor:
        """Whether the lag, or its absence, rests on evidence."""
        return torch.isin(self.verdict, self.verdict.new_tensor(MEASURED))

    @property
    def applied(self) -> Lag:
        """The lag, or none where leaving the lines alone does as well."""
        return Lag(*(values * (self.advantage > 0)[:, None] for values in self.lag))


def measure(frames: Tensor, check_cancelled: Callable[[], object] = lambda: None) -> Geometry:
    """Measure merged (frame, line, sample) frames. `check_cancelled` is called between the stages."""
    coarsest, *finer = bin_sizes(frames.shape[-1])
    coarse = texture_of(frames, coarsest)
    slant = slant_of(frames, coarse)
    steering = slant if slant.any() else None
    finest = coarse = coarse if steering is None else texture_of(frames, coarsest, steering)
    check_cancelled()
    start = search(coarse, may_slip=slant == 0)  # among steep streaks, a line matches at many offsets
    check_cancelled()
    lag, error, weight = _refined(coarse, start, start.offsets, COARSE_STEPS)
    evidence = evidence_for(coarse, lag)
    match, is_lagging = evidence.match, _typical(lag, weight, coarse) + error > NEGLIGIBLE
    has_detail = bool((match > STARVED).any())
    for size in finer if has_detail and (is_lagging & (error * coarsest > PRECISE)).any() else ():
        check_cancelled()
        finest = texture_of(frames, size, steering)
        lag, error, weight = _refined(finest, lag, start.offsets, FINE_STEPS)

    negligible = NEGLIGIBLE * match.clamp(min=FAINT).rsqrt()  # noise hides a larger lag
    is_large = _is_large(lag, weight, torch.maximum(SLACK * error, negligible), finest) & ~_is_enlarged(frames)
    if finest is not coarse:
        evidence = evidence_for(coarse, lag)._replace(match=match)
        if (is_large & (evidence.advantage.amin(1) < ADVANTAGE)).any():  # a small lag shows only in fine bins
            evidence = evidence._replace(advantage=evidence.advantage.maximum(evidence_for(finest, lag).advantage))
    verdict, is_applied = _judged(coarse, lag, evidence, error, is_large)
    advantage = evidence.advantage.amin(1).clamp(min=1) * is_applied
    sizes = torch.full_like(verdict, 1 if has_detail else coarsest)
    found = Geometry(lag, verdict, match / coarse.chance, advantage, slant, sizes, stray_lines(evidence.by_line))
    if len(frames) < FEWEST_TO_GROUP or match.median() > FAINT:
        return found
    means, member = averaged(frames)
    return better_of(found, measure(means, check_cancelled).take(member), coarse)


def rate(frames: Tensor, given: float) -> Geometry:
    """Return the geometry for a lag that the user gave. It is applied, whatever the verdict."""
    texture = texture_of(frames, bin_sizes(frames.shape[-1])[0])
    lag = Lag(frames.new_full((len(frames), KNOTS), given), torch.zeros_like(texture.expected))
    match, untouched, _, _, advantage = evidence_for(texture, lag)
    is_worse = (match < untouched) & (advantage[:, 0] < -2 * ADVANTAGE)
    none = torch.zeros(*lag.offsets.shape, 2, dtype=torch.bool, device=frames.device)
    verdict, ones = torch.where(is_worse, Verdict.OVERRULED, Verdict.SOUND), torch.ones_like(match)
    return Geometry(lag, verdict, match / texture.chance, ones, 0 * ones, texture.size * ones.long(), none)


def averaged(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Return the means of runs of even frames and of odd frames, in turn, and the mean that each frame is in.

    Of a scene that holds still, a mean says far more about the lag than its frames do apart.
    """
    index = torch.arange(len(frames), device=frames.device)
    runs = max(1, len(frames) // GROUP)
    member = 2 * (index * runs // len(frames)) + index % 2
    shares = (member == torch.arange(2 * runs, device=frames.device)[:, None]).float()
    return torch.tensordot(shares / shares.sum(1, keepdim=True), frames, 1), member


def _judged(texture: Texture, lag: Lag, evidence: Evidence, error: Tensor, is_large: Tensor) -> tuple[Tensor, Tensor]:
    """Return each frame's verdict, and whether its lag is to be applied."""
    match, untouched, opposite, _, advantage = evidence
    is_matched = _significant(match / texture.chance, CHANCE, USUAL_LUCK) & _is_neighbourly(texture, match)
    beats_none, beats_opposite = _significant(advantage.T * is_large, ADVANTAGE, USUAL_ADVANTAGE)
    gains_too = opposite - untouched > (TWIN_GAIN * (match - untouched)).clamp(min=2 * texture.chance)
    has_twin = gains_too & (opposite > TWIN * match)
    slips_in_vain = (lag.offsets.abs().amax(1) > SLIP * texture.size) & (match < (1 + SLIP_GAIN) * untouched)
    is_applied = is_matched & beats_none & beats_opposite & ~has_twin & ~slips_in_vain
    is_cleared = (error < CLEARED) & (untouched > NEIGHBOURLY * match)
    kept = Lag(*(values * is_applied[:, None] for values in lag))
    findings = {  # the first that holds is the verdict
        Verdict.BLANK: ~is_matched & (texture.expected.mean(-1) < CHANCE * texture.chance),
        Verdict.UNMATCHED: ~is_matched,
        Verdict.AMBIGUOUS: ~is_applied & ~is_cleared & is_large & (has_twin | ~beats_opposite) & (match > STARVED),
        Verdict.FAINT: ~is_applied & ~is_cleared,
        Verdict.PARTIAL: has_band_astray(texture, kept),
        Verdict.ROUGH: error > ROUGH,
    }
    verdict = torch.full_like(match, Verdict.SOUND, dtype=torch.long)
    for finding, holds in reversed(findings.items()):
        verdict.masked_fill_(holds, finding)
    return verdict, is_applied


def _is_large(lag: Lag, weight: Tensor, least: Tensor, texture: Texture) -> Tensor:
    """Whether the lag exceeds the least that matters. One-way scans jitter too, so jitter alone must be larger."""
    steady = functional.avg_pool1d(lag.offsets, JITTER_LINES, 1, JITTER_LINES // 2)
    whole, lasting = (_typical(each, weight, texture) for each in (lag, lag._replace(offsets=steady)))
    return (lasting > least) | (whole > least.clamp(min=JITTER_ALONE))


def _is_enlarged(frames: Tensor) -> Tensor:
    """Whether every second line repeats the one before, as in a picture that was enlarged pixel by pixel."""
    sample = frames[..., :: max(1, frames.shape[-1] // SEGMENTS)]
    repeats = (sample[:, 1:] == sample[:, :-1]).all(-1)
    return repeats[:, 0::2].all(-1) | repeats[:, 1::2].all(-1)


def _is_neighbourly(texture: Texture, match: Tensor) -> Tensor:
    return match > NEIGHBOURLY * texture.expected.mean(-1) - SLACK * texture.chance


def _significant(score: Tensor, threshold: float, luck: float) -> Tensor:
    """Frames too weak to stand alone still count if together they beat the threshold, less each one's luck."""
    weak = (score <= threshold) & (score != 0)
    count = weak.sum(-1, keepdim=True).clamp(min=1)
    mean = (score * weak).sum(-1, keepdim=True) / count
    return (score > threshold) | (weak & (score > -SLACK) & ((mean - luck) * count.sqrt() > threshold))


def better_of(alone: Geometry, grouped: Geometry, texture: Texture) -> Geometry:
    """Take the group's lag, unless a frame fits its own better than chance explains, or is blank among the rest."""
    match = agreement(texture, grouped.lag)
    score = match / texture.chance
    use = grouped.sound & (grouped.score > alone.score) & (score > alone.score - GROUP_SLACK)
    use &= (score != 0) & ((score > CHANCE) | (score > score.median() - GROUP_SLACK)) & _is_neighbourly(texture, match)
    lag = Lag(*(b.where(use[:, None], a) for a, b in zip(alone.lag, grouped.lag, strict=True)))
    findings = {name: getattr(grouped, name).where(use, getattr(alone, name)) for name in OF_A_WHOLE_FRAME}
    return alone._replace(lag=lag, **findings)


def _refined(texture: Texture, lag: Lag, start: Tensor, steps: int) -> tuple[Lag, Tensor, Tensor]:
    """Return the lag once it settles or the steps run out, its uncertainty, and where the evidence for it lies."""
    limit = texture.size * (ALONE if len(start) == 1 else 1)
    for _ in range(steps):
        found = frame_by_frame(newton_terms, texture, lag)
        before, weight = lag, found[:, 1].relu()
        lag, error = step(found, lag, start, texture.segments, texture.size)
        change = Lag(lag.curve - before.curve, lag.offsets - before.offsets)
        typical, largest = _typical(change, weight, texture).max(), torch.cat(change, 1).abs().max()
        if torch.maximum(typical / SETTLED, largest / SETTLED_ANYWHERE) < limit:
            break
    return lag, error, weight


def _typical(lag: Lag, weight: Tensor, texture: Texture) -> Tensor:
    """Return each frame's root mean square lag, over the (frame, line, segment) places that hold evidence."""
    return ((lag.at(texture.segments).square_() * weight).sum((1, 2)) / (weight.sum((1, 2)) + 1e-9)).sqrt()
