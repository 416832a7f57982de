"""The lag between the two directions: a smooth curve along the line, plus an offset for each line."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import between

KNOTS = 15  # coefficients of the cubic B-spline along the line
BEND, TWIST = 0.01, 0.0008  # of the line's length: the usual second and third differences of those coefficients
RANGE_SAMPLES, RANGE_FRAMES = 97, 64  # places along a line that give its extremes to 0.01 px, and frames at a time
LEAST_PRECISION = 1e-4  # 1 / px², which keeps the curve through a blank frame defined


class Lag(NamedTuple):
    """Sample s of odd line j saw what the even lines beside it saw at s + curve(s) + offsets[j], in pixels."""

    curve: Tensor  # (frame, KNOTS)
    offsets: Tensor  # (frame, odd line)

    def take(self, frames: slice | Tensor) -> Self:
        return type(self)(self.curve[frames], self.offsets[frames])

    def at(self, samples: Tensor, length: int) -> Tensor:
        """Return the (frame, line, sample) lag of stored samples, on lines of the given length."""
        return (self.curve @ spline(samples, length))[:, None] + self.offsets[..., None]


def curve_by_place(curve: Tensor, share: Tensor | float, length: int) -> Tensor:
    """Return the (frame, place) lag of the samples that land on each place, once they have moved by a share of it.

    The places run from -length to 2 * length, which leaves room for any offset.
    """
    samples = torch.arange(length, device=curve.device, dtype=curve.dtype)
    lags = functional.pad(combined(curve, spline(samples, length)), (length, length), "replicate")
    grid = torch.arange(-length, 2 * length, device=curve.device, dtype=curve.dtype).expand(len(curve), -1)
    places = (grid + share * lags).cummax(-1).values
    before = (torch.searchsorted(places, grid.contiguous()) - 1).clamp_(0, 3 * length - 2)
    low, high = places.gather(-1, before), places.gather(-1, before + 1)
    fraction = ((grid - low) / (high - low + 1e-9)).clamp_(0, 1)
    return torch.lerp(lags.gather(-1, before), lags.gather(-1, before + 1), fraction)


def lag_of_odd_lines(
    curve: np.ndarray, offsets: np.ndarray, backward: np.ndarray, samples: Tensor, length: int
) -> Tensor:
    """Return the (frame, odd line, sample) lag against the even lines, from all lines' offsets and directions."""
    knots, moves = torch.tensor(curve), torch.tensor(offsets)[..., None]
    lag = (knots @ spline(samples, length))[:, None]
    if (swapped := backward[:, 1::2] == backward[:, :1]).any():  # after a lost line, the odd lines run as line 0 did
        inverse = -along(curve_by_place(knots, 1, length), samples + length, 1)[:, None]
        lag = inverse.where(torch.tensor(swapped)[..., None], lag)
    return lag + (moves[:, 1::2] - between(moves[:, 0::2], offsets.shape[1] // 2))


def lag_range(curve: np.ndarray, offsets: np.ndarray, backward: np.ndarray, length: int) -> tuple[float, float]:
    """Return the least and the greatest of `lag_of_odd_lines`, without ever holding all of it."""
    samples = torch.linspace(0, length - 1, RANGE_SAMPLES)
    ends = [
        torch.stack(lag_of_odd_lines(curve[part], offsets[part], backward[part], samples, length).aminmax())
        for part in (slice(start, start + RANGE_FRAMES) for start in range(0, len(curve), RANGE_FRAMES))
    ]
    return float(torch.cat(ends).min()), float(torch.cat(ends).max())


def combined(coefficients: Tensor, basis: Tensor) -> Tensor:
    """`coefficients @ basis`, but rounded the same however many frames are in the batch."""
    return (coefficients[..., None] * basis).cumsum(-2)[..., -1, :]


def spline(samples: Tensor, length: int) -> Tensor:
    """Return the (KNOTS, sample) cubic B-spline basis."""
    knots = torch.arange(-1, KNOTS - 1, device=samples.device)[:, None]
    distance = (samples * (KNOTS - 3) / (length - 1) - knots).abs()
    return ((2 - distance).relu() ** 3 - 4 * (1 - distance).relu() ** 3) / 6


def fit_curve(samples: Tensor, lags: Tensor, precision: Tensor, length: int) -> Tensor:
    """Return the (frame, KNOTS) splines through lags that are known to a precision, in 1 / px².

    Where the evidence is thin the curve keeps its bend, so a bow carries on to the ends of the line.
    """
    basis, identity = spline(samples, length), torch.eye(KNOTS, device=lags.device)
    bend, twist = (identity.diff(n, 0) / (share * length) for n, share in [(2, BEND), (3, TWIST)])
    weighted = basis * (precision[:, None] + LEAST_PRECISION)
    normal = weighted @ basis.T + bend.T @ bend + twist.T @ twist
    level = lags.mean(-1, keepdim=True)  # solved about its mean, which float32 needs
    return level + torch.linalg.solve(normal, weighted @ (lags - level)[..., None])[..., 0]
