"""What users stored with a release must open whole in every later one.

These tests use only what that release's docs show, so they hold however the code is arranged.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).with_name("format-1")


@pytest.fixture
def filled(samples, tmp_path):
    """Makes a whole file of a sample that was stored without its large arrays. `values(name, shape)` gives those."""

    def fill(name, values):
        hollow = samples / f"{name}.hollow"
        with safe_open(hollow, "np") as file:
            metadata = file.metadata()
        left_out = json.loads(metadata.pop("left_out"))
        arrays = {key: np.asarray(values(key, shape), np.float32) for key, shape in left_out.items()}
        save_file(load_file(hollow) | arrays, tmp_path / name, metadata)
        return tmp_path / name

    return fill
