"""The result of `fit_lines`: a small, frozen value that can be inspected, saved and applied."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch

from napari_pamreg.core.arrays import Output, as_image
from napari_pamreg.core.device import pick_device
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.core.lines.apply.stream import Stream
from napari_pamreg.core.lines.brightness import gain_of
from napari_pamreg.core.lines.frames import REASONS, Fault, Frames
from napari_pamreg.core.lines.network.weights import Network, arrays_of, for_inference, rebuild
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.resample import anywhere, seen_at
from napari_pamreg.core.lines.reuse import frames_for
from napari_pamreg.core.lines.scanlines import interleave
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import PathLike, Stored, store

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
    lines: Literal["columns", "rows"]
    mirrored: bool
    frames: Frames = field(repr=False)
    network: Network | None = field(default=None, repr=False)  # None stands for the shipped weights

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
        return np.flatnonzero(self.frames.fault).tolist()

    @property
    def doubtful(self) -> list[int]:
        """The frames whose evidence is too weak to correct them or to clear them."""
        return []

    @property
    def reasons(self) -> dict[int, str]:
        """Why each failed frame failed."""
        return {index: REASONS[Fault(self.frames.fault[index])] for index in self.failed}

    @property
    def aligned(self) -> np.ndarray:
        """Whether each frame's lines needed nothing. Without motion, such frames come back bit for bit."""
        differs = self.frames.response.any((1, 2)) & (not self._layout.is_volume)
        return (self.frames.measured & ~(self.frames.displaced | differs | self.mirrored)).reshape(self.frame_shape)

    @property
    def lag(self) -> np.ndarray:
        """How many pixels each backward sample moves, down a column or right along a row.

        It has the shape of the backward lines, `[..., 1::2]` for columns, after any mirroring is undone.
        """
        length = self._layout.length
        return self._as_stored(self.frames.lag().at(torch.arange(length), length))

    @property
    def gain(self) -> np.ndarray:
        """The backward lines' contrast over the forward lines', as (..., channel, sample along the line)."""
        gain = gain_of(torch.tensor(self.frames.response), self._layout.length)
        return gain.numpy().reshape(*self.frame_shape, *gain.shape[1:])

    @property
    def valid(self) -> np.ndarray:
        """The (..., Y, X) mask of corrected pixels that were recorded, and not filled from their neighbours."""
        shape = self._layout.lines, self._layout.length
        seen = seen_at(self.frames.lag().sources(shape[1]))
        valid = interleave(seen.new_ones(len(seen), shape[0] - seen.shape[1], shape[1]), seen)
        if self.frames.rigid.any():
            line, sample = self.frames.motion().positions(shape).split(1, 1)
            inside = (line >= -0.5) & (line <= shape[0] - 0.5) & seen_at(sample)
            valid = ((anywhere(valid[:, None].float(), line, sample, order=1) > 0.99) & inside)[:, 0]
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
        labels: bool = False,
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
            Move values to the nearest pixel and make no new ones.
        same_scan
            True gives each frame its own lag and motion. False gives every frame the scanner's typical lag, and
            no motion. By default, the one that suits the image better.
        out
            An array of the same shape to fill, such as a zarr array.
        device
            Where to compute. By default the CPU if the fit was told to use it, and otherwise `auto`.
        """
        recording = self.recording_of(image, axes)
        if out is None:
            out = np.empty(recording.data.shape, recording.data.dtype)
        elif tuple(out.shape) != tuple(recording.data.shape):
            raise PamregError(f"out has shape {tuple(out.shape)}, but the image has {tuple(recording.data.shape)}.")
        fit = self.suited_to(recording, True if labels and same_scan is None else same_scan)
        processor = pick_device(device or ("cpu" if self.settings.device == "cpu" else "auto"))
        network = None if self.settings.method == "geometry" else for_inference(self.network, processor)
        Stream(recording, fit.frames, self.mirrored, network, labels, processor).run(out, progress)
        return replace(self._described(image, recording), data=out) if isinstance(image, Stack) else out

    def adapted_to(self, stack: Stack, options: ApplySettings) -> Self:
        return self.suited_to(self.recording_of(stack), SAME_SCAN[options.same_scan])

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

    def suited_to(self, recording: Recording, same_scan: bool | None = None) -> Self:
        """Return the fit with the geometry that `apply` gives this recording."""
        frames = frames_for(recording, self.frames, self.mirrored, same_scan, torch.device("cpu"))
        return replace(self, axes=recording.axes, shape=tuple(recording.data.shape), frames=frames)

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
        """Describe the fit in a few sentences."""
        frames, count = self.frames, self._layout.count
        if not frames.measured.any():
            subject = "The first frame" if count > 1 else "The frame"
            return f"No lag was found, and nothing is changed. {subject} failed: {self.reasons[0]}."
        sentences = [f"Lines are {self.lines}{', and the backward ones are stored mirrored' if self.mirrored else ''}."]
        if self._layout.is_volume:
            sentences.append(f"The data are A-lines ({self.axes}), so samples are only moved.")
        if frames.displaced.any():
            length = self._layout.length
            lag = frames.lag().at(torch.linspace(0.05, 0.95, 9) * (length - 1), length).numpy()
            sentences.append("The lag runs from {:.1f} to {:.1f} px.".format(*np.quantile(lag, [0.01, 0.99])))
        if idle := int(self.aligned.sum()):
            sentences.append(
                "The lines need no correction." if idle == count else f"{idle} of {count} frames need no correction."
            )
        if frames.rigid.any():
            sentences.append(f"Frames moved by up to {np.hypot(*frames.rigid[:, :2].T).max():.1f} px.")
        if failed := self.failed:
            sentences.append(
                f"{len(failed)} of {count} frames failed and borrow from their neighbours; "
                f"the first is frame {failed[0]}: {self.reasons[failed[0]]}."
            )
        return " ".join(sentences)

    def save(self, path: PathLike) -> None:
        """Write the fit, with its settings and any trained weights, for `load_fit`."""
        settings = self.settings.model_dump(mode="json")
        settings["weights"] = self.settings.weights and self.settings.weights.name  # folders are private
        record = {name: getattr(self, name) for name in ("axes", "shape", "lines", "mirrored")}
        record |= {"settings": settings, "network": self.network and self.network.config}
        weights = {f"network.{name}": a for name, a in arrays_of(self.network).items()} if self.network else {}
        store(path, self.KIND, record, self.frames._asdict() | weights)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Rebuild a saved fit. Whatever does not add up raises, before anything large is made of it."""
        record, arrays = stored.record, stored.arrays
        settings, network = LineSettings(**record["settings"]), None
        if record["network"] or settings.weights:
            weights = {name.removeprefix("network."): a for name, a in arrays.items() if name.startswith("network.")}
            network = rebuild(settings.method, record["network"], weights)
        frames = Frames(**{name: arrays[name] for name in Frames._fields})
        fit = cls(
            settings,
            record["axes"],
            tuple(record["shape"]),
            record["lines"],
            bool(record["mirrored"]),
            frames,
            network,
        )
        if fit.lines not in ("columns", "rows") or not frames.is_sound(fit._layout, settings.motion == "elastic"):
            raise ValueError("the arrays do not suit the record")
        return fit

    @property
    def _layout(self) -> Recording:
        return Recording(np.broadcast_to(False, self.shape), self.axes, self.lines == "rows")

    def _as_stored(self, lines: torch.Tensor) -> np.ndarray:
        planes = (lines if self.lines == "rows" else lines.mT).numpy()
        return planes.reshape(*self.frame_shape, *planes.shape[1:])
