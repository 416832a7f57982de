"""Start-up, and what files cost besides the correction."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import duration, heading, row, timed

import napari_pamreg as pr

from .lines import recording


def command_line(device: str, data: Path | None) -> None:
    def run(*arguments: object) -> None:
        subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)

    heading("Start-up, and a long file", "work", "time")
    row("`python -c pass`", duration(timed(partial(run, "-c", "pass"), 5)[0]))
    row("the same with `import napari_pamreg`", duration(timed(partial(run, "-c", "import napari_pamreg"), 5)[0]))
    row("`pamreg --help`", duration(timed(partial(run, "-m", "napari_pamreg", "--help"), 5)[0]))
    raw, _ = recording(1000)
    with tempfile.TemporaryDirectory() as folder:
        pr.write(small := Path(folder, "small.tif"), raw[0])
        once = "-m", "napari_pamreg", "lines", small, "-o", Path(folder, "one.tif"), "--overwrite", "--device", device
        row('`python -c "import torch"`', duration(timed(partial(run, "-c", "import torch"))[0]))
        row("`pamreg lines`, one frame of 512 × 512", duration(timed(partial(run, *once))[0]))
        pr.write(source := Path(folder, "raw.tif"), raw, axes="TYX")
        call, _ = timed(partial(pr.correct_lines, raw, device=device), 1)
        command, _ = timed(
            partial(run, "-m", "napari_pamreg", "lines", source, "-o", Path(folder, "out.tif"), "--device", device), 1
        )
    row("`correct_lines`, 1,000 frames of 512 × 512", duration(call))
    row("`pamreg lines`, the same from file to file", f"{duration(command)} ({command / call:.2f}×)")
