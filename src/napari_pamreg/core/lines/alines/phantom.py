"""A generated volume of A-lines, with the faults of a real rig, for the sample and the walk-through."""

import numpy as np
from scipy import ndimage

from napari_pamreg.core.echoes.settings import SOFT_TISSUE
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner
from napari_pamreg.core.stack import Stack

SAMPLES, SAMPLING_RATE, PIXEL = 128, 250, 4.0  # an A-line; MHz; micrometres
BASELINE, BRIGHTEST, FULL_SCALE, NOISE = 2048, 1200, 4095, 10  # counts of a 12-bit digitiser
PERIOD, SPREAD = 7, 3  # samples: of the transducer's pulse, and the standard deviation of its envelope
DELAY, GAIN = 2.5, 0.8  # of the backward lines
LAYERS = ((52, 1), (88, 0.8))  # the mean depth in samples of each bed of vessels, and its brightness


def sample_volume(size: int = 256, seed: int = 3) -> Stack:
    """Return a YXA uint16 volume of two beds of vessels, as a bidirectional OR-PAM records it.

    The lines are rows, and lag. Backward echoes are later and weaker, and the laser rings at the start of each A-line.
    """
    rng, shape, time = np.random.default_rng(seed), (size, size), np.arange(SAMPLES, dtype=np.float32)
    scanner = Scanner(lag=size / 32, bow=size / 128, jitter=0.1, noise=0)
    shifts, backward = scanner.draw_shifts(shape, rng), np.arange(size) % 2
    volume = 1.5 * rng.normal(1, 0.05, (*shape, 1)).astype(np.float32) * np.sin(1.3 * time) * np.exp(-time / 4)
    for depth, brightness in LAYERS:
        relief = ndimage.gaussian_filter(rng.normal(size=shape), size / 8)
        scene = brightness * (vessels(shape, rng) - 0.15).clip(0) / 0.85
        arrival = SAMPLES * scanner.scan((depth + 5 * relief / relief.std()) / SAMPLES, rng, shifts) + DELAY * backward
        amplitude = scanner.scan(scene, rng, shifts) * GAIN**backward
        since = time - arrival.astype(np.float32)[..., None]
        volume += amplitude[..., None] * np.exp(-((since / SPREAD) ** 2) / 2) * np.sin(2 * np.pi / PERIOD * since)
    counts = BASELINE + BRIGHTEST * volume + NOISE * rng.standard_normal(volume.shape, np.float32)
    data = counts.round().clip(0, FULL_SCALE).swapaxes(0, 1).astype(np.uint16, order="C")
    return Stack(data, "YXA", {"Y": PIXEL, "X": PIXEL, "A": SOFT_TISSUE / SAMPLING_RATE})
