"""A line that lies off its place puts a kink into the structures that cross it, and the kinks pull it back."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import linalg
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.scanlines import binned

KINK_VARIANCE = 1.5  # of a line against the mean of its neighbours, if each has a variance of 1
NEAR, FAR = 4, -1  # the weights that a kink's square gives to lines one apart, and to lines two apart
# The values below were set on real vessel scenes with known jitter.
CELL, CELL_LINES = 4, 5  # bins and lines over which the scene's own kinks are judged
KINK_FLOOR = 0.2  # of the mean squared kink, so that no cell outweighs the rest
INDEPENDENT = 0.25  # the share of the bins that count as independent
PULL, HOLD = 0.25, 0.26  # make the slope and the curvature of the likelihood, from differences across two bins


class Edges(NamedTuple):
    """The steps along (frame, line, bin) lines, and their slopes. Both count most where the scene runs straight."""

    steps: Tensor
    slopes: Tensor

    @classmethod
    def of(cls, lines: Tensor) -> Self:
        steps = lines.diff()
        steps, slopes = steps[..., 1:-1], steps[..., 2:] - steps[..., :-2]
        kinks = torch.add(steps[:, :-2], steps[:, 2:]).sub_(steps[:, 1:-1], alpha=2)
        kinks = functional.pad(binned(kinks.square_(), CELL), (0, 0, *[1 + CELL_LINES // 2] * 2), "replicate")
        kinks = kinks.unfold(1, lines.shape[1], 1).mT.sum(1)
        kinks += KINK_FLOOR * kinks.mean((1, 2), keepdim=True) + 1e-12
        weights = functional.interpolate(kinks.rsqrt_().mul_((CELL_LINES * INDEPENDENT) ** 0.5), steps.shape[-1])
        return cls(steps.mul_(weights), slopes.mul_(weights))

    def pull(self, gap: int) -> Tensor:
        """Return how hard each bin pulls on lines so far apart."""
        steps, slopes = self
        return (steps[:, gap:] * slopes[:, :-gap]).addcmul_(steps[:, :-gap], slopes[:, gap:], value=-1)

    def hold(self, gap: int) -> Tensor:
        """And how stiffly. Two lines' noise is independent, so it adds nothing."""
        return self.slopes[:, gap:] * self.slopes[:, :-gap]


class Pulls(NamedTuple):
    """The slope and the curvature of the kinks' log likelihood, by the pixels between two lines, as (frame, pair)."""

    pull: np.ndarray  # on lines one apart
    hold: np.ndarray
    far_pull: np.ndarray  # and two apart
    far_hold: np.ndarray

    @classmethod
    def of(cls, sums: list[np.ndarray], size: int) -> Self:
        """Take the sums of `Edges.pull` and `Edges.hold` along lines of bins of `size` samples."""
        weights = np.outer([NEAR, FAR], [PULL / size, HOLD / size**2]).ravel()
        return cls(*(weight * each.astype(float) for weight, each in zip(weights, sums, strict=True)))

    def solved(self, own: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return the likeliest (frame, line) offsets: one Newton step from `own`, for all lines together."""
        # Lines two apart push each other away. That must not outweigh their neighbours' hold, or there is no minimum.
        far_hold, hold = self.far_hold.clip(max=0), np.zeros_like(self.hold)
        hold[:, 1:] -= 2 * far_hold
        hold[:, :-1] -= 2 * far_hold
        bands, forces = np.zeros((3, *own.shape)), np.zeros(own.shape)
        bands[0] = 1 / variance
        for gap, force, holds in [(1, self.pull, np.maximum(self.hold, hold)), (2, self.far_pull, far_hold)]:
            force = force + holds * (own[:, gap:] - own[:, :-gap])
            forces[:, gap:] += force
            forces[:, :-gap] -= force
            bands[0, :, gap:] += holds
            bands[0, :, :-gap] += holds
            bands[gap, :, :-gap] = -holds
        return np.reshape(linalg.solveh_banded(bands.reshape(3, -1), forces.ravel(), lower=True), own.shape)
