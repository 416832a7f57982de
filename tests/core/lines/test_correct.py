"""What correction does to the pixels, and what it leaves alone."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.apply.batch import Batch
from napari_pamreg.core.lines.network import tiles
from napari_pamreg.core.lines.network.weights import SHIPPED
from napari_pamreg.core.lines.phantoms import cells, vessels
from napari_pamreg.core.lines.scanner import Scanner

METHODS = pytest.mark.parametrize("method", ["geometry", "sasnet"])


def test_each_stage_comes_closer_to_the_truth_and_keeps_detail(scene, raw, psnr):
    geometry, sasnet = (pr.correct_lines(raw, method=method) for method in ("geometry", "sasnet"))
    assert psnr(raw, scene) < 20
    assert psnr(geometry, scene) > 32
    assert psnr(sasnet, scene) > psnr(geometry, scene) + 1
    inner = np.s_[16:-16, 1:-1:2]
    detail = scene[inner] - (scene[16:-16, :-2:2] + scene[16:-16, 2::2]) / 2
    assert 1 + np.sum((sasnet - scene)[inner] * detail) / np.sum(detail**2) > 0.8
    assert SHIPPED.stat().st_size < 2_000_000


@METHODS
def test_anchored_forward_lines_and_the_input_are_never_altered(method, raw):
    image = raw.astype(np.float64) + 1e-12
    before = image.copy()
    np.testing.assert_array_equal(pr.correct_lines(image, method=method, anchor="forward")[:, 0::2], before[:, 0::2])
    np.testing.assert_array_equal(image, before)


@given(seed=st.integers(0, 999), noise=st.sampled_from([0, 0.01, 0.05]), kind=st.sampled_from([vessels, cells]))
def test_aligned_frames_come_back_bit_for_bit(seed, noise, kind):
    rng = np.random.default_rng(seed)
    image = Scanner(noise=noise).scan(kind((160, 128), rng), rng)
    fit = pr.fit_lines(image)
    assert fit.aligned
    assert "need no correction" in fit.summary()
    np.testing.assert_array_equal(fit.apply(image), image)


def test_an_aligned_frame_among_lagging_ones_is_left_alone(scene, rng):
    stack = np.stack([Scanner(lag=lag).scan(scene, rng) for lag in (5, 0, 5)])
    assert (pr.correct_lines(stack) == stack).all((1, 2)).tolist() == [False, True, False]


def test_brightness_alone_is_corrected(scene, rng, psnr):
    assert psnr(pr.correct_lines(Scanner(gain=0.85).scan(scene, rng), method="geometry"), scene) > 37


@pytest.mark.parametrize("shape", [(129, 97), (16, 16), (200, 6000), (6000, 200)])
def test_any_shape(shape, rng, psnr):
    scene = np.tile(vessels((200, 200), rng), (30, 30))[40 : 40 + shape[0], 40 : 40 + shape[1]]
    image = Scanner(lag=2).scan(scene, rng)
    corrected = pr.fit_lines(image).apply(image)
    assert corrected.shape == image.shape
    assert psnr(corrected, scene, 4) >= (35 if min(shape) > 16 else psnr(image, scene, 4))


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((8, 100)), {}, "too small"),
        (np.zeros((64, 64, 3)), {}, "YXS"),
        (np.zeros(100), {}, "two or more axes"),
        (np.zeros((64, 64), complex), {}, "real numbers"),
        (np.broadcast_to(0, (10**6, 10**6)), {}, "limit"),
        (np.zeros((4, 64, 64)), {"axes": "YX"}, "one letter an axis"),
        (np.zeros((64, 64)), {"method": "paper"}, "needs weights"),
        (np.zeros((64, 64)), {"method": "best"}, "geometry"),
        (np.zeros((64, 64)), {"moton": "rigid"}, "no such option"),
        (np.zeros((64, 64)), {"motion": "rigid"}, "time series"),
        (np.zeros((4, 64, 64)), {"motion": "rigid", "axes": "ZYX"}, "time series"),
        (np.zeros((64, 64)), {"lag": 100}, "longer than the lines"),
        (np.zeros((64, 64)), {"device": "cuda:99"}, "not available"),
        ("scan.tif", {}, "path"),
    ],
)
def test_bad_input_names_its_cause(image, options, message):
    with pytest.raises(pr.PamregError, match=message):
        pr.fit_lines(image, **options)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("u1", 255, 0), ("u2", 4095, 0), (">u2", 4095, 0), ("i2", 60000, -30000), ("f4", 1e-6, 0), ("f8", 1e12, 0)],
)
def test_every_dtype_gives_the_same_picture(dtype, scale, offset, raw):
    raw = raw.clip(0, 1)
    image = (raw * scale + offset + (0 if "f" in dtype else 0.5)).astype(dtype)
    fit, expected = pr.fit_lines(image), pr.fit_lines(raw)
    corrected = fit.apply(image)
    assert corrected.dtype == image.dtype
    assert np.abs(fit.lag - expected.lag).mean() < 0.02
    assert np.abs(((corrected.astype(float) - offset) / scale).clip(0, 1) - expected.apply(raw).clip(0, 1)).max() < 0.03


@METHODS
@pytest.mark.parametrize("value", [np.nan, np.inf, 500])
def test_nan_and_saturation_stay_local(method, value, raw):
    clean, spoilt = pr.correct_lines(raw, method=method), raw.copy()
    spoilt[100:108, 60:68] = spoilt[30, 151] = value
    corrected = pr.correct_lines(spoilt, method=method)
    far = ~ndimage.maximum_filter(spoilt != raw, (49, 17))
    assert np.abs(corrected - clean)[far].max() < 0.05
    assert np.abs(corrected - clean)[far].mean() < 0.002
    assert (~np.isfinite(corrected)).sum() == pytest.approx((~np.isfinite(spoilt)).sum(), abs=4)


@METHODS
def test_channels_share_a_geometry_and_keep_their_ratio(method, scene, scanner, rng):
    ratio, lag = np.linspace(0.4, 1.3, scene.shape[1]), scanner.draw_shifts(scene.shape, rng)
    image = np.stack(
        [scanner.scan(scene, rng, lag), scanner.scan(scene * ratio, rng, lag), rng.normal(size=scene.shape)]
    )
    fit = pr.fit_lines(image, axes="CYX", method=method)
    assert fit.lag.shape == lag[:, 1::2].shape
    assert not fit.channel_lag.any()
    first, second, _ = fit.apply(image)
    for left in range(1, 192, 32):
        part = np.s_[16:-16, left : left + 32 : 2]
        vessel = scene[part] > 0.3
        truth = (scene * ratio)[part][vessel].sum() / scene[part][vessel].sum()
        assert second[part][vessel].sum() / first[part][vessel].sum() == pytest.approx(truth, rel=0.02)


@METHODS
def test_a_brightening_vessel_keeps_its_brightening(method, scene, scanner):
    near = np.zeros(scene.shape)
    near[100:150, 70:120] = 1
    vessel = (ndimage.minimum_filter(near, 9) > 0) & (scene > 0.3)

    def corrected(boosts):
        rng = np.random.default_rng(0)
        return pr.correct_lines(np.stack([scanner.scan(scene * (1 + b * near), rng) for b in boosts]), method=method)

    plain, boosted = corrected([0] * 5), corrected([0, 0, 0.2, 0.2, 0])
    traces = [frames[:, :, 1::2][:, vessel[:, 1::2]].mean(1) for frames in (plain, boosted)]
    assert traces[1] / traces[0] == pytest.approx([1, 1, 1.2, 1.2, 1], abs=0.02)
    assert np.abs(plain - boosted)[[0, 1, 4]].mean() < 1e-3


def test_unseen_ends_are_filled_and_marked(scene, rng):
    image = Scanner(lag=10, anchor="forward").scan(scene, rng)
    fit = pr.fit_lines(image, method="geometry", anchor="forward")
    assert not fit.valid[:9, 1::2].any()
    assert fit.valid[11:].all()
    assert fit.valid[:, 0::2].all()
    np.testing.assert_allclose(fit.apply(image)[:9, 1:-1:2], (image[:9, :-2:2] + image[:9, 2::2]) / 2, atol=1e-5)


@pytest.mark.parametrize("axes", ["TZCYX", "CTZYX", "XYZCT", "ZYXCT"])
def test_the_order_of_axes_does_not_matter(axes, scene, rng):
    lags = [[3, 5], [-4, 7], [2, 9]]
    image = np.array([[[Scanner(lag=z).scan(scene[:96, :64] * c, rng) for c in (1, 0.5)] for z in t] for t in lags])
    order = ["TZCYX".index(letter) for letter in axes]
    expected = pr.correct_lines(image, axes="TZCYX", method="geometry").transpose(order)
    corrected = pr.correct_lines(image.transpose(order), axes=axes, method="geometry")
    assert np.abs(corrected - expected).mean() < 1e-3


def test_tiles_leave_no_seams(raw, scene, psnr, monkeypatch):
    whole = pr.correct_lines(raw)
    monkeypatch.setattr(tiles, "TILE", 100)
    assert psnr(pr.correct_lines(raw), scene) > psnr(whole, scene) - 0.5


def test_progress_runs_to_the_end_and_can_cancel(raw):
    calls = []
    pr.correct_lines(np.stack([raw] * 3), progress=lambda *call: calls.append(call))
    assert all(0 <= done <= total for done, total, _ in calls)
    assert calls[-1] == (3, 3, "Correcting")
    with pytest.raises(ZeroDivisionError):
        pr.fit_lines(raw, progress=lambda *_: 1 / 0)


def test_running_out_of_memory_gives_the_same_result(raw, monkeypatch):
    stack = np.stack([raw, raw[::-1], raw])
    expected, call = pr.correct_lines(stack, method="geometry"), Batch.corrected

    def small_gpu(self):
        if len(self.raw) > 1:
            raise torch.OutOfMemoryError
        return call(self)

    monkeypatch.setattr(Batch, "corrected", small_gpu)
    np.testing.assert_allclose(pr.correct_lines(stack, method="geometry"), expected, atol=1e-5)


@pytest.mark.cuda
@pytest.mark.parametrize("motion", ["none", "rigid", "elastic"])
def test_gpu_agrees_with_cpu_and_with_itself(motion, scene, scanner, rng):
    stack = np.stack([scanner.scan(np.roll(scene, t, 0), rng) for t in range(4)])
    cpu, gpu, again = (pr.correct_lines(stack, motion=motion, device=device) for device in ("cpu", "cuda", "cuda"))
    assert np.abs(gpu - cpu).mean() < 1e-3
    assert np.abs(gpu - again).max() < 1e-3


def test_long_unseen_ends_do_not_change_how_the_rest_is_rendered(scene, psnr):
    near, far = (Scanner(lag=lag, noise=0.03).scan(scene, np.random.default_rng(0)) for lag in (2.5, 40.5))
    assert psnr(pr.correct_lines(far), scene, 48) > psnr(pr.correct_lines(near), scene, 48) - 0.3
