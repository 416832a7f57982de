"""Streaming volumes through their corrections, a piece at a time. No network ever sees an A-line."""

import itertools
import operator
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.arrays import Output, cast
from napari_pamreg.core.echoes.layout import as_floats, plane_by_plane, trace_by_trace
from napari_pamreg.core.echoes.sample import are_counts, sampled
from napari_pamreg.core.lines.alines.jitter import TAPS, make_earlier
from napari_pamreg.core.lines.alines.model import ALineFit, planes_of
from napari_pamreg.core.lines.alines.taps import CUBIC, NEAREST, Geometry, Taps
from napari_pamreg.core.lines.batches import cuts, halving
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.recording import Piece, Recording
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.threads import side_by_side
from napari_pamreg.core.values import stored

FEWEST_LINES, FEWEST_DEPTHS = 8, 256  # that are worked on at once, since a few more are read to either side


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
        """Read and write on this thread, while others correct."""
        recording, pieces = self.recording, self.recording.pieces()
        stage = Stage(progress, "Correcting", recording.count * len(pieces))
        stage.check_cancelled()
        volumes = (_Volume(self, index) for index in range(recording.count))
        work = (volume.read(piece) for volume in volumes for piece in pieces)
        with closing(side_by_side(operator.call, work, self.device)) as results:
            for (index, piece), values in zip(itertools.product(range(recording.count), pieces), results, strict=True):
                recording.write(out, slice(index, index + 1), piece, np.moveaxis(values, -1, 1)[None])
                stage.done += 1
                stage.check_cancelled()


class _Volume:
    """One frame, and all that its pieces share."""

    def __init__(self, stream: VolumeStream, index: int) -> None:
        self.stream, self.index, self.frame = stream, index, stream.frames.take(slice(index, index + 1))
        recording, self.a_lines = stream.recording, None if stream.labels else stream.a_lines
        self.moves = bool(self.frame.changed(stream.raster)[0] or self.frame.rigid.any())
        geometry = Geometry(self.frame, stream.raster, recording.channels, NEAREST if stream.labels else CUBIC)
        self.lines_read = geometry.lines_read
        # Pieces of depth all have the same taps.
        self.taps = lru_cache(recording.channels)(lambda channel, *lines: geometry.taps(channel, slice(*lines)))
        self.jitter, self.reach = None, 0
        if self.a_lines:
            if self.moves and any(self.a_lines.jitter):
                planes = planes_of(replace(recording, pulse=self.a_lines.pulse), index)
                self.jitter = self.a_lines.lateness(planes, self.frame, stream.raster)
            latest = max(map(abs, self.a_lines.delay)) + (0 if self.jitter is None else np.abs(self.jitter).max())
            self.reach = int(latest) + 1 + TAPS // 2 if latest else 0
        self.changes = self.moves or bool(self.a_lines and self.a_lines.evens_directions)
        self.has_counts, self.baselines = False, [0.0]
        if self.changes and not stream.labels:
            volume = recording.frame(index)
            sample = sampled(volume.data, volume.axes)
            self.has_counts = recording.data.dtype.kind in "iu" and are_counts(sample)
            # A gain acts on the swings about what each channel reads in silence.
            self.baselines = sample[..., self.a_lines.gate if self.a_lines else 0 :].mean((1, 2), float).tolist()

    def read(self, piece: Piece) -> Callable[[], np.ndarray]:
        """Read the A-lines that a piece is made from. Return the work that gives its (channel, line, sample, depth)."""
        recording = self.stream.recording
        if not self.changes:
            return partial(np.asarray, recording.a_lines(self.index, piece))
        lines, depths = self.lines_read(piece.lines), range(recording.size("A"))[piece.depths]
        around = self._around(depths)
        raw = recording.a_lines(self.index, Piece(lines, around))
        kept = range(depths.start - around.start, depths.stop - around.start)
        return partial(self._corrected, raw, piece.lines, kept)

    def _around(self, depths: range) -> slice:
        return slice(max(0, depths.start - self.reach), depths.stop + self.reach)

    def _corrected(self, raw: np.ndarray, wanted: slice, depths: range) -> np.ndarray:
        """Work through a piece in blocks that suit the device."""
        count, length, is_by_planes = wanted.stop - wanted.start, raw.shape[2], raw.strides[-1] != raw.itemsize
        raw = trace_by_trace(raw)
        result = np.empty_like(raw, shape=(len(raw), count, length, len(depths)))  # so, quick to copy to the output
        first = self.lines_read(wanted).start
        taps = [self.taps(channel, wanted.start, wanted.stop) for channel in range(len(raw))]

        def fill(channel: int, layer: slice, strip: slice) -> None:
            lines = self.lines_read(slice(wanted.start + strip.start, wanted.start + strip.stop))
            own, around = depths[layer], self._around(depths[layer])
            block = raw[channel, lines.start - first : lines.stop - first, :, around]
            local = Taps(taps[channel].a_lines[strip] - lines.start * length, taps[channel].weights[strip])
            mixed = self._mixed(block, channel, lines, local)
            result[channel, strip, :, layer] = mixed[..., own.start - around.start : own.stop - around.start]

        area = batch_pixels(self.stream.device) // length
        depth = min(len(depths), max(FEWEST_DEPTHS, area // FEWEST_LINES))
        strips = cuts(count, max(FEWEST_LINES, area // depth))
        for channel, strip, layer in itertools.product(range(len(raw)), strips, cuts(len(depths), depth)):
            halving(partial(fill, channel, layer), strip)
        return plane_by_plane(result) if is_by_planes else result

    def _mixed(self, raw: np.ndarray, channel: int, lines: slice, taps: Taps) -> np.ndarray:
        """Return what the taps make of these (line, sample, depth) A-lines, in values that their dtype holds."""
        (a_lines, weights), device = taps, self.stream.device
        if self.stream.labels:
            return raw.reshape(-1, raw.shape[-1])[a_lines[..., 0].numpy()]
        if (is_wide := not np.can_cast(raw.dtype, np.float32)) and device.type == "mps":  # which has no float64
            device = torch.device("cpu")
        traces = as_floats(raw, torch.float64 if is_wide else torch.float32).to(device)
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
        if raw.dtype.kind not in "iu" or (raw.itemsize > 2 and not self.has_counts):
            return cast(mixed.cpu().numpy(), raw.dtype)
        limits = np.iinfo(raw.dtype.name)
        if self.has_counts:  # plain rounding would change the total of each line at each depth
            return stored(mixed.mT[..., None, :], raw.dtype, 0, limits.max, across=False)[..., 0, :].mT
        return mixed.round_().clamp_(limits.min, limits.max).cpu().numpy()

    def _even(self, traces: Tensor, fit: ALineFit, channel: int, lines: slice) -> None:
        """Give (line, sample, depth) traces the forward lines' timing and gain, and take their jitter out."""
        backward = self.frame.backward[0, lines]
        for run in _alike(backward):
            delay, gain = (fit.delay[channel], 1 / fit.gain[channel]) if backward[run.start] else (0, 1)
            late = delay if self.jitter is None else delay + self.jitter[channel, lines][run]
            offset = self.baselines[channel] * (1 - gain)
            if np.any(late):
                make_earlier(traces[run], late, gain, offset)
            elif gain != 1:
                traces[run].mul_(gain).add_(offset)


def _alike(backward: np.ndarray) -> list[slice]:
    """Return slices of lines that ran one way. There are two, and two more for each line that was lost."""
    ends = [0, *(1 + np.flatnonzero(backward[1:] == backward[:-1])).tolist(), len(backward)]
    return [slice(first, stop, 2) for start, stop in itertools.pairwise(ends) for first in range(start, stop)[:2]]
