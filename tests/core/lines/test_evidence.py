"""Nothing changes without evidence, and weak evidence is never an all-clear."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.phantoms import cells, vessels
from napari_pamreg.core.lines.scanner import Scanner

Y, X = np.indices((256, 192))


def assert_untouched(image):
    fit = pr.fit_lines(image)
    np.testing.assert_array_equal(fit.apply(image, labels=False), image)
    assert (fit.lines, fit.mirrored) == (None, False)
    assert "Lines are" not in fit.summary()
    return fit


def streaks(slant, rng):
    centres = rng.uniform(0, 1, (80, 2)) * (192, 256)
    return sum(np.exp(-((Y - y - slant * (X - x)) ** 2) / 8 - (X - x) ** 2 / 200) for x, y in centres) / 3


@pytest.mark.parametrize("slant", [-3, 6])
def test_slanted_streaks_are_no_lag_and_do_not_hide_one(slant, rng):
    scene = streaks(slant, rng)
    assert_untouched(Scanner().scan(scene, rng))
    assert np.median(pr.fit_lines(Scanner(4).scan(scene, rng), method="move").lag) == pytest.approx(4, abs=0.1)


@given(angle=st.floats(0, np.pi), period=st.sampled_from([3, 4, 7, 15]))
def test_a_grating_is_left_alone(angle, period):
    phase = 2 * np.pi * (np.cos(angle) * X + np.sin(angle) * Y)[:96, :96] / period
    assert_untouched(np.random.default_rng(0).poisson(200 + 150 * np.cos(phase)).astype(np.uint16))


@pytest.mark.parametrize("kind", ["mosaic", "hot columns", "enlarged", "ripple", "jitter"])
def test_pictures_that_were_not_scanned_both_ways_are_left_alone(kind, scene, rng):
    image = Scanner(jitter=0.2 * (kind == "jitter")).scan(scene, rng) + 0.1
    assert_untouched(
        {
            "mosaic": image * np.array([1.0, 0.7, 0.5])[Y % 2 + X % 2],
            "hot columns": np.where(np.isin(X, [21, 77, 131]), 1.5, image),
            "enlarged": image[Y // 2, X // 2],
            "ripple": image + 0.1 * np.sin(2 * np.pi * (Y * 192 + X) / 18.3),
            "jitter": image,
        }[kind]
    )


def test_starved_frames_with_ringing_get_no_lag_across_the_lines_and_no_mirroring(rng):
    photons = rng.poisson(0.03 * cells((128, 128), rng) + 0.02, (6, 128, 128))
    fit = assert_untouched(ndimage.convolve1d(100.0 * photons, [1, -0.6, 0.2], axis=2))
    assert fit.flagged == list(range(6))


@pytest.mark.parametrize("step", [4, 8, 16])
def test_with_coarse_steps_a_lag_is_found_or_the_frame_is_flagged(step, rng):
    raw = Scanner(5).scan(vessels((256, 640), rng)[:, ::step], rng).T
    fit = pr.fit_lines(raw, method="move")
    assert fit.flagged or (fit.lines == "rows" and np.median(fit.lag) == pytest.approx(5, abs=0.5))
    assert not fit.aligned


def test_doubt_is_reported_like_failure(rng):
    raw = Scanner(8, noise=0.02).scan(0.5 + 0.4 * np.cos(2 * np.pi * Y / 16), rng)  # half a period, either way
    fit = pr.fit_lines(raw, lines="columns")
    assert (fit.failed, fit.doubtful, bool(fit.aligned)) == ([], [0], False)
    assert "repeating pattern" in fit.reasons[0]
    with pytest.warns(UserWarning, match="doubtful: the opposite lag"):
        np.testing.assert_array_equal(pr.correct_lines(raw, lines="columns"), raw)


def test_lines_that_cannot_be_placed_make_their_frame_doubtful(scene, rng):
    raw = Scanner(np.where(X > 170, 110, 4)).scan(scene, rng)
    assert "some of its lines" in pr.fit_lines(raw, method="move").reasons[0]


def test_a_given_lag_is_applied_but_doubted_if_it_does_harm(scene, rng):
    raw = Scanner(1).scan(scene, rng)
    right, wrong = (pr.fit_lines(raw, lag=lag, method="move") for lag in (1, 9))
    assert (right.doubtful, wrong.doubtful) == ([], [0])
    assert wrong.lag == pytest.approx(9, abs=1e-4)


@pytest.mark.parametrize("options", [{"lag": 2}, {"sweep": 0.7}, {"slow_axis": "two-way"}], ids=str)
def test_options_that_need_the_direction_ask_for_it(options, scene, rng):
    with pytest.raises(pr.PamregError, match="lines option"):
        pr.fit_lines(Scanner().scan(scene, rng), **options)


def test_a_neighbours_lag_is_not_borrowed_if_it_does_harm(scene, rng):
    raw = np.stack([Scanner(lag).scan(scene, rng) for lag in (9, 0, 9)])
    raw[1, :, 1::2] += rng.normal(0, 0.7, (256, 96))
    fit = pr.fit_lines(raw, method="move")
    assert fit.flagged == [1]
    assert not fit.lag[1].any()


def test_real_scans(shared_data):
    one_way, both_ways, starved = (
        tifffile.imread(shared_data / "scans" / f"{name}.tif")
        for name in ("stm-one-way", "stm-both-ways", "resonant-starved")
    )
    assert assert_untouched(one_way).aligned
    assert assert_untouched(starved).doubtful == list(range(5))
    fit = pr.fit_lines(both_ways)
    assert (fit.lines, np.median(fit.lag)) == ("rows", pytest.approx(1.6, abs=0.4))
