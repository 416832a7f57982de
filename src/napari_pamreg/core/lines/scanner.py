"""A simulated bidirectional scanner, for training, samples and tests."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from napari_pamreg.core.lines.phantoms import vessels


@dataclass(frozen=True)
class Scanner:
    """How the backward lines (the odd columns) differ from the forward lines. Lengths are in pixels."""

    lag: float = 0
    bow: float = 0  # added mid-line
    jitter: float = 0  # standard deviation from line to line
    gain: float = 1
    tilt: float = 0  # of the gain, from the middle of the line to its ends
    gamma: float = 1
    offset: float = 0
    blur: float = 0  # along the line
    noise: float = 0.01  # of white, in both directions
    shot: float = 0  # further noise at white, which falls with the root of the signal

    def draw_lag(self, shape: tuple[int, int], rng: Generator) -> np.ndarray:
        """Return the (Y, backward line) distance from where a sample is stored to where it belongs."""
        along = np.linspace(-1, 1, shape[0])[:, None]
        return self.lag + self.bow * (1 - along**2) + rng.normal(0, self.jitter, shape[1] // 2)

    def scan(self, scene: np.ndarray, rng: Generator, lag: np.ndarray | float | None = None) -> np.ndarray:
        """Record a (Y, X) scene in 0..1, with the given lag or one that is drawn."""
        frame = scene.astype(np.float32)
        y, x = np.indices(frame[:, 1::2].shape)
        lag = self.draw_lag(scene.shape, rng) if lag is None else lag
        backward = ndimage.map_coordinates(frame[:, 1::2], [y + lag, x], order=4, mode="nearest")
        if self.blur:
            backward = ndimage.gaussian_filter1d(backward, self.blur, axis=0)
        gain = self.gain * (1 + self.tilt * np.linspace(-1, 1, len(frame))[:, None])
        frame[:, 1::2] = gain * backward.clip(0) ** self.gamma + self.offset
        spread = np.sqrt(self.noise**2 + self.shot**2 * frame.clip(0))
        return (frame + spread * rng.standard_normal(frame.shape, np.float32)).astype(np.float32)


def sample_recording(frames: int = 8, size: int = 512, seed: int = 3) -> np.ndarray:
    """Return a (T, Y, X) uint16 recording of generated vessels by a voice-coil scanner whose lag drifts."""
    rng = np.random.default_rng(seed)
    scene = vessels((size, size), rng)
    scanner = Scanner(size / 64, size / 128, jitter=0.3, gain=0.8, tilt=0.15, gamma=1.1, blur=0.6)
    lags = (scanner.draw_lag(scene.shape, rng) + 2 * np.sin(t / 2) for t in range(frames))
    return np.stack([200 + 3500 * scanner.scan(scene, rng, lag) for lag in lags]).clip(0).round().astype(np.uint16)
