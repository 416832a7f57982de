"""What calibration gains on the yardstick's scanners, and on one blurrier than any the shipped weights have met.

    python benchmarks/calibration.py

It needs ../shared. Each network learns from raw frames of one seed, and is scored against the truth of another.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import heading, row

import napari_pamreg as pr

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared" / "yardstick"))
import lines as yardstick


def trained_on(weights: Path, raw: np.ndarray) -> np.ndarray:
    pr.train_lines(raw, weights)
    return raw


if __name__ == "__main__":
    scanners = yardstick.SCANNERS | {"blur of 2 px": yardstick.Scanner(9, 5, jitter=0.3, gain=0.9, blur=2)}
    del scanners["aligned"]
    heading("PSNR in dB, and the share of detail kept", "scanner", "shipped", "calibrated")
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "weights.safetensors")
        for name, scanner in scanners.items():
            yardstick.measure(partial(trained_on, weights), scanner, yardstick.DATA, seed=5)
            methods = (partial(pr.correct_lines, weights=each) for each in (None, weights))
            row(name, *("{:.2f} ({:.3f})".format(*yardstick.measure(m, scanner, yardstick.DATA, 0)) for m in methods))
