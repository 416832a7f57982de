"""The accuracy tests. Every pixel of a result is scored where it lies, against the true scene."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from .scanners import BLACK, PEAK, Scanner
from .scenes import Scenes, thinned

Correct = Callable[..., np.ndarray]
"""Takes frames, and any options of `correct_lines`."""

PHOTON_COUNTER = Scanner(5, 2)
COUNTED_FRAMES, COUNTED_SIDE, COUNTED_EDGE = 64, 256, 24  # the last two in pixels
TWO_LASERS = Scanner(12, 3, noise=0.003)
RATIO = 0.7  # of the second laser's signal to the first's
VESSEL = 0.25  # of white: the ratio is taken in brighter pixels


class Frames(NamedTuple):
    psnr: float  # dB
    kept: float  # the share kept of the detail that a line alone saw
    stripes: float  # the noisier direction's noise over the quieter one's, in the worst frame; 1 is even
    noise: float  # the result's noise over the scanner's


class Counts(NamedTuple):
    """Each is of the worse direction."""

    lost: float  # the share of photons lost or made up
    variance_over_mean: float  # 1 by Poisson's law
    misplaced: float  # pixels between the mean image and the scene


def exposed(scenes: Scenes, scanner: Scanner, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the true frames, and what the scanner sees of them without noise."""
    truth = scenes.crops(rng)
    if scanner.filled < 1:
        truth = thinned(truth, scanner.filled, rng)
    return truth, scanner.expose(truth, rng)


def fidelity(result: np.ndarray, truth: np.ndarray, scanner: Scanner) -> tuple[float, float]:
    """Return the frames' mean PSNR, and the share kept of each line's difference from its neighbours' mean."""
    inner = np.s_[:, scanner.scored, 1:-1]
    error = ((result.astype(float) - BLACK) / PEAK - truth)[inner]
    detail = (truth - (np.roll(truth, 1, -1) + np.roll(truth, -1, -1)) / 2)[inner]
    psnr = -10 * np.log10(np.square(error).mean((1, 2)))
    return psnr.mean(), 1 + (error * detail).sum() / np.square(detail).sum()


def frames(correct: Correct, scenes: Scenes, scanner: Scanner, seed: int) -> Frames:
    """Correct one scan under two draws of noise. What differs between the two results is their noise."""
    rng = np.random.default_rng(seed)
    truth, seen = exposed(scenes, scanner, rng)
    first, second = (correct(scanner.digitise(seen, rng), **scanner.options) for _ in range(2))
    difference = np.abs(first.astype(float) - second)[:, scanner.scored] / PEAK
    noise = difference * np.sqrt(np.pi) / 2  # its mean is the standard deviation of normal noise
    even_over_odd = noise[..., 0::2].mean((1, 2)) / noise[..., 1::2].mean((1, 2))
    stripes = np.maximum(even_over_odd, 1 / even_over_odd).max()
    return Frames(*fidelity(first, truth, scanner), stripes, noise.mean() / scanner.noise)


def counts(correct: Correct, scenes: Scenes, photons: float, seed: int) -> Counts:
    """Correct a still scene from a photon counter, with so many photons in the mean pixel."""
    rng = np.random.default_rng(seed)
    (scene,) = replace(scenes, count=1, side=min(scenes.side, COUNTED_SIDE)).crops(rng)
    scene = ndimage.gaussian_filter(scene, 1) ** 2
    scene *= photons / scene.mean()
    raw = rng.poisson(PHOTON_COUNTER.expose(scene[None], rng), (COUNTED_FRAMES, *scene.shape))
    result = correct(raw.astype(np.uint16)).astype(float)
    directions = (np.s_[..., COUNTED_EDGE:-COUNTED_EDGE, first::2] for first in (0, 1))
    lost, variances, misplaced = zip(*(_counted(result[lines], scene[lines]) for lines in directions), strict=True)
    return Counts(max(lost), max(variances, key=lambda variance: abs(variance - 1)), max(misplaced))


def _counted(result: np.ndarray, scene: np.ndarray) -> Counts:
    mean = result.mean(0)
    terms = np.stack([scene.ravel(), np.gradient(scene, axis=0).ravel()], 1)  # a small shift adds the gradient
    gain, slope = np.linalg.lstsq(terms, mean.ravel())[0]
    return Counts(abs(mean.sum() / scene.sum() - 1), result.var(0, ddof=1).sum() / mean.sum(), abs(slope / gain))


def wavelengths(correct: Correct, scenes: Scenes, seed: int) -> float:
    """Two lasers fire half a sample apart. Return the RMS error of their ratio in the vessels."""
    truth = replace(scenes, count=4).crops(np.random.default_rng(seed))
    lasers = ((truth, -0.25), (RATIO * truth, 0.25))
    seen = np.stack([TWO_LASERS.expose(scene, np.random.default_rng(seed), late) for scene, late in lasers], 1)
    result = correct(TWO_LASERS.digitise(seen, np.random.default_rng(seed)), axes="TCYX")
    first, second = result[:, :, TWO_LASERS.scored].swapaxes(0, 1) - float(BLACK)
    vessel = first > VESSEL * PEAK
    return float(np.sqrt(np.mean((second[vessel] / first[vessel] - RATIO) ** 2)))
