"""What a line fit knows of each frame, as arrays whose first axis is the frames in storage order."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import torch

from napari_pamreg.core.lines.lag.model import KNOTS
from napari_pamreg.core.lines.lag.places import Places, Raster, odd_lines
from napari_pamreg.core.lines.lag.verdict import MEASURED, Verdict
from napari_pamreg.core.lines.motion.model import Motion, nodes
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.values.brightness import SIZE

# The other arrays are float32.
DTYPES = {"backward": bool, "reversed": bool, "counts": bool, "verdict": np.uint8, "checksum": np.uint32}
LARGEST_NUMBER = 1e7  # in a file that is not damaged
SWING = 0.5  # px by which the lag must swing from frame to frame, beyond its drift, to count as alternating


class Frames(NamedTuple):
    curve: np.ndarray  # the lag along the line, of line 1's direction against line 0's; see Lag
    offsets: np.ndarray  # px that each stored line moves, besides its share of the curve
    delays: np.ndarray  # px of lag that each channel has, besides the curve
    backward: np.ndarray  # which stored lines ran against the recording's first line
    reversed: np.ndarray  # whether the slow axis ran back, so that the lines are stored last to first
    response: np.ndarray  # for each channel: its tone and sharpening; see brightness.py
    evening: np.ndarray  # and the share by which its noisier direction is cleaned; see noise.py
    counts: np.ndarray  # and whether it holds photon counts
    rigid: np.ndarray  # see Motion
    field: np.ndarray
    confidence: np.ndarray
    verdict: np.ndarray
    checksum: np.ndarray  # of the pixels that were fitted, to which those three belong

    @classmethod
    def shapes(cls, recording: Recording, elastic: bool) -> dict[str, tuple[int, ...]]:
        tails = {
            "curve": (KNOTS,),
            "offsets": (recording.lines,),
            "delays": (recording.channels,),
            "backward": (recording.lines,),
            "response": (recording.channels, SIZE),
            "evening": (recording.channels,),
            "counts": (recording.channels,),
            "rigid": (3,),
            "field": (2, *nodes((recording.lines, recording.length), elastic)),
        }
        return {name: (recording.count, *tails.get(name, ())) for name in cls._fields}

    @classmethod
    def empty(cls, recording: Recording, elastic: bool) -> Self:
        """Return frames that change nothing."""
        shapes = cls.shapes(recording, elastic)
        frames = cls(*(np.zeros(shape, DTYPES.get(name, np.float32)) for name, shape in shapes.items()))
        frames.backward[:] = odd_lines(recording.lines)
        return frames

    def describes(self, recording: Recording, elastic: bool) -> bool:
        """Whether arrays from a file can describe the recording."""
        shapes = self.shapes(recording, elastic)
        return bool(np.isin(self.verdict, list(Verdict)).all()) and all(
            array.shape == shapes[name]
            and array.dtype == DTYPES.get(name, np.float32)
            and (name in DTYPES or (np.abs(array) < LARGEST_NUMBER).all())
            for name, array in self._asdict().items()
        )

    def take(self, frames: slice | np.ndarray) -> Self:
        return type(self)(*(array[frames] for array in self))

    def places(self, raster: Raster, device: torch.device | str = "cpu", channels: int = 1) -> Places:
        """Return the geometry for data of so many channels. Other channels than the fitted ones share one lag."""
        curve, offsets, backward = (torch.tensor(a, device=device) for a in (self.curve, self.offsets, self.backward))
        offsets = offsets[:, None]
        if self.delays.any() and self.delays.shape[1] == channels:
            offsets = offsets + torch.tensor(self.delays, device=device)[..., None] * raster.shares(backward)[:, None]
        sources, runs_back = raster.sources(curve, offsets, backward), self.reversed[:, None]
        if runs_back.any():
            sources = sources.flip(2).where(torch.tensor(runs_back, device=device)[..., None, None], sources)
        return Places(
            sources, np.where(runs_back, self.backward[:, ::-1], self.backward), raster.mirrored, self.reversed
        )

    def motion(self, device: torch.device | str = "cpu") -> Motion:
        return Motion(torch.tensor(self.rigid, device=device), torch.tensor(self.field, device=device))

    def changed(self, raster: Raster) -> np.ndarray:
        """Whether any of each frame's samples move, motion apart."""
        return self.displaced | self.reversed | (raster.mirrored or raster.times is not None)

    @property
    def displaced(self) -> np.ndarray:
        """Whether each frame has a lag."""
        return np.asarray(self.curve.any(1) | self.offsets.any(1) | self.delays.any(1))

    def among(self, verdicts: Iterable[Verdict]) -> np.ndarray:
        """Whether each frame has one of these verdicts."""
        table = np.zeros(len(Verdict), bool)
        table[list(verdicts)] = True
        return table[self.verdict]

    @property
    def measured(self) -> np.ndarray:
        """Whether each frame's lag is its own."""
        return self.among(MEASURED)

    @property
    def trusted(self) -> np.ndarray:
        """Whether each frame's directions are known and in place, so that their values can be compared."""
        return self.measured & (self.verdict != Verdict.SEAMLESS)

    @property
    def breaks(self) -> np.ndarray:
        """The (frame, line) lines that follow one of their own direction, because a line was lost or doubled."""
        return np.asarray(self.backward == np.hstack([~self.backward[:, :1], self.backward[:, :-1]]))


def checksums(pictures: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(picture) for picture in np.ascontiguousarray(pictures[..., ::3, ::5])], np.uint32)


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
    """Whether even and odd frames were scanned in different ways, or their lag swings by more than it drifts."""
    if any(2 * np.count_nonzero(np.diff(way)) >= len(way) for way in (frames.backward[:, 0], frames.reversed)):
        return True
    good, curve = frames.measured, frames.curve
    changes = [np.abs(curve[k:] - curve[:-k]).mean(1)[good[k:] & good[:-k]] for k in (1, 2)]
    if not len(changes[0]):
        return False
    if not len(changes[1]):
        return bool(np.median(changes[0]) > np.abs(curve[good]).mean())
    return bool(np.median(changes[0]) > 2 * np.median(changes[1]) + SWING)
