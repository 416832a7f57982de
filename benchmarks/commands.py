"""Time and peak memory of the other commands, start-up included, on an input and on ten times as much.

    python benchmarks/commands.py [GROUP ...]

streaming.py does the same for correcting and aligning data larger than memory.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import streaming
from timing import chosen, duration, heading, row

import napari_pamreg as pr

SIZES = (1, 10)


def lines(size: int, rng: np.random.Generator) -> Iterator[str]:
    """50 frames of 512 × 512"""
    streaming.frames(Path("rig/scan.tif"), size / 40, rng)
    Path("rois.csv").write_text("name,shape_type,y,x\nvein,rectangle,100,100\n,,300,200\n")
    yield "lines rig/scan.tif -o corrected.tif"
    yield "apply corrected.tif.pamreg rig/scan.tif -o again.tif"
    yield "score rig/scan.tif --fit corrected.tif.pamreg -o scores.csv"
    yield "batch lines rig -o batch --rois rois.csv"
    yield "watch rig -o watched --quiet 0 --stop-after 0"


def files(size: int, rng: np.random.Generator) -> Iterator[str]:
    """10 files of 4 frames of 256 × 256"""
    recording = pr.sample_recording(4, 256)
    for index in range(10 * size):
        pr.write(f"rig/{index}.tif", recording, axes="TYX")
    yield "batch lines rig -o batch"
    yield "batch lines rig --output batch"  # with nothing left to do


def volumes(size: int, rng: np.random.Generator) -> Iterator[str]:
    """80 MB of A-lines"""
    streaming.volume(Path("volume.npy"), size / 50, rng)
    yield "project volume.npy --axes YXA -o vessels.ome.tif"
    yield "batch lines volume.npy --axes YXA -o batch --pictures-only"


def sections(size: int, rng: np.random.Generator) -> Iterator[str]:
    """8 sections of 512 × 512"""
    images = pr.sample_sections(8 * size, 512, thickness=0.3).sections
    pr.write("series.tif", images, axes="ZYXS")
    for start in range(0, len(images), 4):
        pr.write(f"slides/{start}.tif", np.hstack(images[start : start + 4]))
    yield "split slides -o cut"
    yield "sections series.tif -o aligned.ome.tif"
    yield "batch sections series.tif -o batch"
    yield "score series.tif --fit aligned.ome.tif.pamreg -o scores.csv"
    yield "volume aligned.ome.tif -o volume.ome.tif --even --tissue-only"
    yield "merge series.tif --fit aligned.ome.tif.pamreg -o merged.ome.tif"
    yield "export aligned.ome.tif.pamreg -o transforms --format itk"


if __name__ == "__main__":
    for group in chosen(__doc__, lines, files, volumes, sections):
        cells: dict[str, list[str]] = {}
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                Path("rig").mkdir()
                for line in group(size, np.random.default_rng(0)):
                    seconds, peak, _ = streaming.measure([sys.executable, "-m", "napari_pamreg", *line.split()])
                    cells.setdefault(line, []).append(f"{duration(seconds)}, {peak / 1e9:.2f} GB")
        heading(f"Commands on {group.__name__}", "command", str(group.__doc__), "ten times as much")
        for line, figures in cells.items():
            row(f"`pamreg {line}`", *figures)
