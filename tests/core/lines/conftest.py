import numpy as np
import pytest

from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner


@pytest.fixture(scope="session")
def scene():
    scene = vessels((256, 192), np.random.default_rng(5))
    scene.flags.writeable = False
    return scene


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def scanner():
    return Scanner(lag=7, bow=3, jitter=0.1, gain=0.8, tilt=0.15, gamma=1.1, blur=0.6)


@pytest.fixture
def raw(scene, scanner, rng):
    return scanner.scan(scene, rng)


@pytest.fixture(scope="session")
def psnr():
    """Against the truth, away from the lines' ends."""
    return lambda image, truth, margin=16: -10 * np.log10(np.mean((image - truth)[..., margin:-margin, :] ** 2))
