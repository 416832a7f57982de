"""Giving each frame of a block its look: one measured on it, or that of a like frame before it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.fitting.appearance import has_look, measure_look, picked
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.recording import to_tensor
from napari_pamreg.core.lines.scanlines import batch_pixels, patched
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.values.likeness import SPAN, Look, like_look, traits
from napari_pamreg.core.threads import side_by_side

BATCHES = 4  # of the usual size, that are measured at once, since only a part of each frame is worked on


@dataclass(frozen=True)
class Looking:
    """Fills in the `response` and `evening` of frames, from their (frame, channel, line, sample) pictures as stored."""

    raster: Raster
    settings: LineSettings
    network: Network | None
    device: torch.device

    def each(self, frames: Frames, pictures: np.ndarray) -> None:
        """Measure every frame."""
        if self.settings.method != "move" and has_look(frames).any():
            measure_look(frames, self._pixels(pictures), self.raster, self.settings, self.network)

    def block(
        self, part: Frames, pictures: np.ndarray, first: int, past: Sequence[Look], report: Callable[[float], None]
    ) -> list[Look]:
        """Measure the frames that are like no recent one, and give the others those looks. Return all known looks."""
        size = max(1, BATCHES * batch_pixels(self.device) // pictures[0].size)

        def measured(bounds: tuple[int, int]) -> list[Look]:
            start, stop = bounds
            looks: list[Look] = []

            def work(batch: slice) -> list[Look]:
                here = slice(start + batch.start, start + batch.stop)
                return self._shared(part.take(here), pictures[here], first + here.start, [*past, *looks])

            for new in in_batches(work, stop - start, size):
                looks += new
            return looks

        # No look outlasts its span, so whole spans can be measured side by side.
        step, count = max(1, size // SPAN) * SPAN, len(pictures)
        bounds, known = [0, *range(step - first % step, count, step), count], list(past)
        with closing(side_by_side(measured, pairwise(bounds), self.device)) as results:
            for stop, looks in zip(bounds[1:], results, strict=True):
                known += looks
                report(stop / count)
        return known

    def _shared(self, frames: Frames, pictures: np.ndarray, first: int, known: list[Look]) -> list[Look]:
        """Give frames the looks of like ones, among the known and among themselves. Return those that were measured."""
        wanted = np.flatnonzero(has_look(frames).any(1)).tolist()
        # If one direction alone is resampled, its noise and sharpness change with every fraction of the lag.
        if self.raster.keeps_forward or not wanted:
            self.each(frames, pictures)
            return []
        pixels = self._pixels(pictures)
        rows = np.c_[traits(pixels).cpu().numpy(), frames.backward, frames.reversed, frames.counts, frames.displaced]
        taken: list[Look] = []
        fresh: dict[int, Look] = {}
        for index in wanted:
            own = Look(first + index, rows[index], frames.response[index], frames.evening[index])  # views, filled below
            taken.append(like_look([*known, *fresh.values()], own))
            if taken[-1] is own:
                fresh[index] = own
        if chosen := list(fresh):
            found = frames.take(np.array(chosen))
            measure_look(found, picked(pixels, chosen), self.raster, self.settings, self.network)
            frames.response[chosen], frames.evening[chosen] = found.response, found.evening
        frames.response[wanted] = [look.response for look in taken]
        frames.evening[wanted] = [look.evening for look in taken]
        return list(fresh.values())

    def _pixels(self, pictures: np.ndarray) -> Tensor:
        return patched(to_tensor(pictures, self.device))[0]
