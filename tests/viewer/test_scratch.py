import gc
from types import SimpleNamespace

import numpy as np
import pytest

from napari_pamreg.core.errors import PamregError
from napari_pamreg.viewer import scratch


def test_a_huge_result_is_on_disk_for_as_long_as_it_is_used():
    array = scratch.empty((300, 1024, 1024), np.uint16, "TYX", lazy=True)
    array[7] = 3
    gc.collect()
    folder = array.store.root
    assert any(folder.iterdir()) and array[7, 9, 9] == 3
    del array
    gc.collect()
    assert not folder.exists()


def test_a_full_disk_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(PamregError, match="disk of temporary files"):
        scratch.empty((3000, 1024, 1024), np.uint16, "TYX", lazy=False)


def test_a_wide_result_gets_a_pyramid():
    data = np.random.default_rng(0).integers(255, size=(2, 9, 9001, 3), dtype=np.uint8)
    levels = scratch.pyramid(data, "ZYXS", 1, lambda *_: None)
    assert len(levels) == 4
    np.testing.assert_array_equal(levels[-1], data[:, ::8, ::8])
