"""Score line correction against the true scene, which passes through simulated scanners.

    python benchmarks/lines_accuracy.py [METHOD ...] [--only TEST ...] [--data FOLDER]

The scenes are generated, unless --data names a folder with real ones in its subfolder pam: grey images of
at least 512 × 512 with no line artefacts. A method is told nothing but the axes and a sine scanner's sweep.
"""

import argparse
from functools import partial
from pathlib import Path

from lines import peers, trials
from lines.scanners import SCANNERS
from lines.scenes import Scenes, images_in
from timing import heading, row

import napari_pamreg as pr

METHODS: dict[str, trials.Correct] = {
    "sasnet": pr.correct_lines,
    "denoised": partial(pr.correct_lines, denoise=True),
    "geometry": partial(pr.correct_lines, method="geometry"),
    "move": partial(pr.correct_lines, method="move"),
    "untouched": lambda raw, **_: raw,
    "one-shift": lambda raw, **_: peers.best_shift(raw, forward_share=0),
    "half-each": lambda raw, **_: peers.best_shift(raw, forward_share=0.5),
}
PHOTONS = (0.1, 0.5, 3)  # in the mean pixel


def frames(methods: list[str], scenes: Scenes, seed: int) -> None:
    heading("Frames", "method", "scanner", "PSNR in dB", "detail kept", "stripes", "noise")
    for method in methods:
        for name, scanner in SCANNERS.items():
            psnr, *others = trials.frames(METHODS[method], scenes, scanner, seed)
            row(method, name, f"{psnr:.1f}", *(f"{other:.2f}" for other in others))


def counts(methods: list[str], scenes: Scenes, seed: int) -> None:
    heading("Counts", "method", "photons a pixel", "share lost", "variance over mean", "misplaced in px")
    for method in methods:
        for photons in PHOTONS:
            lost, variance, misplaced = trials.counts(METHODS[method], scenes, photons, seed)
            row(method, photons, f"{lost:.3f}", f"{variance:.2f}", f"{misplaced:.2f}")


def wavelengths(methods: list[str], scenes: Scenes, seed: int) -> None:
    heading("Wavelengths", "method", "ratio error")
    for method in methods:
        row(method, f"{trials.wavelengths(METHODS[method], scenes, seed):.3f}")


TABLES = {"frames": frames, "counts": counts, "wavelengths": wavelengths}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*", default=["sasnet"], help=", ".join(METHODS))
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--data", type=Path, help="a folder of real images")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--frames", type=int, default=Scenes.count, help="fewer, for a quick look")
    parser.add_argument("--side", type=int, default=Scenes.side, help="smaller, for a quick look")
    arguments = parser.parse_args()
    if unknown := set(arguments.methods) - set(METHODS):
        parser.error(f"no such method: {', '.join(unknown)}")
    scenes = Scenes(images_in(arguments.data), arguments.frames, arguments.side)
    for table in arguments.only:
        TABLES[table](arguments.methods, scenes, arguments.seed)
