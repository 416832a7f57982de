"""An array of any axes, read and written as (frame, channel, line, sample)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from napari_pamreg.core.arrays import Array, Output
from napari_pamreg.core.echoes.pictures import Pictures, in_memory_or_on_disk
from napari_pamreg.core.echoes.pulse import Pulse
from napari_pamreg.core.echoes.sample import sampled
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.naming import named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.stack import Stack

SHARED = "CSA"  # channels, RGB samples and A-line samples were scanned together, and share one geometry
SMALLEST = 16
LARGEST = 2**28  # pixels in a plane, 16,384 squared
PIECE = 2**23  # samples of a volume that are held at once
EVERY = slice(None)


class Piece(NamedTuple):
    lines: slice = EVERY
    depths: slice = EVERY


WHOLE = Piece()


@dataclass(frozen=True)
class Recording:
    data: Array
    axes: str
    rows: bool = False  # whether the scan lines are rows
    pulse: Pulse | None = None  # of volumes, once it has been measured

    @classmethod
    def of(cls, image: Any, axes: str | None) -> Self:
        """Check an array or a `Stack`, and its axes."""
        stack = named(image, axes, "lines")
        recording = cls(stack.data, stack.axes)
        height, width = recording.plane
        if min(height, width) < SMALLEST:
            hint = (
                " If one axis holds colours or channels, name it with axes, such as YXS." if len(stack.axes) > 2 else ""
            )
            raise PamregError(
                f"Frames of {height} x {width} are too small: the least is {SMALLEST} x {SMALLEST}.{hint}"
            )
        if height * width > LARGEST:
            raise PamregError(f"Frames of {height} x {width} are too large: the limit is {LARGEST:,} pixels.")
        return recording

    def size(self, letter: str) -> int:
        return self.data.shape[self.axes.index(letter)] if letter in self.axes else 1

    @property
    def plane(self) -> tuple[int, int]:
        return self.size("Y"), self.size("X")

    @property
    def lines(self) -> int:
        return self.size("Y" if self.rows else "X")

    @property
    def length(self) -> int:
        return self.size("X" if self.rows else "Y")

    @property
    def frame_axes(self) -> list[int]:
        return [k for k, letter in enumerate(self.axes) if letter not in "YX" + SHARED]

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[k] for k in self.frame_axes)

    @property
    def count(self) -> int:
        return math.prod(self.frame_shape)

    @property
    def channels(self) -> int:
        return self.size("C") * self.size("S")

    @property
    def is_volume(self) -> bool:
        return "A" in self.axes

    def frame(self, index: int) -> Self:
        """Return one frame, counted in storage order, without the frame axes."""
        place = dict(zip(self.frame_axes, map(int, np.unravel_index(index, self.frame_shape)), strict=True))
        key = tuple(place.get(axis, EVERY) for axis in range(len(self.axes)))
        axes = "".join(letter for axis, letter in enumerate(self.axes) if axis not in place)
        stays_on_disk = self.is_volume and not isinstance(self.data, np.ndarray)
        data = self.data if not place else Part(self.data, key) if stays_on_disk else self.data[key]
        return replace(self, data=data, axes=axes)

    def batch_size(self, pixels: int) -> int:
        return max(1, pixels // (self.lines * self.length * self.channels * self.size("A")))

    def pieces(self) -> list[Piece]:
        """Split a volume the way it is stored, by depth or at forward lines, so that it is never held whole."""
        lines, depth = self.lines, self.size("A")
        if not self.is_volume:
            return [Piece(slice(0, lines))]
        if self.axes.index("A") < min(self.axes.index("Y"), self.axes.index("X")):
            step = max(1, PIECE // (lines * self.length * self.channels))
            return [Piece(slice(0, lines), slice(start, start + step)) for start in range(0, depth, step)]
        step = max(2, PIECE // (depth * self.length * self.channels) // 2 * 2)
        return [Piece(slice(start, min(start + step, lines))) for start in range(0, lines, step)]

    def read(self, frames: slice, piece: Piece = WHOLE) -> np.ndarray:
        """Return (frame, channel, line, sample) in the stored dtype. Depths count as channels."""
        parts = []
        for key in self._keys(frames, piece):
            part = np.asarray(self.data[key]).transpose(self._order)
            parts.append(part.reshape(math.prod(part.shape[: len(self.frame_axes)]), -1, *part.shape[-2:]))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def write(self, out: Output, frames: slice, piece: Piece, values: np.ndarray) -> None:
        """The inverse of `read`, into an array of this recording's shape."""
        for key in self._keys(frames, piece):
            shape = [len(range(self.data.shape[axis])[key[axis]]) for axis in self._order]
            count = math.prod(shape[: len(self.frame_axes)])
            out[key] = values[:count].reshape(shape).transpose(np.argsort(self._order))
            values = values[count:]

    def a_lines(self, frame: int, piece: Piece) -> np.ndarray:
        """Return part of a volume as (channel, line, sample, depth), in the stored dtype."""
        (key,) = self._keys(slice(frame, frame + 1), piece)
        part = np.moveaxis(np.asarray(self.data[key]).transpose(self._order), -3, -1)
        return part.reshape(-1, *part.shape[-3:])

    def gated(self, gate: int | None) -> Self:
        """Return volumes with their pulse measured. Without a gate, it is put where the laser's ringing ends."""
        return replace(self, pulse=Pulse.of(sampled(self.data, self.axes), gate))

    def project(self, progress: Progress | None = None) -> Pictures:
        pulse = self.pulse or Pulse.of(sampled(self.data, self.axes))
        return Pictures.of(Stack(self.data, self.axes), pulse, progress, in_memory_or_on_disk)

    def projected(self) -> Self:
        """Return volumes as a recording of their amplitude, so that they are read only once."""
        return type(self)(self.project().amplitude, self.axes.replace("A", ""), self.rows) if self.is_volume else self

    def pictures(self, frames: slice) -> np.ndarray:
        """Return the frames or, of volumes, their amplitude."""
        if not self.is_volume:
            return self.read(frames)
        return np.concatenate([self.frame(k).projected().read(EVERY) for k in range(self.count)[frames]])

    @property
    def _order(self) -> list[int]:
        letters = SHARED + ("YX" if self.rows else "XY")
        return self.frame_axes + [self.axes.index(letter) for letter in letters if letter in self.axes]

    def _keys(self, frames: slice, piece: Piece) -> Iterator[tuple[slice, ...]]:
        """Index the frames in as few runs as their axes allow."""
        start, stop, _ = frames.indices(self.count)
        cuts = {"Y" if self.rows else "X": piece.lines, "A": piece.depths}
        key = [cuts.get(letter, EVERY) for letter in self.axes]
        while start < stop:
            run = 1
            for axis, index in zip(self.frame_axes, np.unravel_index(start, self.frame_shape), strict=True):
                if axis == self.frame_axes[-1]:
                    run = min(stop - start, self.data.shape[axis] - int(index))
                key[axis] = slice(int(index), int(index) + run)
            yield tuple(key)
            start += run


def to_tensor(values: np.ndarray, device: torch.device, mirrored: bool = False) -> Tensor:
    """Copy (..., line, sample) pixels to the device as contiguous float32, with `mirrored` backward lines reversed."""
    # Narrow samples travel and are transposed as they are, which halves the traffic.
    narrow = values.astype(values.dtype.newbyteorder("=") if values.itemsize <= 2 and device.type != "mps" else "f4")
    frames = _by_rows(torch.from_numpy(narrow).to(device))
    frames = frames.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
    if mirrored:
        frames[..., 1::2, :] = frames[..., 1::2, :].flip(-1)
    return frames


def laid_out_like(values: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Return (..., line, sample) values that lie in memory by columns if the `stored` ones do, so they copy quickly."""
    if abs(stored.strides[-1]) <= abs(stored.strides[-2]) or not values.flags.c_contiguous or values.itemsize > 8:
        return values
    words = torch.from_numpy(values.view(f"i{values.itemsize}"))
    return _by_rows(words.mT).mT.numpy().view(values.dtype)


def _by_rows(planes: Tensor) -> Tensor:
    """Lay planes that lie in memory by columns out by rows. As one matrix, torch does that three times as quickly."""
    if not planes.mT.is_contiguous():
        return planes
    *lead, rows, columns = planes.shape
    return planes.mT.reshape(-1, rows).T.contiguous().view(rows, *lead, columns).movedim(0, -2)
