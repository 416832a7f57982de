"""A simulated bidirectional scanner, for training, samples and tests."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from napari_pamreg.core.lines.phantoms import vessels

BLACK, WHITE = 200, 3500  # the sample's offset and span, in counts of a 12-bit digitiser
INVERSION_STEPS = 4  # each shrinks the error by the slope of the lag, which is far below 1


@dataclass(frozen=True)
class Scanner:
    """Lines are columns, and lengths are in pixels. Tone and blur are those of the backward lines."""

    lag: float | np.ndarray = 0  # one number, or one for each (Y, X) sample of a backward line
    bow: float = 0  # added mid-line
    jitter: float = 0  # standard deviation from line to line
    gain: float = 1
    tilt: float = 0  # of the gain, from the middle of the line to its ends
    gamma: float = 1
    offset: float = 0
    blur: float = 0  # along the line
    noise: float = 0.01  # of white, in both directions
    shot: float = 0  # further noise at white, which falls with the root of the signal
    anchor: Literal["middle", "forward"] = "middle"  # where the scene lies: forward means that those lines are true
    sweep: float = 0  # the share of a sine's half period that a line covers; 0 is a constant speed
    starts_backward: bool = False

    def draw_shifts(self, shape: tuple[int, int], rng: Generator) -> np.ndarray:
        """Return how far each (Y, X) sample is stored before the place where it was taken."""
        y, x = np.indices(shape)
        lag = np.broadcast_to(self.lag + self.bow * (1 - np.linspace(-1, 1, shape[0])[:, None] ** 2), shape)
        shifts, backward = np.zeros(shape), self._backward
        if self.anchor == "forward":
            shifts[backward] = lag[backward] + rng.normal(0, self.jitter, shifts[backward].shape[1])
        else:
            for _ in range(INVERSION_STEPS):  # a forward sample has the lag of the backward one that saw its place
                shifts = -ndimage.map_coordinates(lag, [y + 2 * shifts, x], order=1, mode="nearest") / 2
            shifts[backward] = lag[backward] / 2
            shifts += rng.normal(0, self.jitter, shape[1])
        if not self.sweep:
            return shifts
        angle, half = self.sweep * np.pi / 2, (shape[0] - 1) / 2
        return half * (1 + np.sin(angle * ((y + shifts) / half - 1)) / np.sin(angle)) - y

    def scan(self, scene: np.ndarray, rng: Generator, shifts: np.ndarray | None = None) -> np.ndarray:
        """Record a (Y, X) scene in 0..1, with the given shifts or ones that are drawn."""
        y, x = np.mgrid[: len(scene), : scene.shape[1]]
        shifts = self.draw_shifts(scene.shape, rng) if shifts is None else shifts
        frame, moved = scene.astype(np.float32), shifts.any(0)
        frame[:, moved] = ndimage.map_coordinates(frame, [(y + shifts)[:, moved], x[:, moved]], order=4, mode="nearest")
        backward = frame[self._backward]
        if self.blur:
            backward = ndimage.gaussian_filter1d(backward, self.blur, axis=0)
        gain = self.gain * (1 + self.tilt * np.linspace(-1, 1, len(frame))[:, None])
        frame[self._backward] = gain * backward.clip(0) ** self.gamma + self.offset
        spread = np.sqrt(self.noise**2 + self.shot**2 * frame.clip(0))
        return (frame + spread * rng.standard_normal(frame.shape, np.float32)).astype(np.float32)

    @property
    def _backward(self) -> tuple[slice, slice]:
        return np.s_[:, 0 if self.starts_backward else 1 :: 2]


def sample_recording(frames: int = 8, size: int = 512, seed: int = 3) -> np.ndarray:
    """Return a (T, Y, X) uint16 recording of generated vessels by a voice-coil scanner whose lag drifts."""
    rng = np.random.default_rng(seed)
    scene = vessels((size, size), rng)
    scanner = Scanner(bow=size / 128, jitter=0.2, gain=0.8, tilt=0.15, gamma=1.1, blur=0.6)
    scans = [replace(scanner, lag=size / 64 + 2 * np.sin(t / 2)).scan(scene, rng) for t in range(frames)]
    return (BLACK + WHITE * np.stack(scans)).clip(0).round().astype(np.uint16)
