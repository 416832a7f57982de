"""Time and peak memory of the command line on large data, each case at its size and at a tenth.

python benchmarks/streaming.py                             # everything; needs about 13 GB of disk
python benchmarks/streaming.py --run frames volume:0.01    # one case at both sizes, another at a hundredth
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import psutil

import napari_pamreg as pr

SIZES = (0.1, 1.0)
LAG = 6  # pixels
BAND = 1024  # rows generated at a time


def texture(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return bright ridges of several widths on a dark ground, from 0 to 1."""
    noise = (cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), sigma) for sigma in (5, 10, 20))
    return np.max([np.exp(-((4 * field / field.std()) ** 2)) for field in noise], axis=0)


def scanned(scene: np.ndarray) -> np.ndarray:
    frame = scene.copy()
    frame[:, 1::2] = np.roll(scene[:, 1::2], LAG, axis=0)
    return frame


def frames(path: Path, size: float, rng: np.random.Generator) -> tuple[int, ...]:
    shape, frame = (max(1, round(2000 * size)), 512, 512), scanned(texture((512, 512), rng))
    with pr.writing(path, shape, np.uint16, pr.Stack(None, "TYX")) as out:
        for index in range(shape[0]):
            out[index] = 200 + 3000 * frame + 100 * rng.random(frame.shape, np.float32)
    return shape


def volume(path: Path, size: float, rng: np.random.Generator) -> tuple[int, ...]:
    side, depth = max(32, round(1000 * size**0.5)), np.arange(2000, dtype=np.float32)
    shape, frame = (side, side, len(depth)), scanned(texture((side, side), rng))
    pulse = np.sin(depth) * np.exp(-(((depth - 900) / 8) ** 2))
    noise = rng.integers(-40, 40, shape[1:], np.int16)
    with pr.writing(path, shape, np.int16, pr.Stack(None, "YXA")) as out:
        for row in range(side):
            out[row] = 8000 * frame[row, :, None] * pulse + np.roll(noise, 7 * row, (0, 1))
    return shape


def sections(path: Path, count: int, side: int, rng: np.random.Generator) -> tuple[int, ...]:
    """Write sections of one slowly changing tissue, each turned and shifted."""
    tissue = texture((1024, 1024), rng)
    with pr.writing(path, (count, side, side), np.uint8, pr.Stack(None, "ZYX")) as out:
        for index in range(count):
            tissue = 0.9 * tissue + 0.1 * texture((1024, 1024), rng)
            section = (255 * tissue / tissue.max()).astype(np.uint8)
            matrix = cv2.getRotationMatrix2D((512, 512), rng.uniform(-4, 4), 1)
            matrix[:, 2] += rng.uniform(-15, 15, 2)
            for top in range(0, side, BAND):
                band = matrix * side / 1024 - [[0, 0, 0], [0, 0, top]]
                out[index, top : top + BAND] = cv2.warpAffine(section, band, (side, min(BAND, side - top)))
    return count, side, side


def series(path: Path, size: float, rng: np.random.Generator) -> tuple[int, ...]:
    return sections(path, max(2, round(1000 * size)), 1024, rng)


def slides(path: Path, size: float, rng: np.random.Generator) -> tuple[int, ...]:
    return sections(path, 3, round(20_000 * size**0.5), rng)


class Case(NamedTuple):
    command: str
    source: str
    generate: Callable[[Path, float, np.random.Generator], tuple[int, ...]]
    limit: float | None  # GB of memory


CASES = {
    "frames": Case("lines", "in.tif", frames, 1.5),
    "volume": Case("lines", "in.npy", volume, 1.5),
    "series": Case("sections", "in.tif", series, None),
    "slides": Case("sections", "in.tif", slides, 3),
}


def measure(command: list[str]) -> tuple[float, int, str]:
    """Return a command's seconds, its peak resident bytes sampled every 20 ms, and its first line."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):  # on Windows, a virtual environment's Python runs as a child
                family = [watched, *watched.children()] if sys.platform == "win32" else [watched]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        if process.returncode:
            sys.exit(process.returncode)
        return time.perf_counter() - began, peak, process.communicate()[0].splitlines()[0]


def run(name: str, size: float, scratch: Path | None) -> None:
    case = CASES[name]
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        source, output = Path(folder, case.source), Path(folder, "out.ome.tif")
        shape = " x ".join(map(str, case.generate(source, size, np.random.default_rng(0))))
        command = [sys.executable, "-m", "napari_pamreg", case.command, str(source), "-o", str(output)]
        seconds, peak, summary = measure(command)
        figures = f"{source.stat().st_size / 1e9:.2f} | {seconds:.1f} | {peak / 1e9:.2f} | {case.limit or ''}"
    print(f"| {name} | {shape} | {figures} | {summary} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--run", nargs="+", default=CASES, metavar="CASE[:SIZE]", help=", ".join(CASES))
    parser.add_argument("--scratch", type=Path, help="a folder on a disk with room, for the generated files")
    arguments = parser.parse_args()
    print("| case | shape | input GB | seconds | peak GB | limit GB | result |\n" + "| --- " * 7 + "|")
    for choice in arguments.run:
        name, _, size = choice.partition(":")
        if name not in CASES:
            parser.error(f"there is no case {name}")
        for each in [float(size)] if size else SIZES:
            run(name, each, arguments.scratch)


if __name__ == "__main__":
    main()
