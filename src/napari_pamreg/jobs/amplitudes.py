"""Projecting a job's volumes of A-lines once, for their fit, their pictures and their review."""

from dataclasses import replace

from napari_pamreg.core.echoes.pictures import Pictures, in_memory_or_on_disk
from napari_pamreg.core.fit import Fit, JobSettings
from napari_pamreg.core.lines.alines.pictures import correct_pictures
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.projection import raw_pictures
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.lazy import copy


def pictures_of(stack: Stack, settings: JobSettings, progress: Progress) -> Pictures | None:
    """Return the raw pictures of a stack that holds A-lines."""
    if not isinstance(settings, LineSettings) or "A" not in (stack := named(stack, settings.axes, "lines")).axes:
        return None
    return raw_pictures(stack, settings.gate, progress)


def correct_in_place(pictures: Pictures, stack: Stack, fit: Fit, progress: Progress) -> Stack:
    """Correct the raw pictures of the stack that a fit was made from. Return the amplitude as it was."""
    assert isinstance(fit, LineFit)
    copy(pictures.amplitude, before := in_memory_or_on_disk(pictures.amplitude.shape))
    correct_pictures(pictures, fit.recording_of(stack, fit.axes), fit.frames, fit.raster, fit.a_lines, progress)
    return replace(pictures.like, data=before)
