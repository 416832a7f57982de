"""What happens to a section on its way to the microscope. Each mishap says where it took the section's points."""

import cv2
import numpy as np
from numpy.random import Generator

from .moves import Move, by, swap_xy

INK, GLASS_EDGE = (30, 40, 90), (190, 190, 190)  # RGB


def scattered(image: np.ndarray, rng: Generator, degrees: float, mirror: bool = False) -> tuple[np.ndarray, Move]:
    """Lay a section down again, shifted and turned by up to so many degrees, on a background that holds it whole."""
    height, width = image.shape[:2]
    side = int(np.hypot(height, width) if degrees > 20 else 1.25 * max(height, width))
    angle = np.radians(rng.uniform(-degrees, degrees))
    matrix = np.eye(3)
    matrix[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    if mirror:
        matrix[:2, 1] *= -1
    matrix[:2, 2] = side * (0.5 + rng.uniform(-0.04, 0.04, 2)) - matrix[:2, :2] @ [height / 2, width / 2]
    background = np.atleast_1d(np.median(np.concatenate([image[0], image[-1]]), axis=0)).tolist()
    laid = cv2.warpAffine(image, swap_xy(matrix)[:2], (side, side), flags=cv2.INTER_CUBIC, borderValue=background)
    return laid, by(matrix)


def scattered_and_cropped(image: np.ndarray, rng: Generator, degrees: float) -> tuple[np.ndarray, Move]:
    """Likewise for tissue that fills the field. It is cropped so that its edges give no hint of the pose."""
    laid, move = scattered(image, rng, degrees)
    edge = len(laid) // 5
    return laid[edge:-edge, edge:-edge].copy(), lambda yx: move(yx) - edge


def marked(slide: np.ndarray, rng: Generator, ring: bool) -> np.ndarray:
    """Draw a pen ring, or the edge of a coverslip, round the section on a square slide."""
    side, slide = len(slide), slide.copy()
    box = tuple(side / 2 + rng.uniform(-8, 8, 2)), tuple(side * rng.uniform(0.85, 0.9, 2)), rng.uniform(-3, 3)
    if ring:
        return cv2.ellipse(slide, box, INK, thickness=6)
    return cv2.polylines(slide, [cv2.boxPoints(box).round().astype(np.int32)], True, GLASS_EDGE, thickness=2)


def torn(image: np.ndarray, rng: Generator, gap: float, degrees: float) -> tuple[np.ndarray, Move, Move]:
    """Tear a section along a wavy line. The smaller piece turns, and floats off by `gap` of the width.

    The last value tells which points of the whole section are in that piece.
    """
    height, width = image.shape[:2]
    phase = rng.uniform(0, 2 * np.pi)

    def is_loose(yx: np.ndarray) -> np.ndarray:
        return yx[..., 1] / width > 0.6 + 0.04 * np.sin(9 * yx[..., 0] / height + phase)

    away = cv2.getRotationMatrix2D((0.8 * width, height / 2), rng.choice([-1, 1]) * degrees, 1)
    away[:, 2] += gap * width, rng.uniform(-0.4, 0.4) * gap * height
    size, loose = (round(width * (1 + 2 * gap)), height), is_loose(np.dstack(np.indices((height, width))))
    slide = np.empty((*size[::-1], *image.shape[2:]), image.dtype)
    slide[:] = np.percentile(image, 97, axis=(0, 1))  # bare glass
    slide[:, :width][~loose] = image[~loose]
    landed = cv2.warpAffine(np.uint8(loose), away, size, flags=cv2.INTER_NEAREST) > 0
    slide[landed] = cv2.warpAffine(image, away, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)[landed]
    floated = by(swap_xy(np.vstack([away, [0, 0, 1]])))
    return slide, lambda yx: np.where(is_loose(yx)[:, None], floated(yx), yx), is_loose


def restained(scene: np.ndarray, rng: Generator) -> tuple[np.ndarray, Move]:
    """Bend a square scene in 0..1, broadly by 25 pixels and finely by 2.5, and change its tone.

    The move takes whole pixels of the result back to the scene.
    """
    knots = (np.float32(rng.normal(0, pixels, (count, count, 2))) for count, pixels in ((4, 25), (40, 2.5)))
    bend = sum(cv2.resize(each, scene.shape, interpolation=cv2.INTER_CUBIC) for each in knots)
    places = bend + np.dstack(np.indices(scene.shape, np.float32))
    bent = cv2.remap(scene, places[..., 1], places[..., 0], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return bent.clip(0) ** 1.5, lambda yx: places[tuple(yx.T)]
