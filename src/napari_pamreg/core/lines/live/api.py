"""`LiveLines`: the public call."""

import warnings
from collections import Counter, deque
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from napari_pamreg.core.arrays import as_image
from napari_pamreg.core.device import computing_on, pick_device
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.alines.measure import measure_volumes
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.lag.sweep import with_table_read
from napari_pamreg.core.lines.live.scan import RunningScan
from napari_pamreg.core.lines.live.template import Template
from napari_pamreg.core.lines.network.weights import load_network
from napari_pamreg.core.lines.recording import SHARED, Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.settings import options_from
from napari_pamreg.core.stack import Stack

REMEMBERED = 10_000  # flagged frames of each kind, so that memory stays flat however many there are


class LiveLines:
    """Corrects frames one by one, drawing on those that came before. Call it with each frame in turn.

    Attributes
    ----------
    count
        The frames so far.
    fit
        The `LineFit` of the latest frame, with its lag, confidence, motion and any reason for doubt.
    """

    @options_from(LineSettings)
    def __init__(self, **options: Any) -> None:
        """Take the options of `fit_lines`. `axes` are those of a frame, such as CYX; a leading T may stay."""
        self.settings = settings = with_table_read(LineSettings.of(**options))
        self.count = 0
        self.fit: LineFit | None = None
        self._device = pick_device(settings.device)
        self._network = load_network(settings.method, settings.weights) if settings.weights else None
        self._scan = RunningScan()
        self._templates: dict[tuple[int, ...], Template] = {}  # one for each plane of a z stack
        self._flagged = {kind: deque[int](maxlen=REMEMBERED) for kind in ("failed", "doubtful")}
        self._totals, self._why = Counter[str](), dict[str, str]()

    @property
    def failed(self) -> list[int]:
        """The latest frames that could not be fitted. They borrowed from the frames before."""
        return list(self._flagged["failed"])

    @property
    def doubtful(self) -> list[int]:
        """The latest frames that are neither surely corrected nor shown to need nothing."""
        return list(self._flagged["doubtful"])

    def __call__(self, frame: Any) -> Any:
        """Return the frame corrected, in the same shape and dtype, with a warning if it failed or is doubtful."""
        flagged, result = self._totals.total(), self.correct(frame)
        if self._totals.total() > flagged:  # without a number, since Python keeps the text of every warning
            warnings.warn("A frame failed or is doubtful. The summary of this LiveLines says why.", stacklevel=2)
        return result

    def correct(self, frame: Any) -> Any:
        """As a call, without the warning. Several frames at once are taken in turn. A `Stack` gives a `Stack`."""
        recording = Recording.of(frame, self._axes_of(frame))
        result = Recording(np.empty(recording.data.shape, recording.data.dtype), recording.axes)
        letters = [recording.axes[axis] for axis in recording.frame_axes]
        for index, place in enumerate(np.ndindex(recording.frame_shape)):
            one = recording.frame(index)
            series = tuple(at for at, letter in zip(place, letters, strict=True) if letter == "Z")
            with computing_on(self.settings.device):
                self.fit = self._fitted(one, series)
            self._note(self.fit)
            options: dict[str, Any] = {"labels": False, "same_scan": True, "device": self.settings.device}
            self.fit.apply(one.data, axes=one.axes, out=np.asarray(result.frame(index).data), **options)
        if isinstance(frame, Stack):
            return replace(frame.renamed(recording.axes), data=result.data, levels=())
        return result.data

    def summary(self) -> str:
        """Say how the frames so far went, and what was done to the latest."""
        if not self.fit:
            return "No frame has come yet."
        sentences = [f"{self.count} frame{'s' * (self.count != 1)} so far."]
        sentences += [
            f"{kind.capitalize()}: {self._totals[kind]}, last of all frame {frames[-1]}, because {self._why[kind]}."
            for kind, frames in self._flagged.items()
            if frames
        ]
        if restarts := sum(template.restarts for template in self._templates.values()):
            sentences.append(f"The scene changed, so motion was measured from a new start: {restarts} in all.")
        return " ".join([*sentences, f"The latest frame: {self.fit.summary()}"])

    def _axes_of(self, frame: Any) -> str | None:
        axes, shape = self.settings.axes, as_image(frame.data if isinstance(frame, Stack) else frame).shape
        names_time = axes and len(axes) == len(shape) + 1 and axes[0].upper() not in "YX" + SHARED
        return axes[1:] if axes and names_time else axes

    @torch.inference_mode()
    def _fitted(self, frame: Recording, series: tuple[int, ...]) -> LineFit:
        settings, device, shape = self.settings, self._device, tuple(frame.data.shape)
        if self.fit and (self.fit.axes, self.fit.shape) != (frame.axes, shape):
            raise PamregError(
                f"The frames so far are {self.fit.axes} of shape {self.fit.shape}, but this one is {frame.axes} of "
                f"shape {shape}. It belongs to another scan, so start anew."
            )
        if frame.is_volume:
            pictures = frame.gated(settings.gate).project()
            found, a_lines = measure_volumes(frame, pictures, settings, device, None, self._scan)
        else:
            found, a_lines = self._scan(frame, settings, self._network, device, None), None
        if settings.motion != "none":
            self._templates.setdefault(series, Template()).follow(found, device)
        mirrored = found.raster.mirrored
        return LineFit(settings, frame.axes, shape, found.lines, mirrored, found.frames, self._network, a_lines=a_lines)

    def _note(self, fit: LineFit) -> None:
        if fit.flagged:
            kind = "failed" if fit.failed else "doubtful"
            self._flagged[kind].append(self.count)
            self._totals[kind] += 1
            self._why[kind] = fit.reasons[0]
        self.count += 1
