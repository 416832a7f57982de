"""Using a fit on data that it was not made from: another channel of the scan, or another recording."""

from typing import Literal

import numpy as np
import torch

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.fitting.tracking import CHANCE, placed_bins, series_of
from napari_pamreg.core.lines.frames import Frames, alternates, checksums
from napari_pamreg.core.lines.lag.jumps import without_jitter
from napari_pamreg.core.lines.lag.places import Raster, odd_lines
from napari_pamreg.core.lines.lag.texture import BINS_A_SAMPLE, correlation, merged, texture_of
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.motion.register import Reference
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import patched

Choice = Literal["own", "typical", "none"]

PROBES = 4  # frames that are looked at to choose
TIE, TIE_BY_CHANCE = 0.002, 2  # correlations within this, and this many standard deviations of chance, are a tie
WORSE, WORSE_BY_CHANCE = 0.01, 4  # likewise, by which a correction must lower the correlation to count as worse
MISS, MISS_SHARE = 0.5, 0.25  # px, and of the fitted move, by which another recording's motion must differ
CPU = torch.device("cpu")


def frames_for(recording: Recording, frames: Frames, raster: Raster, same_scan: bool | None) -> tuple[Frames, Choice]:
    """Return the fit's own frames if the recording is the same scan, and else what is typical of the scanner.

    If that would make the lines agree less than they do, they get no lag at all.
    """
    same_count = recording.count == len(frames.curve)
    if same_scan and not same_count:
        raise PamregError(
            f"The fit has {len(frames.curve)} frames and the image {recording.count}, so they are not one scan."
        )
    if frames.delays.shape[1] != recording.channels:
        frames = _for_other_pixels(
            frames._replace(delays=np.zeros((len(frames.curve), recording.channels), np.float32))
        )
    if same_scan or (same_count and not frames.measured.any()):
        return frames, "own"
    may_be_own = same_count and same_scan is None
    options = [frames] * may_be_own + _typical(frames, recording.count)
    scores, untouched = np.zeros(len(options)), 0.0
    probes = spread_sample(range(recording.count), PROBES)
    for index in probes:
        probe = slice(index, index + 1)
        pictures = recording.pictures(probe)
        if may_be_own and checksums(pictures)[0] == frames.checksum[index]:
            return frames, "own"
        scores += [line_agreement(pictures, option.take(probe), raster) / len(probes) for option in options]
        untouched += line_agreement(pictures, _blank(frames, 1), raster._replace(mirrored=False)) / len(probes)
    pixels = recording.lines * recording.length * len(probes)
    if is_worse(scores.max(), untouched, pixels):
        nothing = _blank(frames, recording.count)
        nothing.verdict[:] = Verdict.UNSUITED
        return nothing, "none"
    scores[0] += TIE + TIE_BY_CHANCE / pixels**0.5  # a tie goes to the first
    if may_be_own and frames.rigid.any() and _moved_otherwise(recording, frames, raster):
        scores[0] = -np.inf
    best = options[int(scores.argmax())]
    return _for_other_pixels(best), "own" if best is frames else "typical"


def line_agreement(pictures: np.ndarray, frames: Frames, raster: Raster) -> float:
    """Return the correlation of one frame's lines with their neighbours, once they are in place."""
    places = frames.places(raster, CPU, pictures.shape[1])
    texture = texture_of(merged(along(patched(places.arranged(to_tensor(pictures, CPU)))[0], places.sources)), 1)
    return float(correlation(texture.backward, texture.reference))


def is_worse(after: float, before: float, pixels: int) -> bool:
    return after < before - WORSE - WORSE_BY_CHANCE * (2 * BINS_A_SAMPLE / pixels) ** 0.5


def _moved_otherwise(recording: Recording, frames: Frames, raster: Raster) -> bool:
    """Whether the two frames that the fit holds furthest apart are clearly not that far apart here."""
    try:
        series = series_of(recording)[0]
    except PamregError:  # without a time series, nothing speaks against the fit's motion
        return False
    shifts = frames.rigid[series, :2]
    axis = np.ptp(shifts, 0).argmax()
    ends = shifts[:, axis].argmin(), shifts[:, axis].argmax()
    first, second = (
        placed_bins(recording.pictures(slice(k, k + 1)), frames.take(slice(k, k + 1)), raster, CPU)
        for k in series[list(ends)]
    )
    motion, score = Reference(first[0], (recording.lines, recording.length)).register(second, elastic=False)
    expected = shifts[ends[1]] - shifts[ends[0]]
    miss = np.hypot(*(motion.rigid[0, :2].numpy() - expected))
    return bool(score > CHANCE and miss > MISS + MISS_SHARE * np.hypot(*expected))


def _typical(frames: Frames, count: int) -> list[Frames]:
    """The median geometry, without motion. A scanner that alternates may start a recording either way."""
    if not frames.measured.any():
        raise PamregError("This fit found the lag of no frame, so it cannot correct other data.")
    period = 2 if alternates(frames) else 1
    typical, broken = _blank(frames, period), frames.breaks.any(1)
    for phase in range(period):
        in_phase = frames.measured & (np.arange(len(frames.curve)) % period == phase)
        first = (in_phase if in_phase.any() else frames.measured).argmax()
        alike = in_phase & (frames.backward[:, 0] == frames.backward[first, 0])
        alike[first] = True
        typical.curve[phase], typical.delays[phase] = (np.median(a[alike], 0) for a in (frames.curve, frames.delays))
        if (whole := alike & ~broken).any():
            typical.offsets[phase] = without_jitter(np.median(frames.offsets[whole], 0)[None])[0]
        typical.backward[phase] ^= frames.backward[first, 0]
        typical.reversed[phase] = frames.reversed[first]
    if not frames.trusted.any():
        typical.verdict[:] = Verdict.SEAMLESS
    return [typical.take((np.arange(count) + start) % period) for start in range(period)]


def _for_other_pixels(frames: Frames) -> Frames:
    """Forget what belongs to the fitted pixels. The channels are those of the delays."""
    planes = frames.delays.shape
    return frames._replace(
        response=np.zeros((*planes, frames.response.shape[-1]), np.float32),
        evening=np.zeros(planes, np.float32),
        counts=np.zeros(planes, bool),
        checksum=np.zeros_like(frames.checksum),
    )


def _blank(like: Frames, count: int) -> Frames:
    blank = Frames(*(np.zeros((count, *array.shape[1:]), array.dtype) for array in like))
    blank.backward[:] = odd_lines(blank.backward.shape[1])
    return blank
