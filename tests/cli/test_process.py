"""What only a real process shows: imports, consoles and kills."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import napari_pamreg as pr

PAMREG = [sys.executable, "-m", "napari_pamreg"]


def test_help_loads_no_heavy_library():
    ran = subprocess.run([PAMREG[0], "-X", "importtime", *PAMREG[1:], "--help"], capture_output=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.decode().splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "torch", "napari", "qtpy", "cv2"}


def test_a_damaged_file_gets_one_line_on_a_console_that_is_not_utf8(pamreg):
    Path("切片.tif").write_bytes(Path("scan.tif").read_bytes()[:5000])
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    ran = subprocess.run([*PAMREG, "lines", "切片.tif", "-o", "out.tif"], capture_output=True, env=environment)
    (line,) = ran.stderr.splitlines()
    assert ran.returncode == 1 and b"truncated" in line


def test_a_kill_while_writing_leaves_no_output_and_a_rerun_cleans_up(pamreg, frames):
    pr.write("long.tif", np.tile(frames, (100, 1, 1)), axes="TYX")
    line = "batch lines long.tif -o out --lag -3 --lines columns --mirrored no"
    with subprocess.Popen([*PAMREG, *line.split()]) as process:
        while process.poll() is None and not list(Path("out").glob(".partial-*/*.ome.tif")):
            time.sleep(0.005)
        process.kill()
    assert not Path("out/long.ome.tif").exists()
    assert "1 done" in pamreg(f"{line} --method geometry")
    assert not list(Path("out").rglob(".partial-*"))
