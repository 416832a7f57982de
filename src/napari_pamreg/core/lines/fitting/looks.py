"""Giving each frame of a block its look: one measured on it, or that of a like frame before it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from napari_pamreg.core.lines.fitting.appearance import measure_look
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.recording import to_tensor
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.values.likeness import Look, like_look, traits


@dataclass(frozen=True)
class Looking:
    raster: Raster
    settings: LineSettings
    network: Network | None
    device: torch.device

    def block(
        self, part: Frames, pictures: np.ndarray, first: int, past: Sequence[Look], report: Callable[[float], None]
    ) -> list[Look]:
        """Measure the frames that are like no recent one, and give the others those looks. Return all known looks."""
        size = max(1, 4 * batch_pixels(self.device) // pictures[0].size)
        batches = [slice(start, min(start + size, len(pictures))) for start in range(0, len(pictures), size)]
        pixels = (to_tensor(pictures[batch], self.device, self.raster.mirrored) for batch in batches)
        seen = torch.cat([traits(each) for each in pixels]).cpu().numpy()
        known, taken, fresh = list(past), [], []
        for index, row in enumerate(np.c_[seen, part.backward, part.counts, part.trusted, part.displaced]):
            own = Look(first + index, row, part.response[index], part.evening[index])  # views, filled below
            # If one direction alone is resampled, its noise and sharpness change with every fraction of the lag.
            taken.append(own if self.raster.keeps_forward else like_look(known, own))
            if taken[-1] is own:
                known.append(own)
                fresh.append(index)
        for batch in batches:
            report(batch.stop / len(pictures))
            frames = part.take(chosen := np.array(fresh[batch], int))
            measure_look(frames, pictures[chosen], self.raster, self.settings, self.network, self.device)
            part.response[chosen], part.evening[chosen] = frames.response, frames.evening
        part.response[:], part.evening[:] = [look.response for look in taken], [look.evening for look in taken]
        return known
