"""Generated scenes, in 0..1, for training, samples and tests."""

import cv2
import numpy as np
from numpy.random import Generator


def vessels(shape: tuple[int, int], rng: Generator) -> np.ndarray:
    """Branching vessels over capillaries and haze, with the speckle and saturation of an OR-PAM projection."""
    fine = (2 * shape[0], 2 * shape[1])  # drawn at twice the size, so that thin vessels fall between pixels
    density = shape[0] * shape[1] / 256**2 * rng.uniform(0.4, 2.2)
    scene: np.ndarray = np.zeros(fine, np.float32)
    for trees, calibre, brightness in [(30, 2.2, 0.35), (9, 4, 0.7), (2.5, rng.uniform(5, 20), 1)]:
        layer = _trees(fine, rng.poisson(trees * density) + 1, calibre, rng)
        layer = cv2.GaussianBlur(layer, (0, 0), rng.uniform(0.6, 1.3) + calibre * rng.uniform(0, 0.2))
        layer *= brightness * np.exp(_texture(fine, rng.uniform(10, 60), rng) * rng.uniform(0.1, 0.6))
        scene = np.maximum(scene, layer) + rng.uniform(0, 0.5) * np.minimum(scene, layer)
    scene += rng.uniform(0, 0.5) * cv2.GaussianBlur(scene, (0, 0), rng.uniform(3, 9))
    scene += rng.uniform(0, 0.08) * np.exp(0.6 * _texture(fine, 60, rng) + 0.3 * _texture(fine, 6, rng))
    scene += _spots(fine, int(density * rng.uniform(0, 300)), rng.uniform(1, 2.5), rng) * rng.uniform(0.1, 0.5)
    scene *= np.exp(_texture(fine, 150, rng) * rng.uniform(0, 0.6))
    for grain in (rng.uniform(1.5, 3), rng.uniform(3, 8)):
        scene *= np.exp(_texture(fine, grain, rng) * rng.uniform(0.02, 0.22))
    scene = (scene / np.quantile(scene[::4, ::4], 0.98) - rng.uniform(0, 0.12)).clip(0)
    scene = np.tanh(scene * rng.uniform(0.4, 2.2)).astype(np.float32)
    if rng.random() < 0.5:
        scene = cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.3, 1.4))
    return _halved(scene)


def cells(shape: tuple[int, int], rng: Generator) -> np.ndarray:
    """Cell bodies and puncta over neuropil, as in a fluorescence scan."""
    fine = (2 * shape[0], 2 * shape[1])
    area = shape[0] * shape[1] / 256**2
    scene = rng.uniform(0.02, 0.2) * np.exp(
        0.4 * _texture(fine, 40, rng) + 0.3 * _texture(fine, rng.uniform(3, 9), rng)
    )
    scene += np.tanh(3 * _spots(fine, int(area * rng.uniform(5, 80)) + 1, rng.uniform(4, 10), rng)) * 0.6
    scene += _spots(fine, int(area * rng.uniform(20, 600)), rng.uniform(1.2, 3), rng) * rng.uniform(0.2, 1)
    scene *= np.exp(_texture(fine, 4, rng) * rng.uniform(0, 0.15))
    return _halved(scene)


def patches(shape: tuple[int, int], share: float, rng: Generator) -> np.ndarray:
    """A soft mask that keeps a share of the field, to make a scene sparse."""
    field = _texture(shape, rng.uniform(15, 50), rng)
    return cv2.GaussianBlur((field < np.quantile(field, share)).astype(np.float32), (0, 0), rng.uniform(1, 5))


def _halved(scene: np.ndarray) -> np.ndarray:
    scene = cv2.resize(scene, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return scene / scene.max()


def _texture(shape: tuple[int, int], grain: float, rng: Generator) -> np.ndarray:
    """Smooth noise of about unit variance."""
    coarse = rng.standard_normal([int(n / grain) + 2 for n in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _spots(shape: tuple[int, int], count: int, radius: float, rng: Generator) -> np.ndarray:
    spots = np.zeros(shape, np.float32)
    spots[rng.integers(shape[0], size=count), rng.integers(shape[1], size=count)] = rng.random(count) ** 2
    return cv2.GaussianBlur(spots, (0, 0), radius) * np.float32(2 * np.pi * radius**2)


def _trees(shape: tuple[int, int], count: int, calibre: float, rng: Generator) -> np.ndarray:
    canvas = np.zeros(shape, np.uint8)
    winding = rng.uniform(0.1, 0.45)
    tips = [
        (
            rng.random(2) * shape[::-1],
            rng.uniform(0, 2 * np.pi),
            calibre * rng.uniform(0.6, 1.3),
            rng.uniform(0.35, 1),
        )
        for _ in range(count)
    ]
    while tips:
        start, heading, width, brightness = tips.pop()
        headings = heading + np.cumsum(rng.normal(0, winding / width**0.4, rng.integers(6, 24)))
        path = start + np.cumsum(np.c_[np.cos(headings), np.sin(headings)], 0) * (3 + width / 3)
        points = (np.vstack([start, path]) * 16).astype(np.int32)
        cv2.polylines(canvas, [points], False, int(255 * brightness), max(1, round(width)), cv2.LINE_AA, 4)
        if width > 1.8:
            side = rng.choice([-1, 1])
            for turn, thinning in [(0.3 * side, rng.uniform(0.7, 0.92)), (-side, rng.uniform(0.4, 0.75))]:
                dimmer = min(1, brightness * rng.uniform(0.75, 1.08))
                tips.append((path[-1], headings[-1] + turn * rng.uniform(0.4, 1.2), width * thinning, dimmer))
    return canvas.astype(np.float32) / 255
