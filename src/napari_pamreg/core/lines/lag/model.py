"""The lag between the two directions: a smooth curve along the line, plus an offset for each line."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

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

    def at(self, grid: "Grid") -> Tensor:
        """Return the (frame, line, place) lag of the stored samples at a grid's places."""
        return (self.curve @ grid.basis)[:, None] + self.offsets[..., None]


class Grid(NamedTuple):
    """Evenly spaced places along a line, with what it takes to read a curve there and to fit one through them."""

    centres: Tensor  # in samples
    basis: Tensor  # (KNOTS, place)
    stiffness: Tensor  # (KNOTS, KNOTS): what the curve pays for bending


@lru_cache(32)
def grid_of(length: int, step: int, device: torch.device) -> Grid:
    """Return the middles of a line's whole runs of `step` samples."""
    centres, identity = (
        (torch.arange(length // step, device=device) + 0.5) * step - 0.5,
        torch.eye(KNOTS, device=device),
    )
    bend, twist = (identity.diff(n, 0) / (share * length) for n, share in [(2, BEND), (3, TWIST)])
    return Grid(centres, spline(centres, length), bend.T @ bend + twist.T @ twist)


def curve_by_place(curve: Tensor, share: Tensor | float, length: int, room: int = 0) -> Tensor:
    """Return the (frame, place) lag of the samples that land on each place, once they have moved by a share of it.

    There is `room` for so many more places at both ends, where the lag stays as it is at the end.
    """
    samples, basis, _ = grid_of(length, 1, curve.device)
    lags = combined(curve, basis)
    landings = (samples + share * lags).cummax(-1).values
    places = torch.arange(-room, length + room, device=curve.device, dtype=curve.dtype).repeat(len(curve), 1)
    after = torch.searchsorted(landings, places).clamp_(1, length - 1)
    before = after - 1
    low, high = landings.gather(-1, before), landings.gather(-1, after)
    fraction = ((places - low) / (high - low + 1e-9)).clamp_(0, 1)
    return torch.lerp(lags.gather(-1, before), lags.gather(-1, after), fraction)


def lag_of_odd_lines(
    curve: np.ndarray, offsets: np.ndarray, backward: np.ndarray, samples: Tensor, length: int
) -> Tensor:
    """Return the (frame, odd line, sample) lag against the even lines, from all lines' offsets and directions."""
    knots, moves = torch.tensor(curve), torch.tensor(offsets)[..., None]
    lag = (knots @ spline(samples, length))[:, None]
    if (swapped := backward[:, 1::2] == backward[:, :1]).any():  # after a lost line, the odd lines run as line 0 did
        inverse = -along(curve_by_place(knots, 1, length), samples, 1)[:, None]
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


def fit_curve(grid: Grid, lags: Tensor, precision: Tensor) -> Tensor:
    """Return the (frame, KNOTS) splines through lags that are known to a precision, in 1 / px².

    Where the evidence is thin the curve keeps its bend, so a bow carries on to the ends of the line.
    """
    weighted = grid.basis * (precision[:, None] + LEAST_PRECISION)
    normal = weighted @ grid.basis.T + grid.stiffness
    level = lags.mean(-1, keepdim=True)  # solved about its mean, which float32 needs
    return level + torch.linalg.solve_ex(normal, weighted @ (lags - level)[..., None]).result[..., 0]
