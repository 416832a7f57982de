import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from .played_gpus import gpu, play  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
os.environ["PAMREG_DEVICE"] = "cpu"  # for subprocesses too. Tests that are marked for a device name it.


@pytest.fixture(scope="session")
def shared_data():
    """Real images that are kept beside the checkout. Tests that need them skip without them."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("mps") and not torch.backends.mps.is_available():
        pytest.skip("no MPS device")
