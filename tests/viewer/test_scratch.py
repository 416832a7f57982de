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
