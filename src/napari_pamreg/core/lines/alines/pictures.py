"""Correcting the pictures of volumes, which spares correcting the volumes."""

import operator
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.lines.alines.model import ALineFit, planes_of
from napari_pamreg.core.lines.alines.taps import Geometry, Taps
from napari_pamreg.core.lines.batches import cuts
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.recording import WHOLE, Recording
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.threads import side_by_side

STRIP = 2**17  # pixels whose taps are held at once
NOISE_PEAK = 2.5  # standard deviations: about the amplitude of an A-line without an echo


@torch.inference_mode()
def correct_pictures(
    pictures: Pictures,
    recording: Recording,
    frames: Frames,
    raster: Raster,
    a_lines: ALineFit | None,
    progress: Progress | None = None,
) -> None:
    """Turn the pictures of a raw recording into those of the corrected one, in place."""
    flat, count = replace(recording, data=pictures.amplitude, axes=pictures.axes), recording.count

    def corrected(index: int, planes: np.ndarray) -> np.ndarray:
        frame = frames.take(slice(index, index + 1))
        if a_lines:
            _even(planes, frame, raster, a_lines)
        if frame.changed(raster)[0] or frame.rigid.any():
            _place(planes, Geometry(frame, raster, len(planes)), pictures.pulse.width)
        return planes

    work = (partial(corrected, index, planes_of(recording, index, pictures)) for index in range(count))
    with closing(side_by_side(operator.call, work)) as results:
        for index in tracked(range(count), progress, "Correcting the pictures"):
            for out, values in zip((pictures.amplitude, pictures.depth), next(results).swapaxes(0, 1), strict=True):
                flat.write(out, slice(index, index + 1), WHOLE, values[None])


def _even(planes: np.ndarray, frame: Frames, raster: Raster, a_lines: ALineFit) -> None:
    """Give a frame's (channel, 2, line, sample) amplitude and depth the forward lines' timing and gain."""
    backward = frame.backward[0]
    if any(a_lines.jitter):
        planes[:, 1] -= a_lines.lateness(planes, frame, raster)
    if set(a_lines.gain) != {1}:
        planes[:, 0, backward] = _without_gain(planes[:, 0, backward], a_lines)
    planes[:, 1, backward] -= np.reshape(a_lines.delay, (-1, 1, 1))


def _place(planes: np.ndarray, geometry: Geometry, width: float) -> None:
    for channel, stored in enumerate(torch.tensor(planes)):
        for strip in cuts(geometry.lines, 1 + STRIP // geometry.length):
            planes[channel, :, strip] = _mixed(stored, geometry.taps(channel, strip), width)


def _without_gain(amplitude: np.ndarray, a_lines: ALineFit) -> np.ndarray:
    """The gain is the echoes' alone. Undoing it on the noise too would stripe the background."""
    power = amplitude**2
    noise = np.minimum(power, (NOISE_PEAK * a_lines.pulse.noise) ** 2)
    return np.asarray(np.sqrt(noise + (power - noise) / np.reshape(a_lines.gain, (-1, 1, 1)) ** 2))


def _mixed(stored: Tensor, taps: Taps, width: float) -> np.ndarray:
    """Where a shallow and a deep vessel meet, a pixel takes the depth of the stronger, and none in between."""
    index = taps.a_lines.flatten()
    amplitudes, depths = (plane.flatten().index_select(0, index).view_as(taps.weights) for plane in stored)
    shares = amplitudes * taps.weights
    strongest = depths.gather(-1, shares.argmax(-1, keepdim=True))
    offsets = depths - strongest
    weights = shares.relu() * (offsets.abs() < width)
    depth = strongest[..., 0] + ((weights * offsets).sum(-1) / weights.sum(-1)).nan_to_num(0)
    return torch.stack([shares.sum(-1).relu(), depth]).numpy()
