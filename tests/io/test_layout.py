import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.io.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore:.* left out")
VOLUME = np.arange(-60, 60, dtype=">i2").reshape(4, 5, 6)
RIG = Layout(shape="-1 x 5 x 6", dtype="int16", byte_order="big", header_bytes=8, axes="yxa", z_step=3)


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    path = tmp_path_factory.mktemp("raw") / "scan.dat"
    path.write_bytes(bytes(8) + VOLUME.tobytes())
    return path


def test_a_saved_layout_reads_the_rigs_files(raw, tmp_path):
    RIG.save(tmp_path / "rig.json")
    stack = pr.read(raw, tmp_path / "rig.json", x_step=2, interval=0.5)
    assert stack.interval == 0.5
    np.testing.assert_array_equal(stack.data, VOLUME)
    assert (stack.axes, stack.spacing, stack.data.dtype) == ("YXA", {"A": 3, "X": 2}, np.int16)


def test_a_shape_that_does_not_fit_gives_both_sizes(raw):
    with pytest.raises(pr.PamregError, match=r"has 248 bytes, .* needs 288"):
        pr.read(raw, shape=(4, 6, 6), dtype=np.int16)
    with pytest.raises(pr.PamregError, match="the shape option and the dtype option"):
        pr.read(raw)


values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats() | st.text("0123456789,-xYX \n"),
    lambda inner: st.lists(inner, max_size=4),
)


@settings(max_examples=200)
@given(changes=st.dictionaries(st.sampled_from([*Layout.model_fields, "other"]), values, min_size=1, max_size=2))
def test_any_edited_layout_reads_the_whole_file_or_says_why_not(raw, changes):
    raw.with_suffix(".json").write_text(json.dumps(RIG.model_dump() | changes))
    try:
        stack = pr.read(raw, raw.with_suffix(".json"))
    except pr.PamregError as error:
        assert "\n" not in str(error)
    else:
        layout = Layout.load(raw.with_suffix(".json"))
        is_whole = stack.data.nbytes + layout.header_bytes == raw.stat().st_size
        assert is_whole or stack.remarks or layout.photodiode_samples


@settings(max_examples=200)
@given(at=st.integers(0, 150), length=st.integers(0, 200), patch=st.binary(max_size=8))
def test_a_damaged_layout_file_raises_only_our_error(raw, at, length, patch):
    content = RIG.model_dump_json().encode()
    raw.with_suffix(".json").write_bytes(content[:at] + patch + content[at + length :])
    with suppress(pr.PamregError):
        assert pr.read(raw, raw.with_suffix(".json")).data.nbytes <= raw.stat().st_size
