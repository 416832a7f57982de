"""Every sample ends up where the scanner took it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.core.lines import resample
from napari_pamreg.core.lines.fitting import measuring
from napari_pamreg.core.lines.lag.places import alternating
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.scanner import Scanner

ODD = np.arange(192) % 2 == 1


def misplacement(fit, shifts, margin=32):
    """The mean (frame, line) pixels between where a line's samples were taken and where the fit puts them."""
    samples = torch.arange(shifts.shape[-2])
    taken = torch.tensor(shifts, dtype=torch.float32).mT + samples
    errors = along(taken, fit.frames.places(fit.raster).sources[:, 0], 1) - samples
    return errors[..., margin:-margin].mean(-1).numpy()


def as_scanned(frame, backward=ODD):
    return np.where(backward, frame[::-1], frame)


def test_each_direction_takes_half_the_lag_unless_one_is_the_anchor(scene, rng, psnr):
    for anchor, other in [("middle", "forward"), ("forward", "middle")]:
        raw = Scanner(8, 4, anchor=anchor).scan(scene, rng)
        right, wrong = (pr.fit_lines(raw, method="move", anchor=each) for each in (anchor, other))
        assert psnr(right.apply(raw), scene) > 38
        assert psnr(wrong.apply(raw), scene) < 25
        np.testing.assert_allclose(right.lag, wrong.lag, atol=1e-4)
        assert right.lag_range == pytest.approx((right.lag.min(), right.lag.max()), abs=0.02)


def test_the_unseen_ends_of_both_directions_are_marked(scene, rng):
    valid = pr.fit_lines(Scanner(12).scan(scene, rng), method="move").valid
    assert valid[7:-7].all()
    assert (valid[:5] == ~ODD).all()
    assert (valid[-5:] == ODD).all()


@pytest.mark.parametrize("jitter", [0.3, 1.2])
def test_the_lines_of_both_directions_lose_their_jitter(jitter, scene, rng):
    scanner = Scanner(6, 2, jitter)
    shifts = scanner.draw_shifts(scene.shape, rng)
    errors = misplacement(pr.fit_lines(scanner.scan(scene, rng, shifts), method="move"), shifts)[0]
    assert max(errors[ODD].std(), errors[~ODD].std()) < 0.5 * jitter
    assert np.diff(errors, 2).std() < 0.15 * jitter * 6**0.5  # kinks


@pytest.mark.parametrize("line", [70, 121])
@pytest.mark.parametrize("shares", [(-0.5, 0.5), (0, 1), (-1, 0)], ids=["both", "backward", "forward"])
def test_a_jump_lands_on_its_line_and_on_the_direction_that_slipped(line, shares, scene, rng):
    scanner = Scanner(14, 2)
    shifts = scanner.draw_shifts(scene.shape, rng)
    shifts[:, line:] += -9 * np.where(ODD, shares[1], shares[0])[line:]
    fit = pr.fit_lines(scanner.scan(scene, rng, shifts), method="move")
    assert np.ptp(misplacement(fit, shifts)) < 0.6
    assert fit.flagged == []


@pytest.mark.parametrize("line", [90, 91])
def test_a_single_stray_line_is_put_back(line, scene, rng):
    shifts = Scanner(5).draw_shifts(scene.shape, rng)
    shifts[:, line] += 11
    assert np.abs(misplacement(pr.fit_lines(Scanner().scan(scene, rng, shifts), method="move"), shifts)).max() < 0.5


@pytest.mark.parametrize(
    ("lag", "mirrored", "anchor"),
    [(6, False, "middle"), (0, False, "middle"), (6, True, "middle"), (6, False, "forward")],
)
def test_a_still_scene_stays_still_when_frames_start_either_way(lag, mirrored, anchor, scene, rng, psnr):
    starts = [False, True, False, True, True, False]  # one frame was dropped
    scanner = Scanner(lag, lag / 2, gain=0.8, anchor=anchor)
    frames = [replace(scanner, starts_backward=start).scan(scene, rng) for start in starts]
    raw = np.stack([as_scanned(f, ODD ^ s) for f, s in zip(frames, starts, strict=True)] if mirrored else frames)
    fit = pr.fit_lines(raw, method="geometry", anchor=anchor)
    corrected = fit.apply(raw)
    assert fit.backward[:, 0].tolist() == starts
    assert min(psnr(frame, scene) for frame in corrected) > 36
    assert corrected[:, 16:-16].mean((1, 2)) == pytest.approx(scene[16:-16].mean(), rel=0.01)
    assert "3 of 6 frames the first line runs backward" in fit.summary()


def test_a_lag_that_drifts_through_zero_swaps_no_directions_and_is_no_motion(scene, rng):
    raw = np.stack([Scanner(lag).scan(scene, rng) for lag in np.linspace(-6, 6, 7)])
    fit = pr.fit_lines(raw, method="move", motion="rigid")
    assert not fit.backward[:, 0].any()
    assert np.abs(fit.motion_trace).max() < 0.05


def test_a_slow_axis_that_runs_back_is_put_in_order_across_blocks(scene, rng, psnr, monkeypatch):
    monkeypatch.setattr(measuring, "POOL_FRAMES", 3)
    small = scene[:128, :96]
    raw = np.stack([Scanner(5, starts_backward=t % 2).scan(small[:, :: (-1) ** t], rng) for t in range(9)])
    fit = pr.fit_lines(raw, method="move")
    assert min(psnr(frame, small) for frame in fit.apply(raw)) > 37
    assert fit.backward[:, 0].tolist() == [t % 2 for t in range(9)]
    assert "4 of 9 frames the slow axis runs back" in fit.summary()
    assert psnr(pr.correct_lines(raw, method="move", slow_axis="one-way")[1], small[:, ::-1]) > 37


@pytest.mark.parametrize("extra", [0.5, 6])
def test_channels_whose_lags_differ_get_their_own_and_a_dim_one_shares(extra, scene, rng, psnr):
    other = vessels(scene.shape, rng)
    raw = np.stack(
        [Scanner(9, 2).scan(scene, rng), Scanner(9 + extra, 2).scan(other, rng), Scanner().scan(0 * scene, rng)]
    )
    fit = pr.fit_lines(raw, axes="CYX", method="move")
    first, second, _ = fit.apply(raw)
    assert fit.channel_lag[1] - fit.channel_lag[0] == pytest.approx(extra, abs=0.04)
    assert fit.channel_lag[2] == 0
    assert min(psnr(first, scene), psnr(second, other)) > 37
    assert "each has its own" in fit.summary()


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    "lines", [np.delete(np.arange(192), [61, 140]), np.insert(np.arange(192), 100, 100)], ids=["lost", "doubled"]
)
def test_lost_and_doubled_lines_are_found(lines, mirrored, scene, rng, psnr):
    raw = Scanner(7, 3, gain=0.8).scan(scene, rng)
    raw = (as_scanned(raw) if mirrored else raw)[:, lines]
    fit = pr.fit_lines(raw, method="geometry")
    np.testing.assert_array_equal(fit.backward, ODD[lines])
    assert psnr(fit.apply(raw), scene[:, lines]) > 36
    assert np.sign(fit.lag[128]).tolist() == np.where(ODD[lines][1::2], 1, -1).tolist()
    assert "lost or doubled" in fit.summary()
    assert fit.flagged == []


@given(st.lists(st.integers(1, 9), max_size=3), st.booleans())
def test_stand_ins_restore_the_alternation(gaps, starts_backward):
    backward = np.delete(np.arange(60) % 2 != starts_backward, [5 * gap for gap in gaps])
    there, back = alternating(backward)
    np.testing.assert_array_equal(backward[there], np.arange(len(there)) % 2)
    np.testing.assert_array_equal(there[back], np.arange(len(backward)))


def test_a_sweep_is_undone_with_the_lag_and_the_motion_and_keeps_the_pixel_size(scene, rng, psnr):
    frames = [Scanner(5, sweep=0.7).scan(np.roll(scene, shift, 0), rng) for shift in (-6, 0, 6)]
    stack = pr.Stack(np.stack(frames), "TYX", {"Y": 2.0, "X": 3.0})
    corrected = pr.correct_lines(stack, method="move", sweep=0.7, motion="rigid")
    assert psnr(corrected.data, scene) > 36
    assert corrected.spacing == stack.spacing


@pytest.mark.parametrize("form", ["array", "file", "falling"])
def test_an_encoders_table_does_the_same_and_is_saved_with_the_fit(form, scene, rng, psnr, tmp_path):
    raw, positions = Scanner(5, sweep=0.7).scan(scene, rng), 900 * np.sin(0.7 * np.pi / 2 * np.linspace(-1, 1, 256))
    table = tmp_path / "encoder.csv"
    table.write_text("\r\n".join(["position (µm)", *map(str, positions), ""]), "utf-8-sig", newline="")
    fit = pr.fit_lines(raw, method="move", positions={"array": positions, "file": table, "falling": -positions}[form])
    fit.save(tmp_path / "fit.pamreg")
    table.unlink()
    assert psnr(pr.load_fit(tmp_path / "fit.pamreg").apply(raw), scene) > 37


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": range(100)}, "100 positions, but a line has 256"),
        ({"positions": np.sin(np.arange(256) / 40)}, "run one way"),
        ({"positions": "missing.csv"}, "cannot be read"),
        ({"positions": __file__}, "one position a row"),
        ({"positions": range(256), "sweep": 0.5}, "not both"),
        ({"sweep": 1.5}, "sweep"),
        ({"denoise": True, "method": "move"}, "needs the sasnet method"),
    ],
)
def test_bad_options_name_their_cause(options, message, raw):
    with pytest.raises(pr.PamregError, match=message):
        pr.fit_lines(raw, **options)


@pytest.mark.parametrize("order", [0, 1, 3, resample.CRISP, resample.SINC])
def test_a_large_frame_is_read_the_same_in_bands(order, monkeypatch):
    seeded = torch.Generator().manual_seed(order)
    lines, places = torch.rand(2, 3, 37, 50, generator=seeded), 54 * torch.rand(2, 1, 37, 50, generator=seeded) - 2
    whole = along(lines, places, order)
    monkeypatch.setattr(resample, "BAND", 400)
    torch.testing.assert_close(along(lines, places, order), whole, atol=1e-6, rtol=0)
