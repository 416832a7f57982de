"""Where each sample of a corrected frame is stored in the recorded one."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.lag.model import curve_by_place, grid_of
from napari_pamreg.core.lines.lag.sweep import passing_times
from napari_pamreg.core.lines.resample import along, slid
from napari_pamreg.core.lines.settings import LineSettings


class Raster(NamedTuple):
    """What all the frames of a scan share."""

    length: int  # samples a line
    mirrored: bool  # whether backward lines are stored end to start
    keeps_forward: bool  # whether the backward lines take the whole lag, and not half
    times: np.ndarray | None = None  # the samples at which an uneven sweep passes evenly spaced places

    @classmethod
    def of(cls, settings: LineSettings, length: int, mirrored: bool) -> Self:
        keeps_forward = settings.anchor == "forward" or settings.method == "paper"
        return cls(length, mirrored, keeps_forward, passing_times(settings, length))

    def sources(self, curve: Tensor, offsets: Tensor, backward: Tensor) -> Tensor:
        """Return where along its line each (frame, channel, line, sample) of the result is stored.

        `curve` is (frame, knot), `offsets` is (frame, channel, line) and `backward` is (frame, line).
        """
        shares = self.shares(backward)
        second_share = shares[:, :1] + 1  # that of the direction which line 0 does not have
        if self.keeps_forward:  # the curve belongs to the stored samples, and so slides with a line's offset
            table = curve_by_place(curve, second_share, self.length, room=self.length)[:, None]
            starts = (self.length - offsets * (shares > 0)[:, None]).clamp(0, 2 * self.length - 2)
            lags = slid(table, starts.flatten(1), self.length).unflatten(1, offsets.shape[1:])
        else:
            lags = curve_by_place(curve, second_share, self.length)[:, None, None]
        sources = grid_of(self.length, 1, curve.device).centres - offsets[..., None]
        sources.addcmul_(lags, shares[:, None, :, None], value=-1)
        return sources if self.times is None else along(sources, curve.new_tensor(self.times), 1)

    def shares(self, backward: Tensor) -> Tensor:
        """Return the share of its frame's lag by which each (frame, line) moves. Line 0 moves against the lag."""
        size = backward.float() if self.keeps_forward else torch.full(backward.shape, 0.5, device=backward.device)
        return size.where(backward != backward[:, :1], -size)


class Places(NamedTuple):
    """The geometry of some frames, with their lines in the order of the result."""

    sources: Tensor  # (frame, channel or 1, line, sample): where along its arranged line each sample is stored
    backward: np.ndarray  # (frame, line): the lines that ran backward
    mirrored: bool
    reversed: np.ndarray  # the frames whose lines are stored last to first

    def arranged(self, pixels: Tensor) -> Tensor:
        """Put stored (frame, channel, line, sample) pixels in order, and turn mirrored lines round."""
        if self.reversed.any():
            pixels = pixels.flip(2).where(_mask(self.reversed[:, None], pixels), pixels)
        return pixels.flip(3).where(_mask(self.backward, pixels), pixels) if self.mirrored else pixels

    @property
    def regular(self) -> bool:
        """Whether the backward lines are the odd ones throughout."""
        return bool((self.backward == odd_lines(self.backward.shape[1])).all())


def odd_lines(count: int) -> np.ndarray:
    return np.arange(count) % 2 == 1


def alternating(backward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices that make a frame's even lines forward and its odd lines backward, and those that undo it.

    Where a line is wanting, the nearest one of its direction stands in.
    """
    lines = np.arange(len(backward))
    gaps = np.flatnonzero(backward == np.append(True, backward[:-1]))
    if not len(gaps):
        return lines, lines
    stand_ins = np.where(gaps + 1 < len(lines), gaps + 1, gaps - 2)
    return np.insert(lines, gaps, stand_ins), lines + np.searchsorted(gaps, lines, "right")


def _mask(lines: np.ndarray, pixels: Tensor) -> Tensor:
    return torch.tensor(lines, device=pixels.device)[:, None, :, None]
