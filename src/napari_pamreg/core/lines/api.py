"""Fitting and correcting bidirectional scan lines: the public calls."""

import itertools
import warnings
from typing import Any, Literal

import numpy as np
import torch

from napari_pamreg.core.axes import check_frames_cannot_be_channels
from napari_pamreg.core.device import in_batches, pick_device
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.frames import Frames, alternates, checksums, nearest
from napari_pamreg.core.lines.lag.measure import measure
from napari_pamreg.core.lines.lag.orientation import orient
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.lag.verdict import Verdict
from napari_pamreg.core.lines.look import counted_channels, measure_look
from napari_pamreg.core.lines.network.weights import Network, load_network
from napari_pamreg.core.lines.places import Raster
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.reuse import without_jitter
from napari_pamreg.core.lines.scanlines import batch_pixels
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.sweep import with_table_read
from napari_pamreg.core.lines.tracking import series_of, track
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack

POOL_PIXELS, POOL_FRAMES = 2**25, 256  # the most that pools its evidence, and is in memory at once
EVEN_ODDS = 20  # standard deviations of agreement that give a confidence of 0.5


@options_from(LineSettings)
def fit_lines(image: Any, *, progress: Progress | None = None, **options: Any) -> LineFit:
    """Measure how a recording's backward lines differ from its forward lines.

    Parameters
    ----------
    image
        A frame, a recording or a volume of A-lines, of any real dtype: a `Stack` from `read`, or an array.
        Lazy arrays are read a block at a time.
    progress
        Called with (done, total, stage). Raise from it to cancel.
    """
    return fit_recording(image, LineSettings.of(**options), progress)


def fit_recording(image: Any, settings: LineSettings, progress: Progress | None = None) -> LineFit:
    """`fit_lines`, for callers that hold the settings."""
    settings = with_table_read(settings)
    recording, device = Recording.of(image, settings.axes), pick_device(settings.device)
    if settings.motion != "none" and not (settings.axes or isinstance(image, Stack) or recording.is_volume):
        check_frames_cannot_be_channels(recording.data.shape)
    series = series_of(recording) if settings.motion != "none" else []
    network = load_network(settings.method, settings.weights) if settings.weights else None
    if progress:
        progress(0, recording.count, "Measuring the lag")
    with torch.inference_mode():
        pictures, mirrored = orient(recording.projected(progress), settings.lines, settings.mirrored, device)
        if abs(settings.lag or 0) >= pictures.length:
            raise PamregError(f"lag={settings.lag} is longer than the lines, which have {pictures.length} samples.")
        frames = Frames.empty(pictures, settings.motion == "elastic")
        raster = Raster.of(settings, pictures.length, mirrored)
        frames.counts[:] = counted_channels(pictures, settings)
        _measure_all(pictures, raster, settings, network, frames, device, progress)
        _lend(frames)
        for indices in series:
            track(pictures, raster, indices, frames, device, progress)
    lines: Literal["rows", "columns"] = "rows" if pictures.rows else "columns"
    return LineFit(settings, recording.axes, tuple(recording.data.shape), lines, mirrored, frames, network)


@options_from(LineSettings)
def correct_lines(image: Any, *, progress: Progress | None = None, **options: Any) -> Any:
    """Return the image with its backward lines corrected, in the same shape and dtype. A `Stack` gives a `Stack`.

    This is `fit_lines(image).apply(image)`, with a warning if any frame failed or is doubtful.
    """
    fit = fit_lines(image, progress=progress, **options)
    if fit.failed or fit.doubtful:
        warnings.warn(fit.summary(), stacklevel=2)
    return fit.apply(image, axes=fit.axes, labels=False, same_scan=True, device=fit.settings.device, progress=progress)


def _measure_all(
    recording: Recording,
    raster: Raster,
    settings: LineSettings,
    network: Network | None,
    frames: Frames,
    device: torch.device,
    progress: Progress | None,
) -> None:
    """Fill in the frames, in blocks of even size."""
    small = recording.batch_size(4 * batch_pixels(device))  # these steps are many small ones, so overhead counts

    def report(done: float) -> None:
        if progress:
            progress(int(done), recording.count, "Measuring the lag")

    def measure_block(block: slice) -> None:
        count, part = block.stop - block.start, frames.take(block)
        batches = [slice(a, b) for a, b in itertools.pairwise([*range(0, count, small), count])]
        pictures, lines = [], torch.empty(count, recording.lines, recording.length, device=device)
        for batch in batches:
            report(block.start + batch.start / 4)
            pictures.append(recording.pictures(slice(block.start + batch.start, block.start + batch.stop)))
            lines[batch] = merged(to_tensor(pictures[-1], device, raster.mirrored))
            part.checksum[batch] = checksums(pictures[-1])
        found = measure(lines, settings.lag, lambda: report(block.start + count / 2))
        keep = (found.sound & found.displaced)[:, None]
        part.curve[:], part.offsets[:, 1::2] = ((values * keep).cpu().numpy() for values in found.lag)
        if not raster.keeps_forward:
            level = np.repeat(without_jitter(part.offsets)[:, 1::2], 2, 1)
            part.offsets[:] -= np.pad(level, ((0, 0), (0, recording.lines % 2)), "edge") / 2
        odds = (found.score.relu() / EVEN_ODDS).square() * found.sound
        part.confidence[:] = (odds / (1 + odds)).cpu().numpy()
        part.verdict[:] = np.select(
            [found.sound.cpu(), found.structured.cpu()], [Verdict.SOUND, Verdict.UNMATCHED], Verdict.BLANK
        )
        for batch, picture in zip(batches, pictures, strict=True):
            report(block.start + (3 * count + batch.stop) / 4)
            measure_look(part.take(batch), picture, raster, settings, network, device)

    most = min(POOL_FRAMES, max(1, POOL_PIXELS // (recording.lines * recording.length * recording.channels)))
    blocks = -(-recording.count // most)
    for _ in in_batches(measure_block, recording.count, -(-recording.count // blocks)):
        pass


def _lend(frames: Frames) -> None:
    """Give each failed frame the geometry of the nearest sound one that was scanned the same way."""
    failed = ~frames.measured
    donors = nearest(~failed, 2 if alternates(frames) else 1)[failed]
    frames.curve[failed], frames.offsets[failed] = frames.curve[donors], without_jitter(frames.offsets[donors])
