"""Following the motion through each time series of a recording, once its lines are in place."""

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.device import in_batches
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.apply.render import Correction
from napari_pamreg.core.lines.frames import Fault, Frames, nearest
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.motion.register import register, template_of
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.scanlines import batch_pixels, interleave, patched
from napari_pamreg.core.progress import Progress

TEMPLATE_FRAMES = 15
CHANCE = 7.0  # standard deviations of agreement that the best shift between unrelated frames stays below


def series_of(recording: Recording) -> list[np.ndarray]:
    """Return the frames of each time series. Each depth of a z stack is a series of its own."""
    letters = [recording.axes[axis] for axis in recording.frame_axes]
    times = [k for k, letter in enumerate(letters) if letter == "T"] or [k for k, c in enumerate(letters) if c != "Z"]
    if not times or recording.frame_shape[times[0]] < 2:
        raise PamregError(
            f"Motion correction needs a time series, but the axes are {recording.axes} "
            f"and the shape {tuple(recording.data.shape)}. Name time T in axes."
        )
    indices = np.moveaxis(np.arange(recording.count).reshape(recording.frame_shape), times[0], -1)
    return list(indices.reshape(-1, indices.shape[-1]))


def track(
    recording: Recording,
    mirrored: bool,
    indices: np.ndarray,
    frames: Frames,
    device: torch.device,
    progress: Progress | None,
) -> None:
    """Fill in the motion of one series."""
    elastic = frames.field[0].size > 2

    def corrected(wanted: np.ndarray) -> Tensor:
        raw = to_tensor(np.concatenate([recording.pictures(slice(k, k + 1)) for k in wanted]), device, mirrored)
        raw, part = patched(raw)[0], frames.take(wanted)
        correction = Correction(
            part.lag(device).sources(recording.length)[:, None], torch.tensor(part.response, device=device)
        )
        return merged(interleave(raw[:, :, 0::2], correction.backward(raw)))

    def follow(batch: slice) -> np.ndarray:
        motion, score = register(corrected(indices[batch]), template, elastic)
        frames.rigid[indices[batch]], frames.field[indices[batch]] = (values.cpu().numpy() for values in motion)
        return score.cpu().numpy()

    def check_cancelled() -> None:
        if progress:
            progress(0, len(indices), "Following the motion")

    sound = indices[frames.measured[indices]]
    if not len(sound):
        return
    chosen = sound[np.unique(np.linspace(0, len(sound) - 1, TEMPLATE_FRAMES).astype(int))]
    template = template_of(
        torch.cat([corrected(chosen[k : k + 1]) for k in range(len(chosen))]), elastic, check_cancelled
    )
    size = recording.batch_size(batch_pixels(device))
    scores = np.concatenate([*in_batches(follow, len(indices), size, progress, "Following the motion")])
    matched = scores > max(CHANCE, 0.35 * np.median(scores))  # a few bright vessels can beat chance by luck
    donors = indices[nearest(matched)]
    frames.rigid[indices], frames.field[indices] = (
        values[donors] * matched.any() for values in (frames.rigid, frames.field)
    )
    frames.fault[indices[~matched & frames.measured[indices]]] = Fault.ADRIFT
