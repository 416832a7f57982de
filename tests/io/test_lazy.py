import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from napari_pamreg.core.lazy import Stacked, Transposed
from napari_pamreg.io import flat
from napari_pamreg.io.flat import FlatOutput
from napari_pamreg.io.lazy import Pieced
from napari_pamreg.io.pyramid import pyramid
from napari_pamreg.io.recent import Recent

VALUES = np.arange(4 * 5 * 6 * 3, dtype=">i2").reshape(4, 5, 6, 3)


@settings(max_examples=150)
@given(key=basic_indices((6, 4, 3, 5)), seek_cost=st.sampled_from([1, 20, 10**6]))
def test_a_file_is_indexed_and_filled_as_numpy_would(tmp_path_factory, key, seek_cost):
    path = tmp_path_factory.getbasetemp() / "flat.bin"
    path.write_bytes(b"head" + VALUES.tobytes())
    lazy = Transposed(FlatOutput(path, VALUES.shape, VALUES.dtype, 4), (2, 0, 3, 1))
    expected = VALUES.transpose(2, 0, 3, 1).copy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flat, "SEEK_COST", seek_cost)
        np.testing.assert_array_equal(lazy[key], expected[key])
        lazy[key] = expected[key] = -expected[key]
    np.testing.assert_array_equal(np.asarray(lazy), expected)


@given(key=basic_indices(VALUES.shape))
def test_stacked_parts_are_indexed_as_numpy_would(key):
    np.testing.assert_array_equal(Stacked(list(VALUES.reshape(20, 6, 3)), (4, 5))[key], VALUES[key])


def test_one_depth_of_a_large_volume_is_read_in_bounded_runs():
    shape = (2000, 1000, 1024)
    assert flat.Runs((range(2000), range(1000), range(7, 8)), shape).length <= flat.LONGEST_RUN


@settings(max_examples=100)
@given(key=basic_indices(VALUES.shape), thread_safe=st.booleans())
def test_pieces_are_indexed_as_numpy_would(key, thread_safe):
    piece = (1, 2, 4, 3)

    def fetch(cuts):
        assert all(cut.start // size == (cut.stop - 1) // size for cut, size in zip(cuts, piece, strict=True))
        return VALUES[cuts].squeeze()

    lazy = Pieced(Path("a"), VALUES.shape, VALUES.dtype, piece, fetch, thread_safe=thread_safe)
    np.testing.assert_array_equal(lazy[key], VALUES[key])


def test_a_pyramid_keeps_every_second_pixel():
    data = np.random.default_rng(0).integers(255, size=(2, 9, 4101, 3), dtype=np.uint8)
    empty = partial(np.empty, dtype=np.uint8)
    levels = pyramid(data, "ZYXS", empty)
    assert [level.shape[2] for level in levels] == [4101, 2051, 1026, 513]
    np.testing.assert_array_equal(levels[-1], data[:, ::8, ::8])
    assert [len(pyramid(data, "ZYXS", empty, large=8192, count=count)) for count in (1, 2)] == [1, 2]


def test_threads_share_a_decoding_and_keep_theirs_while_older_ones_go():
    class Owner:
        pass

    recent, owner, decoded = Recent(0), Owner(), []

    def get(key):
        return recent.get(owner, key, lambda: decoded.append(key) or np.full(3, key))

    with ThreadPoolExecutor(1) as other:
        for key in (1, 2, 3, 1):
            assert other.submit(get, 0).result()[0] == 0 and get(0)[0] == 0 and get(key)[0] == key
    assert decoded == [0, 1, 2, 3, 1]
    kept = weakref.ref(get(1))
    owner = None
    assert kept() is None
