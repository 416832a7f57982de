"""The benchmarks still load, and their scores tell a right answer from a wrong one."""

import runpy
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).resolve().parents[1] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return lambda name: runpy.run_path(str(BENCHMARKS / name))


@pytest.mark.parametrize("name", sorted(path.name for path in BENCHMARKS.glob("*.py")))
def test_a_script_loads(script, name):
    assert script(name)["__doc__"]


def test_lines_score_well_only_where_each_direction_takes_half_the_lag(script):
    names = script("lines_accuracy.py")
    trials, scenes = names["trials"], names["Scenes"](names["images_in"](None), count=2, side=128)
    scanner = trials.Scanner(lag=6, noise=0.01)
    psnr = {name: trials.frames(names["METHODS"][name], scenes, scanner, 0).psnr for name in ("one-shift", "half-each")}
    assert psnr["half-each"] == pytest.approx(40, abs=1)  # the noise alone
    assert psnr["one-shift"] < 25


def test_generated_stains_pass_when_aligned_and_fail_when_left_as_they_lie(script, tmp_path):
    names = script("sections_accuracy.py")
    images, trial = names["Images"](tmp_path, generate=True), names["TRIALS"]["stains"]
    aligned, untouched = (
        next(trial.errors(align, images, None))
        for align in (names["METHODS"]["default"], lambda sections, model: [np.asarray] * len(sections))
    )
    assert aligned < trial.limit / 2 < trial.limit < untouched


@pytest.mark.parametrize("rig", ["clean", "mirrored", "ringing", "lost line"])
def test_a_lines_give_better_pictures_than_the_usual_script(script, rig):
    names = script("alines_accuracy.py")
    scenes = names["Scenes"](names["images_in"](None), count=1, side=192)
    ours, usual = (
        names["score"](names["METHODS"][name], names["RIGS"][rig], scenes, 0) for name in ("volume", "script")
    )
    assert ours.psnr > 37 > usual.psnr + 3  # the noise on a dark ground allows little more
    assert ours.depth < 0.15 < usual.depth
