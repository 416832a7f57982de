"""Using a fit on data that it was not made from: another channel of the scan, or another recording."""

import numpy as np
import torch
from scipy import ndimage

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.frames import Frames, alternates, checksums
from napari_pamreg.core.lines.lag.matching import agreement
from napari_pamreg.core.lines.lag.texture import merged, texture_of
from napari_pamreg.core.lines.motion.register import register
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.tracking import CHANCE, series_of

PROBES = 4  # frames that are looked at to choose


def frames_for(
    recording: Recording, frames: Frames, mirrored: bool, same_scan: bool | None, device: torch.device
) -> Frames:
    """Return the fit's own frames if the recording is the same scan, and else what is typical of the scanner."""
    same_count = recording.count == len(frames.curve)
    if same_scan and not same_count:
        raise PamregError(
            f"The fit has {len(frames.curve)} frames and the image {recording.count}, so they are not one scan."
        )
    if same_scan:
        return frames
    options = [frames] if same_count and same_scan is None else []
    if options and not frames.measured.any():
        return frames
    options += _typical(frames, recording.count)
    if len(options) == 1:
        return options[0]
    scores, probes = np.zeros(len(options)), np.unique(np.linspace(0, recording.count - 1, PROBES).astype(int))
    for index in probes:
        probe = slice(index, index + 1)
        pictures = recording.pictures(probe)
        if options[0] is frames and checksums(pictures)[0] == frames.checksum[index]:
            return frames
        texture = texture_of(merged(to_tensor(pictures, device, mirrored)), 1)
        scores += [
            float(agreement(texture, o.take(probe).lag(device), recording.length)) / len(probes) for o in options
        ]
    scores[0] += 0.002 + 2 / (recording.lines * recording.length * PROBES) ** 0.5  # a tie goes to the first
    if options[0] is frames and frames.rigid.any() and _moved_otherwise(recording, frames, device):
        scores[0] = -np.inf
    return options[int(scores.argmax())]


def _moved_otherwise(recording: Recording, frames: Frames, device: torch.device) -> bool:
    """Whether the two frames that the fit holds furthest apart are clearly not that far apart here."""
    try:
        series = series_of(recording)[0]
    except PamregError:  # without a time series, nothing speaks against the fit's motion
        return False
    shifts = frames.rigid[series, :2]
    axis = np.ptp(shifts, 0).argmax()
    ends = shifts[:, axis].argmin(), shifts[:, axis].argmax()
    first, second = (
        merged(to_tensor(recording.pictures(slice(k, k + 1)), device))[:, 0::2].repeat_interleave(2, 1)
        for k in series[list(ends)]
    )
    motion, score = register(second, first[0], elastic=False)
    expected = shifts[ends[1]] - shifts[ends[0]]
    miss = np.hypot(*(motion.rigid[0, :2].cpu().numpy() - expected))
    return bool(score > CHANCE and miss > 0.5 + np.hypot(*expected) / 4)


def smoothed(offsets: np.ndarray) -> np.ndarray:
    """Keep the drift and the jumps of (frame, line) offsets, and drop their jitter."""
    return ndimage.median_filter(offsets, (1, 15), mode="mirror")


def _typical(frames: Frames, count: int) -> list[Frames]:
    """The median geometry, without motion. A scanner that alternates may start a recording either way."""
    if not frames.measured.any():
        raise PamregError("This fit found the lag of no frame, so it cannot correct other data.")
    period = 2 if alternates(frames) else 1
    phases = [frames.take(frames.measured & (np.arange(len(frames.curve)) % period == k)) for k in range(period)]
    blank = Frames(*(np.zeros_like(array[:period]) for array in frames))
    typical = blank._replace(
        curve=np.stack([np.median(phase.curve, 0) for phase in phases]),
        offsets=smoothed(np.stack([np.median(phase.offsets, 0) for phase in phases])),
    )
    return [typical.take((np.arange(count) + start) % period) for start in range(period)]
