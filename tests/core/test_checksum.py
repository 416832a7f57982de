import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import napari_pamreg as pr
from napari_pamreg.core.storage import retrieve, store

ARRAYS = {"lag": np.linspace(0, 1, 40, dtype=np.float32), "none": np.zeros((0, 2)), "flag": np.array(True)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    store(path := tmp_path_factory.mktemp("fits") / "sound", "fit", {"lag": 2.5, "shape": (3, 4), 1: "µ"}, ARRAYS)
    return path


@settings(max_examples=200)
@given(data=st.data(), bit=st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_changes_nothing(saved, data, bit):
    content = bytearray(saved.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << bit
    (damaged := saved.with_name("damaged")).write_bytes(content)
    sound = retrieve(saved, "fit")
    try:
        found = retrieve(damaged, "fit")
    except pr.PamregError:
        return
    np.testing.assert_equal(tuple(found), tuple(sound))


def test_only_format_1_may_lack_the_checksum(saved, tmp_path):
    with safe_open(saved, "np") as file:
        header = json.loads(file.metadata()["pamreg"])
    del header["checksum"]
    for number in (1, 2):
        save_file(load_file(saved), tmp_path / str(number), {"pamreg": json.dumps(header | {"format": number})})
    np.testing.assert_equal(retrieve(tmp_path / "1", "fit").arrays, ARRAYS)
    with pytest.raises(pr.PamregError, match="checksum does not match"):
        retrieve(tmp_path / "2", "fit")
