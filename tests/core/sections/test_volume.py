"""Gaps keep their z, and a volume is evened out and blanked without losing what is real."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.sections.gaps import gaps_in, planes_of

COUNT = 24
Y, X = np.indices((64, 72))
TISSUE = np.hypot(Y - 32, (X - 36) / 1.1) < 22
TEXTURE = 0.8 + 0.6 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=TISSUE.shape), 1)


def numbered(*numbers, axes="ZYX"):
    data = (
        np.random.default_rng(0).integers(0, 50, (len(numbers), 20, 24)) + 50 * np.arange(len(numbers))[:, None, None]
    )
    return pr.Stack(data.astype(np.uint8), axes, names=tuple(f"brain7_s{number:03}.tif" for number in numbers))


@given(st.sets(st.integers(1, 60), max_size=12), st.floats(0.03, 500), st.floats(-1000, 1000), st.sampled_from([1, -1]))
def test_depths_on_a_grid_get_their_planes_back(later, step, start, direction):
    planes = [0, 1, *sorted(later - {1})]
    found, spacing = planes_of([start + direction * step * plane for plane in planes])
    assert found == planes and spacing == pytest.approx(step)


@pytest.mark.parametrize(
    ("names", "said"),
    [
        ("s4 s9 s24 s29 s39", "5 sections span 8, in steps of 5. Missing: 14 to 19, 34."),
        ("s9 s8 s6", "Missing: 7."),
        ("s5 s10 s15", ""),
        ("s1 s3 s2", ""),
        ("a_20240101 a_20240102 a_20250317", ""),
        ("HE CD31 Ki67", ""),
    ],
)
def test_only_skipped_numbers_are_gaps(names, said):
    sentences = " ".join(gaps_in(names.split()))
    assert said in sentences and bool(sentences) == bool(said)


def test_gaps_keep_their_z_and_are_blank_or_filled():
    stack = numbered(4, 9, 24)
    blank, filled, nearest = (pr.build_volume(stack, gaps=gaps, thickness=25) for gaps in ("blank", "fill", "nearest"))
    for volume in (blank, filled, nearest):
        np.testing.assert_array_equal(volume.data[[0, 1, 4]], stack.data)
        assert volume.spacing == {"Z": 125} and "2, 3" in volume.remarks[1]
    assert np.ptp(blank.data[2:4]) == 0
    np.testing.assert_allclose(filled.data[2], stack.data[1] * (2 / 3) + stack.data[2] / 3, atol=0.51)
    np.testing.assert_array_equal(nearest.data[2:4], stack.data[1:])


def test_a_fit_tells_of_gaps_and_its_exclusions_become_gaps():
    sample = pr.sample_sections(3, 128, contrast="mri", thickness=0.1, degrees=5)
    stack = pr.Stack(sample.sections, "ZYX", {"Z": 10}, names=("s1", "s2", "s5"))
    fit = pr.fit_sections(stack, features="sift", reference=0).repair(exclude=[1])
    aligned = fit.apply(stack)
    volume = pr.build_volume(aligned, fit)
    assert len(aligned.data) == 3 and "Missing: 3 to 4" in fit.summary()
    assert [np.ptp(plane) > 0 for plane in volume.data] == [True, False, False, False, True]
    assert volume.spacing == {"Z": 10}


def test_channels_may_come_before_the_sections():
    data = np.random.default_rng(0).random((2, 3, 20, 24), np.float32)
    table = pr.SeriesTable.of(pr.Stack(data, "CZYX")).with_thickness(2).with_row(2, z=8)
    volume = pr.build_volume(data, axes="CZYX", table=table, gaps="nearest")
    np.testing.assert_array_equal(volume, data[:, [0, 1, 1, 2, 2]])


def test_labels_gain_no_values():
    labels = pr.Stack(np.array([TISSUE * 3, TISSUE * 7], np.uint8)[[0, 1, 0]], "ZYX", names=("1", "2", "5"))
    with pytest.raises(pr.PamregError, match="nearest"):
        pr.build_volume(labels, gaps="fill")
    assert set(np.unique(pr.build_volume(labels, gaps="nearest").data)) == {0, 3, 7}


def brightfield(stain, light):
    return (240 * light * np.exp(-(stain * TISSUE)[..., None] * (0.5, 0.9, 0.3))).astype(np.uint8)


def fluorescence(stain, light):
    return (200 * light + 2000 * stain * TISSUE).astype(np.uint16)


def without_glass(stain, light):
    return (100 * light + 300 * stain * (TEXTURE - 0.8) / TEXTURE).astype(np.float32)


@pytest.mark.parametrize("recorded", [brightfield, fluorescence, without_glass])
def test_evening_takes_out_flicker_and_keeps_trends_and_structures(recorded):
    rng, trend = np.random.default_rng(1), np.geomspace(0.6, 1.2, COUNT)
    stains = trend[:, None, None] * TEXTURE
    stains[11:13, 28:36, 30:38] *= 1.5  # a nucleus that only two sections cut
    flicker, lights = np.exp(rng.normal(0, 0.15, COUNT)), rng.uniform(0.92, 1.05, COUNT)
    flicker[5] = 0.5
    truth = np.array([recorded(stain, 1) for stain in stains], float)
    raw = np.array([recorded(*each) for each in zip(stains * flicker[:, None, None], lights, strict=True)])
    evened = pr.build_volume(raw, even=True)
    assert evened.dtype == raw.dtype and np.abs(evened - truth).mean() < 0.4 * np.abs(raw - truth).mean()

    sound = truth.astype(raw.dtype)
    np.testing.assert_allclose(pr.build_volume(sound, even=True), truth, atol=0.015 * np.ptp(truth))


@pytest.mark.parametrize("canvas", [0, 50])
def test_only_tissue_is_kept(canvas):
    plane = brightfield(TEXTURE, 1).repeat(3, 0).repeat(3, 1)
    plane = np.rint(plane + np.random.default_rng(0).normal(0, 3, plane.shape)).clip(0, 255).astype(np.uint8)
    tissue = np.pad(TISSUE.repeat(3, 0).repeat(3, 1), canvas)
    plane[90:100, 80:130] = (225, 215, 228)  # white matter
    plane[5:9, 10:200] = plane[180:183, 5:8] = 20  # a pen line and dust
    plane = np.pad(plane, [(canvas, canvas)] * 2 + [(0, 0)], constant_values=240)
    kept = pr.build_volume(np.array([plane, plane]), tissue_only=True)[0]
    inside = ndimage.binary_erosion(tissue)
    np.testing.assert_array_equal(kept[inside], plane[inside])
    assert not kept[~ndimage.binary_dilation(tissue, iterations=2)].any()
