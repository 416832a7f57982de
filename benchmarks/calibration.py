"""What calibration gains on each simulated scanner, and on one blurrier than any the shipped weights have met.

    python benchmarks/calibration.py [--data FOLDER]

Each network learns from raw frames of one seed, and is scored against the truth of another.
The scenes are those of lines_accuracy.py.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from lines import trials
from lines.scanners import SCANNERS, Scanner
from lines.scenes import Scenes, images_in
from timing import heading, row

import napari_pamreg as pr

BLURRED = Scanner(9, 5, jitter=0.3, gain=0.9, blur=2)


def compare(scenes: Scenes, scanner: Scanner, weights: Path) -> list[str]:
    rng = np.random.default_rng(5)
    _, seen = trials.exposed(scenes, scanner, rng)
    pr.train_lines(scanner.digitise(seen, rng), weights)
    results = (trials.frames(partial(pr.correct_lines, weights=each), scenes, scanner, 0) for each in (None, weights))
    return [f"{result.psnr:.2f} ({result.kept:.3f})" for result in results]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder of real images")
    scenes = Scenes(images_in(parser.parse_args().data))
    heading("PSNR in dB, and the share of detail kept", "scanner", "shipped", "calibrated")
    for name, scanner in (SCANNERS | {"blur of 2 px": BLURRED}).items():
        if name != "aligned":
            with tempfile.TemporaryDirectory() as folder:
                row(name, *compare(scenes, scanner, Path(folder, "weights.safetensors")))
