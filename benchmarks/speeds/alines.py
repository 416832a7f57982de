"""From a volume of A-lines to its corrected pictures, beside a lab's usual script."""

from pathlib import Path

import numpy as np
from alines_accuracy import METHODS, RIGS, SAMPLES, Method, Rig, Score, score
from lines.scenes import Scenes, images_in
from timing import duration, heading, row, timed

SIDES = 256, 512
NAMES = {"script": "usual script", "pictures": "`project(correct=True)`", "volume": "`correct_lines`, then `project`"}


def timed_score(method: Method, rig: Rig, scenes: Scenes) -> tuple[float, Score]:
    times = []

    def timing(volume: np.ndarray, rig: Rig) -> tuple[np.ndarray, np.ndarray]:
        seconds, pictures = timed(lambda: method(volume, rig), repeats=7, patience=1)
        times.append(seconds)
        return pictures

    result = score(timing, rig, scenes, seed=0)
    return times[0], result


def a_lines(device: str, data: Path | None) -> None:
    """Projection runs on the CPU, so the device is left to `auto`."""
    heading("A-lines", "volume", "rig", "method", "time", "against the script", "PSNR", "depth error")
    images = images_in(data)
    for side in SIDES:
        for rig in ("clean", "mirrored"):
            found = {name: timed_score(METHODS[name], RIGS[rig], Scenes(images, 1, side)) for name in NAMES}
            for name, (seconds, (psnr, depth)) in found.items():
                figures = duration(seconds), f"{found['script'][0] / seconds:.1f}×", f"{psnr:.1f} dB", f"{depth:.2f}"
                row(f"{side} × {side} × {SAMPLES}", rig, NAMES[name], *figures)
