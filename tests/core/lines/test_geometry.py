"""The lag that is found is the lag that the scanner had."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.lag.model import KNOTS, Lag, grid_of
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.lag.search import best_paths
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanner import Scanner

ALONG, ACROSS = np.linspace(-1, 1, 256)[:, None], np.linspace(0, 1, 192)
LAGS = {
    "a fraction of a pixel": 0.4,
    "a quarter of the line": -64,
    "a bow": 20 * ALONG**2 - 5,
    "a stretch": 12 * ALONG,
    "a drift under a bow": 25 * ACROSS + 10 * ALONG**2,
    "a jump": 14 - 31 * (ACROSS > 0.5) + 4 * ALONG**2,
    "jitter": 5 + np.random.default_rng(1).normal(0, 2, 192),
}


def errors(fit, lags):
    """Of the samples whose place is inside the frame."""
    lags = np.broadcast_to(lags, (*fit.lag.shape[:-1], 2 * fit.lag.shape[-1]))[..., 1::2]
    places = np.arange(lags.shape[-2])[:, None] + lags
    return np.abs(fit.lag - lags)[(places > 4) & (places < lags.shape[-2] - 5)]


@pytest.mark.parametrize("name", LAGS)
def test_lag_is_recovered(name, scene, rng):
    fit = pr.fit_lines(Scanner(LAGS[name], gain=0.7, gamma=1.2, anchor="forward").scan(scene, rng))
    assert fit.failed == []
    assert fit.confidence > 0.8
    assert np.median(errors(fit, LAGS[name])) < 0.1
    assert np.quantile(errors(fit, LAGS[name]), 0.95) < 0.4  # dark lines and ends are extrapolated


@given(lag=st.floats(-40, 40), bow=st.floats(-15, 15), gain=st.floats(0.5, 1.5), seed=st.integers(0, 99))
def test_any_lag_and_gain(scene, lag, bow, gain, seed):
    lags = lag + bow * ALONG**2
    fit = pr.fit_lines(Scanner(lags, gain=gain).scan(scene, np.random.default_rng(seed)), method="geometry")
    assert np.median(errors(fit, lags)) < 0.11
    assert fit.gain[0, 64:192] == pytest.approx(gain, rel=0.04)


@pytest.mark.parametrize("levels", [[4, 6, 8, 10, 12, 14], [9, -9] * 3, [9, 9, -9, 9, -30, 2]])
def test_lag_may_change_from_frame_to_frame(levels, scene, rng):
    lags = np.array(levels)[:, None, None] * (1 + 0.3 * ALONG**2)
    fit = pr.fit_lines(np.stack([Scanner(lag).scan(scene, rng) for lag in lags]))
    assert np.quantile(errors(fit, lags), 0.95) < 0.2


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize("mirrored", [False, True])
def test_direction_and_mirroring_are_found(rows, mirrored, scene, raw, psnr):
    if mirrored:
        raw[:, 1::2] = raw[::-1, 1::2].copy()
    image = raw.T if rows else raw
    fit = pr.fit_lines(image)
    assert (fit.lines, fit.mirrored) == ("rows" if rows else "columns", mirrored)
    assert fit.lines in fit.summary()
    assert ("mirrored" in fit.summary()) == mirrored
    assert psnr(fit.apply(image).T if rows else fit.apply(image), scene) > 34


def test_rows_are_found_from_jitter_alone(scene, rng):
    assert pr.fit_lines(Scanner(jitter=1).scan(scene, rng).T).lines == "rows"


def test_options_override(raw):
    fit = pr.fit_lines(raw, lines="rows", mirrored="yes")
    assert (fit.lines, fit.mirrored) == ("rows", True)
    assert pr.fit_lines(raw, lag=-2.5).lag == pytest.approx(-2.5, abs=1e-4)


@pytest.mark.parametrize("alternates", [False, True])
def test_starved_frames_pool_their_evidence(alternates, rng):
    spots = np.zeros((256, 128))
    spots[np.linspace(8, 247, 14).astype(int), rng.integers(128, size=14)] = 1
    scene = ndimage.gaussian_filter(spots, 2.5) * 40
    lags = 30 * ALONG**2 * np.array([1, -1 if alternates else 1] * 40)[:, None, None]
    photons = rng.poisson([Scanner(lag, noise=0).scan(scene, rng).clip(0) + 0.1 for lag in lags]).astype(np.uint16)
    alone, pooled = pr.fit_lines(photons[0], method="geometry"), pr.fit_lines(photons, method="geometry")
    assert alone.failed == [0]
    assert len(pooled.failed) <= 2
    assert np.quantile(errors(pooled, lags), 0.9) < 1


@pytest.mark.parametrize("blank", ["zeros", "noise", "nan"])
def test_a_blank_frame_is_flagged_and_borrows(blank, scene, rng):
    stack = np.stack([Scanner(lag=8 * (-1) ** t).scan(scene, rng) for t in range(6)])
    clean = pr.fit_lines(stack)
    stack[3] = {"zeros": 0, "noise": rng.normal(0, 0.05, scene.shape), "nan": np.nan}[blank]
    fit = pr.fit_lines(stack)
    assert fit.failed == [3]
    assert "blank" in fit.reasons[3]
    assert fit.confidence[3] == 0
    assert np.median(fit.lag[3]) == pytest.approx(-8, abs=0.1)
    assert np.abs(np.delete(fit.lag - clean.lag, 3, 0))[:, 16:-16].max() < 0.05


def test_lines_that_match_at_no_lag_fail_and_stay(scene, rng):
    image = scene.copy()
    image[:, 1::2] = vessels(scene.shape, rng)[:, 1::2]
    fit = pr.fit_lines(image)
    assert "no lag" in fit.reasons[0]
    with pytest.warns(UserWarning, match="No lag was found"):
        np.testing.assert_array_equal(pr.correct_lines(image), image)


def test_a_recording_of_noise_gets_no_lag(rng):
    assert len(pr.fit_lines(rng.poisson(2, (64, 96, 96))).failed) == 64


@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_both_directions_read_the_same_place(seed, keeps_forward, starts_backward):
    curve = torch.randn(1, KNOTS, generator=torch.Generator().manual_seed(seed)).cumsum(1)
    backward = torch.tensor([[starts_backward, not starts_backward]])
    even, odd = Raster(200, False, keeps_forward).sources(curve, torch.zeros(1, 1, 2), backward)[0, 0]
    samples = torch.arange(200.0)
    assert (
        odd + along(Lag(curve, torch.zeros(1, 1)).at(grid_of(200, 1, samples.device))[0, 0], odd, 1) - even
    ).abs().max() < 0.03
    scene = (odd if starts_backward else even) if keeps_forward else (even + odd) / 2
    assert (scene - samples).abs().max() < 1e-4


def test_best_path_jumps_only_when_it_pays():
    scores = torch.zeros(2, 6, 9)
    scores[:, :3, 1] = 5
    scores[0, 3:, 7], scores[1, 3:, 7] = 2, 9
    assert best_paths(scores, (0, 3, 10)).tolist() == [[1] * 6, [1, 1, 1, 7, 7, 7]]


def test_real_two_photon_frame(shared_data):
    image = np.load(shared_data / "two-photon" / "rows.npy")
    fit = pr.fit_lines(image)
    assert fit.lines == "rows"
    assert np.median(fit.lag, 0)[[8, 256, 503]] == pytest.approx([4.5, 10, 4.5], abs=1)
    (row,) = pr.score_lines(image, fit)
    assert row["ncc_before"] < 0.5 < 0.9 < row["ncc_after"]
