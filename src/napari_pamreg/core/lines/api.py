"""Fitting and correcting bidirectional scan lines: the public calls."""

import warnings
from typing import Any

import torch

from napari_pamreg.core.axes import check_frames_cannot_be_channels
from napari_pamreg.core.device import computing_on
from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.lines.alines.measure import measure_volumes
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.fitting.measuring import STAGE
from napari_pamreg.core.lines.fitting.scan_pattern import measure_scan
from napari_pamreg.core.lines.fitting.tracking import series_of, track
from napari_pamreg.core.lines.lag.sweep import with_table_read
from napari_pamreg.core.lines.network.weights import load_network
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack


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


def fit_recording(
    image: Any, settings: LineSettings, progress: Progress | None = None, pictures: Pictures | None = None
) -> LineFit:
    """`fit_lines`, for callers that hold the settings, and perhaps the raw pictures of volumes."""
    settings = with_table_read(settings)
    recording = Recording.of(image, settings.axes)
    if settings.motion != "none" and not (settings.axes or isinstance(image, Stack) or recording.is_volume):
        check_frames_cannot_be_channels(recording.data.shape)
    series = series_of(recording) if settings.motion != "none" else []
    network = load_network(settings.method, settings.weights) if settings.weights else None
    if progress:
        progress(0, recording.count, STAGE)
    with computing_on(settings.device) as device, torch.inference_mode():
        if recording.is_volume:
            pictures = pictures or recording.gated(settings.gate).project(progress)
            found, a_lines = measure_volumes(recording, pictures, settings, device, progress)
        else:
            found, a_lines = measure_scan(recording, settings, network, device, progress), None
        for indices in series:
            track(found.recording, found.raster, indices, found.frames, device, progress)
    shape, mirrored = tuple(recording.data.shape), found.raster.mirrored
    return LineFit(settings, recording.axes, shape, found.lines, mirrored, found.frames, network, a_lines=a_lines)


@options_from(LineSettings)
def correct_lines(image: Any, *, progress: Progress | None = None, **options: Any) -> Any:
    """Return the image with its backward lines corrected, in the same shape and dtype. A `Stack` gives a `Stack`.

    This is `fit_lines(image).apply(image)`, with a warning if any frame failed or is doubtful.
    """
    fit = fit_lines(image, progress=progress, **options)
    if fit.failed or fit.doubtful:
        warnings.warn(fit.summary(), stacklevel=2)
    return fit.apply(image, axes=fit.axes, labels=False, same_scan=True, device=fit.settings.device, progress=progress)
