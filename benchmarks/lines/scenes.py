"""The true scenes, from 0 to 1: generated vessels, or crops of real images that have no line artefacts."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

import napari_pamreg as pr

VESSELS = ((4, 0.25), (9, 0.5), (22, 0.9))  # pixels over which a kind of vessel bends, and its brightness


def vessels(shape: tuple[int, int], rng: Generator) -> np.ndarray:
    """Return winding vessels of several widths on a dark ground. No shipped weights were trained on these."""

    def smooth_noise(grain: float) -> np.ndarray:
        noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), grain)
        return noise / noise.std()

    layers = [
        brightness * np.exp(-((5 * smooth_noise(bend)) ** 2)) * (0.6 + 0.4 * np.tanh(smooth_noise(2 * bend)))
        for bend, brightness in VESSELS
    ]
    return np.max(layers, axis=0)


@dataclass(frozen=True)
class Scenes:
    """Images to crop from, and the count and side of a test's frames."""

    images: list[np.ndarray]
    count: int = 12
    side: int = 512

    def crops(self, rng: Generator) -> np.ndarray:
        """Return (T, Y, X) scenes, each from the next image, at a random place and quarter turn."""
        crops = []
        for index in range(self.count):
            image = np.rot90(self.images[index % len(self.images)], rng.integers(4))
            y, x = (rng.integers(length - self.side + 1) for length in image.shape)
            crops.append(image[y : y + self.side, x : x + self.side])
        return np.stack(crops)


def images_in(data: Path | None) -> list[np.ndarray]:
    """Return the grey images in `data/pam`, with white at the top of their integer type, or four generated ones."""
    if data is None:
        return [vessels((600, 800), np.random.default_rng(seed)).astype(float) for seed in range(4)]
    images = [np.asarray(pr.read(path).data) for path in sorted((data / "pam").iterdir())]
    return [image / np.iinfo(image.dtype).max for image in images]


def thinned(scenes: np.ndarray, filled: float, rng: Generator) -> np.ndarray:
    """Keep only soft patches that cover this share of the field."""
    patches = ndimage.gaussian_filter(rng.normal(size=scenes.shape), (0, 10, 10))
    kept = patches < np.quantile(patches, filled)
    return scenes * ndimage.gaussian_filter(kept.astype(float), (0, 2, 2))
