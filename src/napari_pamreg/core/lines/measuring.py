"""Measuring all the frames of a recording whose lines' direction is given, a block of consecutive frames at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.device import in_batches
from napari_pamreg.core.lines.directions import Glances, other_ways
from napari_pamreg.core.lines.frames import Frames, checksums
from napari_pamreg.core.lines.lag.breaks import changes_sign, directions_after, largest_jump, likely_breaks
from napari_pamreg.core.lines.lag.channels import channel_delays
from napari_pamreg.core.lines.lag.jitter import line_offsets
from napari_pamreg.core.lines.lag.measure import CHANCE, Geometry, measure, rate
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.look import counted_channels, measure_look
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.places import Raster, alternating, odd_lines
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress

POOL_PIXELS, POOL_FRAMES = 2**25, 256  # the most that pools its evidence, and is in memory at once
DELAY_PIXELS = 2**21  # of each channel in a block, from which its own lag is measured
BLURRING = 1.5  # px between the channels' lags, from which their sum is too blurred to measure
OVERLAP = 16  # frames of the block before, against which a block's directions are told
EVEN_ODDS = 20  # standard deviations of agreement that give a confidence of 0.5
STAGE = "Measuring the lag"


@dataclass
class Measuring:
    recording: Recording
    raster: Raster
    settings: LineSettings
    network: Network | None
    device: torch.device
    progress: Progress | None
    frames: Frames = field(init=False)
    striped: np.ndarray = field(init=False)  # the frames whose directions differ in brightness
    _earlier: Glances | None = None

    def run(self) -> None:
        recording = self.recording
        self.frames = Frames.empty(recording, self.settings.motion == "elastic")
        self.frames.counts[:] = counted_channels(recording, self.settings)
        self.striped = np.zeros(recording.count, bool)
        blocks = -(-recording.count // min(POOL_FRAMES, recording.batch_size(POOL_PIXELS)))
        list(in_batches(self._block, recording.count, -(-recording.count // blocks)))

    def _block(self, block: slice) -> None:
        part, count, settings = self.frames.take(block), block.stop - block.start, self.settings
        size = self.recording.batch_size(4 * batch_pixels(self.device))  # many small steps, so overhead counts
        batches = [slice(start, min(start + size, count)) for start in range(0, count, size)]

        def report(share: float = 0.5) -> None:
            if self.progress:
                self.progress(int(block.start + share * count), self.recording.count, STAGE)

        def merged_lines(channels: slice) -> Tensor:
            return torch.cat([merged(self._tensor(pictures[batch, channels])) for batch in batches])

        report(0)
        pictures = self.recording.pictures(block)
        part.checksum[:] = checksums(pictures)
        lines = merged_lines(slice(None))
        found = self._measure(lines, part, report)
        glances = Glances.of(lines, part.backward, part.curve, part.measured)
        ways = self._ways(glances, block)
        if self._is_free and pictures.shape[1] > 1:
            signs = np.where(ways[0] & (not self.raster.mirrored), -1, 1)
            delays, clearest = self._delays(pictures, found, part, signs)
            if np.ptp(delays) > BLURRING:
                found = self._measure(merged_lines(slice(clearest, clearest + 1)), part, report)
                delays = self._delays(pictures, found, part, signs)[0]
            part.delays[:] = (signs * part.measured)[:, None] * delays
        _turn(part, ways, self.raster.mirrored)
        if self.raster.keeps_forward:
            part.offsets[:] = _against_forward_lines(part.offsets, part.backward)
        for batch in batches:
            report((3 + batch.stop / count) / 4)
            measure_look(part.take(batch), pictures[batch], self.raster, settings, self.network, self.device)
        self.striped[block], self._earlier = glances.stripes != 0, glances.last(OVERLAP)

    @property
    def _is_free(self) -> bool:
        """Whether the geometry is ours to find: it is neither given, nor the paper's network's business."""
        return self.settings.lag is None and self.settings.method != "paper"

    def _tensor(self, pictures: np.ndarray) -> Tensor:
        return to_tensor(pictures, self.device, self.raster.mirrored)

    def _measure(self, lines: Tensor, part: Frames, check_cancelled: Callable[[], object]) -> Geometry:
        """Fill in each frame's lag against its own first line, with half of it for each direction."""
        found = measure(lines, check_cancelled) if self.settings.lag is None else rate(lines, self.settings.lag)
        part.backward[:] = odd_lines(lines.shape[1])
        _note(part, found, line_offsets(lines, found))
        if self._is_free:
            is_suspect = changes_sign(found) | np.isin(part.verdict, [Verdict.UNMATCHED, Verdict.PARTIAL])
            for index in np.flatnonzero(is_suspect | self.raster.mirrored):
                check_cancelled()
                frame = slice(index, index + 1)
                self._mend_breaks(lines[frame], found.take(frame), part.take(frame))
        return found

    def _mend_breaks(self, lines: Tensor, found: Geometry, frame: Frames) -> None:
        """Measure one frame again across any lost or doubled lines, and keep that if it explains the frame better."""
        mirrored = self.raster.mirrored
        stored = _flipped(lines, frame.backward[0] & mirrored)
        if not (breaks := likely_breaks(stored, mirrored)[0]).any():
            return
        backward = directions_after(breaks)
        there, back = alternating(backward)
        arranged = _flipped(stored, backward & mirrored)
        again = measure(arranged[:, there])
        is_simpler = mirrored or found.verdict != Verdict.SOUND or largest_jump(again) < largest_jump(found) / 2
        if again.verdict == Verdict.SOUND and is_simpler:
            _note(frame, again, line_offsets(arranged[:, there], again)[:, back])
            frame.backward[0], lines[:] = backward, arranged

    def _ways(self, glances: Glances, block: slice) -> np.ndarray:
        """Return (2, frame): which of a block's frames start backward, and in which the slow axis runs back."""
        earlier, settings = self._earlier, self.settings
        ways = other_ways(glances.after(earlier) if earlier else glances, self.raster.mirrored, self.raster.length)
        if earlier:
            overlap = len(earlier.curve)
            known = self.frames.take(slice(block.start - overlap, block.start))
            disagree = ways[:, :overlap] != np.stack([known.backward[:, 0], known.reversed])
            ways = ways[:, overlap:] ^ (disagree.mean(1, keepdims=True) > 0.5)
        ways[0] &= self._is_free
        if settings.slow_axis != "auto" or settings.method == "paper":
            ways[1] = (np.arange(block.start, block.stop) % 2 == 1) & (settings.slow_axis == "two-way")
        return ways

    def _delays(self, pictures: np.ndarray, found: Geometry, part: Frames, signs: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the lag that each channel has besides the one found, and the clearest channel."""
        usable = np.flatnonzero((found.score > CHANCE).cpu().numpy() & ~part.breaks.any(1))
        if not len(usable):
            return np.zeros(pictures.shape[1]), 0
        chosen = np.array(spread_sample(usable.tolist(), max(1, DELAY_PIXELS // pictures[0, 0].size)))
        sample, pixels = found.take(torch.tensor(chosen, device=self.device)), self._tensor(pictures[chosen])
        return channel_delays(
            pixels, sample.lag, pixels.new_tensor(signs[chosen]), sample.slant, int(sample.size.max())
        )


def _note(part: Frames, found: Geometry, offsets: np.ndarray) -> None:
    odds = (found.score.relu() / EVEN_ODDS).square() * found.sound
    part.curve[:], part.offsets[:] = found.applied.curve.cpu().numpy(), offsets
    part.confidence[:], part.verdict[:] = (odds / (1 + odds)).cpu().numpy(), found.verdict.cpu().numpy()


def _flipped(lines: Tensor, which: np.ndarray) -> Tensor:
    return lines.flip(-1).where(torch.tensor(which, device=lines.device)[:, None], lines)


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
