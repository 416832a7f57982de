"""What a line fit knows of each frame, as arrays whose first axis is the frames in storage order."""

import zlib
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
import torch

from napari_pamreg.core.lines.brightness import SIZE
from napari_pamreg.core.lines.lag.model import KNOTS, Lag
from napari_pamreg.core.lines.motion.model import Motion, nodes
from napari_pamreg.core.lines.recording import Recording


class Fault(IntEnum):
    NONE = 0
    BLANK = 1
    UNMATCHED = 2
    ADRIFT = 3


REASONS = {
    Fault.BLANK: "it is blank, or holds only noise",
    Fault.UNMATCHED: "its backward lines match the forward lines at no lag up to a quarter of the line",
    Fault.ADRIFT: "it does not match the other frames, so its motion is unknown",
}


class Frames(NamedTuple):
    curve: np.ndarray  # see Lag
    offsets: np.ndarray
    response: np.ndarray  # for each channel
    rigid: np.ndarray  # see Motion
    field: np.ndarray
    confidence: np.ndarray
    fault: np.ndarray
    checksum: np.ndarray  # of the pixels that were fitted, to which the response belongs

    @classmethod
    def shapes(cls, recording: Recording, elastic: bool) -> dict[str, tuple[int, ...]]:
        field = (2, *nodes((recording.lines, recording.length), elastic))
        tails = [(KNOTS,), (recording.lines // 2,), (recording.channels, SIZE), (3,), field, (), (), ()]
        return {name: (recording.count, *tail) for name, tail in zip(cls._fields, tails, strict=True)}

    @classmethod
    def empty(cls, recording: Recording, elastic: bool) -> Self:
        dtypes = {"fault": np.uint8, "checksum": np.uint32}
        return cls(
            *(np.zeros(shape, dtypes.get(name, np.float32)) for name, shape in cls.shapes(recording, elastic).items())
        )

    def is_sound(self, recording: Recording, elastic: bool) -> bool:
        """Whether arrays from a file can describe the recording."""
        Recording.of(recording.data, recording.axes)
        if [array.shape for array in self] != list(self.shapes(recording, elastic).values()):
            return False
        numbers = all(array.dtype == np.float32 and (np.abs(array) < 1e7).all() for array in self[:-2])
        return numbers and bool(np.isin(self.fault, list(Fault)).all())

    def take(self, frames: slice | np.ndarray) -> Self:
        return type(self)(*(array[frames] for array in self))

    def lag(self, device: torch.device | str = "cpu") -> Lag:
        return Lag(torch.tensor(self.curve, device=device), torch.tensor(self.offsets, device=device))

    def motion(self, device: torch.device | str = "cpu") -> Motion:
        return Motion(torch.tensor(self.rigid, device=device), torch.tensor(self.field, device=device))

    @property
    def displaced(self) -> np.ndarray:
        return np.logical_or(self.curve.any(1), self.offsets.any(1))

    @property
    def measured(self) -> np.ndarray:
        """Whether each frame's lag is its own."""
        return (self.fault == Fault.NONE) | (self.fault == Fault.ADRIFT)


def checksums(pictures: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(picture[:, ::3, ::5].tobytes()) for picture in pictures], np.uint32)


def nearest(good: np.ndarray, step: int = 1) -> np.ndarray:
    """Return for each frame the nearest good one a multiple of `step` away or, failing that, at any distance."""
    frames = np.arange(len(good))
    result = nearest(good) if step > 1 else frames.copy()
    for phase in range(step):
        own = frames[phase::step]
        if len(donors := own[good[own]]):
            result[own] = donors[np.searchsorted((donors[1:] + donors[:-1]) / 2, own)]
    return result


def alternates(frames: Frames) -> bool:
    """Whether the lag swings between even and odd frames, by more than it changes over two frames."""
    good, curve = frames.measured, frames.curve
    changes = [np.abs(curve[k:] - curve[:-k]).mean(1)[good[k:] & good[:-k]] for k in (1, 2)]
    if not len(changes[0]):
        return False
    if not len(changes[1]):
        return bool(np.median(changes[0]) > np.abs(curve[good]).mean())
    return bool(np.median(changes[0]) > 2 * np.median(changes[1]) + 0.5)
