"""The amplitude and the depth of known echoes, and the gate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import hilbert

import napari_pamreg as pr
from napari_pamreg.core.echoes import pictures

SHAPE = (20, 24)


def burst(time):
    return np.exp(-(time**2) / 18) * np.sin(time * 2 * np.pi / 7)


def n_shape(time):
    return -time / 2 * np.exp(0.5 - time**2 / 8)


def ringing(length, rng, start=0, period=5, decay=4):
    time = np.arange(length) - start
    wave = np.sin(2 * np.pi * time / period) * np.exp(-time.clip(0) / decay) * (time >= 0)
    return rng.normal(1, 0.1, (*SHAPE, 1)) * wave


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def amplitude(rng):
    return rng.random(SHAPE) ** 3


@pytest.fixture
def volume(amplitude, rng):
    return amplitude[..., None] * burst(np.arange(128) - rng.uniform(60, 100, (*SHAPE, 1)))


@settings(max_examples=25, deadline=None)
@given(
    shape=st.sampled_from([burst, n_shape]),
    stretch=st.floats(0.7, 6),
    baseline=st.sampled_from([0, -300, 8192]),
    seed=st.integers(0, 99),
)
def test_any_pulse_gives_the_peak_of_its_envelope(shape, stretch, baseline, seed):
    rng, length = np.random.default_rng(seed), int(80 * stretch)
    depth = rng.uniform(0.3, 0.7, SHAPE) * length
    echoes = rng.uniform(100, 1000, (*SHAPE, 1)) * shape((np.arange(length) - depth[..., None]) / stretch)
    found = pr.project(baseline + echoes + rng.normal(0, 0.2, echoes.shape), axes="YXA")
    np.testing.assert_allclose(found.amplitude, np.abs(hilbert(echoes)).max(-1), 0.04)
    np.testing.assert_allclose(found.depth, depth, atol=0.06 * stretch)
    assert found.pulse.gate == 0


def test_of_two_echoes_the_stronger_gives_the_depth(rng):
    shallow = rng.choice([0.5, 1.5], SHAPE)
    found = pr.project(shallow[..., None] * burst(np.arange(96) - 40.3) + burst(np.arange(96) - 62.6), axes="YXA")
    np.testing.assert_allclose(found.depth, np.where(shallow > 1, 40.3, 62.6), atol=0.05)


@pytest.mark.parametrize("form", [{}, {"start": 12}, {"period": 20, "decay": 5}], ids=str)
@pytest.mark.parametrize("strength", [0.2, 5])
@pytest.mark.parametrize("noise", [0, 0.005])
def test_ringing_is_left_out(form, strength, noise, volume, amplitude, rng):
    found = pr.project(volume + strength * ringing(128, rng, **form) + rng.normal(0, noise, volume.shape), axes="YXA")
    assert 10 < found.pulse.gate < 56
    assert np.abs(found.amplitude - amplitude).mean() < 0.01


def test_ringing_in_one_channel_gates_both(volume, rng):
    channels = np.stack([volume, volume + ringing(128, rng)]) + rng.normal(0, 0.005, (2, *volume.shape))
    assert pr.project(channels, axes="CYXA").pulse.gate > 15


def test_shallow_vessels_and_flat_targets_are_not_ringing(amplitude, rng):
    for target in (amplitude[..., None] * burst(np.arange(128) - 9), np.ones((*SHAPE, 1)) * burst(np.arange(128) - 20)):
        assert pr.project(target + rng.normal(0, 0.005, target.shape), axes="YXA").pulse.gate == 0


@pytest.mark.parametrize("padding", [10, 100])
def test_noise_before_a_padded_end_is_not_ringing(padding, volume, rng):
    volume[2:] = 0  # too sparse to stand out
    padded = np.pad(volume + rng.normal(0, 0.005, volume.shape), ((0, 0), (0, 0), (0, padding)))
    assert pr.project(padded, axes="YXA").pulse.gate == 0


def test_the_gate_spares_vessels_in_the_ringings_tail(amplitude, rng):
    volume = amplitude[..., None] * burst(np.arange(128) - 22) + 2 * ringing(128, rng)
    found = pr.project(volume + rng.normal(0, 0.002, volume.shape), axes="YXA")
    np.testing.assert_allclose(found.amplitude[amplitude > 0.3], amplitude[amplitude > 0.3], 0.05)


def test_the_users_gate_wins(volume, rng):
    volume = volume + 3 * ringing(128, rng)
    assert pr.project(volume, axes="YXA", gate=0).depth.max() < 10
    assert pr.project(volume, axes="YXA", gate=110).depth.min() >= 110
    with pytest.raises(pr.PamregError, match="128 samples, so the gate option, 128, leaves none"):
        pr.project(volume, axes="YXA", gate=128)


@pytest.mark.parametrize("axes", ["TCAYX", "TYXCA", "AXYCT"])
def test_axes_in_any_order_and_strips_of_any_size(axes, volume, monkeypatch):
    stack = pr.Stack(volume * np.arange(1, 7).reshape(3, 2, 1, 1, 1), "TCYXA", {"X": 2, "A": 3}, ("a", "b"))
    whole = pr.project(stack)
    monkeypatch.setattr(pictures, "STRIP", 20_000)
    amplitude, depth = (each.reordered("TCYX") for each in pr.project(stack.reordered(axes)).stacks())
    np.testing.assert_allclose(amplitude.data, whole.amplitude, 1e-2)
    np.testing.assert_allclose(depth.data, 3 * whole.depth, atol=0.1)
    assert (depth.spacing, depth.channels) == ({"X": 2}, ("a", "b"))


def test_missing_samples_stay_local_and_silence_is_zero(volume):
    clean = pr.project(volume, axes="YXA")
    volume[3, 4, 5], volume[5, 6], volume[7, 8, 0], volume[9, 9] = np.nan, np.nan, np.inf, 7
    found = pr.project(volume, axes="YXA")
    clean.amplitude[5, 6] = clean.amplitude[9, 9] = 0
    np.testing.assert_allclose(found.amplitude, clean.amplitude, atol=0.005)
    assert np.isfinite(found.depth).all()
    assert not pr.project(np.zeros((2, 2, 1), np.uint8), axes="YXA").amplitude.any()


@pytest.mark.parametrize("dtype", ["u2", ">i2", "f2", "u8", np.longdouble])
def test_any_dtype_in_any_layout_gives_the_same(dtype, volume):
    counts = np.rint(500 + 400 * volume)
    expected, stored = pr.project(counts, axes="YXA"), counts.astype(dtype)[::-1, :, ::-1].copy()[::-1, :, ::-1]
    stored.flags.writeable = False
    found = pr.project(stored, axes="YXA")
    np.testing.assert_allclose([found.amplitude, found.depth], [expected.amplitude, expected.depth], 1e-5)


def test_micrometres_come_from_the_sampling_rate(volume):
    assert pr.project(volume, axes="YXA").depth_unit == "samples"
    assert pr.project(volume, axes="YXA", sampling_rate=500, sound_speed=1500).depth_step == 3
    with pytest.raises(pr.PamregError, match="sampling_rate"):
        pr.project(volume, axes="YXA", sampling_rate=500e6)


def test_frames_are_refused(rng):
    with pytest.raises(pr.PamregError, match="made from A-lines, but the axes are TYX"):
        pr.project(rng.random((4, 32, 32)))
