import csv
import errno
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import napari_pamreg as pr


@pytest.fixture
def recording(tmp_path):
    """Writes a small recording whose backward columns lag, under a name, and returns its path."""

    def write(name, frames=2, lag=3):
        rng = np.random.default_rng(0)
        scene = ndimage.gaussian_filter(rng.random((64, 64)), 2)
        scene = 3000 * (scene - scene.min()) / np.ptp(scene)
        scene[:, 1::2] = np.roll(scene[:, 1::2], lag, axis=0)
        data = (scene + 30 * rng.random((frames, 64, 64))).astype(np.uint16)
        pr.write(tmp_path / name, data, axes="TYX", overwrite=True)
        return tmp_path / name

    return write


@pytest.fixture
def batch(tmp_path):
    """Runs a batch from the folder `in` to the folder `out`."""
    geometry = pr.LineSettings(method="geometry")
    return lambda settings=geometry, **options: pr.run_batch([tmp_path / "in"], tmp_path / "out", settings, **options)


@pytest.fixture
def table(tmp_path):
    def rows(name="report.csv"):
        with (tmp_path / "out" / name).open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    return rows


@pytest.fixture
def held_open(monkeypatch):
    """A set of names. As on Windows while another program has them open, they can be neither moved nor replaced."""
    names = set()

    def guarded(move):
        def checked(source, target):
            if {Path(source).name, Path(target).name} & names:
                raise PermissionError(errno.EACCES, "Access is denied", os.fspath(source))
            return move(source, target)

        return checked

    for name in ("replace", "rename"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return names
