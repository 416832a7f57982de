"""From volumes of A-lines to their pictures, corrected or as they are: the public calls."""

import warnings
from dataclasses import replace
from typing import Any

from napari_pamreg.core.echoes.pictures import Empty, Pictures, in_memory, in_memory_or_on_disk
from napari_pamreg.core.echoes.pulse import Pulse
from napari_pamreg.core.echoes.sample import sampled
from napari_pamreg.core.echoes.settings import SOFT_TISSUE, DepthSettings, depth_step
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.alines.pictures import correct_pictures
from napari_pamreg.core.lines.api import fit_recording
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack


def project(
    volume: Any,
    fit: LineFit | None = None,
    *,
    correct: bool = False,
    axes: str | None = None,
    gate: int | None = None,
    sampling_rate: float | None = None,
    sound_speed: float = SOFT_TISSUE,
    progress: Progress | None = None,
) -> Pictures:
    """Return the amplitude and the depth of the strongest echo in each A-line.

    Parameters
    ----------
    volume
        A volume of A-lines, or a series of them: a `Stack` from `read`, or an array. Lazy arrays are read a strip
        at a time.
    fit
        A fit for the raw volume. The pictures are then those of the corrected volume, which is never made.
    correct
        Without a fit: make one with the default options, and warn if a frame is flagged. The volume is read only once.
    axes
        Such as YXA or TCYXA, where A counts the samples of an A-line.
    gate
        The samples at the start of each A-line to leave out. By default the fit's, or as many as the laser's ringing
        lasts.
    sampling_rate, sound_speed
        In MHz and m/s. They give `depth_step`, in place of a `Stack`'s own spacing along A.
    """
    settings, rig = LineSettings.of(gate=gate), DepthSettings.of(sampling_rate=sampling_rate, sound_speed=sound_speed)
    stack = named(volume, fit.recording_of(volume, axes).axes if fit else axes, "lines")
    if fit:
        pictures = corrected_pictures(stack, fit.suited_to(stack), progress, in_memory, settings.gate)
    elif correct:
        fit, pictures = fit_and_project(stack, settings, progress, in_memory)
        if fit.flagged:
            warnings.warn(fit.summary(), stacklevel=2)
    else:
        pictures = raw_pictures(stack, settings.gate, progress, in_memory)
    return replace(pictures, depth_step=depth_step(rig.sampling_rate, rig.sound_speed) or pictures.depth_step)


def raw_pictures(
    stack: Stack, gate: int | None, progress: Progress | None, empty: Empty = in_memory_or_on_disk
) -> Pictures:
    return Pictures.of(stack, _pulse_in(stack, gate), progress, empty)


def corrected_pictures(
    stack: Stack, fit: LineFit, progress: Progress | None, empty: Empty = in_memory_or_on_disk, gate: int | None = None
) -> Pictures:
    """Return the pictures of a stack that the fit was made from, or has been suited to."""
    stack = named(stack, fit.axes, "lines")
    pulse = fit.a_lines.pulse if fit.a_lines and gate is None else _pulse_in(stack, gate)
    return _corrected(Pictures.of(stack, pulse, progress, empty), stack, fit, progress)


def fit_and_project(
    stack: Stack, settings: LineSettings, progress: Progress | None, empty: Empty = in_memory_or_on_disk
) -> tuple[LineFit, Pictures]:
    """Read the volumes once, and return their fit and their corrected pictures."""
    stack = named(stack, settings.axes, "lines")
    pictures = raw_pictures(stack, settings.gate, progress, empty)
    fit = fit_recording(stack, settings, progress, pictures)
    return fit, _corrected(pictures, stack, fit, progress)


def _corrected(pictures: Pictures, stack: Stack, fit: LineFit, progress: Progress | None) -> Pictures:
    correct_pictures(pictures, fit.recording_of(stack), fit.frames, fit.raster, fit.a_lines, progress)
    return pictures


def _pulse_in(stack: Stack, gate: int | None) -> Pulse:
    if "A" not in stack.axes:
        raise PamregError(
            f"Pictures are made from A-lines, but the axes are {stack.axes}. Name the A-lines' samples A with the axes "
            "option, as in YXA."
        )
    return Pulse.of(sampled(stack.data, stack.axes), gate)
