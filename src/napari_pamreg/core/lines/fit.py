"""The result of `fit_lines`: a small, frozen value that can be inspected, saved and applied."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch

from napari_pamreg.core.arrays import Output, as_image
from napari_pamreg.core.device import computing_on, if_at_hand
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.labels import labels_or_doubt
from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.core.lines import summary
from napari_pamreg.core.lines.alines.model import ALineFit, a_lines_for
from napari_pamreg.core.lines.alines.stream import VolumeStream
from napari_pamreg.core.lines.apply.batch import Method
from napari_pamreg.core.lines.apply.stream import Stream
from napari_pamreg.core.lines.fit_file import current_record, frames_from
from napari_pamreg.core.lines.fitting.reuse import Choice, frames_for
from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.model import lag_of_odd_lines, lag_range
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.lag.verdict import DOUBTS, FAILURES
from napari_pamreg.core.lines.motion.model import warp
from napari_pamreg.core.lines.network.weights import Network, arrays_of, network_of_fit
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.resample import seen_at
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.lines.values.brightness import gain_of
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import FORMAT, PathLike, Stored, store

WHOLLY = 0.99  # the share of a moved pixel that must come from recorded ones for it to be valid
SAME_SCAN = {"auto": None, "yes": True, "no": False}


@dataclass(frozen=True, eq=False)
class LineFit:
    """How to correct each frame of a recording.

    Arrays start with the recording's frame axes, `frame_shape`, which one image does not have. `lag` and `valid`
    are as large as the recording, so take them from `frame(index)` or `part(start, stop)` of a long one.
    """

    KIND: ClassVar = "line fit"

    settings: LineSettings
    axes: str
    shape: tuple[int, ...]
    lines: Literal["columns", "rows"] | None  # None if neither shows a two-way scan
    mirrored: bool
    frames: Frames = field(repr=False)
    network: Network | None = field(default=None, repr=False)  # None stands for the shipped weights
    geometry: Choice = "own"  # what `suited_to` chose for other data
    format: int = FORMAT  # of the release that made the fit, whose pixels it gives
    a_lines: ALineFit | None = None  # of volumes: their gate, and how the directions' echoes differ

    def __post_init__(self) -> None:
        for array in self.frames:
            array.flags.writeable = False

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self._layout.frame_shape

    @property
    def confidence(self) -> np.ndarray:
        """The evidence for each frame's lag, from 0 to 1. It is 0 for frames whose lag was not found."""
        return self.frames.confidence.reshape(self.frame_shape)

    @property
    def failed(self) -> list[int]:
        """The frames that could not be fitted, counted in storage order. They borrow from their neighbours."""
        return np.flatnonzero(self.frames.among(FAILURES)).tolist()

    @property
    def doubtful(self) -> list[int]:
        """The frames that are neither surely corrected nor shown to need nothing."""
        return np.flatnonzero(self.frames.among(DOUBTS)).tolist()

    @property
    def flagged(self) -> list[int]:
        """The frames that need a look: those that failed, and the doubtful ones."""
        return sorted({*self.failed, *self.doubtful})

    @property
    def fitted_nothing(self) -> bool:
        """Whether every frame failed. One that is shown to need nothing has been fitted."""
        return len(self.failed) == self.confidence.size

    @property
    def reasons(self) -> dict[int, str]:
        """Why each frame failed or is doubtful."""
        reasons = FAILURES | DOUBTS
        return {index: reasons[self.frames.verdict[index]] for index in self.flagged}

    @property
    def aligned(self) -> np.ndarray:
        """Whether each frame's lines needed nothing. Without motion or denoising, such frames come back bit for bit."""
        differs = (self.frames.response.any((1, 2)) | self.frames.evening.any(1)) & (not self._layout.is_volume)
        differs |= bool(self.a_lines and self.a_lines.evens_directions)
        is_clear = self.frames.measured & ~self.frames.among(DOUBTS)
        return (is_clear & ~(self.frames.changed(self.raster) | differs)).reshape(self.frame_shape)

    @property
    def raster(self) -> Raster:
        return Raster.of(self.settings, self._layout.length, self.mirrored)

    @property
    def lag(self) -> np.ndarray:
        """The whole lag: the pixels that each sample of the odd lines must move to match the even lines.

        It counts down a column or right along a row, and has the shape of the odd lines, `[..., 1::2]` for columns,
        after any mirroring is undone.
        """
        frames, length = self.frames, self._layout.length
        samples = torch.arange(length, dtype=torch.float32)
        return self._as_stored(lag_of_odd_lines(frames.curve, frames.offsets, frames.backward, samples, length))

    @property
    def lag_range(self) -> tuple[float, float]:
        """The least and the greatest of `lag`, which is quick for a recording of any length."""
        return lag_range(self.frames.curve, self.frames.offsets, self.frames.backward, self._layout.length)

    @property
    def channel_lag(self) -> np.ndarray:
        """The pixels of lag that each (..., channel) has besides `lag`. They are 0 unless the channels differ."""
        return self.frames.delays.reshape(*self.frame_shape, -1)

    @property
    def backward(self) -> np.ndarray:
        """Which stored (..., line) lines ran against the recording's first line."""
        return self.frames.backward.reshape(*self.frame_shape, -1)

    @property
    def gain(self) -> np.ndarray:
        """The backward lines' contrast over the forward lines', as (..., channel, sample along the line)."""
        gain = gain_of(torch.tensor(self.frames.response), self._layout.length)
        if self.a_lines:
            gain = gain * torch.tensor(self.a_lines.gain)[:, None]
        return gain.numpy().reshape(*self.frame_shape, *gain.shape[1:])

    @property
    def valid(self) -> np.ndarray:
        """The (..., Y, X) mask of corrected pixels that were recorded, and not filled from their neighbours."""
        shape = self._layout.lines, self._layout.length
        valid = seen_at(self.frames.places(self.raster, channels=self._layout.channels).sources).all(1)
        if self.frames.rigid.any():
            positions = self.frames.motion().positions(shape)
            line, sample = positions.split(1, 1)
            inside = (line >= -0.5) & (line <= shape[0] - 0.5) & seen_at(sample)
            valid = ((warp(valid[:, None].float(), positions) > WHOLLY) & inside)[:, 0]
        return self._as_stored(valid)

    @property
    def motion_trace(self) -> np.ndarray:
        """How each frame had moved from the template, as (..., 3): y and x in pixels, then degrees anticlockwise."""
        line, sample, turn = self.frames.rigid.T
        trace = (line, sample, np.degrees(turn)) if self.lines == "rows" else (sample, line, -np.degrees(turn))
        return np.stack(trace, -1).reshape(*self.frame_shape, 3)

    def apply(
        self,
        image: Any,
        *,
        axes: str | None = None,
        labels: bool | None = None,
        same_scan: bool | None = None,
        out: Output | None = None,
        device: str | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Return the corrected image, in the same shape and dtype. A `Stack` gives a `Stack`.

        Parameters
        ----------
        image
            The fitted recording, other channels of it, or another recording from the same scanner. Lazy arrays
            are read a few frames at a time.
        axes
            Its axes, if they are neither the fit's nor a `Stack`'s own.
        labels
            Move values to the nearest pixel and make no new ones. By default, if the image may be a mask.
        same_scan
            True gives each frame its own lag and motion. False gives every frame the scanner's typical lag, and
            no motion. By default, the one that suits the image better; `suited_to` tells which.
        out
            An array of the same shape to fill, such as a zarr array.
        device
            Where to compute. By default the fit's own device, or `auto` on a computer that cannot use that.
        """
        recording = self.recording_of(image, axes)
        if out is None:
            out = np.empty(recording.data.shape, recording.data.dtype)
        elif tuple(out.shape) != tuple(recording.data.shape):
            raise PamregError(f"out has shape {tuple(out.shape)}, but the image has {tuple(recording.data.shape)}.")
        labels = labels_or_doubt(Stack(recording.data, recording.axes), labels) is not False
        fit = self.suited_to(recording, True if labels and same_scan is None else same_scan)
        if fit.geometry == "none" != self.geometry:
            warnings.warn(fit.summary(), stacklevel=2)
        with computing_on(device or if_at_hand(self.settings.device)) as processor:
            if recording.is_volume:
                VolumeStream(recording, fit.frames, fit.raster, fit.a_lines, labels, processor).run(out, progress)
            else:
                method = Method(self.settings, self.network, self.format, labels, processor)
                Stream(recording, fit.frames, fit.raster, method).run(out, progress)
        return replace(self._described(image, recording), data=out) if isinstance(image, Stack) else out

    def adapted_to(self, stack: Stack, options: ApplySettings) -> Self:
        same_scan = SAME_SCAN[options.same_scan]
        return self.suited_to(stack, True if options.labels and same_scan is None else same_scan)

    def empty_result(self, stack: Stack, options: ApplySettings) -> Stack:
        return self._described(stack, self.recording_of(stack))

    def fill(self, out: Output, stack: Stack, options: ApplySettings, progress: Progress | None = None) -> None:
        same_scan, device = SAME_SCAN[options.same_scan], None if options.device == "auto" else options.device
        self.apply(stack, labels=options.labels, same_scan=same_scan, out=out, device=device, progress=progress)

    def _described(self, stack: Stack, recording: Recording) -> Stack:
        """Return what is known of the corrected stack, without its pixels."""
        return replace(stack.renamed(recording.axes), data=LazyArray(stack.data.shape, stack.data.dtype), levels=())

    def recording_of(self, image: Any, axes: str | None = None) -> Recording:
        """Check that the fit can be applied to an image."""
        if isinstance(image, Stack) and (not image.guessed or len(image.axes) != len(self.axes)):
            image = named(image, axes, "lines")
            axes = image.axes
        shape = as_image(image.data if isinstance(image, Stack) else image).shape
        if axes is None and len(shape) > max(3, len(self.axes)):
            raise PamregError(
                f"The fit is for axes {self.axes}, but the image has shape {tuple(shape)}. Name its axes."
            )
        recording = Recording.of(image, axes or (self.axes if len(shape) == len(self.axes) else None))
        if recording.plane != self._layout.plane:
            sizes = ["{} x {}".format(*each.plane) for each in (self._layout, recording)]
            raise PamregError(
                f"The fit is for frames of {sizes[0]}, but the image's are {sizes[1]}, read as {recording.axes}."
            )
        return replace(recording, rows=self.lines == "rows")

    def suited_to(self, image: Any, same_scan: bool | None = None, *, axes: str | None = None) -> Self:
        """Return the fit as `apply` would use it on an image. Its `geometry` and its summary say what was chosen."""
        recording = image if isinstance(image, Recording) else self.recording_of(image, axes)
        frames, choice = frames_for(recording, self.frames, self.raster, same_scan)
        a_lines = None
        if recording.is_volume and self.format > 1 and choice != "none":
            a_lines = a_lines_for(recording, self.a_lines, frames, self.raster, self.settings, bool(same_scan))
        return replace(
            self,
            axes=recording.axes,
            shape=tuple(recording.data.shape),
            frames=frames,
            a_lines=a_lines,
            mirrored=self.mirrored and choice != "none",
            geometry=self.geometry if choice == "own" else choice,
        )

    def frame(self, index: int) -> Self:
        """Return the fit of one frame, counted in storage order, without the frame axes."""
        layout = self._layout.frame(index)
        return replace(
            self, axes=layout.axes, shape=layout.data.shape, frames=self.frames.take(slice(index, index + 1))
        )

    def part(self, start: int, stop: int) -> Self:
        """Return the fit of a range of the first frame axis."""
        if not self.frame_shape:
            raise PamregError("This fit is of one frame, so it has no parts.")
        axis, each = self._layout.frame_axes[0], math.prod(self.frame_shape[1:])
        start, stop, _ = slice(start, stop).indices(self.shape[axis])
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return replace(self, shape=shape, frames=self.frames.take(slice(start * each, stop * each)))

    def summary(self) -> str:
        """Say in a few sentences all that the fit changes, and what it could not tell."""
        frames, raster, is_volume = self.frames, self.raster, self._layout.is_volume
        changes = summary.of_places(frames, raster)
        changes += [] if is_volume else summary.of_values(frames, self.settings, self.format)
        is_idle = not (frames.changed(raster).any() or frames.measured.any() or self.settings.denoise)
        if is_idle and self.geometry != "none":
            sentences = ["No lag was found, and nothing is changed."]
        else:
            sentences = summary.REUSE[self.geometry] + summary.of_direction(self.lines, raster)
        if is_volume:
            sentences.append(f"The data are A-lines ({self.axes}).")
            sentences += self.a_lines.sentences(self.settings) if self.a_lines else []
        return " ".join(sentences + changes + summary.of_verdicts(frames, int(self.aligned.sum())))

    def save(self, path: PathLike) -> None:
        """Write the fit, with its settings and any trained weights, for `load_fit`."""
        store(path, *self.to_stored()[:3])

    def to_stored(self) -> Stored:
        settings = self.settings.model_dump(mode="json")
        settings["weights"] = self.settings.weights and self.settings.weights.name  # folders are private
        record = {name: getattr(self, name) for name in ("axes", "shape", "lines", "mirrored", "geometry", "format")}
        record |= {"settings": settings, "network": self.network and self.network.config}
        record["a_lines"] = self.a_lines and self.a_lines.model_dump()
        weights = {f"network.{name}": a for name, a in arrays_of(self.network).items()} if self.network else {}
        return Stored(self.KIND, record, self.frames._asdict() | weights, FORMAT)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Rebuild a saved fit. Whatever does not add up raises, before anything large is made of it."""
        record, arrays = current_record(stored), stored.arrays
        settings, network = LineSettings(**record["settings"]), None
        if record["network"] or settings.weights:
            network = network_of_fit(settings.method, stored)
        axes, shape, lines = record["axes"], tuple(record["shape"]), record["lines"]
        layout = Recording(np.broadcast_to(False, shape), axes, lines == "rows")
        frames = frames_from(arrays, stored.format, layout, settings.motion == "elastic")
        mirrored, geometry, made_by = bool(record["mirrored"]), record["geometry"], record["format"]
        a_lines = ALineFit(**record["a_lines"]) if record.get("a_lines") else None
        if a_lines and not a_lines.describes(layout):
            raise ValueError("the A-lines do not suit the record")
        return cls(settings, axes, shape, lines, mirrored, frames, network, geometry, made_by, a_lines)

    @property
    def _layout(self) -> Recording:
        return Recording(np.broadcast_to(False, self.shape), self.axes, self.lines == "rows")

    def _as_stored(self, lines: torch.Tensor) -> np.ndarray:
        planes = (lines if self.lines == "rows" else lines.mT).numpy()
        return planes.reshape(*self.frame_shape, *planes.shape[1:])
