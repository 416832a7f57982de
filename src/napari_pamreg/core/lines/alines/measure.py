"""Finding how volumes were scanned, from their pictures."""

from collections.abc import Callable
from dataclasses import replace

import torch

from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.lines.alines.model import ALineFit
from napari_pamreg.core.lines.fitting.scan_pattern import MeasuredScan, measure_scan
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.progress import Progress


def measure_volumes(
    recording: Recording,
    pictures: Pictures,
    settings: LineSettings,
    device: torch.device,
    progress: Progress | None,
    measure: Callable[..., MeasuredScan] = measure_scan,
) -> tuple[MeasuredScan, ALineFit]:
    """Measure the lag on the amplitude, and then what else differs between the directions."""
    anchor = "forward" if settings.method == "paper" else settings.anchor
    moving = settings.but(method="move", anchor=anchor, weights=None, denoise=False, counts="no")
    amplitude, recording = Recording(pictures.amplitude, pictures.axes), replace(recording, pulse=pictures.pulse)
    found = measure(amplitude, moving, None, device, progress)
    if found.lines is None:  # without a lag or stripes, only the echoes' timing can show which way the lines run
        delayed = [lines for lines in ("columns", "rows") if _is_delayed(recording, lines == "rows", pictures, moving)]
        if len(delayed) == 1:
            found = measure(amplitude, moving.but(lines=delayed[0]), None, device, progress)
    recording = replace(recording, rows=found.recording.rows)
    return found, ALineFit.measured(recording, found.frames, found.raster, settings, pictures)


def _is_delayed(recording: Recording, rows: bool, pictures: Pictures, settings: LineSettings) -> bool:
    turned = replace(recording, rows=rows)
    frames, raster = Frames.empty(turned, elastic=False), Raster.of(settings, turned.length, mirrored=False)
    return any(ALineFit.measured(turned, frames, raster, settings, pictures).delay)
