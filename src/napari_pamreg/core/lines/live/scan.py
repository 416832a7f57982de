"""Finding how each new frame was scanned."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch

from napari_pamreg.core.lines.fitting.appearance import PROBES, counted_channels
from napari_pamreg.core.lines.fitting.measuring import Measuring, Past
from napari_pamreg.core.lines.fitting.scan_pattern import MeasuredScan, lend, measure_scan
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.live.pool import Pool
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress

KEPT_FRAMES, KEPT_PIXELS = 64, 2**24  # the most that is kept while the lines' direction is unknown
LOST = 8  # frames in a row that match at no lag, after which the direction is sought again


@dataclass
class _KnownScan:
    """What is remembered of a scan whose direction is known."""

    rows: bool
    raster: Raster
    past: Past
    pool: Pool = field(default_factory=Pool)
    lenders: dict[int, Frames] = field(default_factory=dict)  # the latest even and odd frame with a lag of its own
    probes: list[np.ndarray] = field(default_factory=list)  # the first of those, which decide on photon counts
    counts: str = "auto"
    unmatched: int = 0

    def measured(
        self, frame: Recording, settings: LineSettings, network: Network | None, device: torch.device
    ) -> MeasuredScan:
        frame, turn = replace(frame, rows=self.rows), self.past.frames % 2
        lines: Literal["rows", "columns"] = "rows" if self.rows else "columns"
        decided = settings.but(lines=lines, counts=self.counts if settings.counts == "auto" else settings.counts)
        way = Measuring(frame, self.raster, decided, network, device, None, self.past, self.pool.measure)
        way.run()
        self.pool.advance()
        self.past, frames = way.past, way.frames
        self.unmatched = self.unmatched + 1 if frames.verdict[0] == Verdict.UNMATCHED else 0
        if not frames.measured[0]:
            frames = self._borrowing(frame, frames, turn)
        elif not frames.breaks.any():
            self.lenders[turn] = frames._replace(rigid=0 * frames.rigid, verdict=frames.verdict.copy())
            self._probe(frame, settings)
        return MeasuredScan(frame, lines, self.raster, frames)

    def _borrowing(self, frame: Recording, frames: Frames, turn: int) -> Frames:
        earlier = [self.lenders[each] for each in (turn, 1 - turn) if each in self.lenders]
        joined = Frames(*map(np.concatenate, zip(*earlier, frames, strict=True)))
        lend(_series([frame.data] * len(joined.curve), frame), self.raster, joined)
        return joined.take(slice(-1, None))

    def _probe(self, frame: Recording, settings: LineSettings) -> None:
        """Decide once, as a run does, so that a frame near the limit is treated as the rest are."""
        if len(self.probes) < PROBES:
            self.probes.append(np.array(frame.data))
            counted = counted_channels(_series(self.probes, frame), settings)
            self.counts = "yes" if counted.all() else "auto" if counted.any() else "no"


class RunningScan:
    """Stands in for `measure_scan`, a frame at a time.

    Until the direction of the lines is known, each frame is measured by itself. If that leaves it in doubt, then now
    and again all the recent frames are measured together.
    """

    def __init__(self) -> None:
        self._known: _KnownScan | None = None
        self._recent: deque[np.ndarray] = deque()
        self._count = 0
        self._latest: Recording | None = None

    def __call__(
        self,
        frame: Recording,
        settings: LineSettings,
        network: Network | None,
        device: torch.device,
        progress: Progress | None,
    ) -> MeasuredScan:
        if self._known and self._known.unmatched >= LOST:
            self._known = None
        if frame is not self._latest:  # a volume may be asked about twice
            self._count, self._latest = self._count + 1, frame
            if not self._known:
                self._recent.append(np.array(frame.data))  # a rig may write the next frame over this one
                if len(self._recent) > min(KEPT_FRAMES, frame.batch_size(KEPT_PIXELS)):
                    self._recent.popleft()
        if not self._known:
            found = alone = measure_scan(frame, settings, network, device, progress)
            is_due = self._count.bit_count() == 1 or self._count % (KEPT_FRAMES // 2) == 0
            if is_due and len(self._recent) > 1 and not alone.frames.measured[0]:
                found = measure_scan(_series(self._recent, frame), settings, network, device, progress)
            if not (found.lines and found.frames.measured.any()):
                return alone
            self._known = self._caught_up(found, frame, settings, network, device)
        return self._known.measured(frame, settings, network, device)

    def _caught_up(
        self,
        found: MeasuredScan,
        frame: Recording,
        settings: LineSettings,
        network: Network | None,
        device: torch.device,
    ) -> _KnownScan:
        """Go through the frames before this one again, so that they count as evidence."""
        known = _KnownScan(found.recording.rows, found.raster, Past(self._count - len(self._recent)))
        for earlier in list(self._recent)[:-1]:
            known.measured(replace(frame, data=earlier), settings, network, device)
        self._recent.clear()
        return known


def _series(frames: Sequence[Any], like: Recording) -> Recording:
    return replace(like, data=np.stack(frames), axes="T" + like.axes)
