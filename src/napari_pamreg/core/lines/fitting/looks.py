"""Giving each frame of a block its look: one measured on it, or that of a like frame before it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.fitting.appearance import InTurn, measure_look, sets_in_turn
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.recording import to_tensor
from napari_pamreg.core.lines.scanlines import batch_pixels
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
        wanted = _wanted(frames)
        if self.settings.method != "move" and wanted.any():
            for some in sets_in_turn(frames, to_tensor(pictures, self.device), self.raster):
                self._measure(frames, some, wanted)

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
        wanted = _wanted(frames)
        # If one direction alone is resampled, its noise and sharpness change with every fraction of the lag.
        if self.raster.keeps_forward or not wanted.any():
            self.each(frames, pictures)
            return []
        sets = list(sets_in_turn(frames, to_tensor(pictures, self.device), self.raster))
        order = np.argsort([index for some in sets for index in some.indices])
        seen = torch.cat([traits(some.lines, some.sources) for some in sets]).cpu().numpy()[order]
        kinds = np.c_[wanted, frames.displaced]
        taken: dict[int, Look] = {}
        fresh: dict[int, Look] = {}
        for index in np.flatnonzero(wanted.any(1)).tolist():
            views = frames.response[index], frames.evening[index]  # which are filled below
            own = Look(first + index, kinds[index].tobytes(), seen[index], *views)
            taken[index] = like_look(known, own)
            if taken[index] is own:
                known.append(own)
                fresh[index] = own
        for some in sets:
            if not fresh.keys().isdisjoint(some.indices):
                self._measure(frames, some.only(fresh), wanted)
        for index, look in taken.items():
            frames.response[index], frames.evening[index] = look.response, look.evening
        return list(fresh.values())

    def _measure(self, frames: Frames, some: InTurn, wanted: np.ndarray) -> None:
        found = measure_look(some, wanted[some.indices], self.raster, self.settings, self.network)
        frames.response[some.indices], frames.evening[some.indices] = found


def _wanted(frames: Frames) -> np.ndarray:
    """Return the (frame, channel) planes whose two directions can be made to look alike."""
    return np.asarray(frames.trusted[:, None] & ~frames.counts)
