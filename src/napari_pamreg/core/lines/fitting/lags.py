"""Finding the lag of a block's frames: in full for a few, and by following those for the rest, where that is sure."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.lines.batches import batchwise, on_host, shaped_like
from napari_pamreg.core.lines.fitting.directions import glance_at
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.breaks import (
    directions_after,
    find_breaks,
    find_mirrored_breaks,
    flipped,
    sign_changes,
)
from napari_pamreg.core.lines.lag.channels import in_step
from napari_pamreg.core.lines.lag.following import SMALLEST, Lead, followed, kinks_from
from napari_pamreg.core.lines.lag.jitter import line_offsets
from napari_pamreg.core.lines.lag.measure import Geometry, rate
from napari_pamreg.core.lines.lag.measure import measure as measure_in_full
from napari_pamreg.core.lines.lag.places import alternating, odd_lines
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.recording import to_tensor
from napari_pamreg.core.lines.settings import LineSettings

AS_WELL = 0.98  # of the agreement, which a frame must keep when it is measured across a lost line
EVEN_ODDS = 20  # standard deviations of agreement that give a confidence of 0.5
LEADING = 40  # and those that a frame needs to lead others
FOLLOWERS = 4  # frames in a block for each that is measured first, from which that pays
TRIAL = 4  # frames that are followed first. If none of them is sure, the others are not tried.

Leads = dict[int, Lead]  # for the even frames and the odd ones, since some scanners start them in opposite directions


class InFull(NamedTuple):
    frames: np.ndarray  # of the block
    found: Geometry


@dataclass
class Lags:
    """Fills in each frame's lag against its own first line, with half of it for each direction."""

    part: Frames
    pictures: np.ndarray
    delays: np.ndarray | None  # (frame, channel), to take out first
    mirrored: bool
    settings: LineSettings
    device: torch.device
    measure: Callable[[Tensor, Callable[[], object]], Geometry]
    check_cancelled: Callable[[], object]
    leads: Leads  # kept up to date
    in_full: InFull | None = None  # the frames that were measured first, or all that were measured along with them
    _glimpses: dict[int, tuple[np.ndarray, ...]] = field(default_factory=dict)

    def run(self, first: int) -> list[np.ndarray]:
        """Measure so many frames first, an even number, in search of leads. Return what `glance_at` sees in all."""
        count, self.part.backward[:] = len(self.pictures), odd_lines(self.pictures.shape[2])
        frames, is_done = np.arange(count), np.zeros(count, bool)
        leading = (count - first) // 4 * 2 + np.arange(first * (self._may_follow and count >= FOLLOWERS * first))
        if len(leading):
            self._measure(leading)
            is_done[leading] = bool(self.leads)
        for some in np.split(frames[~is_done & np.isin(frames % 2, list(self.leads))], [TRIAL]):
            if not len(some) or not (is_sure := self._follow(some)).any():
                break
            is_done[some] = is_sure
        if len(rest := frames[~is_done]):
            if (self.part.confidence[rest] < _confidence(LEADING)).any():
                # A faint frame leans on the clear ones, and even and odd frames must then keep their turn.
                rest = frames[np.isin(frames // 2, np.r_[rest, leading] // 2)]
            self._measure(rest)
        return [np.stack(each) for each in zip(*(self._glimpses[frame] for frame in range(count)), strict=True)]

    @property
    def _may_follow(self) -> bool:
        return self.settings.finds_lag and min(self.pictures.shape[2:]) >= SMALLEST

    def _lines(self, frames: np.ndarray) -> Tensor:
        is_run = frames[-1] - frames[0] == len(frames) - 1  # which need not be copied
        pictures = self.pictures[slice(frames[0], frames[-1] + 1) if is_run else frames]
        pixels = to_tensor(pictures, self.device, self.mirrored)
        return merged(pixels if self.delays is None else in_step(pixels, self.delays[frames]))

    def _batchwise(self, work: Callable[[slice], list[Tensor]], count: int) -> list[list[Tensor]]:
        return batchwise(work, shaped_like(self.pictures, self.device), count)

    def _follow(self, frames: np.ndarray) -> np.ndarray:
        """Return which of the frames are sure. The others' entries are to be replaced."""
        lead = Lead(*map(np.concatenate, zip(*(self.leads[frame % 2] for frame in frames), strict=True)))
        is_whole = np.ones(len(frames), bool)
        self.check_cancelled()

        def sums(batch: slice) -> list[Tensor]:
            lines, own = self._lines(frames[batch]), lead.take(batch)
            drift, *kinks = kinks_from(lines, own)
            if self.mirrored:  # after a lost line, all is in place but turned round
                breaks, has_seam = find_mirrored_breaks(lines, lines.new_tensor(own.curve) + drift, own.steady)
                is_whole[batch] = ~(breaks.any(1) | has_seam)
            return [*glance_at(lines), drift, *kinks]

        means, thumbnails, *kinks = on_host(self._batchwise(sums, len(frames)))
        self._glimpses |= zip(frames.tolist(), zip(means, thumbnails, strict=True), strict=True)
        found, part = followed(kinks, lead), self.part
        part.curve[frames], part.offsets[frames] = found.curve, found.offsets
        part.confidence[frames], part.verdict[frames] = _confidence(found.score), Verdict.SOUND
        return found.is_sure & is_whole

    def _measure(self, frames: np.ndarray) -> None:
        lines = torch.empty(len(frames), *self.pictures.shape[2:], device=self.device)
        self._batchwise(lambda batch: [lines[batch].copy_(self._lines(frames[batch]))], len(frames))
        part, given = self.part.take(frames), self.settings.lag
        found = self.measure(lines, self.check_cancelled) if given is None else rate(lines, given)
        part.backward[:] = odd_lines(lines.shape[1])
        _note(part, found, line_offsets(lines, found))
        if self.settings.finds_lag:
            self._mend_breaks(lines, found, part)
        if self._may_follow:
            self._choose_leads(frames, found, part)
        for ours, theirs in zip(self.part, part, strict=True):
            ours[frames] = theirs
        self._glimpses |= zip(frames.tolist(), zip(*on_host([glance_at(lines)]), strict=True), strict=True)
        if not self.in_full or np.isin(self.in_full.frames, frames).all():
            self.in_full = InFull(frames, found)

    def _choose_leads(self, frames: np.ndarray, found: Geometry, part: Frames) -> None:
        """The last clear frame of each turn leads from now on."""
        is_clear = ((found.score > LEADING) & (found.slant == 0)).cpu().numpy()
        is_clear &= (part.verdict == Verdict.SOUND) & ~part.breaks.any(1)
        for turn in np.unique(frames % 2).tolist():
            self.leads.pop(turn, None)
            if len(last := np.flatnonzero(is_clear & (frames % 2 == turn))[-1:]):
                lead = Lead.of(part.curve[last], part.offsets[last], self.pictures.shape[3])
                self.leads |= {turn: lead} if lead.can_lead else {}

    def _mend_breaks(self, lines: Tensor, found: Geometry, part: Frames) -> None:
        changes = sign_changes(found)
        suspects = changes.any(1) | part.among([Verdict.UNMATCHED, Verdict.PARTIAL])
        if self.mirrored:
            breaks, has_seam = find_mirrored_breaks(lines, found.applied.curve, part.offsets)
            suspects |= part.measured
        else:
            breaks, has_seam = find_breaks(lines, found, changes, suspects), np.zeros_like(suspects)
        for index in np.flatnonzero(suspects & breaks.any(1)):
            self.check_cancelled()
            here = slice(index, index + 1)
            is_mended = self._mend(lines[here], directions_after(breaks[index]), found.take(here), part.take(here))
            has_seam[index] |= self.mirrored and not is_mended
        part.verdict[suspects & has_seam] = Verdict.PARTIAL

    def _mend(self, lines: Tensor, backward: np.ndarray, found: Geometry, frame: Frames) -> bool:
        """Measure one frame again with these directions, and keep that unless it explains the frame less well."""
        arranged = flipped(lines, (backward != frame.backward[0]) & self.mirrored)
        there, back = alternating(backward)
        again = measure_in_full(arranged[:, there])
        if not again.sound or again.score < AS_WELL * found.score or sign_changes(again).any():
            return False
        _note(frame, again, line_offsets(arranged[:, there], again)[:, back])
        frame.backward[0], lines[:] = backward, arranged
        return True


def _note(part: Frames, found: Geometry, offsets: np.ndarray) -> None:
    part.curve[:], part.offsets[:] = found.applied.curve.cpu().numpy(), offsets
    part.confidence[:] = _confidence((found.score * found.sound).cpu().numpy())
    part.verdict[:] = found.verdict.cpu().numpy()


def _confidence(score: np.ndarray | float) -> np.ndarray:
    odds = (np.maximum(score, 0) / EVEN_ODDS) ** 2
    return np.asarray(odds / (1 + odds))
