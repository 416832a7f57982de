"""Turning raw (frame, channel, line, sample) frames into corrected ones."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor

from napari_pamreg.core.lines.brightness import fit_response, respond
from napari_pamreg.core.lines.network.sasnet import PaperSasNet
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.resample import along, anywhere, seen_at
from napari_pamreg.core.lines.scanlines import between, interleave, levels, patched

TILE = 1024  # most lines and samples that a network sees at once, which bounds its memory
MARGIN = 32


def placed(frames: Tensor, sources: Tensor, order: int = 3) -> Tensor:
    """Return the backward lines moved into place, with the ends that they never saw filled from the neighbours."""
    forward, backward = frames[..., 0::2, :], frames[..., 1::2, :]
    count = backward.shape[-2]
    fill = between(forward, count) if order else forward[..., :count, :]
    return along(backward, sources, order).where(seen_at(sources), fill)


def response_of(frames: Tensor, sources: Tensor) -> Tensor:
    """Measure each frame's and channel's response. It is zero where it would change nothing that matters."""
    return fit_response(patched(frames)[0], sources)


@dataclass(frozen=True)
class Correction:
    """All that is done to some frames."""

    sources: Tensor  # (frame, 1, backward line, sample): where each corrected sample is stored
    response: Tensor | None = None  # without one, samples are only moved
    network: Network | None = None
    positions: Tensor | None = None  # (frame, 2, line, sample) motion
    order: int = 3

    def backward(self, frames: Tensor) -> Tensor:
        """Return the corrected backward lines of frames that hold no NaN."""
        if self.response is None:
            return placed(frames, self.sources, self.order)
        black, span = levels(frames)
        frames = (frames - black).div_(span)
        forward, backward = frames[..., 0::2, :], frames[..., 1::2, :]
        if isinstance(self.network, PaperSasNet):
            return torch.addcmul(black, _in_tiles(self.network, forward, backward), span)
        backward, seen = respond(along(backward, self.sources), self.response), seen_at(self.sources)
        if self.network:
            backward = _in_tiles(self.network, forward, backward, seen.expand_as(backward))
        return torch.addcmul(black, backward.where(seen, between(forward, backward.shape[-2])), span)

    def __call__(self, frames: Tensor) -> Tensor:
        """Return the corrected backward lines or, with motion, the whole frames."""
        frames, missing = patched(frames)
        result = self.backward(frames)
        if self.positions is not None:
            result = self._moved(frames, result)
        if missing is None:
            return result
        gaps = Correction(self.sources, positions=self.positions, order=0)(missing.float())
        return result.masked_fill_(gaps > 0, torch.nan)

    def _moved(self, frames: Tensor, backward: Tensor) -> Tensor:
        """Read the raw samples once, through lag and motion together, and add what was re-rendered."""
        assert self.positions is not None
        line, sample = self.positions[:, :1], self.positions[:, 1:]
        if self.order == 0:
            return anywhere(interleave(frames[..., 0::2, :], backward), line, sample, order=0)
        blank, length = torch.zeros_like(frames[..., 0::2, :]), frames.shape[-1]
        shift = interleave(blank[:, :1], self.sources - torch.arange(length, device=frames.device))
        change = interleave(blank, backward - along(frames[..., 1::2, :], self.sources))
        return anywhere(frames, line, sample, shift) + anywhere(change, line, sample)


def _in_tiles(network: Network, forward: Tensor, backward: Tensor, *more: Tensor) -> Tensor:
    def cuts(size: int) -> list[tuple[int, int]]:
        count = -(-size // TILE)
        return list(itertools.pairwise(size * k // count for k in range(count + 1)))

    inputs = [lines.flatten(0, 1) for lines in (forward, backward, *more)]
    result = torch.empty_like(inputs[1])
    # A CPU splits its sums by the batch, so there each frame goes alone and gets the same pixels in any company.
    frames = [slice(k, k + 1) for k in range(len(result))] if result.is_cpu else [slice(None)]
    for part, (top, bottom), (left, right) in itertools.product(frames, *map(cuts, backward.shape[-2:])):
        y, x = max(0, top - MARGIN), max(0, left - MARGIN)
        tile = network(*(lines[part, y : bottom + MARGIN, x : right + MARGIN] for lines in inputs))
        result[part, top:bottom, left:right] = tile[:, top - y : bottom - y, left - x : right - x]
    return result.unflatten(0, backward.shape[:2])
