import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lines.scanner import Scanner

BOX = np.array([[39.5, 29.5], [39.5, 129.5], [159.5, 129.5], [159.5, 29.5]])


@pytest.mark.parametrize("rows", [False, True])
def test_vci_falls_steadily_as_the_lag_grows(rows, scene, rng):
    frames = np.stack([Scanner(lag=lag).scan(scene, rng) for lag in (0, 0.5, 1, 2, 3, 5, 8)])
    scores = [pr.vci(frame.T if rows else frame) for frame in frames]
    assert (np.diff(scores) < 0).all()
    np.testing.assert_allclose(pr.vci(frames), [pr.vci(frame) for frame in frames])


@given(scale=st.floats(1e-6, 1e6), offset=st.floats(-2, 2))
def test_vci_does_not_depend_on_the_intensity_scale(scene, scale, offset):
    assert pr.vci((scene + offset) * scale, BOX) == pytest.approx(pr.vci(scene, BOX), abs=1e-3)


def test_a_polygon_scores_as_its_mask_and_as_the_local_map(raw):
    mask = np.zeros(raw.shape, bool)
    mask[40:160, 30:130] = True
    assert pr.vci(raw, BOX) == pr.vci(raw, mask) != pr.vci(raw)
    mask[:] = False
    mask[70:131, 50:111] = True
    assert pr.vci_map(raw, 61)[100, 80] == pytest.approx(pr.vci(raw, mask), abs=1e-5)


@pytest.mark.parametrize("noise", [0, 0.01, 0.06])
def test_no_vessel_no_score(noise, scene, rng):
    empty = scene.copy()
    empty[20:180, 20:140] = 0
    image = Scanner(noise=noise).scan(empty, rng)
    with pytest.warns(UserWarning, match="no vessel"):
        assert np.isnan(pr.vci(image, BOX))
    (row,) = pr.score_lines(image, rois={"empty": BOX})
    assert np.isnan(row["vci"])
    assert row["note"] == "no vessel"


def test_equation_21_as_printed(raw):
    image = raw.clip(0, 1).astype(float)
    vessel = image > 0.05
    edges = np.abs(ndimage.sobel(image, axis=1, mode="mirror")) * vessel
    assert pr.vci_as_printed(image) == pytest.approx(1 - edges[:, 1::2].sum() / vessel.sum() / 0.3)


def test_scores_match_their_definitions(raw, scene):
    first, second = pr.score_lines(np.stack([scene, raw]), rois={"box": BOX}, lines="columns")
    inside = raw[40:160, 30:130]
    assert second["vci"] == pr.vci(raw, BOX)
    assert second["ncc"] == pytest.approx(np.corrcoef(inside[:, 0::2].ravel(), inside[:, 1::2].ravel())[0, 1], abs=1e-5)
    assert second["frame_ncc"] == pytest.approx(
        np.corrcoef(inside.ravel(), scene[40:160, 30:130].ravel())[0, 1], abs=1e-5
    )
    assert np.isnan(first["frame_ncc"])
    (copied,) = pr.score_lines(scene.repeat(2, 1), lines="columns")
    assert (copied["ncc"], copied["ssim"], copied["psnr"]) == pytest.approx((1, 1, np.inf))


def test_every_score_rises_with_correction(raw):
    image = np.stack([raw, 40 * raw], -1)
    rows = pr.score_lines(image, pr.fit_lines(image, axes="YXC"))
    assert [row["channel"] for row in rows] == [0, 1]
    for name in ("vci", "ncc", "ssim", "psnr"):
        assert all(row[f"{name}_after"] > row[f"{name}_before"] for row in rows)


@pytest.mark.parametrize("rows", [False, True])
def test_scores_do_not_depend_on_whether_lines_are_stored_mirrored(rows, raw):
    mirrored = raw.copy()
    mirrored[:, 1::2] = raw[::-1, 1::2]
    images = (image.T if rows else image for image in (raw, mirrored))
    (plain,), (turned,) = (pr.score_lines(image, pr.fit_lines(image)) for image in images)
    for name in ("vci", "ncc", "ssim"):
        assert turned[f"{name}_before"] == pytest.approx(plain[f"{name}_before"], abs=0.003)


def test_a_region_holds_the_same_tissue_before_and_after_a_sweep_is_undone(scene, rng):
    scene = scene.copy()
    scene[22:68] = 0  # in the raw frame, the sweep puts vessels into the first of these rows
    raw, empty = Scanner(3, sweep=0.9).scan(scene, rng), np.array([[27, 0], [27, 191], [63, 191], [63, 0]])
    assert np.isfinite(pr.vci(raw, empty))
    (row,) = pr.score_lines(raw, pr.fit_lines(raw, sweep=0.9), rois={"empty": empty})
    assert np.isnan([row["vci_before"], row["vci_after"]]).all()


def test_a_two_way_slow_axis_is_put_in_order_before_frames_are_compared(scene, rng):
    stack = np.stack([Scanner(2).scan(scene[:, :: (-1) ** t], rng) for t in range(4)])
    rows = pr.score_lines(stack, pr.fit_lines(stack, slow_axis="two-way"))
    assert min(row["frame_ncc_before"] for row in rows[1:]) > 0.8


@pytest.mark.parametrize("score", [pr.vci, pr.vci_as_printed, pr.vci_map])
def test_a_stack_is_scored_by_frame_and_channel_in_any_order_of_axes(score, raw, scene):
    image = np.array([[raw, scene, 2 * raw], [scene, raw, raw]])
    expected = np.array([[score(plane) for plane in frame] for frame in image])
    np.testing.assert_array_equal(score(pr.Stack(image, "TCYX")), expected)
    turned = score(pr.Stack(image.transpose(3, 2, 1, 0), "XYCT"))
    np.testing.assert_array_equal(turned.swapaxes(2, 3) if turned.ndim > 2 else turned, expected)


def test_a_row_gives_each_channels_mean_with_its_time_and_area(scene):
    image = np.array([[[t * c * scene for c in (1, 0.5)]] * 2 for t in (1, 2, 3)])
    image[2, 1, 1, 50, 50] = np.nan
    stack = pr.Stack(image, "TZCYX", {"Y": 2, "X": 3}, interval=0.25)
    rows = pr.score_lines(stack, rois={"box": BOX})
    means = np.nanmean(image[..., 40:160, 30:130], (-2, -1))
    np.testing.assert_allclose([row["mean"] for row in rows], means.ravel(), rtol=1e-5)
    assert [row["seconds"] for row in rows[::2]] == [0, 0, 0.25, 0.25, 0.5, 0.5]
    assert (rows[0]["pixels"], rows[0]["area_um2"]) == (12_000, 72_000)
    (bare,) = pr.score_lines(scene)
    assert np.isnan([bare["seconds"], bare["area_um2"]]).all()


def test_the_relative_map_marks_combs_and_not_bright_vessels(scene, rng):
    image = Scanner().scan(scene, rng)
    image[128:] = Scanner(lag=4).scan(scene, rng)[128:]
    local = pr.vci_map(image, relative=True)
    assert np.nanquantile(local[:110], 0.01) > 0.95 and np.nanmedian(local[146:]) < 0.7
    np.testing.assert_allclose(pr.vci_map(image.T, relative=True), local.T, atol=1e-5)


def test_a_result_at_hand_scores_as_one_that_is_made_again(raw):
    image = np.stack([np.stack([raw, 3 * raw], -1)] * 2)
    corrected = (fit := pr.fit_lines(image, axes="TYXC")).apply(image)
    for row, expected in zip(pr.score_lines(image, fit, corrected=corrected), pr.score_lines(image, fit), strict=True):
        assert row == pytest.approx(expected, abs=1e-3, nan_ok=True)
    (row, _) = pr.score_lines(image, fit, corrected=image, frames=[1])
    assert row["ncc_after"] == row["ncc_before"]
    with pytest.raises(pr.PamregError, match="the image's shape"):
        pr.score_lines(image, fit, corrected=corrected[:1])


@given(st.tuples(*[st.integers(0, 60)] * 2), st.tuples(*[st.integers(3, 99)] * 2), st.booleans())
def test_a_box_scores_as_its_mask_wherever_it_starts(scene, corner, size, rows):
    mask = np.zeros(scene.shape, bool)
    mask[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]] = True
    box = corner + np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * size
    found, expected = pr.score_lines(scene, rois={"": box, " ": mask}, lines="rows" if rows else "columns")
    assert found | {"roi": " "} == pytest.approx(expected, nan_ok=True)
