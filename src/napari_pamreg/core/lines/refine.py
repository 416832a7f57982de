"""The lag to a fraction of a pixel, by Newton steps in which every estimate counts as much as its evidence.

A frame's level, its curve and its lines' offsets are each drawn towards what similar frames or nearby lines
say, by as much as the spread among them allows. Rich frames so follow every jitter, and starved ones pool.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag import Lag, fit_curve, spline
from napari_pamreg.core.lines.search import aligned_reference
from napari_pamreg.core.lines.texture import WINDOW, Texture

ALIKE = 3.0  # px: frames whose lags differ by much more, or lines by half, do not inform each other
SHAPE_SPREAD = 0.15  # px by which a segment's lag may differ between alike frames
NEARBY = 12  # lines on either side that share a drift


class Evidence(NamedTuple):
    """For each (frame, line, segment): the slope and curvature of the match, as the lag changes by pixels."""

    slope: Tensor
    curvature: Tensor


def evidence(texture: Texture, lag: Lag, length: int) -> Evidence:
    backward = texture.backward
    margin = min(WINDOW // 3, backward.shape[-1] // 32)  # the filters distort what lies at the very ends
    reference, inside = aligned_reference(texture, lag, length, margin)
    ours, theirs = (lines[..., 2:] - lines[..., :-2] for lines in (backward, reference))
    theirs *= inside[..., 2:] & inside[..., :-2]
    ours *= theirs != 0
    # The curvature multiplies the two directions' gradients, whose noise is independent, so noise adds nothing.
    error = (backward - reference)[..., 1:-1].mul_(inside[..., 1:-1])
    terms = error * (ours + theirs), ours.mul_(theirs), error.square_()
    run, segments = texture.run, backward.shape[-1] // texture.run
    slope, curvature, misfit = (
        functional.pad(term, (1, 1))[..., : run * segments].unflatten(-1, (segments, run)) @ term.new_ones(run)
        for term in terms
    )
    # A segment that fits far worse than the rest of its line holds a flaw, such as a saturated patch.
    weight = 1 / (1 + (misfit / (6 * misfit.mean(-1, keepdim=True) + 1e-9)) ** 4)
    weight /= texture.size
    return Evidence(weight * slope, weight * curvature * (1.1 / texture.size))  # differences flatten gradients


def step(found: Evidence, lag: Lag, start: Tensor, centres: Tensor, size: int, length: int) -> tuple[Lag, Tensor]:
    """Return a better lag, and each frame's uncertainty in pixels. `start` holds the offsets from the search."""
    slope, curvature = found
    variance = 2 * slope.square()  # adjacent backward lines share a forward line, and so their errors
    basis = spline(centres, length)
    lags = lag.curve @ basis
    stats = slope.sum(1), curvature.sum(1), variance.sum(1)
    curve, error = _better_curve(lags, stats, centres, size, length)
    slope = slope - curvature * (curve @ basis - lags)[:, None]
    offsets = _better_offsets(lag.offsets, start, (slope.sum(2), curvature.sum(2), slope.square().sum(2)), size)
    return Lag(curve, offsets), error


def _newton(slope: Tensor, curvature: Tensor, variance: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the step, at most one bin, and its precision in 1 / px²."""
    curvature = curvature.clamp(min=1e-9)
    return (slope / curvature).clamp(-size, size), curvature.square() / (variance + 1e-4 * curvature * size**2 + 1e-9)


def _shrunk(estimate: Tensor, precision: Tensor, prior: Tensor, overlap: int = 1) -> Tensor:
    """Empirical Bayes: draw estimates towards the prior, unless they spread about it by more than their errors."""
    gap, weight = estimate - prior, precision.square().sum(-1, keepdim=True)
    excess = (precision * (precision * gap.square() - 1)).sum(-1, keepdim=True) - 2 * (2 * overlap * weight).sqrt()
    outlying = precision * gap.square() - 12  # one far beyond its error is believed, whatever the rest do
    trust = torch.maximum(precision * excess / (weight + 1e-20), outlying).relu()
    return prior + gap * trust / (1 + trust)


def _better_curve(
    lags: Tensor, stats: tuple[Tensor, Tensor, Tensor], centres: Tensor, size: int, length: int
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
    return fit_curve(centres, target, precision, length), precision.mean(-1).rsqrt() / 2


def _better_offsets(offsets: Tensor, start: Tensor, stats: tuple[Tensor, Tensor, Tensor], size: int) -> Tensor:
    move, precision = _newton(*stats, size)
    estimate = offsets + move

    def nearby(values: Tensor) -> Tensor:
        return functional.pad(values, (NEARBY, NEARBY)).unfold(-1, 2 * NEARBY + 1, 1)

    weights = nearby(precision) * torch.exp(-2 * ((nearby(offsets) - offsets[..., None]) / ALIKE) ** 2)
    total = weights.sum(-1) + 1e-9
    drift = _shrunk((weights * nearby(estimate)).sum(-1) / total, total / 2, start, overlap=2 * NEARBY)
    return _shrunk(estimate, precision, drift)
