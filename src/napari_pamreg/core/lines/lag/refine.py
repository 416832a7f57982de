"""The lag to a fraction of a pixel, by Newton steps in which every estimate counts as much as its evidence.

A frame's level, its curve and its lines' offsets are each drawn towards what similar frames or nearby lines
say, by as much as the spread among them allows. Rich frames so follow every jitter, and starved ones pool.
"""

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.matching import aligned_reference
from napari_pamreg.core.lines.lag.model import Grid, Lag, fit_curve
from napari_pamreg.core.lines.lag.texture import SEGMENTS, WINDOW, Texture
from napari_pamreg.core.lines.scanlines import binned

ALIKE = 3.0  # px: frames whose lags differ by much more, or lines by half, do not inform each other
SHAPE_SPREAD = 0.15  # px by which a segment's lag may differ between alike frames
NEARBY = 12  # lines on either side that share a drift
FLAW = 6  # a segment's misfit over its line's mean, at which it counts half
FLATTENING = 1.1  # by which central differences understate the curvature of the match
SPREAD_EVIDENCE = 4  # standard deviations by which estimates must spread beyond their errors to be believed
OUTLYING = 12  # squared errors from the prior, beyond which one estimate is believed whatever the rest do


def newton_terms(texture: Texture, lag: Lag) -> Tensor:
    """Return (frame, 2, line, segment): the slope and curvature of the match, as the lag changes by pixels."""
    backward, reference = texture.backward, aligned_reference(texture, lag)
    ours, theirs = (lines[..., 2:] - lines[..., :-2] for lines in (backward, reference))
    error = (backward - reference)[..., 1:-1]
    run, bins = texture.run, backward.shape[-1]
    terms = backward.new_empty(3, *backward.shape)
    torch.mul(error, ours + theirs, out=terms[0, ..., 1:-1])
    # The curvature multiplies the two directions' gradients, whose noise is independent, so noise adds nothing.
    torch.mul(ours, theirs, out=terms[1, ..., 1:-1])
    torch.mul(error, error, out=terms[2, ..., 1:-1])
    margin = min(WINDOW // 3, 1 + bins // SEGMENTS)  # the filters distort what lies at the very ends
    terms[..., :margin] = terms[..., -margin:] = 0
    slope, curvature, misfit = run * binned(terms, run)
    places = (texture.segments.centres + lag.at(texture.segments)) / texture.size
    inside = (places - (bins - 1) / 2).abs() <= (bins - run) / 2 - margin + 1
    misfit *= inside
    # A segment that fits far worse than the rest of its line holds a flaw, such as a saturated patch.
    weight = inside / (1 + (misfit / (FLAW * misfit.mean(-1, keepdim=True) + 1e-9)).square_().square_())
    weight /= texture.size
    curvature *= FLATTENING / texture.size
    return torch.stack([slope, curvature], 1) * weight[:, None]


def step(found: Tensor, lag: Lag, start: Tensor, segments: Grid, size: int) -> tuple[Lag, Tensor]:
    """Return a better lag, and each frame's uncertainty in pixels. `start` holds the offsets from the search."""
    slope, curvature = found.unbind(1)
    variance = 2 * slope.square()  # adjacent backward lines share a forward line, and so their errors
    lags = lag.curve @ segments.basis
    stats = slope.sum(1), curvature.sum(1), variance.sum(1)
    curve, error = _better_curve(lags, stats, segments, size)
    slope = slope - curvature * (curve @ segments.basis - lags)[:, None]
    offsets = _better_offsets(lag.offsets, start, (slope.sum(2), curvature.sum(2), slope.square().sum(2)), size)
    return Lag(curve, offsets), error


def _newton(slope: Tensor, curvature: Tensor, variance: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the step, at most one bin, and its precision in 1 / px²."""
    curvature = curvature.clamp(min=1e-9)
    return (slope / curvature).clamp(-size, size), curvature.square() / (variance + 1e-4 * curvature * size**2 + 1e-9)


def _shrunk(estimate: Tensor, precision: Tensor, prior: Tensor, overlap: int = 1) -> Tensor:
    """Empirical Bayes: draw estimates towards the prior, unless they spread about it by more than their errors."""
    gap, weight = estimate - prior, precision.square().sum(-1, keepdim=True)
    chance = SPREAD_EVIDENCE * (2 * overlap * weight).sqrt()
    excess = (precision * (precision * gap.square() - 1)).sum(-1, keepdim=True) - chance
    outlying = precision * gap.square() - OUTLYING
    trust = torch.maximum(precision * excess / (weight + 1e-20), outlying).relu()
    return prior + gap * trust / (1 + trust)


def _better_curve(
    lags: Tensor, stats: tuple[Tensor, Tensor, Tensor], segments: Grid, size: int
) -> tuple[Tensor, Tensor]:
    slope, curvature, variance = stats
    share = curvature.sum(0).relu() + 1e-9
    share = share / share.sum()
    level = lags @ share
    shape = lags - level[:, None]
    alike = torch.exp(-0.5 * ((lags[:, None] - lags).square() @ share) / ALIKE**2)

    def pooled(values: Tensor, slope: Tensor, curvature: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        total = alike @ curvature
        return _newton(alike @ (slope + curvature * values) - total * values, total, alike.square() @ variance, size)

    whole = slope.sum(1), curvature.sum(1), variance.sum(1)
    move, precision = _newton(*whole, size)
    move = _shrunk(move, precision, pooled(level, *whole)[0])
    slope = slope - curvature * move[:, None]

    own, own_precision = _newton(slope, curvature, variance, size)
    common, common_precision = pooled(shape, slope, curvature, variance)
    others = (common_precision - own_precision).relu()
    others = others / (1 + others * SHAPE_SPREAD**2)
    precision = own_precision + others + 1e-9
    target = lags + move[:, None] + (own * own_precision + common * others) / precision
    return fit_curve(segments, target, precision), precision.mean(-1).rsqrt() / 2


def _better_offsets(offsets: Tensor, start: Tensor, stats: tuple[Tensor, Tensor, Tensor], size: int) -> Tensor:
    move, precision = _newton(*stats, size)
    estimate = offsets + move

    def nearby(values: Tensor) -> Tensor:
        return functional.pad(values, (NEARBY, NEARBY)).unfold(-1, 2 * NEARBY + 1, 1)

    weights = nearby(precision) * torch.exp(-2 * ((nearby(offsets) - offsets[..., None]) / ALIKE) ** 2)
    total = weights.sum(-1) + 1e-9
    drift = _shrunk((weights * nearby(estimate)).sum(-1) / total, total / 2, start, overlap=2 * NEARBY)
    return _shrunk(estimate, precision, drift)
