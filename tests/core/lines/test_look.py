"""The two directions come out alike in tone, blur and noise, and nothing else is done to the values."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.fitting import looks
from napari_pamreg.core.lines.phantoms import cells, vessels
from napari_pamreg.core.lines.scanner import Scanner

INNER = np.s_[..., 16:-16, :]


def noise_by_direction(scanner, scene, noisier=1, **options):
    """The noise of the even and of the odd columns, from two recordings that differ in nothing else."""
    rng = np.random.default_rng(0)
    seen = replace(scanner, noise=0).scan(scene, rng)
    spread = scanner.noise * np.where(np.arange(scene.shape[1]) % 2, noisier, 1)
    first, second = (pr.correct_lines(seen + spread * rng.normal(size=scene.shape), **options) for _ in range(2))
    noise = np.abs(first - second)[INNER] * np.pi**0.5 / 2
    return noise[:, 0::2].mean(), noise[:, 1::2].mean()


@pytest.mark.parametrize("starts_backward", [False, True])
@pytest.mark.parametrize(
    ("look", "noisier"),
    [({"gain": 0.7}, 1), ({"gain": 1.3}, 1), ({"gain": 0.8, "blur": 0.8}, 1), ({"blur": 2}, 1), ({}, 1.5)],
    ids=str,
)
def test_both_directions_come_out_equally_noisy(look, noisier, starts_backward, scene):
    even, odd = noise_by_direction(Scanner(4.6, noise=0.02, starts_backward=starts_backward, **look), scene, noisier)
    assert odd / even == pytest.approx(1, abs=0.13)


def test_denoising_cleans_both_directions_alike(scene, rng, psnr):
    scanner = Scanner(5, gain=0.75, blur=0.6, noise=0.03)
    even, odd = noise_by_direction(scanner, scene, denoise=True)
    assert max(even, odd) < min(0.6 * scanner.noise, 1.25 * min(even, odd))
    raw = scanner.scan(scene, rng)
    assert psnr(pr.correct_lines(raw, denoise=True), scene) > psnr(pr.correct_lines(raw), scene) + 2


def test_denoising_is_as_good_with_motion(scene, rng):
    stack = np.stack([Scanner(5, noise=0.04).scan(ndimage.shift(scene, 1.5 * t), rng) for t in (-1, 0, 1)])
    still, moving = (pr.correct_lines(stack, denoise=True, motion=motion) for motion in ("none", "rigid"))
    assert (moving - scene)[:, 16:-16, 8:-8].std((1, 2)).max() < 1.15 * (still[1] - scene)[16:-16, 8:-8].std()


@pytest.mark.parametrize("starts_backward", [False, True])
def test_the_blurrier_direction_is_sharpened(starts_backward, scene, rng):
    raw = Scanner(4, blur=1, starts_backward=starts_backward).scan(scene, rng)
    moved, matched = (pr.correct_lines(raw, method=method) for method in ("move", "geometry"))
    blurred = np.s_[16:-16, int(not starts_backward) :: 2]
    assert (matched - scene)[blurred].std() < 0.75 * (moved - scene)[blurred].std()


def test_the_anchored_direction_is_not_cleaned_even_where_it_is_the_worse(scene, rng):
    raw = Scanner(4, gain=0.7, blur=1, starts_backward=True).scan(scene, rng)
    np.testing.assert_array_equal(pr.correct_lines(raw, anchor="forward")[:, 0::2], raw[:, 0::2])


@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from([vessels, cells]),
    noise=st.sampled_from([0.003, 0.04]),
    shot=st.sampled_from([0, 0.05]),
    flicker=st.sampled_from([0, 0.03]),
)
def test_directions_that_are_alike_are_only_moved(seed, kind, noise, shot, flicker):
    rng = np.random.default_rng(seed)
    scene = kind((128, 96), rng) * rng.normal(1, flicker, 96)
    raw = Scanner(rng.uniform(2, 6), noise=noise, shot=shot).scan(scene, rng)
    np.testing.assert_array_equal(pr.correct_lines(raw), pr.correct_lines(raw, method="move"))


def test_no_switch_flips_as_the_directions_grow_apart(scene):
    def change(gain):
        raw = Scanner(4, gain=gain, noise=0.03).scan(scene, np.random.default_rng(0))
        return (pr.correct_lines(raw) - pr.correct_lines(raw, method="move")).std()

    changes = [change(gain) for gain in np.linspace(1, 0.88, 13)]
    assert changes[0] == 0
    assert np.abs(np.diff(changes)).max() < 0.3 * changes[-1]


@pytest.mark.parametrize("denoise", [False, True])
def test_frames_with_and_without_a_lag_are_equally_noisy(denoise, scene, rng):
    seen = np.stack([Scanner(lag, noise=0).scan(scene, rng) for lag in (4, 0, 3, 0)])
    first, second = (pr.correct_lines(rng.normal(seen, 0.04), denoise=denoise) for _ in range(2))
    noise = (first - second)[INNER].std((1, 2))
    assert noise.max() < 1.25 * noise.min()


@pytest.mark.parametrize(("gain", "denoise"), [(1, False), (0.75, False), (1.3, False), (1, True)])
def test_particles_of_one_pixel_keep_their_signal(gain, denoise, scene, rng):
    raw, spots = Scanner(4.5, gain=gain, noise=0.03).scan(scene, rng), np.zeros(scene.shape, np.float32)
    spots[rng.integers(20, 236, 80), rng.integers(4, 188, 80)] = 0.5
    with_spots, without = (pr.correct_lines(raw + k * spots * np.tile([1, gain], 96), denoise=denoise) for k in (1, 0))
    gained = (with_spots - without) * ndimage.maximum_filter1d(spots > 0, 11, 0)
    assert [gained[:, k::2].sum() / spots[:, k::2].sum() for k in (0, 1)] == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_moving_keeps_each_directions_scale(dtype, scene, scanner, rng):
    raw = (200 * scanner.scan(np.pad(scene[20:-20], ((20, 20), (0, 0))), rng) + 10).astype(dtype)
    moved = pr.correct_lines(raw, method="move")
    assert [moved[:, k::2].mean() / raw[:, k::2].mean() for k in (0, 1)] == pytest.approx([1, 1], abs=0.01)
    assert raw.min() <= moved.min() <= moved.max() <= raw.max()


def test_the_tone_follows_the_direction_past_a_lost_line(scene, rng, psnr):
    raw = np.delete(Scanner(8, gain=0.75).scan(scene, rng), 101, 1)
    corrected, truth = pr.correct_lines(raw), np.delete(scene, 101, 1)
    assert min(psnr(corrected[:, k:], truth[:, k:]) for k in (0, 1)) > 34


@pytest.mark.parametrize("denoise", [False, True])
@pytest.mark.parametrize("value", [0, -9999, np.nan, -np.inf])
def test_padding_stays_as_it_is_and_spoils_nothing(value, denoise, scene, rng, psnr):
    raw = 0.1 + Scanner(7, gain=0.8, offset=0.02).scan(scene, rng)
    padded = np.pad(raw, ((9, 20), (6, 11)), constant_values=value)
    corrected, inside = pr.correct_lines(padded, denoise=denoise), np.s_[9:-20, 6:-11]
    assert psnr(corrected[inside] - 0.1, scene) > 35
    assert np.isfinite(corrected[inside]).all()
    corrected[inside] = raw
    np.testing.assert_array_equal(corrected, padded)


def test_a_mask_and_a_dropped_line_get_no_tone(scene, rng):
    raw = 0.1 + Scanner(5, gain=0.8, offset=-0.03).scan(scene, rng)
    raw[100:150, 60:100] = raw[:, 131] = 0
    corrected = pr.correct_lines(raw)
    assert not corrected[105:145, 60:100].any()
    assert not corrected[:, 131].any()


def test_decibels_keep_their_infinities_and_gain_no_nan(raw):
    with np.errstate(divide="ignore"):
        decibels = 20 * np.log10((raw - np.quantile(raw, 0.1)).clip(0))
    corrected = pr.correct_lines(decibels)
    assert not np.isnan(corrected).any()
    assert np.isneginf(corrected).mean() == pytest.approx(0.1, abs=0.01)


def test_the_summary_names_each_change_of_the_values(scene, raw, rng):
    summary = pr.fit_lines(raw).summary()
    assert all(word in summary for word in ("tone", "sharpened", "noise"))
    plain = pr.fit_lines(Scanner(4).scan(scene, rng), denoise=True).summary()
    assert "denoised" in plain
    assert "tone" not in plain + pr.fit_lines(raw, method="move").summary()


def test_wavelengths_that_fire_in_turn_keep_their_ratio(scene, rng):
    raw = np.stack([Scanner(lag, noise=0.001).scan(share * scene, rng) for lag, share in ((12, 1), (13, 0.7))])
    first, second = pr.correct_lines(raw, axes="CYX")[INNER]
    assert np.std(second[first > 0.25] / first[first > 0.25]) < 0.008


@pytest.mark.parametrize("change", [{"gain": 0.75}, {"tilt": 0.1}, {"blur": 0.8}, {"noise": 0.04}], ids=str)
def test_like_frames_share_one_look_and_a_frame_that_differs_has_its_own(change, rng):
    scene, usual = vessels((384, 384), rng), Scanner(4, gain=0.8)
    stack = np.stack([scanner.scan(scene, rng) for scanner in (usual, usual, replace(usual, **change), usual)])
    frames = pr.fit_lines(stack).frames
    found = np.c_[frames.response[:, 0], frames.evening]
    assert found.any(1).all()
    assert (found == found[0]).all(1).tolist() == [True, True, False, True]


def test_looks_do_not_depend_on_how_many_frames_fit_in_memory(scene, monkeypatch, rng):
    scans = [Scanner(4, gain=gain, noise=0.002).scan(scene, rng) for gain in (0.8, 0.7, 1)]
    stack = np.stack(scans)[rng.integers(3, size=20)]
    roomy, measure = pr.fit_lines(stack).frames, looks.measure_look

    def one_at_most(frames, *others):
        if len(frames.indices) > 1:
            raise torch.OutOfMemoryError
        return measure(frames, *others)

    monkeypatch.setattr(looks, "measure_look", one_at_most)
    cramped = pr.fit_lines(stack).frames
    assert len(np.unique(roomy.evening)) >= 3
    np.testing.assert_allclose(cramped.response, roomy.response, atol=1e-4)
    np.testing.assert_allclose(cramped.evening, roomy.evening, atol=2e-3)


def test_a_scene_that_moves_keeps_its_look_whichever_way_a_frame_starts(rng, psnr):
    wide, scanner = vessels((256, 256), rng), Scanner(4, gain=0.7, tilt=0.1)
    scenes = np.stack([np.roll(wide, 60 * k, 0) for k in range(4)])
    stack = np.stack([replace(scanner, starts_backward=k == 3).scan(each, rng) for k, each in enumerate(scenes)])
    fit = pr.fit_lines(stack)
    assert len(np.unique(fit.frames.evening)) <= 2
    for corrected, raw, scene in zip(fit.apply(stack)[:3], stack, scenes, strict=False):
        assert psnr(corrected, scene) > psnr(pr.correct_lines(raw), scene) - 0.3
