"""Turning raw (frame, channel, line, sample) frames into corrected ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.network.sasnet import PaperSasNet
from napari_pamreg.core.lines.network.tiles import in_tiles
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.resample import CRISP, along, seen_at, seen_by_all
from napari_pamreg.core.lines.scanlines import beside, levels
from napari_pamreg.core.lines.values.brightness import respond
from napari_pamreg.core.lines.values.photons import counts_along


@dataclass(frozen=True)
class Renderer:
    """The geometry of frames whose lines ran the same ways, and each kind of pixels read through it."""

    sources: Tensor  # (frame, channel or 1, line, sample): where along its line each corrected sample is stored
    backward: np.ndarray  # which lines ran backward
    order: int = CRISP  # of the interpolation along the lines

    @cached_property
    def seen(self) -> Tensor:
        return seen_at(self.sources)

    @cached_property
    def ends(self) -> Tensor:
        """The few samples along the line that some line never saw."""
        return (~seen_by_all(self.sources.flatten(0, -2))).nonzero()[:, 0]

    def nearest(self, frames: Tensor) -> Tensor:
        """Move whole samples, so that no new value is made."""
        return filled(along(frames, self.sources, 0), self.seen, mix=False)

    def gaps(self, missing: Tensor) -> Tensor:
        """Return where the missing samples go. An unseen end is missing only if both lines beside it are."""
        return filled(along(missing.float(), self.sources, 0), self.seen) == 1

    def counts(self, frames: Tensor, draws: Tensor) -> Tensor:
        """Move whole photons."""
        return filled(counts_along(frames, self.sources, draws[0]), self.seen, mix=False)

    def placed(self, frames: Tensor) -> Tensor:
        """Put the samples of each line in their places."""
        return self.with_ends_filled(along(frames, self.sources, self.order))

    def with_ends_filled(self, placed: Tensor) -> Tensor:
        """As `filled`, in place."""
        ends = self.ends
        placed[..., ends] = filled(placed[..., ends], seen_at(self.sources[..., ends], placed.shape[-1]))
        return placed

    def repainted(self, frames: Tensor, response: Tensor, network: Network | None) -> Tensor:
        """Give the odd lines, and only those, a network's whole rendering: the paper's way, and that of format 1."""
        black, span = levels(frames)
        lines, result = (frames - black).div_(span), frames.clone()
        if isinstance(network, PaperSasNet):
            result[:, :, 1::2] = torch.addcmul(black, in_tiles(network, lines[:, :, 0::2], lines[:, :, 1::2]), span)
            return result
        lines = respond(along(lines, self.sources), response)
        if network:
            index = _folded(self.seen.expand_as(lines)[:, :, 1::2])
            lines[:, :, 1::2] += in_tiles(network.change, *(each.gather(-1, index) for each in beside(lines, 1)))
        result[:, :, 1::2] = torch.addcmul(black, filled(lines, self.seen), span)[:, :, 1::2]
        return result


def _folded(seen: Tensor) -> Tensor:
    """Index each line so that its unseen ends mirror the rest. Any filling would mislead the appearance encoder."""
    samples = torch.arange(seen.shape[-1], device=seen.device, dtype=torch.float32)
    count = seen.sum(-1, keepdim=True, dtype=torch.float32)
    middle = (seen * samples).sum(-1, keepdim=True) / count.clamp(min=1)
    first, last = (middle - (count - 1) / 2).round(), (middle + (count - 1) / 2).round()
    return (last - (samples - first).abs_().add_(first - last).abs_()).clamp_(0, len(samples) - 1).long()


def filled(placed: Tensor, seen: Tensor, mix: bool = True) -> Tensor:
    """Fill the ends that a line never saw with the mean of its neighbours, or with a copy of the one before."""
    before, _, after = beside(placed, step=1)
    return placed.where(seen, torch.lerp(before, after, 0.5) if mix else before)
