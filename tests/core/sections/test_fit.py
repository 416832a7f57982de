"""Applying, saving and exporting a fit."""

import csv
from dataclasses import replace

import cv2
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import block_reduce

from napari_pamreg import PamregError, SectionFit, Stack, fit_sections
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.sections import fit_file
from napari_pamreg.core.sections.apply import render
from napari_pamreg.core.sections.apply.tile import draw_tile
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.core.sections.series import Section
from napari_pamreg.core.sections.transforms import corners, move, resizing, rotation, translation
from napari_pamreg.core.sections.warps import Field, Warp
from napari_pamreg.core.storage import FORMAT, Stored, reading, retrieve


class Watched:
    """A lazy array that remembers its largest read."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.largest = data, data.shape, data.dtype, 0

    def __getitem__(self, key):
        self.largest = max(self.largest, self.data[key].size)
        return self.data[key].copy()


def test_the_canvas_crops_nothing_and_is_filled_with_each_background(fit, sample):
    sections = sample.sections.copy()
    sections[4] = 255 - sections[4]
    aligned, origin = fit.apply(sections), np.array(fit.origin())
    assert aligned.shape == fit.output_shape(sections) and aligned.dtype == np.uint8
    outlines = np.array([fit.map_points(k, corners((192, 192))) for k in range(6)]).reshape(-1, 2) - origin
    assert np.abs([outlines.min(0), outlines.max(0) + 1 - aligned.shape[1:3]]).max() <= 0.5
    assert np.abs(aligned[:, 0, 0, 0].astype(int) - [245, 245, 245, 245, 10, 245]).max() <= 2
    top, left = -origin
    assert np.array_equal(aligned[2, top : top + 192, left : left + 192], sections[2])


def test_the_reference_canvas_is_a_window_of_the_union(fit, sample):
    top, left = np.negative(fit.origin())
    window = fit.apply(sample.sections)[:, top : top + 192, left : left + 192]
    assert np.abs(fit.apply(sample.sections, canvas="reference").astype(int) - window).max() <= 1


@pytest.mark.parametrize("which", [("fit", "sample"), ("elastic_fit", "distorted")])
def test_labels_and_points_follow_the_images(request, which):
    fit, sample = map(request.getfixturevalue, which)
    labels = sample.labels.astype(np.uint64) * (2**60 + 1)
    moved = fit.apply(labels, labels=True)
    assert moved.dtype == np.uint64 and set(np.unique(moved)) == set(np.unique(labels))
    for index in range(len(fit)):
        points = fit.map_points(index, np.argwhere(sample.labels[index] == 3)) - fit.origin()
        assert np.abs(np.argwhere(moved[index] == labels.max()).mean(0) - points.mean(0)).max() < 0.3


@pytest.mark.parametrize("model", ["affine", "elastic"])
def test_a_fit_at_low_resolution_applies_at_full_resolution(model):
    sample = sample_sections(2, 642, contrast="mri", thickness=0, strain=0.04, noise=0)
    small = [cv2.resize(image[:640, :640], (160, 160), interpolation=cv2.INTER_AREA) for image in sample.sections]
    fit = fit_sections(small, model=model, reference=0)
    ramps = np.broadcast_to(np.indices((642, 642), np.float32), (2, 2, 642, 642))
    sources = fit.apply(ramps, axes="ZCYX", canvas="reference")[1]
    points = np.argwhere(sample.labels[0] == 1)[::997]
    errors = np.linalg.norm(sources[:, *points.T].T - sample.map_points(0, points, 1), axis=1)
    assert errors.max() < 0.5


def test_a_resolution_that_is_no_whole_multiple_applies_too(fit):
    shapes = np.full((6, 2), 480)
    expected = resizing(2.5) @ fit.matrices[0] @ resizing(0.4)
    assert np.allclose(fit.warps(shapes)[0].matrix, expected)


@pytest.mark.parametrize("axes", ["ZCYX", "CZYX", "ZYXC", "YXZC", "TCXY"])
def test_the_axes_keep_their_order(fit, sample, axes):
    order = ["ZYXC".index(axis) for axis in axes.replace("T", "Z")]
    expected = fit.apply(sample.sections).transpose(order)
    assert np.array_equal(fit.apply(sample.sections.transpose(order), axes=axes), expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">u2", "i4", "u8", "f2", "f4", "f8"])
def test_the_dtype_is_kept_and_overshoot_never_wraps(fit, sample, dtype):
    top = np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1
    masks = (sample.labels > 0).astype(dtype) * np.array(top, dtype)
    aligned = fit.apply(masks.astype(dtype))
    assert aligned.dtype == dtype
    assert np.mean((aligned > top / 2) != fit.apply(sample.labels > 0, labels=True)) < 0.002


def test_what_may_be_a_mask_gains_no_new_values_and_keeps_its_background(fit, sample):
    traces = np.full(sample.labels.shape, 7, np.uint8)
    traces[:, 50, 20:170] = 255
    for draw in (fit.apply, lambda data: fit.render(data, 0), lambda data: fit.transfer(data[0], 0, 1)):
        with pytest.warns(UserWarning, match="may be a mask"):
            assert np.unique(draw(traces)).tolist() == [7, 255]
    assert len(np.unique(fit.apply(traces, labels=False))) > 2


@pytest.mark.parametrize("by_file", [False, True])
def test_a_pyramid_on_disk_is_fitted_from_a_small_level(sample, monkeypatch, by_file):
    monkeypatch.setattr("napari_pamreg.core.sections.prepare.levels.FINER", 1)
    images = [cv2.resize(image, (1153, 1152), interpolation=cv2.INTER_CUBIC) for image in sample.sections[:2, ..., 1]]
    full = Watched(np.array(images))
    levels = [Watched(block_reduce(full.data[..., :-1], (1, step, step), np.mean)) for step in (2, 4, 8)]
    files = {f"s{k}": Stack(Part(full, [k]), "YX", levels=tuple(Part(each, [k]) for each in levels)) for k in range(2)}
    stack = Stack(full, "ZYX", parts=files) if by_file else Stack(full, "ZYX", levels=tuple(levels))
    found = fit_sections(stack, reference=0, fit_size=256)
    assert [bool(each.largest) for each in levels] == [False, True, False]
    assert full.largest < full.data[0].size / 4
    points, expected = [[300, 300], [800, 800]], fit_sections(images, reference=0, fit_size=256)
    assert found.map_points(1, points) == pytest.approx(expected.map_points(1, points), abs=0.7)


@pytest.mark.parametrize("scene", ["tissue", "noise"])
def test_a_level_that_keeps_single_pixels_does_not_stand_in(sample, monkeypatch, scene):
    monkeypatch.setattr("napari_pamreg.core.sections.prepare.levels.FINER", 1)
    image = cv2.resize(sample.sections[0, ..., 1], (1152, 1152), interpolation=cv2.INTER_CUBIC)
    image = image if scene == "tissue" else np.random.default_rng(0).permutation(image.ravel()).reshape(image.shape)
    images = np.array([image, image[::-1, ::-1]])
    found = fit_sections(Stack(Watched(images), "ZYX", levels=(Watched(images[:, ::4, ::4]),)), fit_size=256)
    assert np.array_equal(found.matrices, fit_sections(images, fit_size=256).matrices)


def test_grey_sections_join_rgb_ones(fit, sample):
    aligned = fit.apply([sample.sections[0, ..., 1], *sample.sections[1:]])
    assert np.array_equal(aligned[0], fit.apply(sample.sections)[0][..., [1, 1, 1]])


def test_lazy_sections_are_read_and_written_in_pieces(fit, sample, monkeypatch):
    expected, lazy = fit.apply(sample.sections), Watched(sample.sections)
    monkeypatch.setattr(render, "TILE", 48)
    monkeypatch.setattr("napari_pamreg.core.sections.prepare.reduce.STRIP_VALUES", 20_000)
    again = fit_sections(lazy, reference=2)
    out = again.apply(lazy, labels=False, out=np.zeros_like(expected))
    assert lazy.largest <= 20_000
    assert np.mean(np.abs(out.astype(int) - expected) > 2) < 0.001  # overshoot is cut at the range of a tile


def test_dask_goes_in_and_zarr_comes_out(fit, sample):
    out = zarr.zeros(fit.output_shape(sample.sections), dtype="u1")
    assert fit.apply(da.from_array(sample.sections, (1, 100, 100, 3)), out=out) is out
    assert np.array_equal(out[:], fit.apply(sample.sections))


def test_one_section_renders_alone(elastic_fit, distorted):
    assert np.array_equal(elastic_fit.render(distorted.sections, 2), elastic_fit.apply(distorted.sections)[2])


def test_data_of_another_geometry_is_refused(fit, sample):
    with pytest.raises(PamregError, match="for 6 sections, but the data has 5"):
        fit.apply(sample.sections[:5])
    with pytest.raises(PamregError, match="Section 5 is 192 × 150 pixels, but was 192 × 192"):
        fit.apply([*sample.sections[:5], sample.sections[5, :, :150]])
    with pytest.raises(PamregError, match="out has shape"):
        fit.apply(sample.sections, out=np.zeros((6, 4, 4, 3)))
    with pytest.raises(PamregError, match="limit in memory"):
        fit.apply(np.broadcast_to(np.uint8(0), (6, 192_000, 192_000)))
    with pytest.raises(PamregError, match="no section 6"):
        fit.map_points(6, [0, 0])


def test_a_degenerate_fit_is_refused_before_any_canvas(fit, sample):
    matrices = fit.matrices
    matrices[0, :2, :2] *= 1e7
    with pytest.raises(PamregError, match="degenerate"):
        replace(fit, placement=replace(fit.placement, matrices=matrices)).apply(sample.sections)


@pytest.mark.parametrize("which", [("fit", "sample"), ("elastic_fit", "distorted")])
def test_a_saved_fit_gives_the_same_pixels_and_can_be_repaired(request, which, tmp_path):
    fit, sample = map(request.getfixturevalue, which)
    fit.save(tmp_path / "fit")
    loaded = SectionFit.from_stored(retrieve(tmp_path / "fit", SectionFit.KIND))
    assert (loaded.settings, loaded.status, loaded.reasons) == (fit.settings, fit.status, fit.reasons)
    assert np.array_equal(loaded.apply(sample.sections), fit.apply(sample.sections))
    assert np.array_equal(*(f.repair(reference=0).apply(sample.sections) for f in (loaded, fit)))


def test_a_fit_without_links_is_saved_too(tmp_path):
    fit_sections(np.zeros((2, 32, 32)), reference=0).save(tmp_path / "fit")
    assert SectionFit.from_stored(retrieve(tmp_path / "fit", SectionFit.KIND)).failed == [1]


@pytest.mark.parametrize("name", fit_file.LAYOUT)
@given(place=st.integers(0, 10**6), value=st.sampled_from([np.nan, -1, 0, 1e-30, 7, 1e9, 1e30, None]))
def test_a_damaged_fit_is_refused_or_stays_small(elastic_fit, distorted, name, place, value):
    record, arrays = fit_file.pack(elastic_fit.settings, elastic_fit.measurements, elastic_fit.placement)
    damaged = arrays[name] = arrays[name].copy()
    if value is None or not damaged.size:
        arrays[name] = damaged[1:]
    else:
        with np.errstate(all="ignore"):
            damaged.flat[place % damaged.size] = np.array(value).astype(damaged.dtype)
    try:
        with reading("fit", SectionFit.KIND):
            loaded = SectionFit.from_stored(Stored(SectionFit.KIND, record, arrays, FORMAT))
        shape = loaded.output_shape(distorted.sections)
    except PamregError as error:
        assert "damaged" in str(error) or "when fitted" in str(error)
    else:
        assert max(shape) < 5000


def test_matrices_export_with_their_convention(sample, tmp_path):
    fit = fit_sections([*sample.sections[:2], np.zeros((50, 50))], reference=0)
    fit.save_matrices(tmp_path / "matrices.csv")
    with (tmp_path / "matrices.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    matrix = np.array([[float(rows[1][row + column]) for column in "yx0"] for row in "yxw"])
    assert np.allclose(move(matrix, np.array([[10.0, 20]])), fit.map_points(1, [[10, 20]]))
    assert (rows[2]["status"], rows[2]["yy"], rows[2]["reason"]) == ("failed", "", "it is blank")
    assert "y is the row" in rows[0]["convention"]


@given(
    seed=st.integers(0, 99),
    rate=st.sampled_from([0.02, 0.2, 3]),
    gain=st.sampled_from([1, 40]),
    dtype=st.sampled_from(["u1", "u2", "i4", "f4"]),
)
def test_counts_keep_their_total(fit, seed, rate, gain, dtype):
    counts = np.random.default_rng(seed).poisson(rate, (6, 150, 150))
    counts = np.pad((gain * counts).clip(max=255), [(0, 0), (21, 21), (21, 21)]).astype(dtype)
    moved = fit.render(counts, 0, labels=False)
    assert abs(moved.sum(dtype=float) / counts[0].sum(dtype=float) - 1) < 0.01 and moved.min() == 0


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_no_value_leaves_the_range_of_its_own_section(elastic_fit, distorted, dtype):
    lows = np.array([20, 50, 90])[:, None, None]
    sections = (lows + 100 * (distorted.labels == 1)).astype(dtype)
    aligned = elastic_fit.apply(sections, labels=False)
    assert (aligned >= lows).all() and (aligned <= lows + 100).all()


def test_rgb_rgba_and_grey_sections_mix(fit, sample):
    sections = list(sample.sections)
    sections[1], sections[3] = np.dstack([sections[1], np.full((192, 192), 99, np.uint8)]), sections[3][..., 1]
    aligned, plain = fit.apply(sections), fit.apply(sample.sections)
    assert [np.unique(image[..., 3]).tolist() for image in aligned] == [[255], [99], [255], [255], [255], [255]]
    assert np.array_equal(aligned[:3, ..., :3], plain[:3]) and np.array_equal(aligned[3, ..., 0], plain[3, ..., 1])
    assert fit_sections(sections[1:4]).failed == []


@given(
    seed=st.integers(0, 999),
    channels=st.integers(1, 5),
    dtype=st.sampled_from(["u1", "u2", "f4", "i8"]),
    scale=st.sampled_from([0.02, 0.7, 1, 3]),
    labels=st.booleans(),
)
def test_a_matrix_draws_what_the_list_of_its_places_does(seed, channels, dtype, scale, labels):
    rng = np.random.default_rng(seed)
    smooth = cv2.resize(rng.random((8, 8, channels)), (3200 if scale < 0.1 else 60, 50), interpolation=cv2.INTER_LINEAR)
    section = Section((40 + 200 * np.atleast_3d(smooth)).astype(dtype), "YXC")
    matrix = translation(rng.uniform(0, 9, 2)) @ resizing(scale) @ rotation(rng.uniform(-0.2, 0.2))
    still = Field(np.zeros((4, 4, 2)), np.zeros(2), np.ones(2))
    y, x, fill = np.arange(-5.0, 40), np.arange(-5.0, 75), np.full(channels, 7, dtype)
    by_matrix, by_list = (draw_tile(section, Warp(matrix, field), y, x, fill, labels) for field in (None, still))
    assert by_matrix.dtype == dtype and (by_matrix[0, 0] == 7).all() and by_matrix.max() > 40
    assert np.mean(np.abs(by_matrix.astype(float) - by_list) > 1) < 0.003


def test_labels_half_a_pixel_off_are_neither_dropped_nor_doubled():
    section, places = Section(np.arange(1, 65).reshape(8, 8), "YX"), np.arange(8.0)
    drawn = draw_tile(section, Warp(translation([0.5, 0.5])), places, places, np.zeros(1, int), True)
    assert np.array_equal(drawn[..., 0], section.data)
