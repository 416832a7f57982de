import numpy as np
import pytest
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.labels import is_mask

RNG = np.random.default_rng(0)
SMOOTH = ndimage.gaussian_filter(RNG.normal(size=(200, 240)), 6)
SMOOTH = (SMOOTH - SMOOTH.min()) / np.ptp(SMOOTH)
REGIONS = np.array([0, 40, 80, 200], np.uint8)[(SMOOTH * 3.99).astype(int)]
Y, X = np.indices(SMOOTH.shape)
CELLS = (1 + Y // 12 * 20 + X // 12) * (np.hypot(Y % 12 - 6, X % 12 - 6) < 4.5)

CASES = {
    "four regions": (REGIONS, "YX", "yes"),
    "regions 0 to 3 as floats": (np.floor(SMOOTH * 3.99), "YX", "yes"),
    "hundreds of cells": (np.stack([CELLS, 0 * CELLS], axis=-1), "YXZ", "yes"),
    "painted in colour": (np.stack([REGIONS, 255 - REGIONS, REGIONS // 2]), "SYX", "yes"),
    "sections of mixed sizes": ([REGIONS, REGIONS[:150]], "ZYX", "yes"),
    "true and false": (RNG.random((20, 20)) > 0.5, "YX", "yes"),
    "a traced line": (np.eye(50, dtype=np.uint8), "YX", "maybe"),
    "blank": (np.zeros((3, 50, 50), np.uint8), "ZYX", "maybe"),
    "a smooth ramp": ((X // 8).astype(np.uint8), "YX", "maybe"),
    "a smooth picture": ((255 * SMOOTH).astype(np.uint8), "YX", "no"),
    "a few photons": (RNG.poisson(0.3 * SMOOTH), "YX", "no"),
    "tissue on a blank field": (RNG.poisson(100 * SMOOTH) * (SMOOTH > 0.7), "YX", "no"),
}


@pytest.mark.parametrize("case", CASES)
def test_masks_are_told_from_measured_images(case):
    data, axes, expected = CASES[case]
    assert is_mask(pr.Stack(data, axes)) == expected


@pytest.mark.parametrize("name", ["nissl", "em", "fragments", "far-apart", "pam", "scans/resonant-starved.tif"])
def test_real_images_are_no_masks(shared_data, name):
    assert is_mask(pr.read(shared_data / name, lazy=True)) == "no"
