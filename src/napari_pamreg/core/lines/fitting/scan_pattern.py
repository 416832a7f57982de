"""Finding how a recording was scanned. Leaving it as it is competes with every direction and mirroring."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.fitting.measuring import Measuring
from napari_pamreg.core.lines.fitting.reuse import is_worse, line_agreement
from napari_pamreg.core.lines.frames import Frames, alternates, nearest
from napari_pamreg.core.lines.lag.jumps import without_jitter
from napari_pamreg.core.lines.lag.orientation import guesses
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.network.weights import Network
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress

ONE_WAY_STRIPES = 4  # times the stripes across them, from which stripes along the lines show a two-way scan
NO_DIRECTION = "Nothing in the image shows whether its lines are rows or columns. Say which with the lines option."


class MeasuredScan(NamedTuple):
    recording: Recording  # with its lines' direction set
    lines: Literal["columns", "rows"] | None
    raster: Raster
    frames: Frames


def measure_scan(
    recording: Recording,
    settings: LineSettings,
    network: Network | None,
    device: torch.device,
    progress: Progress | None,
) -> MeasuredScan:
    """Measure the recording in the likeliest ways, until one shows a two-way scan."""
    tried: list[Measuring] = []
    has_signs, is_given = False, settings.lines != "auto"
    table = settings.positions if isinstance(settings.positions, tuple) else ()
    for guess in guesses(recording, settings.lines, settings.mirrored, device):
        has_signs |= guess.has_signs
        turned = replace(recording, rows=guess.rows)
        if abs(settings.lag or 0) >= turned.length:
            raise PamregError(f"lag={settings.lag} is longer than the lines, which have {turned.length} samples.")
        if settings.lag and not has_signs:
            raise PamregError(NO_DIRECTION)
        if not is_given and len(table) == turned.lines != turned.length:
            continue  # the encoder's table fits the other direction only
        way = Measuring(turned, Raster.of(settings, turned.length, guess.mirrored), settings, network, device, progress)
        way.run()
        if guess.mirrored and not way.frames.measured.any() and settings.mirrored == "auto":
            continue
        if is_given or _shows_a_scan(way):
            return _found(way)
        tried.append(way)
    if len(tried) == 1:
        return _found(tried[0])
    for way, other in zip(tried, tried[::-1], strict=True):
        # Stripes alone tell the direction, unless there are some both ways, as in a colour camera's mosaic.
        is_striped = way.is_striped & (np.abs(way.stripes) > ONE_WAY_STRIPES * np.abs(other.stripes))
        if 2 * (is_striped & way.frames.measured).sum() >= recording.count:
            return _found(way)
    if settings.sweep or settings.positions or settings.mirrored == "yes" or settings.slow_axis == "two-way":
        raise PamregError(NO_DIRECTION)
    return _without_direction(tried, has_signs)


def _shows_a_scan(way: Measuring) -> bool:
    frames = way.frames
    runs_back = frames.reversed.any() and way.settings.slow_axis == "auto"
    return bool(frames.displaced.any() or runs_back or (way.raster.mirrored and frames.measured.any()))


def _found(way: Measuring) -> MeasuredScan:
    lend(way.recording, way.raster, way.frames)
    return MeasuredScan(way.recording, "rows" if way.recording.rows else "columns", way.raster, way.frames)


def _without_direction(tried: list[Measuring], has_comb: bool) -> MeasuredScan:
    """Change nothing. A frame is cleared only if it needs nothing as rows, and nothing as columns."""
    columns = next(way for way in tried if not way.recording.rows)
    verdicts = np.stack([way.frames.verdict for way in tried])
    frames = Frames.empty(columns.recording, columns.settings.motion == "elastic")
    findings = {
        Verdict.SEAMLESS: (verdicts == Verdict.SOUND).all(0),
        Verdict.BLANK: (verdicts == Verdict.BLANK).all(0),
        Verdict.UNMATCHED: (verdicts[0] == Verdict.UNMATCHED) & has_comb,
        Verdict.AMBIGUOUS: (verdicts == Verdict.AMBIGUOUS).any(0),
        Verdict.PARTIAL: (verdicts == Verdict.PARTIAL).any(0),
    }
    frames.verdict[:] = np.select(list(findings.values()), list(findings), Verdict.FAINT)
    frames.confidence[:] = np.min([way.frames.confidence for way in tried], 0)
    frames.counts[:], frames.checksum[:] = columns.frames.counts, columns.frames.checksum
    return MeasuredScan(columns.recording, None, columns.raster, frames)


def lend(recording: Recording, raster: Raster, frames: Frames) -> None:
    """Give each frame without a lag that of the nearest one that was scanned the same way, unless it does harm."""
    lenders, period = frames.measured & ~frames.breaks.any(1), 2 if alternates(frames) else 1
    for alike in (frames.backward[:, 0], ~frames.backward[:, 0]):
        borrowers = alike & ~frames.measured
        donors = nearest(lenders & alike, period)[borrowers]
        frames.curve[borrowers], frames.delays[borrowers] = frames.curve[donors], frames.delays[donors]
        frames.offsets[borrowers] = without_jitter(frames.offsets[donors])
    for index in np.flatnonzero(frames.displaced & ~frames.measured & (frames.verdict != Verdict.BLANK)):
        frame, pictures = frames.take(slice(index, index + 1)), recording.pictures(slice(index, index + 1))
        without = frame._replace(curve=0 * frame.curve, offsets=0 * frame.offsets, delays=0 * frame.delays)
        after, before = (line_agreement(pictures, each, raster) for each in (frame, without))
        if is_worse(after, before, recording.lines * recording.length):
            frame.curve[:] = frame.offsets[:] = frame.delays[:] = 0
