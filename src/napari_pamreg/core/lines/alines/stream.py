"""Streaming volumes through their corrections, a piece at a time. No network ever sees an A-line."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.arrays import Output, cast
from napari_pamreg.core.echoes.envelope import trace_by_trace
from napari_pamreg.core.echoes.sample import are_counts, sampled
from napari_pamreg.core.lines.alines.jitter import TAPS, earlier
from napari_pamreg.core.lines.alines.model import ALineFit, planes_of
from napari_pamreg.core.lines.alines.taps import CUBIC, NEAREST, Geometry, Taps
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.recording import Piece, Recording
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.values import stored

CACHED, FEWEST_LINES = 2**19, 8  # samples and lines that are worked on at once. Each strip reads a line to either side.


@dataclass(frozen=True)
class VolumeStream:
    recording: Recording
    frames: Frames
    raster: Raster
    a_lines: ALineFit | None  # without it, A-lines are only moved
    labels: bool
    device: torch.device

    @torch.inference_mode()
    def run(self, out: Output, progress: Progress | None) -> None:
        recording, pieces = self.recording, self.recording.pieces()
        stage = Stage(progress, "Correcting", recording.count * len(pieces))
        for index in range(recording.count):
            stage.check_cancelled()
            volume = _Volume(self, index)
            for piece in pieces:
                corrected = np.moveaxis(volume.corrected(piece), -1, 1)
                recording.write(out, slice(index, index + 1), piece, corrected[None])
                stage.done += 1
                stage.check_cancelled()


class _Volume:
    """One frame, and all that its pieces share."""

    def __init__(self, stream: VolumeStream, index: int) -> None:
        self.stream, self.index, self.frame = stream, index, stream.frames.take(slice(index, index + 1))
        recording, self.a_lines = stream.recording, None if stream.labels else stream.a_lines
        self.moves = bool(self.frame.changed(stream.raster)[0] or self.frame.rigid.any())
        geometry = Geometry(self.frame, stream.raster, recording.channels, NEAREST if stream.labels else CUBIC)
        self.taps = lru_cache(recording.channels)(lambda channel, *lines: geometry.taps(channel, slice(*lines)))
        self.jitter, self.reach = None, 0
        if self.a_lines:
            recording = replace(recording, pulse=self.a_lines.pulse)
            if self.moves and any(self.a_lines.jitter):
                self.jitter = self.a_lines.lateness(planes_of(recording, index), self.frame, stream.raster)
            latest = 0 if self.jitter is None else np.abs(self.jitter).max()
            self.reach = int(latest + max(map(abs, self.a_lines.delay))) + TAPS

    @cached_property
    def sample(self) -> np.ndarray:
        volume = self.stream.recording.frame(self.index)
        return sampled(volume.data, volume.axes)

    @cached_property
    def has_counts(self) -> bool:
        return self.stream.recording.data.dtype.kind in "iu" and are_counts(self.sample)

    @cached_property
    def baselines(self) -> list[float]:
        """What each channel reads in silence. A gain acts on the swings about that."""
        return self.sample[..., self.a_lines.gate if self.a_lines else 0 :].mean((1, 2), float).tolist()

    def corrected(self, piece: Piece) -> np.ndarray:
        """Read the A-lines that a piece is made from, and return it as (channel, line, sample, depth)."""
        recording = self.stream.recording
        if not (self.moves or (self.a_lines and self.a_lines.evens_directions)):
            return recording.a_lines(self.index, piece)
        taps = [self.taps(channel, piece.lines.start, piece.lines.stop) for channel in range(recording.channels)]
        lines, depths = (
            _lines_in(torch.stack([each.a_lines for each in taps])),
            range(recording.size("A"))[piece.depths],
        )
        top = max(0, depths.start - self.reach)
        raw = recording.a_lines(self.index, Piece(lines, slice(top, depths.stop + self.reach)))
        result = self._laid_out_as_stored((len(raw), len(taps[0].weights), *raw.shape[2:]))
        step = max(FEWEST_LINES, CACHED // raw[0, 0].size)
        for channel, start in itertools.product(range(len(raw)), range(0, result.shape[1], step)):
            a_lines, weights = (each[start : start + step] for each in taps[channel])
            needed = _lines_in(a_lines)
            part = raw[channel, needed.start - lines.start : needed.stop - lines.start]
            local = Taps(a_lines - needed.start * recording.length, weights)
            result[channel, start : start + step] = self._mixed(part, channel, needed, local)
        return result[..., depths.start - top : depths.stop - top]

    def _laid_out_as_stored(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return an empty (channel, line, sample, depth) array that is quick to copy into the result."""
        recording = self.stream.recording
        order = np.argsort([recording.axes.find(letter) for letter in ("CYXA" if recording.rows else "CXYA")])
        return np.empty(np.take(shape, order), recording.data.dtype).transpose(np.argsort(order))

    def _mixed(self, raw: np.ndarray, channel: int, lines: slice, taps: Taps) -> np.ndarray:
        """Return the corrected A-lines that the taps make of these (line, sample, depth) stored ones."""
        (a_lines, weights), device = taps, self.stream.device
        if self.stream.labels:
            return raw.reshape(-1, raw.shape[-1])[a_lines[..., 0].numpy()]
        is_wide = not np.can_cast(raw.dtype, np.float32) and device.type != "mps"  # which has no float64
        traces = torch.from_numpy(trace_by_trace(raw, np.float64 if is_wide else np.float32)).to(device)
        if self.a_lines:
            self._even(traces, self.a_lines, channel, lines)
        if raw.dtype.kind == "f":  # NaN times a weight of 0 would spread
            a_lines = a_lines.where(weights != 0, a_lines.gather(-1, weights.argmax(-1, keepdim=True)))
        mixed = functional.embedding_bag(
            a_lines.flatten(0, 1).to(device),
            traces.flatten(0, 1),
            per_sample_weights=weights.flatten(0, 1).to(traces),
            mode="sum",
        ).unflatten(0, a_lines.shape[:2])
        if self.has_counts:  # plain rounding would change their total
            return stored(mixed.permute(2, 0, 1), raw.dtype, 0, np.iinfo(raw.dtype.name).max, across=False).transpose(
                1, 2, 0
            )
        return cast(mixed.cpu().numpy(), raw.dtype)

    def _even(self, traces: Tensor, fit: ALineFit, channel: int, lines: slice) -> None:
        """Give (line, sample, depth) traces the forward lines' timing and gain, and take their jitter out."""
        delay, gain, backward = fit.delay[channel], fit.gain[channel], self.frame.backward[0, lines]
        if self.jitter is not None:
            late = self.jitter[channel, lines] + delay * backward[:, None]
            if len(chosen := np.flatnonzero(late.any(1))):
                traces[chosen] = earlier(traces[chosen], traces.new_tensor(late[chosen]))
            delay = 0
        if (delay or gain != 1) and len(chosen := np.flatnonzero(backward)):
            evened = earlier(traces[chosen], traces.new_tensor(delay)) if delay else traces[chosen]
            traces[chosen] = evened.div_(gain).add_(self.baselines[channel] * (1 - 1 / gain))


def _lines_in(a_lines: Tensor) -> slice:
    """Return the range of stored lines that some (..., sample, tap) taps read."""
    first, last = (int(end) // a_lines.shape[-2] for end in a_lines.aminmax())
    return slice(first, last + 1)
