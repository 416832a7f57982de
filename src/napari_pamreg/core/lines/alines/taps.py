"""A frame's geometry as a weighted sum: which stored A-lines make each corrected one."""

from typing import NamedTuple

import torch
from torch import Tensor

from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.resample import kernel

CUBIC, LINEAR, NEAREST = 3, 1, 0


class Taps(NamedTuple):
    """Both are (line, sample, tap). A frame's stored A-lines are counted line after line."""

    a_lines: Tensor
    weights: Tensor


class Geometry:
    """Lag, mirroring and motion of one frame, composed, so that each A-line is read once."""

    def __init__(self, frame: Frames, raster: Raster, channels: int, order: int = CUBIC) -> None:
        places = frame.places(raster, channels=channels)
        self.sources, self.order = places.sources[0].expand(channels, -1, -1), order
        self.is_reversed = bool(frame.reversed[0])
        self.lines, self.length = shape = self.sources.shape[1:]
        self.stored = places.arranged(torch.arange(shape.numel()).view(1, 1, *shape))[0, 0]
        self.positions = frame.motion().positions((self.lines, self.length))[0] if frame.rigid.any() else None

    def lines_read(self, strip: slice) -> slice:
        """Return a range of stored lines that holds all the taps of some corrected ones."""
        first, last = strip.start, strip.stop - 1
        if self.positions is not None:
            lowest, highest = (int(end) for end in self.positions[0, strip].clamp(0, self.lines - 1).aminmax())
            first, last = lowest - 1, highest + 2  # as far as the cubic reaches
        start, stop = max(0, first - 1), min(self.lines, last + 2)  # unseen ends come from the lines beside
        return slice(self.lines - stop, self.lines - start) if self.is_reversed else slice(start, stop)

    def taps(self, channel: int, strip: slice) -> Taps:
        """Return the taps of some corrected lines."""
        sources = self.sources[channel]
        if self.positions is None:
            line, sample = torch.meshgrid(torch.arange(self.lines)[strip], torch.arange(self.length), indexing="ij")
            return self._filled(sources, line, sample, sources[strip])
        first, shares = kernel(self.positions[0, strip], self.lines, self.order)
        sample, parts = self.positions[1, strip], []
        for step, share in shares.items():
            line = (first + step).clamp(0, self.lines - 1)
            index, weights = self._filled(sources, line, sample, self._place(sources, line, sample))
            parts.append(Taps(index, weights * share[..., None]))
        return _joined(parts)

    def _filled(self, sources: Tensor, line: Tensor, sample: Tensor, place: Tensor) -> Taps:
        """The ends that a line never saw come from the lines on both sides or, to make no new value, from one."""
        taps = self._along(line, place, self.order)
        unseen = ((place < -0.5) | (place > self.length - 0.5)).nonzero(as_tuple=True)
        line, sample, last = line[unseen], sample[unseen], self.lines - 1
        sides = [(line - 1).abs(), last - (line + 1 - last).abs()][: 1 if self.order == NEAREST else 2]
        order = min(self.order, LINEAR)  # two lines' linear taps are as many as one's cubic taps
        index, weights = _joined([self._along(side, self._place(sources, side, sample), order) for side in sides])
        taps.a_lines[unseen], taps.weights[unseen] = index, weights / len(sides)
        return taps

    def _place(self, sources: Tensor, line: Tensor, sample: Tensor) -> Tensor:
        """Return where along their lines some corrected samples are stored, also between whole samples."""
        start, shares = kernel(sample.float(), self.length, LINEAR)
        return torch.lerp(sources[line, start], sources[line, (start + 1).clamp(max=self.length - 1)], shares[1])

    def _along(self, line: Tensor, place: Tensor, order: int) -> Taps:
        start, weights = kernel(place, self.length, order)
        first = line * self.length
        index = [self.stored.take((start + step).clamp_(0, self.length - 1).add_(first)) for step in weights]
        return Taps(torch.stack(index, -1), torch.stack(list(weights.values()), -1))


def _joined(parts: list[Taps]) -> Taps:
    return Taps(*(torch.cat(each, -1) for each in zip(*parts, strict=True)))
