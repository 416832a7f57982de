"""Score the way from a digitiser's A-lines to the pictures that a lab publishes.

    python benchmarks/alines_accuracy.py [METHOD ...] [--data FOLDER]

Scenes become bipolar pulses at a smoothly varying depth, and pass through simulated rigs. They are generated, unless
--data names a folder with real ones in its subfolder pam. Our methods are told nothing but the axes. A lab's usual
script is told the lag, the mirroring and the gate.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lines.scanners import FULL_SCALE, Scanner
from lines.scenes import Scenes, images_in
from numpy.random import Generator
from scipy import ndimage, signal
from timing import heading, row

import napari_pamreg as pr

SAMPLES, BASELINE, BRIGHTEST = 128, 2048, 1500  # of an A-line; counts at rest; counts of the brightest pulse
NOISE = 0.008  # standard deviation, of the brightest pulse
VESSEL = 0.15  # of the brightest, from which a pixel's depth is scored
TYPED_GATE = 24  # samples


@dataclass(frozen=True)
class Rig:
    """Lines are columns. Times are in samples of an A-line."""

    scanner: Scanner = field(default_factory=lambda: Scanner(12, 3))
    mirrored: bool = False
    delay: float = 0  # by which backward echoes arrive later
    gain: float = 1  # of backward echoes
    ringing: float = 0  # of the laser at the start of each A-line, in brightest pulses
    jitter: float = 0  # standard deviation of the triggers
    lost_line: int | None = None  # one that was never stored, which swaps the directions after it

    def record(self, scene: np.ndarray, depth: np.ndarray, rng: Generator) -> np.ndarray:
        """Return the uint16 YXA volume of a scene from 0 to 1, which lies at these depths."""
        amplitude, arrival = (self.scanner.expose(image[None], rng)[0] for image in (scene, depth))
        backward, samples = np.arange(scene.shape[1]) % 2, np.arange(SAMPLES, dtype=np.float32)
        arrival += self.delay * backward + rng.normal(0, self.jitter, scene.shape)
        time = samples - arrival[..., None].astype(np.float32)
        volume = (amplitude * self.gain**backward)[..., None] * np.exp(-(time**2) / 18) * np.sin(time * 2 * np.pi / 7)
        volume += self.ringing * rng.normal(1, 0.08, (*scene.shape, 1)) * np.sin(1.3 * samples) * np.exp(-samples / 4)
        volume += NOISE * rng.standard_normal(volume.shape, np.float32)
        if self.mirrored:
            volume[:, 1::2] = volume[::-1, 1::2]
        return self.stored((BASELINE + BRIGHTEST * volume).round().clip(0, FULL_SCALE).astype(np.uint16))

    def stored(self, image: np.ndarray) -> np.ndarray:
        return image if self.lost_line is None else np.delete(image, self.lost_line, 1)


RIGS = {
    "clean": Rig(),
    "mirrored": Rig(mirrored=True, delay=2.6, gain=0.8),
    "ringing": Rig(Scanner(-7, 2), mirrored=True, delay=-1.3, ringing=1.5),
    "lost line": Rig(mirrored=True, delay=1, lost_line=101),
    "jittering": Rig(delay=1, jitter=1),
}
Method = Callable[[np.ndarray, Rig], tuple[np.ndarray, np.ndarray]]
"""Returns a volume's amplitude, and its depth in samples."""


def through_the_volume(volume: np.ndarray, rig: Rig) -> tuple[np.ndarray, np.ndarray]:
    pictures = pr.project(pr.correct_lines(volume, axes="YXA"), axes="YXA")
    return pictures.amplitude, pictures.depth


def pictures_only(volume: np.ndarray, rig: Rig) -> tuple[np.ndarray, np.ndarray]:
    pictures = pr.project(volume, axes="YXA", correct=True)
    return pictures.amplitude, pictures.depth


def usual_script(volume: np.ndarray, rig: Rig) -> tuple[np.ndarray, np.ndarray]:
    """Flip, shift by whole pixels, and take the maximum of the Hilbert envelope."""
    volume = volume.astype(np.float32) - BASELINE
    backward = volume[::-1, 1::2] if rig.mirrored else volume[:, 1::2]
    half = round((rig.scanner.lag + 0.6 * rig.scanner.bow) / 2)
    volume[:, 0::2], volume[:, 1::2] = np.roll(volume[:, 0::2], -half, 0), np.roll(backward, half, 0)
    envelope = np.abs(signal.hilbert(volume[..., TYPED_GATE:]))
    return envelope.max(-1), envelope.argmax(-1) + TYPED_GATE


METHODS: dict[str, Method] = {"volume": through_the_volume, "pictures": pictures_only, "script": usual_script}


class Score(NamedTuple):
    psnr: float  # of the amplitude, in dB
    depth: float  # RMS error in the vessels about its median, in samples


def score(method: Method, rig: Rig, scenes: Scenes, seed: int) -> Score:
    rng = np.random.default_rng(seed)
    scene = scenes.crops(rng)[0]
    relief = ndimage.gaussian_filter(rng.normal(size=scene.shape), 18)
    depth = 0.6 * SAMPLES + 8 * (relief - relief.mean()) / relief.std()
    amplitude, found = (each[rig.scanner.scored] for each in method(rig.record(scene, depth, rng), rig))
    scene, depth = (rig.stored(each)[rig.scanner.scored] for each in (scene, depth))
    miss = (found - depth)[scene > VESSEL]
    psnr = -10 * np.log10(np.mean((amplitude / BRIGHTEST - scene) ** 2))
    return Score(psnr, np.sqrt(np.mean((miss - np.median(miss)) ** 2)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*", default=list(METHODS), help=", ".join(METHODS))
    parser.add_argument("--data", type=Path, help="a folder of real images")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.methods) - set(METHODS):
        parser.error(f"no such method: {', '.join(unknown)}")
    scenes = Scenes(images_in(arguments.data), count=1, side=256)
    heading("A-lines", "method", "rig", "amplitude, PSNR in dB", "depth error in samples")
    for method in arguments.methods:
        for name, rig in RIGS.items():
            psnr, depth = score(METHODS[method], rig, scenes, arguments.seed)
            row(method, name, f"{psnr:.1f}", f"{depth:.2f}")
