"""Frames that come one by one are corrected as a run over all of them would."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.live import scan as running
from napari_pamreg.core.lines.scanner import Scanner


@pytest.fixture
def small(scene):
    return scene[:128, :96]


def streamed(frames, **options):
    live, results, fits = pr.LiveLines(**options), [], []
    for frame in frames:
        results.append(live.correct(frame))
        fits.append(live.fit)
    return np.array(results), live, fits


def mirrored(frame):
    frame = frame.copy()
    frame[:, 1::2] = frame[::-1, 1::2]
    return frame


SCANS = {
    "drifting": lambda t, scene, rng: Scanner(3 + 0.7 * t, 2, gain=0.8).scan(scene, rng),
    "alternating": lambda t, scene, rng: Scanner(6, gain=0.7, starts_backward=bool(t % 2)).scan(scene, rng),
    "two-way slow axis": lambda t, scene, rng: Scanner(4).scan(scene[:, :: (-1) ** t], rng),
    "mirrored": lambda t, scene, rng: mirrored(Scanner(4).scan(scene, rng)),
}


@pytest.mark.parametrize("scan", SCANS)
def test_it_is_within_half_a_decibel_of_a_run(scan, small, rng, psnr):
    frames = np.stack([SCANS[scan](t, small, rng) for t in range(6)])
    results, live, _ = streamed(frames.swapaxes(1, 2))
    assert live.fit.lines == "rows" and not (live.failed or live.doubtful)
    run = pr.correct_lines(frames)
    assert min(psnr(a.T, small) - psnr(b, small) for a, b in zip(results[2:], run[2:], strict=True)) > -0.5
    assert psnr(run, small) > 30


def test_frames_too_faint_alone_are_pooled_and_keep_their_photons(small, rng):
    expected = Scanner(6, noise=0).scan(ndimage.gaussian_filter(small, 1), rng).clip(0)
    frames = rng.poisson(0.04 * expected / expected.mean(), (32, *small.shape)).astype(np.uint16)
    assert sum(bool(pr.fit_lines(frame).flagged) for frame in frames[-4:]) >= 3
    results, live, fits = streamed(frames)
    assert np.median([np.median(fit.lag) for fit in fits[-12:]]) == pytest.approx(6, abs=0.6)
    assert len([index for index in live.failed + live.doubtful if index >= 20]) < 3
    assert results[-12:].sum() == pytest.approx(frames[-12:].sum(), rel=0.02)


def test_bad_frames_are_reported_and_borrow_and_motion_holds_to_the_first_sound_frame(small, scene, rng):
    shifts = np.array([[0, 0], [0, 0], [2.5, -1], [0, 0], [-3, 2], [0, 0], [1, 1]])
    frames = np.stack([Scanner(5).scan(ndimage.shift(small, shift, mode="nearest"), rng) for shift in shifts])
    frames[0], frames[3], frames[5] = 0, rng.random(small.shape), Scanner(5).scan(scene[128:, 96:], rng)
    _, live, fits = streamed(frames, motion="rigid")
    assert live.failed == [0, 3, 5] and "Failed: 3, last of all frame 5, because it does not match" in live.summary()
    assert np.median(fits[3].lag) == pytest.approx(5, abs=0.2)
    np.testing.assert_allclose([fits[k].motion_trace[:2] for k in (1, 2, 4, 6)], shifts[[1, 2, 4, 6]], atol=0.1)
    with pytest.warns(UserWarning, match="failed or is doubtful"):
        live(frames[0])

    for _ in range(7):
        live.correct(frames[5])
    assert not live.fit.flagged and "The scene changed" in live.summary()


def test_a_one_way_scan_is_untouched_until_a_lag_appears(small, rng, psnr):
    frames = np.stack([Scanner(lag).scan(small, rng) for lag in (0, 0, 0, 4)])
    results, live, _ = streamed(frames)
    np.testing.assert_array_equal(results[:3], frames[:3])
    assert psnr(results[3], small) > 33 and not live.doubtful


def test_channels_stacks_blocks_and_volumes_are_taken_and_another_shape_is_not(small, rng):
    frames = np.stack([[Scanner(4).scan(gain * small, rng) for gain in (1, 0.6)] for _ in range(3)])
    results, live, _ = streamed(frames, axes="TCYX")
    block = pr.LiveLines()(pr.Stack(frames, "TCYX", {"X": 2}))
    np.testing.assert_array_equal(block.data, results)
    assert block.spacing == {"X": 2}
    with pytest.raises(pr.PamregError, match="another scan"):
        live(frames[0, :, :64])

    volume = pr.sample_volume(64)
    np.testing.assert_allclose(pr.LiveLines()(volume).data, pr.correct_lines(volume).data, atol=1)


@pytest.mark.parametrize("has_lag", [True, False])
def test_memory_stays_flat(has_lag, small, rng, monkeypatch):
    monkeypatch.setattr(running, "KEPT_FRAMES", 8)
    live, sizes = pr.LiveLines(method="move", motion="rigid"), []
    for count in range(1, 25):
        live.correct(Scanner(4 * has_lag).scan(small[:48, :48], rng))
        sizes += [len(pickle.dumps(live))] * (count in (20, 24))  # all that it holds, tensors included
    assert sizes[1] - sizes[0] < 200
