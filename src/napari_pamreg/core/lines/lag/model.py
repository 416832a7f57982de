"""The geometry of the backward lines: a smooth curve along the line, plus an offset for each line."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.resample import slid

KNOTS = 15  # coefficients of the cubic B-spline along the line
BEND, TWIST = 0.01, 0.0008  # of the line's length: the usual second and third differences of those coefficients
LEAST_PRECISION = 1e-4  # 1 / px², which keeps the curve through a blank frame defined


class Lag(NamedTuple):
    """Sample s of backward line j belongs at s + curve(s) + offsets[j], in pixels."""

    curve: Tensor  # (frame, KNOTS)
    offsets: Tensor  # (frame, backward line)

    def take(self, frames: slice | Tensor) -> Self:
        return type(self)(self.curve[frames], self.offsets[frames])

    def at(self, samples: Tensor, length: int) -> Tensor:
        """Return the (frame, line, sample) lag of stored samples, on lines of the given length."""
        return (self.curve @ spline(samples, length))[:, None] + self.offsets[..., None]

    def sources(self, length: int) -> Tensor:
        """Return the (frame, line, sample) stored position of each corrected sample: the inverse of the lag."""
        samples = torch.arange(length, device=self.curve.device, dtype=self.curve.dtype)
        curve = combined(self.curve, spline(samples, length))
        # The curve is inverted once a frame, on a grid with room for any offset, and each line reads its part.
        grid = torch.arange(-length, 2 * length, device=samples.device, dtype=samples.dtype).expand(len(curve), -1)
        curve = functional.pad(curve, (length, length), "replicate")
        places = (grid + curve).cummax(-1).values
        before = (torch.searchsorted(places, grid.contiguous()) - 1).clamp_(0, 3 * length - 2)
        low, high = places.gather(-1, before), places.gather(-1, before + 1)
        share = ((grid - low) / (high - low + 1e-9)).clamp_(0, 1)
        back = torch.lerp(curve.gather(-1, before), curve.gather(-1, before + 1), share)
        shift = slid(back[:, None], (length - self.offsets).clamp(0, 2 * length - 2), length)
        return torch.sub(samples, shift.add_(self.offsets[..., None]))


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
