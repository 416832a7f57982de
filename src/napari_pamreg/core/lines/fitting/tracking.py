"""Following the motion through each time series of a recording, once its lines are in place."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.batches import cuts, halving
from napari_pamreg.core.lines.frames import Frames, nearest
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.motion.register import Reference
from napari_pamreg.core.lines.motion.scales import bin_sizes, in_template_bins
from napari_pamreg.core.lines.motion.template import template_of
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.resample import linearly
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.threads import side_by_side

Result = TypeVar("Result")
_Read = tuple[np.ndarray, np.ndarray]  # the indices of some frames, and their pictures

TEMPLATE_FRAMES = 15
MOST_BATCHES = 4  # of whole frames that are registered as one, since bins are fewer than pixels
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


def placed_bins(pictures: np.ndarray, frames: Frames, raster: Raster, device: torch.device) -> Tensor:
    """Return stored pictures as they are registered: merged, with every sample in its place, and in bins."""
    bins = []
    for batch in cuts(len(pictures), max(1, batch_pixels(device) // pictures[0].size)):
        places = frames.take(batch).places(raster, device)
        lines = merged(places.arranged(to_tensor(pictures[batch], device)))
        bins.append(in_template_bins(linearly(lines, places.sources[:, 0])))
    return torch.cat(bins)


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
    if not len(sound := indices[frames.measured[indices]]):
        return
    shape, elastic = (recording.lines, recording.length), frames.field[0].size > 2
    stage = Stage(progress, "Following the motion", len(indices))

    def read(wanted: np.ndarray) -> _Read:
        stage.check_cancelled()
        runs = np.split(wanted, 1 + np.flatnonzero(np.diff(wanted) != 1))
        parts = [recording.pictures(slice(run[0], run[-1] + 1)) for run in runs]
        return wanted, parts[0] if len(parts) == 1 else np.concatenate(parts)

    def bins(wanted: np.ndarray, pictures: np.ndarray) -> Tensor:
        return placed_bins(pictures, frames.take(wanted), raster, device)

    def follow(wanted: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        motion, score = reference.register(bins(wanted, pictures), elastic)
        frames.rigid[wanted], frames.field[wanted] = (values.cpu().numpy() for values in motion)
        return score.cpu().numpy()

    def through(work: Callable[[np.ndarray, np.ndarray], Result], wanted: np.ndarray) -> Iterator[Result]:
        """Read frames on this thread, while others work on them."""
        size = recording.batch_size(batch_pixels(device) * min(MOST_BATCHES, bin_sizes(shape)[-1] ** 2))
        batches = (read(wanted[batch]) for batch in cuts(len(wanted), size))
        with closing(side_by_side(partial(_halving, work), batches, device)) as results:
            yield from chain.from_iterable(results)

    chosen = np.array(spread_sample(sound.tolist(), TEMPLATE_FRAMES))
    template = template_of(torch.cat([*through(bins, chosen)]), shape, elastic, stage.check_cancelled)
    reference, scores = Reference(template, shape), np.empty(len(indices))
    for found in through(follow, indices):
        scores[stage.done : stage.done + len(found)] = found
        stage.done += len(found)
    stage.check_cancelled()
    matched = are_matched(scores)
    donors = indices[nearest(matched)]
    frames.rigid[indices], frames.field[indices] = (
        values[donors] * matched.any() for values in (frames.rigid, frames.field)
    )
    frames.verdict[indices[~matched & frames.measured[indices]]] = Verdict.ADRIFT


def _halving(work: Callable[[np.ndarray, np.ndarray], Result], read: _Read) -> list[Result]:
    wanted, pictures = read
    return halving(lambda part: work(wanted[part], pictures[part]), slice(0, len(wanted)))
