"""Measuring all the frames of a recording whose lines' direction is given, a block of consecutive frames at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.lines.batches import batchwise, cuts
from napari_pamreg.core.lines.fitting.appearance import counted_channels
from napari_pamreg.core.lines.fitting.directions import Glances, other_ways
from napari_pamreg.core.lines.fitting.looks import Looking
from napari_pamreg.core.lines.frames import Frames, checksums
from napari_pamreg.core.lines.lag.breaks import (
    directions_after,
    find_breaks,
    find_mirrored_breaks,
    flipped,
    sign_changes,
)
from napari_pamreg.core.lines.lag.channels import channel_delays, in_step
from napari_pamreg.core.lines.lag.jitter import line_offsets
from napari_pamreg.core.lines.lag.measure import Geometry, measure, rate
from napari_pamreg.core.lines.lag.places import Raster, alternating, odd_lines
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.values.likeness import Look
from napari_pamreg.core.progress import Progress

POOL_PIXELS, POOL_FRAMES = 2**25, 256  # the most that pools its evidence, and is in memory at once
READ_PIXELS = 2**21  # that are read from a file between two chances to cancel
DELAY_PIXELS = 2**21  # of each channel in a block, from which its own lag is measured
OVERLAP = 16  # frames of the block before, against which a block's directions are told
AS_WELL = 0.98  # of the agreement, which a frame must keep when it is measured across a lost line
EVEN_ODDS = 20  # standard deviations of agreement that give a confidence of 0.5
STAGE = "Measuring the lag"


class Past(NamedTuple):
    """What a block needs of the frames before it: how many there were, and how the last few looked and were scanned."""

    frames: int = 0
    glances: Glances | None = None
    ways: np.ndarray = np.zeros((2, 0), bool)
    looks: Sequence[Look] = ()

    def after(self, glances: Glances, ways: np.ndarray, looks: Sequence[Look]) -> "Past":
        joined = glances.after(self.glances) if self.glances else glances
        latest = np.hstack([self.ways, ways])[:, -OVERLAP:]
        return Past(self.frames + ways.shape[1], joined.last(OVERLAP), latest, looks[-OVERLAP:])


@dataclass
class Measuring:
    recording: Recording
    raster: Raster
    settings: LineSettings
    network: Network | None
    device: torch.device
    progress: Progress | None
    past: Past = field(default_factory=Past)
    measure_lag: Callable[[Tensor, Callable[[], object]], Geometry] = measure
    frames: Frames = field(init=False)
    stripes: np.ndarray = field(init=False)  # see Glances
    is_striped: np.ndarray = field(init=False)

    def run(self) -> None:
        recording = self.recording
        self.frames = Frames.empty(recording, self.settings.motion == "elastic")
        self.frames.counts[:] = counted_channels(recording, self.settings)
        self.stripes, self.is_striped = np.zeros(recording.count), np.zeros(recording.count, bool)
        # The blocks depend on the recording alone, since their frames lean on each other.
        blocks = -(-recording.count // min(POOL_FRAMES, recording.batch_size(POOL_PIXELS)))
        for block in cuts(recording.count, -(-recording.count // blocks)):
            self._block(block)

    def _block(self, block: slice) -> None:
        part, count, settings = self.frames.take(block), block.stop - block.start, self.settings

        def report(share: float = 0.5) -> None:
            if self.progress:
                self.progress(int(block.start + share * count), self.recording.count, STAGE)

        pictures = self._pictures(block, report)
        part.checksum[:] = checksums(pictures)
        lines = self._merged(pictures)
        found = self._measure(lines, part, report)
        glances = Glances.of(lines, part.backward, part.curve, part.measured)
        ways = self._ways(glances)
        if self._is_free and pictures.shape[1] > 1:
            signs = np.where(ways[0] & (not self.raster.mirrored), -1, 1)
            if (delays := signs[:, None] * self._delays(pictures, found, part, signs)).any():
                self._measure(self._merged(pictures, delays), part, report)
                part.delays[:] = delays * part.measured[:, None]
        _turn(part, ways, self.raster.mirrored)
        if self.raster.keeps_forward:
            part.offsets[:] = _against_forward_lines(part.offsets, part.backward)
        is_scan = settings.lines != "auto" or part.changed(self.raster).any() or glances.is_striped.any()
        looks: list[Look] = []
        if is_scan and settings.method != "move":
            looking = Looking(self.raster, settings, self.network, self.device)
            looks = looking.block(
                part, pictures, self.past.frames, self.past.looks, lambda done: report((3 + done) / 4)
            )
        self.stripes[block], self.is_striped[block] = glances.stripes, glances.is_striped
        self.past = self.past.after(glances, ways, looks)

    @property
    def _is_free(self) -> bool:
        """Whether the geometry is ours to find: it is neither given, nor the paper's network's business."""
        return self.settings.lag is None and self.settings.method != "paper"

    def _tensor(self, pictures: np.ndarray) -> Tensor:
        return to_tensor(pictures, self.device, self.raster.mirrored)

    def _pictures(self, block: slice, report: Callable[[float], None]) -> np.ndarray:
        recording, count = self.recording, block.stop - block.start
        if isinstance(recording.data, np.ndarray):
            return recording.pictures(block)
        parts = []
        for batch in cuts(count, recording.batch_size(READ_PIXELS)):
            report(batch.start / count / 4)
            parts.append(recording.pictures(slice(block.start + batch.start, block.start + batch.stop)))
        return np.concatenate(parts)

    def _merged(self, pictures: np.ndarray, delays: np.ndarray | None = None) -> Tensor:
        lines = torch.empty(len(pictures), *pictures.shape[2:], device=self.device)

        def merge(batch: slice) -> None:
            pixels = self._tensor(pictures[batch])
            lines[batch] = merged(pixels if delays is None else in_step(pixels, delays[batch]))

        batchwise(merge, lines[:, None].expand(pictures.shape))
        return lines

    def _measure(self, lines: Tensor, part: Frames, check_cancelled: Callable[[], object]) -> Geometry:
        """Fill in each frame's lag against its own first line, with half of it for each direction."""
        found = (
            self.measure_lag(lines, check_cancelled) if self.settings.lag is None else rate(lines, self.settings.lag)
        )
        part.backward[:] = odd_lines(lines.shape[1])
        _note(part, found, line_offsets(lines, found))
        if not self._is_free:
            return found
        changes = sign_changes(found)
        suspects = changes.any(1) | np.isin(part.verdict, [Verdict.UNMATCHED, Verdict.PARTIAL])
        if self.raster.mirrored:
            breaks, has_seam = find_mirrored_breaks(lines, found, part.offsets)
            suspects |= part.measured
        else:
            breaks, has_seam = find_breaks(lines, found, changes, suspects), np.zeros_like(suspects)
        for index in np.flatnonzero(suspects & breaks.any(1)):
            check_cancelled()
            here = slice(index, index + 1)
            is_mended = self._mend(lines[here], directions_after(breaks[index]), found.take(here), part.take(here))
            has_seam[index] |= self.raster.mirrored and not is_mended
        part.verdict[suspects & has_seam] = Verdict.PARTIAL
        return found

    def _mend(self, lines: Tensor, backward: np.ndarray, found: Geometry, frame: Frames) -> bool:
        """Measure one frame again with these directions, and keep that unless it explains the frame less well."""
        arranged = flipped(lines, (backward != frame.backward[0]) & self.raster.mirrored)
        there, back = alternating(backward)
        again = measure(arranged[:, there])
        if not again.sound or again.score < AS_WELL * found.score or sign_changes(again).any():
            return False
        _note(frame, again, line_offsets(arranged[:, there], again)[:, back])
        frame.backward[0], lines[:] = backward, arranged
        return True

    def _ways(self, glances: Glances) -> np.ndarray:
        """Return (2, frame): which of a block's frames start backward, and in which the slow axis runs back."""
        (count, earlier, known, _), settings = self.past, self.settings
        ways = other_ways(glances.after(earlier) if earlier else glances, self.raster.mirrored, self.raster.length)
        if earlier:
            overlap = len(earlier.curve)
            disagree = ways[:, :overlap] != known
            ways = ways[:, overlap:] ^ (disagree.mean(1, keepdims=True) > 0.5)
        ways[0] &= self._is_free
        if settings.slow_axis != "auto" or settings.method == "paper":
            ways[1] = ((count + np.arange(ways.shape[1])) % 2 == 1) & (settings.slow_axis == "two-way")
        return ways

    def _delays(self, pictures: np.ndarray, found: Geometry, part: Frames, signs: np.ndarray) -> np.ndarray:
        """Return the lag that each channel has besides the common one, from a sample of the frames."""
        usable = np.flatnonzero((part.verdict != Verdict.BLANK) & ~part.breaks.any(1))
        if not len(usable):
            return np.zeros(pictures.shape[1])
        chosen = np.array(spread_sample(usable.tolist(), max(1, DELAY_PIXELS // pictures[0, 0].size)))
        pixels, sample = self._tensor(pictures[chosen]), found.take(torch.tensor(chosen, device=self.device))
        return channel_delays(pixels, sample, pixels.new_tensor(signs[chosen]))


def _note(part: Frames, found: Geometry, offsets: np.ndarray) -> None:
    odds = (found.score.relu() / EVEN_ODDS).square() * found.sound
    part.curve[:], part.offsets[:] = found.applied.curve.cpu().numpy(), offsets
    part.confidence[:], part.verdict[:] = (odds / (1 + odds)).cpu().numpy(), found.verdict.cpu().numpy()


def _turn(part: Frames, ways: np.ndarray, mirrored: bool) -> None:
    """Note which frames were scanned the other way."""
    starts_backward, part.reversed[:] = ways
    part.backward[starts_backward] ^= True
    if mirrored:  # those were measured with their forward lines turned round, and so end to start
        part.curve[starts_backward] = -part.curve[starts_backward, ::-1]
        part.offsets[starts_backward] *= -1
        part.delays[starts_backward] *= -1


def _against_forward_lines(offsets: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """Return the offsets that leave the forward lines where they are, and lay the backward lines between them."""
    sums, counts = (np.pad(a, ((0, 0), (1, 1))) for a in (offsets * ~backward, 1.0 * ~backward))
    beside = (sums[:, :-2] + sums[:, 2:]) / np.maximum(counts[:, :-2] + counts[:, 2:], 1)
    return np.asarray((offsets - beside) * backward)
