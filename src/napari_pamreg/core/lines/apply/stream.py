"""Streaming a recording through its corrections, a few frames at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.apply.batch import Batch, Method
from napari_pamreg.core.lines.brightness import SIZE
from napari_pamreg.core.lines.frames import Frames, checksums
from napari_pamreg.core.lines.look import counted_channels, measure_look
from napari_pamreg.core.lines.places import Raster
from napari_pamreg.core.lines.recording import Piece, Recording
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.progress import Progress

REACH = 4  # lines beyond a moved strip that interpolation and filling may read


@dataclass(frozen=True)
class Stream:
    recording: Recording
    frames: Frames
    raster: Raster
    method: Method

    @torch.inference_mode()
    def run(self, out: Output, progress: Progress | None) -> None:
        recording, pieces = self.recording, self.recording.pieces()

        def work(batch: slice) -> None:
            for done, piece in enumerate(pieces, batch.start * len(pieces)):
                if progress:
                    progress(done, recording.count * len(pieces), "Correcting")
                recording.write(out, batch, piece, self._corrected(batch, piece))

        list(in_batches(work, recording.count, recording.batch_size(batch_pixels(self.method.device))))
        if progress:
            progress(recording.count * len(pieces), recording.count * len(pieces), "Correcting")

    def _corrected(self, batch: slice, piece: Piece) -> np.ndarray:
        """Read a piece, with the lines round it that it needs, and return it corrected."""
        frames, recording, strip, device = self.frames.take(batch), self.recording, piece.lines, self.method.device
        positions, reach = None, 1
        if frames.rigid.any():
            positions = frames.motion(device).positions((recording.lines, recording.length))
            travel = positions[:, 0, strip] - torch.arange(strip.start, strip.stop, device=device)[:, None]
            reach = int(travel.abs().max()) + REACH
        lines = slice(max(0, strip.start - reach), min(recording.lines, strip.stop + reach))
        if positions is not None:
            positions = positions[:, :, lines]
            positions[:, 0] -= lines.start

        raw = recording.read(batch, piece._replace(lines=lines))
        if not self.method.only_moves:
            frames = self._with_look(frames, raw)
        if frames.reversed.any():
            opposite = slice(recording.lines - lines.stop, recording.lines - lines.start)
            turned = raw if opposite == lines else recording.read(batch, piece._replace(lines=opposite))
            raw = np.where(frames.reversed[:, None, None, None], turned[:, :, ::-1], raw)
        places = frames.places(self.raster, device, recording.channels).strip(lines)
        places = places._replace(reversed=np.zeros_like(frames.reversed))
        result = Batch(raw, frames, self.raster, places, positions, self.method).corrected()
        return result[:, :, strip.start - lines.start : strip.stop - lines.start]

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
