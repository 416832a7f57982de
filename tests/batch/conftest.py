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
