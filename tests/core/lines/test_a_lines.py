"""Volumes are corrected along the A-line too: in timing, in gain and for jitter, each only on evidence."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.echoes import pictures
from napari_pamreg.core.lines import recording
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.projection import fit_and_project
from napari_pamreg.core.lines.scanner import Scanner

SIDE, LENGTH, BASELINE, WHITE = 128, 80, 2048, 1500
SCENE = vessels((SIDE, SIDE), np.random.default_rng(1))
DEPTH = 50 + 5 * np.sin(np.arange(SIDE)[:, None] / 30) + 4 * np.cos(np.arange(SIDE) / 20)
INNER, VESSELS = np.s_[8:-8], SCENE[8:-8] > 0.2


def record(lag=5, delay=0, gain=1, ringing=0, jitter=0, depth=DEPTH, seed=0):
    """Return a YXA volume whose lines are columns."""
    rng, scanner, time = np.random.default_rng(seed), Scanner(lag, noise=0), np.arange(LENGTH, dtype=np.float32)
    backward = np.arange(SIDE) % 2
    arrival = 100 * scanner.scan(depth / 100, rng) + delay * backward + rng.normal(0, jitter, SCENE.shape)
    since = time - arrival[..., None].astype(np.float32)
    amplitude = (scanner.scan(SCENE, rng) * gain**backward).astype(np.float32)
    volume = amplitude[..., None] * np.exp(-(since**2) / 18) * np.sin(since * np.float32(2 * np.pi / 7))
    volume += ringing * rng.normal(1, 0.1, (SIDE, SIDE, 1)) * np.sin(1.3 * time) * np.exp(-time / 4)
    return (BASELINE + WHITE * volume + 6 * rng.standard_normal(volume.shape, np.float32)).round().astype(np.int16)


def errors(found):
    """Return the RMS errors of the amplitude and of the depth, in the vessels."""
    misses = found.amplitude / WHITE - SCENE, found.depth - DEPTH
    return [np.sqrt(np.mean(miss[INNER][VESSELS] ** 2)) for miss in misses]


@pytest.fixture(scope="module")
def volume():
    return record(delay=2.6, gain=0.8, ringing=2)


@pytest.fixture(scope="module")
def fit(volume):
    return pr.fit_lines(volume, axes="YXA")


def test_ringing_delay_and_gain_are_found_and_told(fit):
    assert 15 < fit.a_lines.gate < 36
    assert fit.a_lines.delay == pytest.approx([2.6], abs=0.03)
    assert fit.a_lines.gain == pytest.approx([0.8], abs=0.01)
    np.testing.assert_allclose(fit.gain, 0.8, atol=0.01)
    assert np.median(fit.lag) == pytest.approx(5, abs=0.1)
    assert all(words in fit.summary() for words in ("laser rings", "samples later", "gain of 0.80"))


def test_every_depth_slice_is_that_of_a_perfect_rig(volume, fit):
    corrected, perfect = (each[INNER, :, 36:] - BASELINE for each in (fit.apply(volume), record(lag=0)))
    assert np.std(corrected - perfect) < 0.12 * perfect.std()
    assert abs(corrected[:, 1::2].mean()) < 0.2  # the baseline takes no gain


def test_pictures_are_the_same_with_and_without_the_corrected_volume(volume, fit):
    for found in (pr.project(fit.apply(volume), axes="YXA"), pr.project(volume, axes="YXA", correct=True)):
        amplitude, depth = errors(found)
        assert amplitude < 0.02
        assert depth < 0.1


def test_move_leaves_the_gain_alone(volume):
    amplitude, depth = pr.project(pr.correct_lines(volume, axes="YXA", method="move"), axes="YXA").stacks()
    backward, forward = (np.s_[:, first::2] for first in (1, 0))
    assert amplitude.data[backward].mean() / amplitude.data[forward].mean() == pytest.approx(0.8, abs=0.02)
    assert abs(np.median(depth.data[backward] - DEPTH[backward])) < 0.05


def test_the_users_gate_is_the_fits_and_the_pictures(volume):
    fit = pr.fit_lines(volume, axes="YXA", gate=38)
    assert pr.project(volume, fit).pulse.gate == 38
    assert "38 samples" in fit.summary()


@pytest.mark.parametrize("seed", range(4))
def test_a_perfect_rig_comes_back_bit_for_bit(seed):
    volume = record(lag=0, ringing=seed % 2, jitter=seed // 2, seed=seed)
    np.testing.assert_array_equal(pr.correct_lines(volume, axes="YXA"), volume)
    lagging = pr.fit_lines(record(seed=seed), axes="YXA").a_lines
    assert (lagging.delay, lagging.gain, lagging.jitter) == ((0,), (1,), (0,))


@pytest.mark.parametrize("axes", ["YXA", "XYA"])
def test_a_delay_alone_shows_the_direction(axes):
    fit = pr.fit_lines(record(lag=0, delay=-1.5), axes=axes)
    assert fit.lines == ("columns" if axes == "YXA" else "rows")
    assert fit.a_lines.delay == pytest.approx([-1.5], abs=0.03)
    assert not fit.aligned


@pytest.mark.parametrize("jitter", [0.3, 1, 2])
def test_jitter_cancels_no_signal(jitter):
    volume = record(delay=1, jitter=jitter)  # each direction moves by 2.5 px, which is the worst case
    fit = pr.fit_lines(volume, axes="YXA")
    assert fit.a_lines.jitter == pytest.approx([jitter], rel=0.15)
    for found in (pr.project(fit.apply(volume), axes="YXA"), pr.project(volume, fit)):
        assert found.amplitude[INNER][VESSELS].mean() / SCENE[INNER][VESSELS].mean() > 0.98 * WHITE
        np.testing.assert_array_less(errors(found), [0.025, jitter / 2])


def test_a_rough_surface_is_not_jitter():
    relief = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SCENE.shape), 1.5)
    assert pr.fit_lines(record(depth=50 + 2 * relief / relief.std()), axes="YXA").a_lines.jitter == (0,)


def test_anchored_forward_lines_keep_every_digit():
    volume = record(delay=2, gain=0.8, jitter=1).astype(np.int32) + 2**26
    corrected = pr.correct_lines(volume - 2**26, axes="YXA", anchor="forward") + 2**26
    np.testing.assert_array_equal(corrected[:, ::2], volume[:, ::2])
    fit = pr.fit_lines(volume - 2**26, axes="YXA", anchor="forward")
    np.testing.assert_array_equal(fit.apply(volume, same_scan=True)[:, ::2], volume[:, ::2])


def test_each_channel_and_each_recording_has_its_own(volume, fit, tmp_path):
    other = record(delay=-1, gain=1.2, ringing=2, seed=1)
    both = pr.fit_lines(np.stack([volume, other], 2), axes="YXCA")
    assert both.a_lines.delay == pytest.approx([2.6, -1], abs=0.03)
    assert both.a_lines.gain == pytest.approx([0.8, 1.2], abs=0.015)
    fit.suited_to(other).save(tmp_path / "fit.pamreg")
    for suited in (pr.load_fit(tmp_path / "fit.pamreg"), both.suited_to(other, True, axes="YXA")):
        assert suited.a_lines.delay == pytest.approx([-1], abs=0.03)


def test_labels_are_only_moved(volume, fit):
    labels = np.broadcast_to(np.arange(LENGTH, dtype=np.uint64) * 2**55 + 1, volume.shape)
    np.testing.assert_array_equal(fit.apply(labels, labels=True), labels)


@pytest.mark.parametrize("axes", ["TYXA", "TAYX"])
def test_a_moving_series_gives_the_same_in_pieces_and_on_disk(axes, monkeypatch):
    volume = record(delay=2, gain=0.8, jitter=1)
    series = pr.Stack(np.stack([volume, np.roll(volume, (3, 4), (0, 1)), volume]), "TYXA").reordered(axes)
    fit = pr.fit_lines(series, motion="rigid")
    whole, projected = fit.apply(series).data, pr.project(series, fit)
    assert np.abs(np.diff(projected.amplitude[:, 16:-16, 16:-16], axis=0)).mean() < 0.005 * WHITE
    monkeypatch.setattr(recording, "PIECE", volume.size // 3)
    monkeypatch.setattr(pictures, "LARGEST_IN_MEMORY", 0)
    assert np.abs(fit.apply(series).data - whole).max() <= 1
    np.testing.assert_allclose(fit_and_project(series, fit.settings, None)[1].amplitude, projected.amplitude, atol=1)


@pytest.mark.parametrize("damage", [{"gain": [0]}, {"delay": [1, 2]}, {"pulse": [0, 1e9, 0.3, 1]}], ids=str)
def test_a_saved_fit_is_whole_or_refused(damage, volume, fit, tmp_path):
    fit.save(path := tmp_path / "fit.pamreg")
    np.testing.assert_array_equal(pr.load_fit(path).apply(volume), fit.apply(volume))
    with safe_open(path, "np") as file:
        header = json.loads(file.metadata()["pamreg"])
    header["record"]["a_lines"] |= damage
    save_file(load_file(path), tmp_path / "damaged.pamreg", {"pamreg": json.dumps(header)})
    with pytest.raises(pr.PamregError, match="damaged"):
        pr.load_fit(tmp_path / "damaged.pamreg")
