"""Bringing (frame, channel, line, sample) frames that moved back to the template.

Interpolation is done one axis after the other: along the recorded lines, through lag and motion together, and then
across them. So each axis is resampled once.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from napari_pamreg.core.lines.apply.render import Renderer
from napari_pamreg.core.lines.motion.model import Motion, Shape, warp
from napari_pamreg.core.lines.resample import across, along, linearly
from napari_pamreg.core.lines.values.photons import counts_along

CUBIC = 3


@dataclass(frozen=True)
class Moving:
    """Reads each kind of pixels as a `Renderer` does, and through the frames' motion too."""

    still: Renderer
    motion: Motion

    def nearest(self, frames: Tensor) -> Tensor:
        return warp(self.still.nearest(frames), self._positions, "nearest")

    def gaps(self, missing: Tensor) -> Tensor:
        return warp(self.still.gaps(missing).float(), self._positions, "nearest") == 1

    def counts(self, frames: Tensor, draws: Tensor) -> Tensor:
        crossed = self._composed.counts(frames, draws)
        return counts_along(crossed.mT.contiguous(), self._positions[:, :1].mT, draws[1].mT).mT

    def placed(self, frames: Tensor) -> Tensor:
        return self._across(self._composed.placed(frames))

    def changed(self, frames: Tensor, rendered: Tensor) -> Tensor:
        """Read the raw samples, and add what else than placing them was done to make `rendered` of them."""
        crossings = self.motion.crossings(self._shape)
        change = rendered - along(frames, self.still.sources, self.still.order)
        return self._across(along(frames, self._sources_at(crossings), CUBIC).add_(along(change, crossings, CUBIC)))

    @property
    def _shape(self) -> Shape:
        return self.still.sources.shape[2], self.still.sources.shape[3]

    @cached_property
    def _positions(self) -> Tensor:
        return self.motion.positions(self._shape)

    @property
    def _composed(self) -> Renderer:
        return replace(
            self.still, sources=linearly(self.still.sources, self.motion.crossings(self._shape)), order=CUBIC
        )

    def _sources_at(self, crossings: Tensor) -> Tensor:
        shifts = self.still.sources - torch.arange(self._shape[1], device=crossings.device)
        return along(shifts, crossings, 1).add_(crossings)

    def _across(self, crossed: Tensor) -> Tensor:
        return across(crossed, self.motion.positions(self._shape, axes=1))
