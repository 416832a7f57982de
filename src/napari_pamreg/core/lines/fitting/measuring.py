"""Measuring all the frames of a recording whose lines' direction is given, a block of consecutive frames at a time."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.lines.batches import cuts
from napari_pamreg.core.lines.fitting.appearance import counted_channels
from napari_pamreg.core.lines.fitting.directions import Glances, other_ways
from napari_pamreg.core.lines.fitting.lags import InFull, Lags, Leads
from napari_pamreg.core.lines.fitting.looks import Looking
from napari_pamreg.core.lines.frames import Frames, checksums
from napari_pamreg.core.lines.lag.channels import channel_delays
from napari_pamreg.core.lines.lag.following import Lead
from napari_pamreg.core.lines.lag.measure import Geometry, measure
from napari_pamreg.core.lines.lag.places import Raster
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
FRESH_LEADS = 32  # frames from which a block has leads of its own, although the block before left some
STAGE = "Measuring the lag"


class Past(NamedTuple):
    """What a block needs of the frames before it: how many there were, and how the last few looked and were scanned."""

    frames: int = 0
    glances: Glances | None = None
    ways: np.ndarray = np.zeros((2, 0), bool)
    looks: Sequence[Look] = ()
    leads: Sequence[tuple[int, Lead]] = ()  # by their turn in the next block

    def after(self, glances: Glances, ways: np.ndarray, looks: Sequence[Look], leads: Leads) -> "Past":
        joined = glances.after(self.glances) if self.glances else glances
        latest = np.hstack([self.ways, ways])[:, -OVERLAP:]
        turned = [((turn - ways.shape[1]) % 2, lead) for turn, lead in leads.items()]
        return Past(self.frames + ways.shape[1], joined.last(OVERLAP), latest, looks[-OVERLAP:], turned)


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
        count = -(-recording.count // min(POOL_FRAMES, recording.batch_size(POOL_PIXELS)))
        blocks = cuts(recording.count, -(-recording.count // count))
        with closing(self._read(blocks)) as read:
            for block, pictures in zip(blocks, read, strict=True):
                self._block(block, pictures)

    def _block(self, block: slice, pictures: np.ndarray) -> None:
        part, settings, report = self.frames.take(block), self.settings, partial(self._report, block)
        part.checksum[:] = checksums(pictures)
        # Channels are compared on frames of their own block that were measured in full.
        has_channels, first = pictures.shape[1] > 1, self._first(pictures)
        leads = {} if has_channels else dict(self.past.leads)
        lags = Lags(part, pictures, None, self.raster.mirrored, settings, self.device, self.measure_lag, report, leads)
        means, thumbnails = lags.run(first)
        glances = Glances.of(means, thumbnails, part, self.past.glances)
        ways = self._ways(glances)
        if settings.finds_lag and has_channels and lags.in_full:
            signs = np.where(ways[0] & (not self.raster.mirrored), -1, 1)
            if (delays := signs[:, None] * self._delays(pictures, lags.in_full, part, signs)).any():
                replace(lags, delays=delays, leads={}, in_full=None).run(2 if leads else 0)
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
        self.past = self.past.after(glances, ways, looks, leads)

    def _first(self, pictures: np.ndarray) -> int:
        """Return how many frames of a block to measure before the rest, which may then follow them."""
        if pictures.shape[1] > 1:
            return max(2, DELAY_PIXELS // pictures[0, 0].size // 2 * 2)
        if self.past.leads:
            return 2 * (len(pictures) >= FRESH_LEADS)
        return 0 if self.past.frames else 2

    def _read(self, blocks: list[slice]) -> Generator[np.ndarray]:
        """Yield each block's pictures. A file's next block is read while this one is measured."""
        recording = self.recording
        if isinstance(recording.data, np.ndarray):
            yield from map(recording.pictures, blocks)
            return
        reader, size = ThreadPoolExecutor(1), recording.batch_size(READ_PIXELS)

        def begun(block: slice) -> list[Future[np.ndarray]]:
            starts = range(block.start, block.stop, size)
            return [reader.submit(recording.pictures, slice(k, min(k + size, block.stop))) for k in starts]

        try:
            coming = begun(blocks[0])
            for block, following in zip(blocks, [*blocks[1:], slice(0, 0)], strict=True):
                for index, part in enumerate(coming):
                    self._report(block, index / len(coming) / 4)
                    part.result()
                pictures, coming = np.concatenate([part.result() for part in coming]), begun(following)
                yield pictures
        finally:
            reader.shutdown(cancel_futures=True)

    def _report(self, block: slice, share: float = 0.5) -> None:
        if self.progress:
            self.progress(int(block.start + share * (block.stop - block.start)), self.recording.count, STAGE)

    def _ways(self, glances: Glances) -> np.ndarray:
        """Return (2, frame): which of a block's frames start backward, and in which the slow axis runs back."""
        (count, earlier, known, *_), settings = self.past, self.settings
        ways = other_ways(glances.after(earlier) if earlier else glances, self.raster.mirrored, self.raster.length)
        if earlier:
            overlap = len(earlier.curve)
            disagree = ways[:, :overlap] != known
            ways = ways[:, overlap:] ^ (disagree.mean(1, keepdims=True) > 0.5)
        ways[0] &= settings.finds_lag
        if settings.slow_axis != "auto" or settings.method == "paper":
            ways[1] = ((count + np.arange(ways.shape[1])) % 2 == 1) & (settings.slow_axis == "two-way")
        return ways

    def _delays(self, pictures: np.ndarray, in_full: InFull, part: Frames, signs: np.ndarray) -> np.ndarray:
        """Return the lag that each channel has besides the common one, from a sample of the frames."""
        usable = np.flatnonzero(((part.verdict != Verdict.BLANK) & ~part.breaks.any(1))[in_full.frames])
        if not len(usable):
            return np.zeros(pictures.shape[1])
        chosen = spread_sample(usable.tolist(), max(1, DELAY_PIXELS // pictures[0, 0].size))
        frames, found = in_full.frames[chosen], in_full.found.take(torch.tensor(chosen, device=self.device))
        pixels = to_tensor(pictures[frames], self.device, self.raster.mirrored)
        return channel_delays(pixels, found, pixels.new_tensor(signs[frames]))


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
