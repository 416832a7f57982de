"""Frames before and after correction, laid out alike so that they can be compared."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.lines.alines.pictures import correct_pictures
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.resample import along


class View(NamedTuple):
    """One frame, or a volume's amplitude, as (channel, Y, X)."""

    raw: np.ndarray
    fit: LineFit | None = None  # of this frame alone
    corrected: np.ndarray | None = None  # None until it has been computed

    def stages(self) -> dict[str, np.ndarray]:
        """Return the frame `before` and `after`, or only as it is. No file is read, so any thread may call this."""
        if not (fit := self.fit):
            return {"": self.raw}
        after = self.corrected
        if after is None:
            after = fit.apply(self.raw, axes="CYX", labels=False, same_scan=True)
        return {"before": np.array([as_scanned(plane, fit) for plane in self.raw]), "after": after}


@dataclass(frozen=True)
class Views:
    """Reads a recording's frames. `corrected` is the fit's result, if that is at hand. Volumes make no use of it."""

    recording: Recording
    fit: LineFit | None = None
    corrected: Array | None = None

    def __getitem__(self, index: int) -> View:
        frame, fit = self.recording.frame(index), self.fit and self.fit.frame(index)
        if fit and frame.is_volume:  # correcting its pictures spares correcting the whole volume
            pictures = replace(frame, pulse=fit.a_lines.pulse if fit.a_lines else None).project()
            raw = _planes(amplitude := Recording(pictures.amplitude, pictures.axes)).copy()
            correct_pictures(pictures, frame, fit.frames, fit.raster, fit.a_lines)
            return View(raw, fit, _planes(amplitude))
        if self.corrected is None:
            return View(_planes(frame), fit)
        return View(_planes(frame), fit, _planes(replace(self.recording, data=self.corrected).frame(index)))


def _planes(frame: Recording) -> np.ndarray:
    return replace(frame, rows=True).pictures(slice(0, 1))[0]


def as_scanned(frame: np.ndarray, fit: LineFit) -> np.ndarray:
    """Return a raw (Y, X) frame with its lag, but otherwise laid out as the corrected frame is, given its own fit.

    Mirrored lines and a slow axis that ran back are turned round, and a sweep is undone in whole samples. So the
    scores before correction do not depend on how a file is stored, and a region holds the same tissue in both.
    """
    rows, raster = fit.lines == "rows", fit.raster
    if not (raster.mirrored or fit.frames.reversed.any() or raster.times is not None):
        return frame
    stored = to_tensor(frame if rows else frame.T, torch.device("cpu"))
    lines = fit.frames.places(raster).arranged(stored[None, None])[0, 0]
    if raster.times is not None:
        lines = along(lines, lines.new_tensor(raster.times), order=0)
    return (lines if rows else lines.T).numpy()


def backward_lines(fit: LineFit) -> np.ndarray:
    """Return which lines of a corrected frame ran backward, given its own fit."""
    return fit.backward[::-1] if fit.frames.reversed.any() else fit.backward
