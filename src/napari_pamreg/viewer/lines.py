"""Line correction of a layer: the whole of it, and the frame that is being looked at."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from napari.components import Dims

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.device import computing_on
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.core.lines.api import fit_recording
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.fitting.appearance import counted_channels
from napari_pamreg.core.lines.lag.orientation import orient
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.vci import runs_in_rows
from napari_pamreg.core.lines.views import as_scanned, backward_lines
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.jobs import pictures
from napari_pamreg.viewer import scratch
from napari_pamreg.viewer.layers import Result
from napari_pamreg.viewer.planes import Plane
from napari_pamreg.viewer.source import Source

LARGEST_LIVE = 2**25  # pixels of a frame that is read without being asked for
GLANCED = 4  # the first frames, which show whether the scanner starts them in different ways
POOLED, POOLED_PIXELS = 16, 2**22  # the most frames, and pixels, that a faint frame's preview draws on
SURE = 0.5  # the confidence from which a frame needs no others
DIRECTIONS, HOT = "directions", "hot"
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

    @cached_property
    def lag_profiles(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean lag at each sample along the lines, and of each backward line."""
        assert self.fit
        lag = self.fit.lag if self.rows else self.fit.lag.T
        return lag.mean(0), lag.mean(1)

    def picture(self, plane: np.ndarray, look: str) -> np.ndarray:
        """Return `before` or `after`, once stretched to uint8, as RGB. Any look but these two is grey."""
        assert self.fit
        if look == DIRECTIONS:
            return pictures.by_direction(plane, self.rows, backward_lines(self.fit))
        return pictures.hot(plane) if look == HOT else np.dstack([plane] * 3)


class _Cancellable(LazyArray):
    def __init__(self, data: Array, check_cancelled: Callable[[], object]) -> None:
        super().__init__(data.shape, data.dtype)
        self.data, self.check_cancelled = data, check_cancelled

    def read(self, box: Box) -> np.ndarray:
        self.check_cancelled()
        return np.asarray(self.data[slices(box)])


class Scan:
    """A source read a frame at a time. It remembers what is slow to find. Only one worker thread reads frames."""

    def __init__(self, source: Source, check_cancelled: Callable[[], object]) -> None:
        """`check_cancelled` is called while a volume is read, and may raise to stop that."""
        self.source, self._check_cancelled = source, check_cancelled
        self._planes = lru_cache(GLANCED)(partial(self._read, None))
        self._gated = lru_cache(2)(self._gate)
        self._findings, self._orientation = lru_cache(4)(self._find), lru_cache(4)(self._orient)
        self._varies = lru_cache(4)(self._starts_vary)

    @cached_property
    def recording(self) -> Recording:
        return Recording.of(self.source.stack, None)

    def plane(self, dims: Dims) -> Plane:
        return Plane.at(dims, self.source.grid(), tuple(self.recording.data.shape), self.recording.axes)

    def go_to(self, dims: Dims, frame: int) -> None:
        indices = map(int, np.unravel_index(frame, self.recording.frame_shape))
        self.source.grid().go_to(dims, dict(zip(self.recording.frame_axes, indices, strict=True)))

    @property
    def interval(self) -> float | None:
        """The seconds from each frame to the next, if they are known and the frames are one time series."""
        return self.source.stack.interval if len(self.recording.frame_shape) == 1 else None

    def locate(self, position: tuple[int, ...]) -> tuple[int, int]:
        """Return the frame and the channel at a pixel of the layer."""
        recording = self.recording
        if math.prod(recording.plane) > LARGEST_LIVE:
            raise PamregError("Frames of {} × {} are too large to be shown live.".format(*recording.plane))
        indices = [min(max(0, index), n - 1) for index, n in zip(position, recording.data.shape, strict=False)]
        frame = np.ravel_multi_index([indices[axis] for axis in recording.frame_axes], recording.frame_shape)
        channel = indices[recording.axes.index("C")] if "C" in recording.axes else 0
        return int(frame), channel * recording.size("S")

    def raw(self, position: tuple[int, ...]) -> Frame:
        index, channel = self.locate(position)
        return Frame(index, channel, self._rows, self._planes(index, None)[channel])

    def corrected(self, position: tuple[int, ...], result: Result) -> Frame:
        return self.of_run(*self.locate(position), result)

    def of_run(self, index: int, channel: int, result: Result) -> Frame:
        """Return the frame beside its part of a finished run."""
        assert isinstance(result.fit, LineFit)
        fit, gate = result.fit.frame(index), result.fit.settings.gate
        before, after = self._planes(index, gate)[channel], self._read(result, index, gate)[channel]
        return Frame(index, channel, fit.lines == "rows", as_scanned(before, fit), after, fit)

    def preview(self, position: tuple[int, ...], settings: LineSettings, progress: Progress) -> Frame:
        """Fit and correct this frame as a run would but for its motion, reading as few others as that takes."""
        index, channel = self.locate(position)
        planes, recording = self._planes(index, settings.gate), self.recording
        settings = settings.but(axes="TCYX", motion="none")
        if recording.is_volume:
            settings = settings.but(
                method="move" if settings.method == "move" else "geometry", denoise=False, weights=None
            )
        first: list[int] = []
        if recording.count > 1:
            settings = settings.but(**self._findings(settings))
            if index and self._varies(settings.but(lag=None)):  # directions are told against the first frame
                first = [0] if index % 2 else [0, 1]
        fit = self._fit([*first, index], settings, progress).frame(len(first))
        pooled = min(POOLED, recording.count, recording.batch_size(POOLED_PIXELS))
        if fit.confidence < SURE and pooled > len(first) + 1:
            start = max(0, min(index - pooled // 2, recording.count - pooled)) // 2 * 2
            first = [0, 1] if start and first else []
            frames = [*first, *range(start, min(start + pooled + 1, recording.count))]
            fit = self._fit(frames, settings, progress).frame(len(first) + index - start)
        after = fit.apply(planes, labels=False, same_scan=True, device=settings.device)
        return Frame(index, channel, fit.lines == "rows", as_scanned(planes[channel], fit), after[channel], fit)

    @cached_property
    def _rows(self) -> bool:
        return runs_in_rows(self.recording, "auto")

    def _gate(self, gate: int | None) -> Recording:
        return self.recording.gated(gate) if self.recording.is_volume else self.recording

    def _read(self, result: Result | None, index: int, gate: int | None) -> np.ndarray:
        data = _Cancellable(result.levels[0] if result else self.recording.data, self._check_cancelled)
        return replace(self._gated(gate), data=data, rows=True).pictures(slice(index, index + 1))[0]

    def _fit(self, frames: Iterable[int], settings: LineSettings, progress: Progress | None = None) -> LineFit:
        return fit_recording(np.stack([self._planes(index, settings.gate) for index in frames]), settings, progress)

    @torch.inference_mode()
    def _find(self, settings: LineSettings) -> dict[str, str]:
        """Decide from the whole recording, as a run does, since one frame may be too faint to tell."""
        found = self._orientation(settings.lines, settings.mirrored, settings.device)
        counted = set(counted_channels(self.recording, settings)) if not self.recording.is_volume else {False}
        return found | ({"counts": "yes" if counted.pop() else "no"} if len(counted) == 1 else {})

    def _orient(self, lines: str, mirrored: str, device: str) -> dict[str, str]:
        with computing_on(device) as processor:
            recording, is_mirrored = orient(self.recording, lines, mirrored, processor)
        return {"lines": "rows" if recording.rows else "columns", "mirrored": "yes" if is_mirrored else "no"}

    def _starts_vary(self, settings: LineSettings) -> bool:
        """Whether some of the first frames start with a backward line, or from the last line."""
        moving = settings.but(method="move", denoise=False, weights=None)
        frames = self._fit(range(min(GLANCED, self.recording.count)), moving).frames
        return bool(frames.backward[:, 0].any() or frames.reversed.any())
