"""Following the motion through each time series of a recording, once its lines are in place."""

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.device import in_batches
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.frames import Frames, nearest
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.motion.register import register, template_of
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanlines import batch_pixels, patched
from napari_pamreg.core.progress import Progress

TEMPLATE_FRAMES = 15
CHANCE = 7.0  # standard deviations of agreement that the best shift between unrelated frames stays below
USUAL_SHARE = 0.35  # of the median agreement, which a frame must also reach: a few bright vessels can beat chance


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


def placed_lines(pictures: np.ndarray, frames: Frames, raster: Raster, device: torch.device) -> Tensor:
    """Return stored pictures as merged (frame, line, sample) frames, with every sample in its place."""
    places = frames.places(raster, device, pictures.shape[1])
    return merged(along(patched(places.arranged(to_tensor(pictures, device)))[0], places.sources))


def are_matched(scores: np.ndarray) -> np.ndarray:
    """Which of a series' frames agree with the template well enough for their motion to be known."""
    return np.asarray(scores > max(CHANCE, USUAL_SHARE * np.median(scores)))


def track(
    recording: Recording,
    raster: Raster,
    indices: np.ndarray,
    frames: Frames,
    device: torch.device,
    progress: Progress | None,
) -> None:
    """Fill in the motion of one series."""
    elastic = frames.field[0].size > 2

    def corrected(wanted: np.ndarray) -> Tensor:
        pictures = np.concatenate([recording.pictures(slice(k, k + 1)) for k in wanted])
        return placed_lines(pictures, frames.take(wanted), raster, device)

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
    chosen = np.array(spread_sample(sound.tolist(), TEMPLATE_FRAMES))
    template = template_of(
        torch.cat([corrected(chosen[k : k + 1]) for k in range(len(chosen))]), elastic, check_cancelled
    )
    size = recording.batch_size(batch_pixels(device))
    scores = np.concatenate([*in_batches(follow, len(indices), size, progress, "Following the motion")])
    matched = are_matched(scores)
    donors = indices[nearest(matched)]
    frames.rigid[indices], frames.field[indices] = (
        values[donors] * matched.any() for values in (frames.rigid, frames.field)
    )
    frames.verdict[indices[~matched & frames.measured[indices]]] = Verdict.ADRIFT
