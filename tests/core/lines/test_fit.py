"""A fit is a value: it saves, splits, and serves other data."""

import dask.array as da
import numpy as np
import pytest
import zarr

import napari_pamreg as pr
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner
from napari_pamreg.core.storage import retrieve, store


@pytest.fixture
def stack(scene, scanner, rng):
    return np.stack([scanner.scan(np.roll(scene, 2 * t, 0), rng) for t in range(4)])


@pytest.mark.parametrize("motion", ["none", "elastic"])
def test_a_saved_fit_and_a_second_call_give_the_same_pixels(motion, stack, tmp_path):
    fit = pr.fit_lines(stack, motion=motion)
    fit.save(tmp_path / "fit.pamreg")
    loaded = pr.load_fit(tmp_path / "fit.pamreg")
    assert (loaded.settings, loaded.summary()) == (fit.settings, fit.summary())
    np.testing.assert_array_equal(loaded.apply(stack), fit.apply(stack))
    np.testing.assert_array_equal(pr.correct_lines(stack, motion=motion), fit.apply(stack))


@pytest.mark.parametrize("change", [{"shape": [4, 10**9, 192]}, {"shape": [5, 256, 192]}, {"axes": "T"}, {"lines": 3}])
def test_a_fit_that_does_not_add_up_is_refused(change, stack, tmp_path):
    pr.fit_lines(stack).save(path := tmp_path / "fit.pamreg")
    kind, record, arrays, _ = retrieve(path, pr.LineFit.KIND)
    store(path, kind, record | change, arrays)
    with pytest.raises(pr.PamregError):
        pr.load_fit(path)


def test_parts_and_frames_equal_the_whole(stack):
    fit = pr.fit_lines(stack, device="cpu")
    whole = fit.apply(stack)
    np.testing.assert_array_equal(fit.part(1, 3).apply(stack[1:3]), whole[1:3])
    np.testing.assert_array_equal(fit.frame(2).apply(stack[2]), whole[2])


def test_lazy_input_and_output(stack, tmp_path):
    lazy, out = (
        da.from_array(stack, (1, 100, 100)),
        zarr.create_array(tmp_path / "out.zarr", shape=stack.shape, dtype="f4"),
    )
    assert pr.fit_lines(lazy).apply(lazy, out=out) is out
    np.testing.assert_array_equal(out[:], pr.correct_lines(stack))


def test_another_channel_gets_each_lines_jitter_and_its_own_brightness(scene, rng, psnr):
    lags = [Scanner(lag=6, jitter=1.5, anchor="forward").draw_shifts(scene.shape, rng) for _ in range(3)]
    first = np.stack([Scanner(gain=0.7).scan(scene, rng, lag) for lag in lags])
    second = np.stack([Scanner(gain=1.2).scan(scene**2, rng, lag) for lag in lags])
    assert psnr(pr.fit_lines(first, anchor="forward").apply(900 * second) / 900, scene**2) > 36


@pytest.mark.parametrize("count", [4, 7])
def test_another_recording_gets_the_scanners_typical_lag(count, scene, rng, psnr):
    first = np.stack([Scanner(8 * (-1) ** t, jitter=0.3, gain=0.8).scan(scene, rng) for t in range(4)])
    other = vessels(scene.shape, rng)
    second = np.stack([Scanner(-8 * (-1) ** t, gain=0.8).scan(other, rng) for t in range(count)])
    assert psnr(pr.fit_lines(first).apply(second), other) > 33


def test_data_that_cannot_suit_the_fit_is_refused(stack):
    fit = pr.fit_lines(stack)
    for image, options, message in [
        (stack[:, :100], {}, "256 x 192"),
        (stack[:2], {"same_scan": True}, "not one scan"),
        (stack[:, None], {}, "Name its axes"),
        (stack, {"out": np.empty(3)}, "out has shape"),
    ]:
        with pytest.raises(pr.PamregError, match=message):
            fit.apply(image, **options)


def test_the_geometry_that_apply_chooses_is_told_and_one_that_does_harm_is_not_applied(stack, scene, rng):
    fit, aligned = pr.fit_lines(stack), Scanner().scan(scene, rng)
    assert [fit.suited_to(image).geometry for image in (stack, stack[:2], aligned)] == ["own", "typical", "none"]
    assert "another recording" in fit.suited_to(stack[:2]).summary()
    with pytest.warns(UserWarning, match="does not suit"):
        np.testing.assert_array_equal(fit.apply(aligned), aligned)


@pytest.mark.parametrize(("frames", "channels"), [(4, 0), (4, 1), (4, 3), (2, 3), (1, 2)])
def test_a_fit_that_was_suited_to_other_data_can_be_saved(frames, channels, stack, tmp_path):
    fit = pr.fit_lines(np.stack([stack, stack / 2], 1), axes="TCYX", method="geometry")
    other, axes = (np.stack([stack[:frames]] * channels, 1), "TCYX") if channels else (stack, "TYX")
    fit.suited_to(other, axes=axes).save(tmp_path / "fit.pamreg")
    np.testing.assert_array_equal(pr.load_fit(tmp_path / "fit.pamreg").apply(other), fit.apply(other, axes=axes))
