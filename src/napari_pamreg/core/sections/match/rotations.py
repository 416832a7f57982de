"""Poses in which two sections look alike as a whole, from correlating rings about their centres.

A round or mirror-symmetric section matches tolerably in several poses. These are the rivals that the
first match must be weighed against.
"""

from typing import NamedTuple

import cv2
import numpy as np

from napari_pamreg.core.sections.prepare.reduce import blurred, border_level, resized
from napari_pamreg.core.sections.transforms import MIRROR, move, resizing, rotation, translation

RINGS, SPOKES = 24, 120
RING_SPACING = 1.5  # pixels of the reduced image that is sampled


class Rings(NamedTuple):
    centre: np.ndarray  # of the tissue
    spectra: np.ndarray  # (RINGS, frequencies) around each ring, of unit energy in all


def rings(image: np.ndarray, tissue: np.ndarray, radius: float) -> Rings:
    counts = [cv2.reduce(tissue.view(np.uint8), axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel() for axis in (1, 0)]
    centre = np.array([each @ np.arange(len(each)) / each.sum() for each in counts])
    zoom = min(1, RING_SPACING * RINGS / radius)
    small = blurred(resized(image, zoom).astype(np.float32), 1)
    angles, radii = np.arange(SPOKES) * 2 * np.pi / SPOKES, (np.arange(RINGS)[:, None] + 1) * radius / RINGS
    points = move(resizing(zoom), centre + np.dstack([radii * np.cos(angles), radii * np.sin(angles)]))
    y, x = np.ascontiguousarray(np.moveaxis(points, -1, 0), np.float32)
    samples = cv2.remap(small, x, y, cv2.INTER_LINEAR, borderValue=(border_level(image),))
    samples = (samples - samples.mean(1, keepdims=True)) * np.sqrt(radii)
    return Rings(centre, np.fft.rfft(samples / (np.linalg.norm(samples) + 1e-9)))


def likely_poses(fixed: Rings, moving: Rings, count: int = 2) -> list[tuple[float, np.ndarray]]:
    """Return the best few poses on each face, as correlations and matrices from moving to fixed, best first."""
    poses = []
    for face, spectra in ((np.eye(3), moving.spectra.conj()), (MIRROR, moving.spectra)):
        scores = np.fft.irfft((fixed.spectra * spectra).sum(0))
        peaks = np.flatnonzero((scores > np.roll(scores, 1)) & (scores >= np.roll(scores, -1)))
        for peak in peaks[np.argsort(-scores[peaks])[:count]]:
            turn = rotation(2 * np.pi * peak / SPOKES) @ face
            poses.append((float(scores[peak]), translation(fixed.centre) @ turn @ translation(-moving.centre)))
    return sorted(poses, key=lambda pose: -pose[0])


def likeness_to_each(own: Rings, others: list[Rings]) -> np.ndarray:
    """Return the correlation with each of many sections, at its best angle and face."""
    spectra = np.array([other.spectra for other in others])
    both_faces = np.einsum("frk,nrk->fnk", [own.spectra, own.spectra.conj()], spectra)
    return np.fft.irfft(both_faces).max((0, 2))
