"""Simulated bidirectional scanners. They share no code with the one that the shipped weights were trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

BLACK, PEAK, FULL_SCALE = 200, 3500, 4095  # counts of a 12-bit digitiser: no signal, white above that, and its top
JUMP_AT = 0.6  # of the way across the frame
EDGE = 12  # pixels at each end of a line that no score takes in, beyond those that the lag leaves unseen


@dataclass(frozen=True)
class Scanner:
    """Lines are columns, and the first frame's column 0 is scanned forward. Lengths are in pixels.

    A point is stored half the lag late by the forward pass, and half the lag early by the backward pass.
    """

    lag: float = 0
    bow: float = 0  # more lag mid-line, where the stage is fastest
    stretch: float = 0  # more lag at one end of a line than at the other
    ramp: float = 0  # more lag on the last line than on the first
    jump: float = 0  # more lag from JUMP_AT on
    jitter: float = 0  # standard deviation of each line's place
    drift: float = 0  # standard deviation of each frame's lag
    alternates: bool = False  # every second frame starts in the other direction
    sweep: float = 0  # the share of a sine's half period that a line covers; 0 is a constant speed
    gain: float = 1  # this and the next four describe the backward pass
    tilt: float = 0  # of the gain, from the middle of a line to its ends
    gamma: float = 1
    offset: float = 0
    blur: float = 0
    noise: float = 0.01  # standard deviation, of white
    filled: float = 1  # the share of the field that holds any signal

    @property
    def scored(self) -> slice:
        """The part of a line that both directions saw."""
        margin = int(abs(self.lag) + abs(self.stretch) / 2 + abs(self.ramp) + abs(self.jump)) // 2 + EDGE
        return slice(margin, -margin)

    @property
    def options(self) -> dict[str, float]:
        """All that a correction is told about the scanner."""
        return {"sweep": self.sweep} if self.sweep else {}

    def expose(self, scenes: np.ndarray, rng: Generator, late: float = 0) -> np.ndarray:
        """Return the noiseless frames of (T, Y, X) scenes. The laser fires `late` by that share of a sample."""
        count, length, width = scenes.shape
        backward = (np.arange(width) + self.alternates * np.arange(count)[:, None, None]) % 2 == 1
        samples = np.arange(length)[:, None]
        shifts = self._places(backward, length, rng, late) - samples
        frames = np.stack([shifted(scene, shift) for scene, shift in zip(scenes, shifts, strict=True)]).clip(0)
        blurred = ndimage.gaussian_filter1d(frames, self.blur, axis=1) if self.blur else frames
        gain = self.gain * (1 + self.tilt * (2 * samples / (length - 1) - 1))
        return np.where(backward, gain * blurred**self.gamma + self.offset, frames)

    def digitise(self, frames: np.ndarray, rng: Generator) -> np.ndarray:
        counts = BLACK + PEAK * (frames + rng.normal(0, self.noise, frames.shape))
        return counts.round().clip(0, FULL_SCALE).astype(np.uint16)

    def _places(self, backward: np.ndarray, length: int, rng: Generator, late: float) -> np.ndarray:
        """Return where along its line each (T, Y, X) sample is taken."""
        count, _, width = backward.shape
        across = np.linspace(0, 1, width)
        line_lag = self.lag + self.ramp * across + self.jump * (across > JUMP_AT)
        line_lag = line_lag + rng.normal(0, self.drift, (count, 1, 1))
        stored = places = np.arange(length)[:, None] + rng.normal(0, self.jitter, backward.shape)
        for _ in range(4):  # the lag depends on the place, which depends on the lag
            along = places / (length - 1)
            lag = line_lag + self.bow * np.sin(np.pi * along) + self.stretch * (along - 0.5)
            places = stored + np.where(backward, 1, -1) * (lag / 2 - late)
        if not self.sweep:
            return places
        angle, middle = self.sweep * np.pi / 2, (length - 1) / 2
        return middle * (1 + np.sin(angle * (places / middle - 1)) / np.sin(angle))


def shifted(image: np.ndarray, shift: np.ndarray | float) -> np.ndarray:
    """Sample an image so many pixels further down its columns."""
    y, x = np.indices(image.shape)
    return ndimage.map_coordinates(image, [y + shift, x], order=5, mode="nearest")


SCANNERS = {
    "voice-coil": Scanner(9, 5, 2, jitter=0.2, drift=0.5, gain=0.75, tilt=0.2, gamma=1.15, offset=0.01, blur=0.7),
    "noisy": Scanner(-16, 3, -3, jitter=0.2, drift=0.5, gain=1.1, tilt=-0.1, gamma=0.85, blur=1, noise=0.02),
    "slipping": Scanner(42, 4, ramp=6, jump=-19, jitter=0.35, drift=1, gain=0.9),
    "resonant": Scanner(24, -24, 4, alternates=True, gain=0.85, noise=0.03),
    "sine": Scanner(7, sweep=0.7, drift=0.5),
    "sparse": Scanner(-12, 7, alternates=True, noise=0.04, filled=0.1),
    "aligned": Scanner(),
}
