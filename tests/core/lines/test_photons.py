"""Photon counts stay photon counts, and no rounding changes a total."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.scanner import Scanner
from napari_pamreg.core.lines.values.photons import are_counts, counts_along, draws_for

INNER = np.s_[..., 12:-12, 12:-12]


@pytest.fixture(scope="module")
def field(scene):
    """A smooth scene with a mean of 1."""
    field = ndimage.gaussian_filter(scene[:128, :96], 1)
    return field / field.mean()


def seen(field, **scanner):
    return Scanner(**{"lag": 5} | scanner, noise=0).scan(field, np.random.default_rng(0)).clip(0)


def variance_over_mean(frames):
    return frames.var(0, ddof=1).sum() / frames.mean(0).sum()


@pytest.mark.parametrize(("photons", "dtype"), [(0.2, "u1"), (3, "f4"), (80, "i8")])
def test_counts_keep_their_total_their_variance_and_their_place(photons, dtype, field, rng):
    raw = rng.poisson(photons * seen(field, bow=3), (48, *field.shape)).astype(dtype)
    fit = pr.fit_lines(raw)
    corrected = fit.apply(raw)
    assert "photon counts" in fit.summary()
    np.testing.assert_array_equal(corrected, corrected.round())
    for first in (12, 13):
        frames, truth = corrected[:, 12:-12, first:-12:2], photons * field[12:-12, first:-12:2]
        assert frames.mean() == pytest.approx(truth.mean(), rel=0.004 + 3 / float(frames.sum()) ** 0.5)
        assert variance_over_mean(frames) == pytest.approx(1, abs=0.04)
        terms = np.c_[truth.ravel(), np.gradient(truth, axis=0).ravel()]
        assert abs(np.linalg.lstsq(terms, frames.mean(0).ravel())[0][1]) < 0.1


@given(seed=st.integers(0, 999), photons=st.sampled_from([0.05, 2, 5000]), shift=st.floats(-3, 3))
def test_a_shift_loses_no_photon_and_makes_none(seed, photons, shift):
    raw = np.pad(np.random.default_rng(seed).poisson(photons, (1, 1, 8, 40)), [(0, 0)] * 3 + [(5, 5)])
    position = (torch.arange(50) + round(shift * 64) / 64).expand(1, 1, 8, -1)
    moved = counts_along(torch.tensor(raw).float(), position, draws_for(raw, torch.device("cpu"))[0])
    assert moved.min() >= 0
    np.testing.assert_array_equal(moved.sum(-1), raw.sum(-1))


def test_a_sweep_keeps_the_photons_a_pixel(field, rng):
    raw = rng.poisson(4 * seen(field, sweep=0.7), (32, *field.shape)).astype("u2")
    corrected = pr.correct_lines(raw, sweep=0.7)
    for rows in (np.s_[6:30], np.s_[50:80]):
        assert corrected[:, rows].mean() == pytest.approx(4 * field[rows].mean(), rel=0.02)
        assert variance_over_mean(corrected[:, rows]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("motion", ["rigid", "elastic"])
def test_a_dim_channel_beside_a_bright_one_is_kept_through_motion(motion, field, rng):
    moves = rng.uniform(-3, 3, (24, 2))
    scenes = np.stack([seen(ndimage.shift(field, move - np.median(moves, 0), mode="mirror")) for move in moves])
    raw = np.stack([rng.normal(1000 * scenes + 300, 5), rng.poisson(0.5 * scenes)], 1).astype("u2")
    fit = pr.fit_lines(raw, axes="TCYX", motion=motion)
    dim = fit.apply(raw)[:, 1][INNER]
    assert "channel 1" in fit.summary()
    assert dim.mean() == pytest.approx(0.5 * field[INNER].mean(), rel=0.012)
    assert variance_over_mean(dim) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("options", [{}, {"denoise": True}, {"counts": "no"}], ids=str)
@pytest.mark.parametrize(("gain", "offset", "dtype"), [(1, 0, "u2"), (1, 100, "u2"), (7, -3, "i2"), (0.3, 0, "f4")])
def test_a_dim_channel_keeps_its_total_on_any_scale(gain, offset, dtype, options, field, rng):
    photons = rng.poisson(0.1 * seen(np.pad(field[8:-8], ((8, 8), (0, 0)))), (4, *field.shape))
    raw = np.stack([rng.poisson(200 * seen(field) + 5, photons.shape), gain * photons + offset], 1).astype(dtype)
    dim = pr.correct_lines(raw, axes="TCYX", **options)[:, 1]
    assert (dim.sum(dtype=float) - offset * dim.size) / gain == pytest.approx(photons.sum(), rel=0.01)


def test_a_volume_of_sparse_counts_keeps_its_total(field, rng):
    decay = np.exp(-np.arange(24) / 3) * seen(np.pad(field[8:-8], ((8, 8), (0, 0))))[..., None]
    raw = rng.poisson(0.3 * decay).astype("u2")
    assert pr.correct_lines(raw, axes="YXA", lag=5, lines="columns").sum() == pytest.approx(raw.sum(), rel=0.003)


def test_a_frame_gets_the_same_photons_in_any_company(field, rng):
    raw = rng.poisson(3 * seen(field), (5, *field.shape)).astype("u2")
    fit = pr.fit_lines(raw)
    whole = fit.apply(raw)
    np.testing.assert_array_equal(fit.frame(3).apply(raw[3]), whole[3])
    np.testing.assert_array_equal(fit.part(1, 4).apply(raw[1:4]), whole[1:4])
    np.testing.assert_array_equal(fit.apply(raw.astype("f4")), whole)


@pytest.mark.parametrize("photons", [0.01, 1, 30, 500])
def test_counts_are_told_from_a_digitisers_values(photons, field, rng):
    counts = rng.poisson(photons * field, (4, *field.shape))
    assert are_counts(counts)
    assert not are_counts(5 * counts)
    assert not are_counts(counts + round(2 + photons))
    assert not are_counts(counts / 3)
    assert not are_counts(rng.normal(200 + 1000 * field, 14, counts.shape).round())


def test_a_clean_eight_bit_movie_is_not_taken_for_counts(scene, rng):
    frames = np.stack([np.roll(scene, 9 * t, 0) for t in range(4)])
    for noise in (0, 0.7, 5):
        assert not are_counts(rng.normal(250 * frames, noise).clip(0).round())


def test_the_option_overrides(field, rng):
    raw = rng.poisson(50 * seen(field, gain=0.8)).astype("u2")
    kept, toned = (pr.correct_lines(raw, counts=counts)[INNER] for counts in ("auto", "no"))
    assert [each[:, 1::2].mean() / each[:, 0::2].mean() for each in (kept, toned)] == pytest.approx([0.8, 1], abs=0.03)
    assert "photon counts" in pr.fit_lines(4 * raw, counts="yes").summary()
