"""Streaming a recording through its corrections, a few frames at a time."""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.lines.apply.batch import Batch, Method
from napari_pamreg.core.lines.batches import cuts, halving
from napari_pamreg.core.lines.fitting.appearance import counted_channels
from napari_pamreg.core.lines.fitting.looks import Looking
from napari_pamreg.core.lines.frames import Frames, checksums
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.recording import WHOLE, Recording, laid_out_like
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.lines.values.brightness import SIZE
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.threads import side_by_side


class _Read(NamedTuple):
    frames: Frames
    raw: np.ndarray
    has_look: bool  # whether the frames' tone and evening are those of these pixels


@dataclass(frozen=True)
class Stream:
    recording: Recording
    frames: Frames
    raster: Raster
    method: Method

    @torch.inference_mode()
    def run(self, out: Output, progress: Progress | None) -> None:
        """Read and write on this thread, while others correct."""
        recording, device = self.recording, self.method.device
        batches = cuts(recording.count, recording.batch_size(batch_pixels(device)))
        stage = Stage(progress, "Correcting", recording.count)
        stage.check_cancelled()
        with closing(side_by_side(self._corrected, map(self._read, batches), device)) as results:
            for values in chain.from_iterable(results):
                recording.write(out, slice(stage.done, stage.done + len(values)), WHOLE, values)
                stage.done += len(values)
                stage.check_cancelled()

    def _read(self, batch: slice) -> _Read:
        """The look belongs to the channel and the day, so other data than the fitted has its own measured."""
        frames, raw = self.frames.take(batch), self.recording.read(batch)
        planes = raw.shape[:2]
        if self.method.labels or (frames.counts.shape == planes and (checksums(raw) == frames.checksum).all()):
            return _Read(frames, raw, has_look=True)
        frames = frames._replace(
            response=np.zeros((*planes, SIZE), np.float32),
            evening=np.zeros(planes, np.float32),
            counts=np.broadcast_to(not self.method.repaints and self._counted, planes),
        )
        return _Read(frames, raw, has_look=False)

    def _corrected(self, read: _Read) -> list[np.ndarray]:
        def part(batch: slice) -> np.ndarray:
            frames, raw, method = read.frames.take(batch), read.raw[batch], self.method
            if not read.has_look:
                Looking(self.raster, method.settings, method.weights, method.device).each(frames, raw)
            return laid_out_like(self._batch(frames, raw).corrected(), raw)

        return halving(part, slice(0, len(read.raw)))

    def _batch(self, frames: Frames, raw: np.ndarray) -> Batch:
        recording, device = self.recording, self.method.device
        if frames.reversed.any():
            raw = np.where(frames.reversed[:, None, None, None], raw[:, :, ::-1], raw)
        places = frames.places(self.raster, device, recording.channels)._replace(
            reversed=np.zeros_like(frames.reversed)
        )
        return Batch(raw, frames, self.raster, places, self.method)

    @cached_property
    def _counted(self) -> np.ndarray:
        return counted_channels(self.recording, self.method.settings)
