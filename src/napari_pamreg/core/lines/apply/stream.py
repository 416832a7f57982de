"""Streaming a recording through its corrections, a few frames at a time."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import Output, cast
from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.apply.render import Correction, response_of
from napari_pamreg.core.lines.frames import Frames, checksums
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.places import Raster
from napari_pamreg.core.lines.recording import Piece, Recording, to_tensor
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.progress import Progress


@dataclass(frozen=True)
class Stream:
    recording: Recording
    frames: Frames
    raster: Raster
    network: Network | None
    labels: bool
    device: torch.device

    @torch.inference_mode()
    def run(self, out: Output, progress: Progress | None) -> None:
        recording, pieces = self.recording, self.recording.pieces()

        def work(batch: slice) -> None:
            for done, piece in enumerate(pieces, batch.start * len(pieces)):
                if progress:
                    progress(done, recording.count * len(pieces), "Correcting")
                recording.write(out, batch, piece, self._corrected(batch, piece))

        list(in_batches(work, recording.count, recording.batch_size(batch_pixels(self.device))))
        if progress:
            progress(recording.count * len(pieces), recording.count * len(pieces), "Correcting")

    def _corrected(self, batch: slice, piece: Piece) -> np.ndarray:
        frames, recording, strip = self.frames.take(batch), self.recording, piece.lines
        positions, reach = None, 0
        if frames.rigid.any():
            positions = frames.motion(self.device).positions((recording.lines, recording.length))[:, :, strip]
            travel = positions[:, 0] - torch.arange(strip.start, strip.stop, device=self.device)[:, None]
            reach = 2 * int(travel.abs().max() / 2 + 3)
        # The strip's last backward line needs the forward line after it.
        start, stop = max(0, strip.start - reach), min(recording.lines, strip.stop + reach + 1)
        raw = recording.read(batch, piece._replace(lines=slice(start, stop)))
        kept = np.s_[:, :, strip.start - start : strip.stop - start]

        # Labels travel as their ranks, which float32 holds exactly.
        names = np.unique(raw) if self.labels else None
        pixels = to_tensor(raw if names is None else np.searchsorted(names, raw), self.device, self.raster.mirrored)
        sources = frames.places(self.raster, self.device).sources[:, :, start:stop]
        if both_move := not self.raster.keeps_forward and frames.changed(self.raster).any():
            pixels[:, :, 0::2] = along(pixels[:, :, 0::2], sources[:, :, 0::2], 0 if self.labels else 3)
        sources = sources[:, :, 1::2]
        correction = Correction(sources, order=0 if self.labels else 3)
        changed = frames.changed(self.raster)
        if not (self.labels or recording.is_volume):
            response = self._response(frames, raw, pixels, sources)
            changed |= response.flatten(1).any(1).cpu().numpy()
            correction = replace(correction, response=response, network=self.network if changed.any() else None)

        def stored(values: Tensor) -> np.ndarray:
            numbers = values.cpu().numpy()
            return cast(numbers, raw.dtype) if names is None else names[numbers.astype(np.intp)]

        if positions is not None:
            positions[:, 0] -= start
            return stored(replace(correction, positions=positions)(pixels))
        result = raw.copy(order="K")
        if both_move:
            np.copyto(result[:, :, 0::2], stored(pixels[:, :, 0::2]), where=changed[:, None, None, None])
        if changed.any():
            np.copyto(result[:, :, 1::2], stored(correction(pixels)), where=changed[:, None, None, None])
        return result[kept]

    def _response(self, frames: Frames, raw: np.ndarray, pixels: Tensor, sources: Tensor) -> Tensor:
        """Brightness belongs to the channel and the day, so other data has its own response measured."""
        if frames.response.shape[1] == raw.shape[1] and (checksums(raw) == frames.checksum).all():
            return torch.tensor(frames.response, device=self.device)
        return response_of(pixels, sources)
