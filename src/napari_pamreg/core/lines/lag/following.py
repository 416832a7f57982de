"""The short way to a frame's lag: start from that of another frame, and take one step.

A scanner seldom changes its ways. So a clear frame needs no search, only a look at its kinks. That look also shows
whether every line, and every stretch along the lines, lies where it was expected. If not, it is measured in full.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from napari_pamreg.core.lines.lag.jitter import LEAST_JITTER, usual_square
from napari_pamreg.core.lines.lag.jumps import centred, senses, without_jitter
from napari_pamreg.core.lines.lag.kinks import HOLD, KINK_VARIANCE, NEAR, PULL, Edges, Pulls
from napari_pamreg.core.lines.lag.model import curve_by_place, fit_curve, grid_of
from napari_pamreg.core.lines.lag.refine import NEARBY, SHAPE_SPREAD
from napari_pamreg.core.lines.lag.texture import SEGMENTS
from napari_pamreg.core.lines.resample import linearly
from napari_pamreg.core.lines.scanlines import binned

SMALLEST = 128  # lines, and samples in each. In a smaller frame, one line's kinks prove too little.
GLIMPSE = 16  # backward lines that give a first value for the drift
# In pixels:
DRIFT = 3  # by which a frame's lag may differ from its lead's
LEAST_LAG = 0.5  # below which it takes evidence that there is a lag at all
MOST_JITTER = 0.3  # the standard deviation up to which one step places the lines
MOST_STEP = 0.35  # the same, for a stretch along or across the lines
LEVEL = 0.03  # within which a lag counts as the same on all lines, if they do not jitter
LOCKING = 0.04  # by which linear interpolation draws a lag towards even numbers, for fine detail
# The values below were set on real vessel scenes with known lags.
TRUST = 0.8, 0.6  # the shares of the step that are taken for the whole frame, and for each segment besides
HIDDEN = 3.5  # the jitter's variance over what the lead shows of it, since its slow waves look like the scene's own
NOISE = 4  # the most variance of a line's kink without any jitter, over what its hold implies
# Correlations between two lines' slopes:
IN_PLACE = 0.5  # the share that neighbours must reach of what the lines around them show
IN_A_RUN, RUN = 0.7, 6  # and on average over so many lines
SAMPLES_ALIKE = 4  # that count as one independent sample
# In standard deviations:
CLEAR = 3.5  # of chance, which neighbours must reach on average. In a fainter frame, a stray line would not show.
SLACK = 0.3  # of chance, by which they may fall short of those shares
STRAY = 6  # of the jitter, beyond which a line has slipped by itself
ROUGHER = 1.5  # and what the lines may reach on average


class Lead(NamedTuple):
    """What frames that were measured in full say about others. Each array begins with the frames."""

    curve: np.ndarray
    by_place: np.ndarray  # see curve_by_place
    steady: np.ndarray  # the lines' offsets without their jitter
    variance: np.ndarray  # of the jitter

    @classmethod
    def of(cls, curve: np.ndarray, offsets: np.ndarray, length: int) -> Self:
        steady = without_jitter(offsets)
        variance = usual_square(offsets - steady) - LEAST_JITTER**2
        lags = steady[:, 1::2] - steady[:, : steady.shape[1] // 2 * 2 : 2]
        is_level = lags.std(1, keepdims=True) < LEVEL + np.sqrt(variance.clip(0))
        curve = curve + is_level * lags.mean(1, keepdims=True)
        return cls(curve, curve_by_place(torch.from_numpy(curve), 0.5, length).numpy(), steady * ~is_level, variance)

    def take(self, frames: np.ndarray | slice) -> Self:
        return type(self)(*(values[frames] for values in self))

    @property
    def can_lead(self) -> np.ndarray:
        return np.asarray(_lags(self.by_place) & (self.variance[:, 0] < MOST_JITTER**2))


class Followed(NamedTuple):
    curve: np.ndarray
    offsets: np.ndarray  # (frame, line), as from `line_offsets`
    score: np.ndarray  # the lines' agreement, in standard deviations of chance
    is_sure: np.ndarray


def kinks_from(lines: Tensor, lead: Lead) -> list[Tensor]:
    """Lay merged frames out as their leads were, but for a drift. Return the sums that `followed` takes."""
    count, length = lines.shape[1:]
    by_place = lines.new_tensor(lead.by_place)
    drift = _drift(lines, by_place, lead.steady)
    by_place += drift * lines.new_tensor(1 - np.gradient(lead.by_place, axis=1) / 2)  # more lag moves each place too
    by_place += LOCKING * (np.pi * by_place).sin()
    edges = Edges.of(centred(lines, by_place, senses(count), lead.steady))
    pull, hold, far_hold = edges.pull(1), edges.hold(1), edges.hold(2)
    by_line = [term.sum(-1) for term in (pull, hold, edges.pull(2), far_hold)]
    by_sample = [lines.new_tensor(senses(count)[1:]) @ pull, hold.sum(1), far_hold.sum(1)]
    by_segment = binned(torch.stack(by_sample), _run(length)) * _run(length)
    return [drift, torch.linalg.vector_norm(edges.slopes, dim=-1), *by_line, *by_segment]


def followed(sums: list[np.ndarray], lead: Lead) -> Followed:
    """Take the step, and tell the frames in which it can be trusted."""
    drift, norms, pull, hold, far_pull, far_hold, pull_along, hold_along, far_hold_along = sums
    count, length = norms.shape[1], lead.by_place.shape[1]
    pulls, sense = Pulls.of([pull, hold, far_pull, far_hold], 1), senses(count)[1:]
    level = (sense * pulls.pull).sum(1, keepdims=True) / pulls.hold.sum(1, keepdims=True).clip(1e-9)
    precision = NEAR * HOLD * hold_along.clip(0)
    steps = (NEAR * PULL * pull_along - level * precision) / (precision + SHAPE_SPREAD**-2)
    curve = _curve(lead.curve + drift, TRUST[0] * level + TRUST[1] * steps, precision, length)
    rest = pulls._replace(pull=pulls.pull - sense * TRUST[0] * level * pulls.hold)
    offsets, is_steady = _offsets(rest, lead.variance)

    near, far = (values / (norms[:, gap:] * norms[:, :-gap] + 1e-12) for gap, values in [(1, hold), (2, far_hold)])
    is_near = (np.abs(drift) < DRIFT) & (np.abs(level) < MOST_STEP) & _lags(lead.by_place + drift)[:, None]
    is_astray = hold_along < IN_PLACE * far_hold_along - hold_along.mean(1, keepdims=True) / SEGMENTS
    is_astray |= np.abs(steps) > MOST_STEP
    is_sure = is_near[:, 0] & is_steady & _are_in_place(near, far, length) & ~(is_astray & _seen(lead, steps)).any(1)
    score = near.mean(1) * (count * length / SAMPLES_ALIKE) ** 0.5
    return Followed(curve, lead.steady + offsets, score, is_sure)


def _run(length: int) -> int:
    return length // SEGMENTS


def _lags(by_place: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(by_place).mean(1) > LEAST_LAG)


def _drift(lines: Tensor, by_place: Tensor, steady: np.ndarray) -> Tensor:
    """Return the (frame, 1) lag that a few backward lines have besides the expected one."""
    count = lines.shape[1]
    chosen = (2 * ((np.arange(GLIMPSE) + 0.5) * (count // 2 - 1) / GLIMPSE).astype(int)[:, None] + (0, 1, 2)).ravel()
    glimpse = lines.index_select(1, torch.from_numpy(chosen).to(lines.device))
    steps = centred(glimpse, by_place, senses(count)[chosen], steady[:, chosen]).diff()
    own, beside = steps[:, 1::3].flatten(1), (steps[:, 0::3] + steps[:, 2::3]).flatten(1)  # the lines end to end
    own = own[:, None, DRIFT + 1 : -DRIFT - 1]
    profile = (beside.unfold(1, own.shape[-1], 1) * own).sum(-1)
    best = profile[:, 1:-1].argmax(1, keepdim=True)
    before, peak, after = profile.gather(1, best + torch.arange(3, device=best.device)).split(1, 1)
    return best - DRIFT + ((after - before) / (2 * (2 * peak - before - after) + 1e-9)).clamp_(-0.5, 0.5)


def _seen(lead: Lead, segments: np.ndarray) -> np.ndarray:
    """Return the (frame, segment) stretches that both directions saw whole."""
    order, run = np.arange(segments.shape[1]), _run(lead.by_place.shape[1])
    return np.asarray(np.minimum(order, order[::-1]) * run > np.abs(lead.by_place).max(1, keepdims=True) / 2)


def _curve(knots: np.ndarray, steps: np.ndarray, precision: np.ndarray, length: int) -> np.ndarray:
    """Return the curve after each segment's step. Those are by place, and the curve is by stored sample."""
    segments = grid_of(length, _run(length), torch.device("cpu"))
    lags = torch.from_numpy(knots).float() @ segments.basis
    places = (segments.centres + lags / 2) / _run(length) - 0.5
    moves, known = linearly(torch.from_numpy(np.stack([steps, precision])).float(), places)
    return fit_curve(segments, lags + moves, known + SHAPE_SPREAD**-2).numpy()


def _offsets(pulls: Pulls, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each line's offset, and whether the lines drift little, and jitter no more than the lead's did."""
    forces, holds = np.zeros((2, len(variance), pulls.pull.shape[1] + 1))
    for side, sign in [(np.s_[:, 1:], 1), (np.s_[:, :-1], -1)]:
        forces[side] += sign * pulls.pull
        holds[side] += pulls.hold.clip(0)
    sense, holds = senses(forces.shape[1]), holds + MOST_STEP**-2
    lag = np.divide(*ndimage.uniform_filter1d(np.stack([sense * forces, holds]), 4 * NEARBY + 1))
    squares = (forces / holds - sense * lag) ** 2 / (KINK_VARIANCE * variance + NOISE / holds)
    is_steady = (np.abs(lag).max(1) < MOST_STEP) & (squares.max(1) < STRAY**2) & (squares.mean(1) < ROUGHER**2)
    steady = sense * lag / 2 * (lag.std(1, keepdims=True) > LEVEL)
    return steady + pulls.solved(-steady, HIDDEN * variance.clip(1e-8)), is_steady


def _are_in_place(near: np.ndarray, far: np.ndarray, length: int) -> np.ndarray:
    """Whether the frame is clear, and every line matches the next as well as those around lead one to expect.

    `near` and `far` are the correlations of lines one apart and two apart.
    """
    chance = (SAMPLES_ALIKE / length) ** 0.5
    line = (near[:, :-1] + near[:, 1:]) / 2  # a stray line spoils the pairs on both its sides
    shortfalls = [IN_PLACE * np.minimum(line[:, :-4], line[:, 4:]) - line[:, 2:-2]]
    # Lines two apart run the same way, so they match whatever the lag. Neighbours in place match better.
    shortfalls += [IN_PLACE * far - line, ndimage.uniform_filter1d(IN_A_RUN * far - line, RUN)]
    return np.asarray((near.mean(1) > CLEAR * chance) & (np.hstack(shortfalls).max(1) < SLACK * chance))
