"""Layouts of rigs with several wavelengths or a photodiode, and files whose scan was aborted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter

import napari_pamreg as pr

RNG = np.random.default_rng(0)
ECHOES = np.zeros((2, 8, 6, 20))  # (wavelength, Y, X, A)
ECHOES[..., 8:12] = RNG.integers(1, 9, (2, 8, 6, 1)) * [1, 2, -2, -1]
ENERGY = RNG.integers(50, 100, (2, 8, 6, 1))
STORED = {
    "pulse": lambda data: data.transpose(1, 2, 0, 3).reshape(8, 12, -1),
    "line": lambda data: data.transpose(1, 0, 2, 3).reshape(16, 6, -1),
    "line-pair": lambda data: data.reshape(2, 4, 2, 6, -1).swapaxes(0, 1).reshape(16, 6, -1),
}
pytestmark = pytest.mark.filterwarnings("ignore:If .* was scanned both ways")


def read(folder, data, cut=0, **layout):
    (path := folder / "scan.dat").write_bytes(data.astype("<i2").tobytes()[: -cut or None])
    return pr.read(path, **{"shape": (-1, *data.shape[1:]), "dtype": "int16", "axes": "YXA"} | layout)


@pytest.mark.parametrize("turns", STORED)
def test_wavelengths_that_take_turns_become_channels(turns, tmp_path):
    stack = read(tmp_path, STORED[turns](ECHOES), wavelengths=2, turns=turns, x_step=5, sampling_rate=500)
    np.testing.assert_array_equal(stack.data, ECHOES)
    assert (stack.axes, stack.spacing) == ("CYXA", {"X": 5, "A": 3.08})
    assert bool(stack.remarks) == (turns == "line")


@pytest.mark.parametrize(
    ("reading", "samples"),
    [(ENERGY, "20"), (900 - ENERGY * [0, 1, 0], "20-22"), (-ENERGY, 20)],
    ids=["one", "dip", "negative"],
)
def test_a_reading_in_each_a_line_divides_it(reading, samples, tmp_path):
    stored = STORED["pulse"](np.concatenate([2048 + ENERGY * ECHOES, reading], -1))
    np.testing.assert_allclose(read(tmp_path, stored, wavelengths=2, photodiode_samples=samples).data, ECHOES, 1e-6)


def test_a_photodiodes_channel_divides_the_others_and_a_misfire_is_silent(tmp_path):
    energy, expected = ENERGY.copy(), ECHOES.copy()
    energy[1, 2, 3], expected[1, 2, 3] = 1, 0
    channels = [STORED["pulse"](each) for each in (100 + energy * (np.arange(20) == 2), 2048 + ENERGY * ECHOES)]
    stack = read(tmp_path, np.stack(channels, -1), axes="YXAC", wavelengths=2, photodiode_channel=0)
    np.testing.assert_allclose(stack.data, expected, 1e-6)


@settings(max_examples=60, deadline=None)
@given(turns=st.sampled_from(list(STORED)), key=st.tuples(*map(st.slices, (2, *ECHOES.shape))))
def test_any_part_of_a_lazy_series_is_that_of_the_whole(turns, key, tmp_path_factory):
    stored = STORED[turns](np.concatenate([ENERGY, ENERGY * ECHOES], -1))
    layout = {"axes": "TYXA", "wavelengths": 2, "turns": turns, "photodiode_samples": 0, "lazy": True}
    stack = read(tmp_path_factory.mktemp("rig"), np.stack([stored, stored]), **layout)
    np.testing.assert_allclose(stack.data[key], np.stack([ECHOES, ECHOES])[key], 1e-6)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"wavelengths": 4}, "6 pulses a line, which 4 wavelengths cannot share"),
        ({"wavelengths": 2, "axes": None}, "Name the axes"),
        ({"photodiode_samples": "18-20"}, "have 20 samples"),
        ({"photodiode_samples": "5-2"}, "the first and the last"),
        ({"photodiode_samples": 0}, "reads 0"),
        ({"photodiode_channel": 0}, "1 along axis C"),
        ({"sampling_rate": 500, "z_step": 3}, "not both"),
    ],
    ids=str,
)
def test_a_layout_that_cannot_be_says_why(layout, message, tmp_path):
    with pytest.raises(pr.PamregError, match=message):
        read(tmp_path, ECHOES[0], **layout)


def test_an_aborted_file_gives_its_complete_lines(tmp_path):
    with pytest.warns(UserWarning, match="read as 7 × 6 × 20, and its last 235 bytes are left out"):
        np.testing.assert_array_equal(read(tmp_path, ECHOES[0], cut=5).data, ECHOES[0, :7])
    with pytest.warns(UserWarning) as caught:
        stack = read(tmp_path, STORED["line-pair"](ECHOES), cut=5, wavelengths=2, turns="line-pair")
    np.testing.assert_array_equal(stack.data, ECHOES[:, :6])
    assert "last 3 lines" in str(caught[-1].message)
    for shape in ("8,6,20", "8,-1,20", "-1,8,6,20"):
        with pytest.raises(pr.PamregError, match=r"has 1,915 bytes, .* needs"):
            read(tmp_path, ECHOES[0], cut=5, shape=shape, axes=None)


@pytest.mark.parametrize(("channels", "shape", "axes"), [(1, "-1,6,20", "YXA"), (2, "2,-1,6,20", "CYXA")])
def test_so_does_an_aborted_tdms_file(channels, shape, axes, tmp_path):
    with TdmsWriter(path := tmp_path / "scan.tdms") as file:
        for lines in ECHOES.astype(np.int16).swapaxes(0, 1):
            file.write_segment([ChannelObject("rf", str(at), lines[at].ravel()) for at in range(channels)])
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.warns(UserWarning, match="aborted"):
        stack = pr.read(path, shape=shape, axes=axes)
    np.testing.assert_array_equal(stack.data, ECHOES[:channels, :7].squeeze())
