"""Line correction of a layer: the whole of it, and the frame that is being looked at."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.device import pick_device
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.core.lines.api import fit_recording
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.lag.orientation import orient
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.scores import as_scanned
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.vci import runs_in_rows
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.viewer import scratch
from napari_pamreg.viewer.layers import Result
from napari_pamreg.viewer.source import Source

LARGEST_LIVE = 2**25  # pixels of a frame that is read without being asked for
VOLUME_CHUNK = 16  # lines and depths. A volume is written a few lines at a time, and viewed a depth at a time.


def apply(source: Source, fit: LineFit, target: Source, device: str, progress: Progress) -> Result:
    """Correct the fitted source, or another layer."""
    recording = fit.recording_of(target.stack)
    chunks = dict.fromkeys("AY" if recording.rows else "AX", VOLUME_CHUNK) if recording.is_volume else {}
    options = ApplySettings(
        labels=False if target is source else target.labels,
        same_scan="yes" if target is source else "auto",
        device=device,
    )
    return Result(target, fit, scratch.applied(fit, target, options, progress, **chunks), target.grid())


@dataclass(frozen=True, eq=False)
class Frame:
    """One channel of one frame as (Y, X), or a volume's projection. Without a fit, there is no `after`."""

    index: int
    channel: int
    rows: bool
    before: np.ndarray
    after: np.ndarray | None = None
    fit: LineFit | None = None

    def lag_profiles(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean lag at each sample along the lines, and of each backward line."""
        assert self.fit
        lag = self.fit.lag if self.rows else self.fit.lag.T
        return lag.mean(0), lag.mean(1)


class _Cancellable(LazyArray):
    def __init__(self, data: Array, check_cancelled: Callable[[], object]) -> None:
        super().__init__(data.shape, data.dtype)
        self.data, self.check_cancelled = data, check_cancelled

    def read(self, box: Box) -> np.ndarray:
        self.check_cancelled()
        return np.asarray(self.data[slices(box)])


class Scan:
    """A source read a frame at a time. It remembers what is slow to find, and belongs to one worker thread."""

    def __init__(self, source: Source, check_cancelled: Callable[[], object]) -> None:
        """`check_cancelled` is called while a volume is read, and may raise to stop that."""
        self.source, self._check_cancelled = source, check_cancelled
        self._planes = lru_cache(1)(partial(self._read, None))
        self._orientation = lru_cache(4)(self._orient)

    @cached_property
    def recording(self) -> Recording:
        return Recording.of(self.source.stack, None)

    def locate(self, position: tuple[int, ...]) -> tuple[int, int]:
        """Return the frame and the channel at a pixel of the layer."""
        recording = self.recording
        if recording.axes[self.source.grid().ndim - 2 :][:2] != "YX":
            raise PamregError(
                f"The axes are {recording.axes}, and only a layer that ends in YX can be shown live. "
                "Open raw file puts them in that order."
            )
        if math.prod(recording.plane) > LARGEST_LIVE:
            raise PamregError("Frames of {} × {} are too large to be shown live.".format(*recording.plane))
        indices = [min(max(0, index), n - 1) for index, n in zip(position, recording.data.shape, strict=False)]
        frame = np.ravel_multi_index([indices[axis] for axis in recording.frame_axes], recording.frame_shape)
        channel = indices[recording.axes.index("C")] if "C" in recording.axes else 0
        return int(frame), channel * recording.size("S")

    def raw(self, position: tuple[int, ...]) -> Frame:
        index, channel = self.locate(position)
        return Frame(index, channel, self._rows, self._planes(index)[channel])

    def corrected(self, position: tuple[int, ...], result: Result) -> Frame:
        """Return the frame beside its part of a finished run."""
        index, channel = self.locate(position)
        before, after = self._planes(index)[channel], self._read(result, index)[channel]
        assert isinstance(result.fit, LineFit)
        fit = result.fit.frame(index)
        return Frame(index, channel, fit.lines == "rows", as_scanned(before, fit), after, fit)

    def preview(self, position: tuple[int, ...], settings: LineSettings, progress: Progress) -> Frame:
        """Fit and correct this frame by itself."""
        index, channel = self.locate(position)
        planes = self._planes(index)
        changes: dict[str, Any] = {"axes": "CYX", "motion": "none"}
        if self.recording.count > 1:
            changes |= self._orientation(settings.lines, settings.mirrored, settings.device)
        if self.recording.is_volume:
            changes |= {"method": "move", "denoise": False, "weights": None}
        fit = fit_recording(planes, settings.but(**changes), progress)
        after = fit.apply(planes, labels=False, same_scan=True, device=settings.device)
        return Frame(index, channel, fit.lines == "rows", as_scanned(planes[channel], fit), after[channel], fit)

    @cached_property
    def _rows(self) -> bool:
        return runs_in_rows(self.recording, "auto")

    def _read(self, result: Result | None, index: int) -> np.ndarray:
        data = _Cancellable(result.levels[0] if result else self.recording.data, self._check_cancelled)
        return replace(self.recording, data=data, rows=True).pictures(slice(index, index + 1))[0]

    @torch.inference_mode()
    def _orient(self, lines: str, mirrored: str, device: str) -> dict[str, str]:
        """Decide from the whole recording, as a run does, since one frame may be too faint to tell."""
        recording, is_mirrored = orient(self.recording, lines, mirrored, pick_device(device))
        return {"lines": "rows" if recording.rows else "columns", "mirrored": "yes" if is_mirrored else "no"}


def indices_of(recording: Recording, frame: int) -> dict[int, int]:
    """Return a frame's index along each frame axis."""
    return dict(zip(recording.frame_axes, map(int, np.unravel_index(frame, recording.frame_shape)), strict=True))
