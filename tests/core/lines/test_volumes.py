"""Raw A-lines are fitted on their projection, and never rendered by a network."""

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.core import a_lines
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.lines import recording
from napari_pamreg.core.lines.alines import stream


@pytest.fixture
def truth(scene):
    """(Y, X, A): a bipolar pulse whose depth follows a tilted surface."""
    time = np.arange(40) - 15 - np.linspace(0, 8, scene.shape[1])[:, None]
    return 3000 * scene[..., None] * -time / 2 * np.exp(0.5 - time**2 / 8)


@pytest.fixture
def volume(truth, rng):
    volume = truth + rng.normal(0, 15, truth.shape)
    volume[:, 1::2] = np.roll(volume[:, 1::2], -6, 0)
    return volume.round().astype(np.int16)


@pytest.mark.parametrize("baseline", [0, 8192])
def test_every_depth_is_moved_alike(baseline, volume):
    corrected = pr.correct_lines(volume + np.int16(baseline), axes="YXA", anchor="forward") - baseline
    np.testing.assert_array_equal(corrected[:, 0::2], volume[:, 0::2])
    moved = np.roll(volume[:, 1::2], 6, 0)
    assert np.sqrt(np.mean((corrected[8:, 1::2] - moved[8:]) ** 2.0)) < 0.02 * moved.std()


def test_samples_are_never_rerendered(volume):
    fit = pr.fit_lines(volume, axes="YXA")
    np.testing.assert_array_equal(fit.apply(volume), pr.correct_lines(volume, axes="YXA", method="geometry"))
    np.testing.assert_array_equal(fit.apply(-volume), -fit.apply(volume))


@pytest.mark.parametrize(
    ("order", "axes", "found"), [((0, 1, 2), None, "YXA"), ((2, 0, 1), None, "AYX"), ((2, 0, 1), "ZYX", "AYX")]
)
def test_rf_samples_are_not_taken_for_frames(order, axes, found, volume):
    fit = pr.fit_lines(volume.transpose(order), axes=axes)
    assert fit.axes == found
    assert "A-lines" in fit.summary()
    assert np.median(fit.lag) == pytest.approx(6, abs=0.05)


def test_signed_starved_and_striped_frames_are_not_taken_for_rf(raw, rng):
    time, y, x = np.indices((20, 64, 64))
    signed = raw - 0.5 + rng.normal(0, 0.2, (20, *raw.shape))
    for frames in (signed, rng.poisson(0.69, (100, 128, 128)), np.sin((x + y + 3 * time) * np.pi / 4)):
        assert recording.Recording.of(frames, None).axes == "TYX"


@pytest.mark.parametrize("motion", ["none", "rigid"])
@pytest.mark.parametrize("axes", ["TYXA", "TAYX"])
def test_pieces_give_the_same_as_the_whole(motion, axes, volume, monkeypatch):
    series = np.stack([volume, np.roll(volume, 6, 1), np.roll(volume, -2, 0)])[..., 8:32]
    series = np.moveaxis(series, -1, axes.index("A"))
    fit = pr.fit_lines(series, axes=axes, motion=motion)
    whole = fit.apply(series)
    monkeypatch.setattr(recording, "PIECE", 256 * 24 * 56)
    assert np.abs(fit.apply(series) - whole).max() <= 1
    np.testing.assert_allclose(pr.fit_lines(series, axes=axes, motion=motion).lag, fit.lag, atol=1e-3)


@pytest.mark.parametrize("counts", [False, True])
def test_blocks_of_any_size_give_the_same(counts, volume, rng, monkeypatch):
    volume = np.roll(volume[:96, :64], 1, 2)
    volume[:, 1::2] = np.roll(volume[:, 1::2], 2, 2)
    series = np.stack([volume, volume[:, ::-1]])
    fit = pr.fit_lines(series, axes="TYXA", slow_axis="two-way", lag=5.5, lines="columns")
    series = rng.poisson(np.abs(series) / 500).astype("u1") if counts else series
    whole = fit.apply(series, labels=False, same_scan=True)
    monkeypatch.setattr(stream, "FEWEST_DEPTHS", 7)
    monkeypatch.setattr(stream, "batch_pixels", lambda device: 1)
    np.testing.assert_array_equal(fit.apply(series, labels=False, same_scan=True), whole)


def test_a_file_is_searched_for_rf_samples_once(raw, monkeypatch):
    searched = []
    monkeypatch.setattr(a_lines, "_oscillates", lambda data, axis: searched.append(axis))
    pr.correct_lines(pr.Stack(Part(np.stack([raw[:64, :64]] * 16), ()), "ZYX"), method="move")
    assert searched == [0]


def test_volumes_are_scored_on_their_projection(volume):
    fit = pr.fit_lines(volume, axes="YXA")
    (row,), (after,) = pr.score_lines(volume, fit), pr.score_lines(fit.apply(volume), axes="YXA")
    assert row["vci_before"] + 0.1 < row["vci_after"] == pytest.approx(after["vci"], abs=0.01)
