"""Streaming a recording through its corrections, a few frames at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.apply.batch import Batch, Method
from napari_pamreg.core.lines.fitting.appearance import counted_channels, measure_look
from napari_pamreg.core.lines.frames import Frames, checksums
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.recording import WHOLE, Recording
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.lines.values.brightness import SIZE
from napari_pamreg.core.progress import Progress


@dataclass(frozen=True)
class Stream:
    recording: Recording
    frames: Frames
    raster: Raster
    method: Method

    @torch.inference_mode()
    def run(self, out: Output, progress: Progress | None) -> None:
        recording = self.recording

        def work(batch: slice) -> None:
            recording.write(out, batch, WHOLE, self._corrected(batch))

        size = recording.batch_size(batch_pixels(self.method.device))
        list(in_batches(work, recording.count, size, progress, "Correcting"))

    def _corrected(self, batch: slice) -> np.ndarray:
        frames, recording, device = self.frames.take(batch), self.recording, self.method.device
        raw = recording.read(batch)
        if not self.method.labels:
            frames = self._with_look(frames, raw)
        if frames.reversed.any():
            raw = np.where(frames.reversed[:, None, None, None], raw[:, :, ::-1], raw)
        places = frames.places(self.raster, device, recording.channels)._replace(
            reversed=np.zeros_like(frames.reversed)
        )
        return Batch(raw, frames, self.raster, places, self.method).corrected()

    def _with_look(self, frames: Frames, raw: np.ndarray) -> Frames:
        """The look belongs to the channel and the day, so other data than the fitted has its own measured."""
        planes, method = raw.shape[:2], self.method
        if frames.counts.shape == planes and (checksums(raw) == frames.checksum).all():
            return frames
        frames = frames._replace(
            response=np.zeros((*planes, SIZE), np.float32),
            evening=np.zeros(planes, np.float32),
            counts=np.broadcast_to(not method.repaints and self._counted, planes),
        )
        measure_look(frames, raw, self.raster, method.settings, method.weights, method.device)
        return frames

    @cached_property
    def _counted(self) -> np.ndarray:
        return counted_channels(self.recording, self.method.settings)
