"""Frames that moved are brought back, and their motion is reported."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.motion.model import Motion, nodes, warp
from napari_pamreg.core.lines.motion.register import Reference
from napari_pamreg.core.lines.motion.scales import in_template_bins
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner

SIDE, ROOM = 256, 32


@pytest.fixture(scope="module")
def field():
    return vessels((SIDE + 2 * ROOM,) * 2, np.random.default_rng(2))


def view(field, y=0, x=0, degrees=0, bend=0):
    """The field's middle, its content turned anticlockwise on the screen and then shifted."""
    rows, columns = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
    rows, columns = rows - y + bend * np.sin(columns / 45), columns - x + bend * np.cos(rows / 55)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    source = np.array([cos * rows + sin * columns, cos * columns - sin * rows]) + ROOM + (SIDE - 1) / 2
    return ndimage.map_coordinates(field, source, order=4, mode="nearest")


def frame_ncc(stack, fit):
    return min(row["frame_ncc_after"] for row in pr.score_lines(stack, fit)[1:])


@pytest.mark.parametrize("rows", [False, True])
def test_shifts_are_recovered_to_a_tenth_of_a_pixel(rows, field, scanner, rng):
    shifts = rng.uniform(-20, 20, (8, 2))
    stack = np.stack([scanner.scan(view(field, *shift), rng) for shift in shifts])
    stack, shifts = (stack.swapaxes(1, 2), shifts[:, ::-1]) if rows else (stack, shifts)
    fit = pr.fit_lines(stack, motion="rigid")
    error = fit.motion_trace[:, :2] - shifts
    assert np.abs(error - error.mean(0)).max() < 0.1
    assert frame_ncc(stack, fit) > 0.98
    assert 0.7 < fit.valid.mean() < 0.97


def test_the_trace_turns_anticlockwise_like_scipy(field, scanner, rng):
    frames = [ndimage.rotate(field, turn, reshape=False)[ROOM:-ROOM, ROOM:-ROOM] for turn in (-3, 0, 4)]
    stack = np.stack([scanner.scan(frame, rng) for frame in frames])
    assert pr.fit_lines(stack, motion="rigid").motion_trace[:, 2] == pytest.approx([-3, 0, 4], abs=0.03)
    assert pr.fit_lines(stack.swapaxes(1, 2), motion="rigid").motion_trace[:, 2] == pytest.approx([3, 0, -4], abs=0.03)


def test_elastic_follows_what_rigid_cannot(field, scanner, rng):
    stack = np.stack([scanner.scan(view(field, *rng.uniform(-15, 15, 2), 1, bend), rng) for bend in (3, -3, 1, -2, 2)])
    assert frame_ncc(stack, pr.fit_lines(stack, motion="rigid")) < 0.9
    assert frame_ncc(stack, pr.fit_lines(stack, motion="elastic")) > 0.98


def test_blank_and_foreign_frames_do_not_spoil_the_template(field, scanner, rng):
    stack = np.stack([scanner.scan(view(field, 2 * t, -t), rng) for t in range(7)])
    stack[0], stack[3] = 0, scanner.scan(vessels((SIDE, SIDE), rng), rng)
    fit = pr.fit_lines(stack, motion="rigid")
    assert fit.failed == [0, 3]
    assert "motion" in fit.reasons[3]
    assert (fit.motion_trace[[2, 4, 5, 6]] - fit.motion_trace[1])[:, 0] == pytest.approx([2, 6, 8, 10], abs=0.1)


def test_each_depth_has_its_own_template(field, scanner, rng):
    stack = np.array([[scanner.scan(view(plane, 3 * t), rng) for plane in (field, field.T)] for t in range(3)])
    fit = pr.fit_lines(stack, axes="TZYX", motion="rigid")
    assert fit.motion_trace[..., 0] == pytest.approx(np.array([[-3, -3], [0, 0], [3, 3]]), abs=0.1)


def test_labels_follow_and_gain_no_new_value(field, scanner, rng):
    stack = np.stack([scanner.scan(view(field, 4 * t, 3 * t), rng) for t in range(3)])
    labels = np.where(stack > 0.3, 2**40 + 1, 7)
    moved = pr.fit_lines(stack, motion="rigid").apply(labels, labels=True)
    assert set(np.unique(moved)) == {7, 2**40 + 1}
    assert (moved[0] == moved[2])[20:-20, 20:-20].mean() > 0.93 > (labels[0] == labels[2]).mean()


def test_motion_carries_over_to_another_channel_but_not_to_another_recording(field, rng, psnr):
    scanner = Scanner(lag=6)
    moving, channel = (np.stack([scanner.scan(view(f, 5 * t), rng) for t in range(3)]) for f in (field, field**2))
    still = np.stack([scanner.scan(view(field.T), rng) for _ in range(3)])
    fit = pr.fit_lines(moving, motion="rigid")
    assert psnr(fit.apply(channel), view(field**2, 5), 24) > 35
    assert psnr(fit.apply(still), view(field.T), 24) > 35


def test_one_frame_of_a_motion_fit_applies_to_another_channel(field, rng, psnr):
    moving, channel = (
        np.stack([Scanner(lag=6).scan(view(f, 5 * t), rng) for t in range(3)]) for f in (field, field**2)
    )
    assert psnr(pr.fit_lines(moving, motion="rigid").frame(0).apply(channel[0]), view(field**2, 5), 24) > 35


def some_motion(shape, count, rng, bend=0):
    """Shifts of up to 10 pixels, turns of up to 6 degrees, and waves as long as the frame."""
    line, sample = np.meshgrid(*(np.linspace(0, 2 * np.pi, n) for n in nodes(shape, bend > 0)), indexing="ij")
    waves = bend * np.sin(np.stack([sample, line]) + rng.uniform(0, 6, (count, 2, 1, 1)))
    return Motion(torch.tensor(rng.uniform(-1, 1, (count, 3)) * [10, 10, 0.1]).float(), torch.tensor(waves).float())


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.tuples(st.integers(200, 300), st.integers(200, 300)), st.sampled_from([0, 1.5]), st.integers(0, 99))
def test_a_motion_and_its_inverse_cancel(shape, bend, seed):
    motion = some_motion(shape, 1, np.random.default_rng(seed), bend)
    there_and_back = warp(motion.inverse(shape).positions(shape), motion.positions(shape))[0]
    assert np.abs(there_and_back.numpy() - np.indices(shape))[:, 50:-50, 50:-50].max() < 0.1  # of up to 30


@pytest.mark.parametrize("shape", [(403, 517), (90, 1501)], ids=str)
def test_fine_grain_in_large_frames_is_placed_exactly_in_a_batch_of_any_size(shape, rng):
    """Such frames are compared in bins, which are coarser than the grain."""
    grain = ndimage.gaussian_filter(rng.normal(size=shape), 0.8)
    shifts = rng.uniform(-9, 9, (3, 2))
    moved = [np.fft.ifft2(ndimage.fourier_shift(np.fft.fft2(grain), shift)).real for shift in [(0, 0), *shifts]]
    bins = in_template_bins(torch.tensor(np.float32(moved)))
    reference = Reference(bins[0], shape)
    for elastic in (False, True):
        together, alone = (reference.register(frames, elastic)[0] for frames in (bins[1:], bins[1:2]))
        moves = (together.positions(shape).numpy() - np.indices(shape))[..., 30:-30, 30:-30]
        assert moves.mean((2, 3)) == pytest.approx(shifts, abs=0.015)
        torch.testing.assert_close([each[:1] for each in together], list(alone), atol=1e-5, rtol=0)
