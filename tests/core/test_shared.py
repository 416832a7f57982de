"""The pieces that both jobs use."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import grid_points_in_poly
from skimage.metrics import structural_similarity

import napari_pamreg as pr
from napari_pamreg.core import metrics, storage
from napari_pamreg.core.agreement import similarity
from napari_pamreg.core.arrays import cast
from napari_pamreg.core.roi import region


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, napari_pamreg; sys.exit(bool({'torch', 'numpy', 'napari', 'qtpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_options_show_in_the_signature_and_help():
    assert inspect.signature(pr.fit_lines).parameters["method"].default == "sasnet"
    assert "Line 0 is a forward line" in pr.fit_lines.__doc__


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i4", "i8", "u8"])
def test_overshoot_never_wraps(dtype):
    low, near, high = cast(np.float32([-1e30, 2.6, 1e30]), dtype).tolist()
    assert (low, near) == (np.iinfo(dtype).min, 3)
    assert high == pytest.approx(np.iinfo(dtype).max, rel=1e-6)


@given(st.integers(0, 999))
def test_polygons_hold_the_pixel_centres_inside_them(seed):
    corners = np.random.default_rng(seed).uniform(-10, 50, (6, 2))
    where, mask = region(corners, (30, 40)), np.zeros((30, 40), bool)
    mask[where.box] = where.mask
    np.testing.assert_array_equal(mask, grid_points_in_poly((30, 40), corners))


def test_ssim_agrees_with_scikit_image():
    a, noise = np.random.default_rng(0).random((2, 40, 50))
    b, options = 0.7 * a + 0.3 * noise, {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    assert similarity(a, b)[5:-5, 5:-5].mean() == pytest.approx(structural_similarity(a, b, **options), abs=1e-6)
    assert float(metrics.ssim(torch.tensor(a), torch.tensor(b))) == pytest.approx(similarity(a, b).mean(), abs=1e-6)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), storage.atomic(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


def test_files_of_a_later_format_or_another_kind_say_so(tmp_path, monkeypatch):
    storage.store(tmp_path / "other", "paper weights", {}, {})
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        storage.store(tmp_path / "later", "line fit", {}, {})
    for name, message in [("other", "paper weights file"), ("later", "Upgrade"), ("absent", "does not exist")]:
        with pytest.raises(pr.PamregError, match=message):
            pr.load_fit(tmp_path / name)
