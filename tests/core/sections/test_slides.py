"""Slides are split into their sections, and a field is found in its section."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.core.lazy import LazyArray, slices
from napari_pamreg.core.sections.slides.boxes import Box, in_order
from napari_pamreg.core.sections.slides.settings import SplitSettings
from napari_pamreg.core.sections.transforms import MIRROR, corners, move, resizing, rotation, swap_xy, translation

SIZE, GLASS = 96, 245


@pytest.fixture(scope="module")
def sample():
    return pr.sample_sections(6, SIZE, thickness=0.2, shift=0.02)


def mounted(sample, pitch=100, left=20, torn=(), count=6):
    """Return a slide with rows of three, and the number of the section at each pixel."""
    slide = np.full((2 * pitch + 40, left + 3 * pitch + 50, 3), GLASS, np.uint8)
    owner = np.zeros(slide.shape[:2], int)
    for index in range(count):
        y, x = np.nonzero(sample.labels[index] == 1)
        drift = 8 * (index in torn) * (x > 0.6 * SIZE + 4 * np.sin(y / 9))
        place = y + 20 + index // 3 * pitch + index % 3 * 5, x + left + index % 3 * pitch + drift
        slide[place], owner[place] = sample.sections[index][y, x], index + 1
    return slide, owner


def assert_holds_each_section(boxes, owner):
    assert len(boxes) == owner.max()
    for number, box in enumerate(boxes, 1):
        inside = owner[box.top : box.bottom, box.left : box.right]
        assert (inside == number).sum() == (owner == number).sum() > 0.3 * inside.size


@pytest.mark.parametrize("paper", [(235, 225, 150), (60, 60, 60), (GLASS,) * 3])
def test_labels_and_marks_are_no_sections_and_loose_pieces_stay_together(sample, paper):
    slide, owner = mounted(sample, left=170, torn=(1, 5))
    cv2.rectangle(slide, (8, 8), (150, 230), paper, -1)
    cv2.putText(slide, "M 25", (20, 60), 0, 1.2, (10, 10, 10), 3)
    slide[120:190, 40:110][np.random.default_rng(0).random((10, 10)).repeat(7, 0).repeat(7, 1) < 0.6] = 10
    cv2.circle(slide, (218, 168), 48, (30, 40, 90), 3)
    cv2.rectangle(slide, (160, 4), (515, 235), (170, 170, 170), 1)
    cv2.circle(slide, (495, 22), 9, (20, 110, 50), -1)
    assert_holds_each_section(pr.find_sections(slide), owner)


@pytest.mark.parametrize(
    "recorded",
    [
        lambda slide: slide[..., 1],
        lambda slide: (GLASS - slide[..., 1].astype(np.float32)) * 1e-6,
        lambda slide: pr.Stack(np.moveaxis(255 - slide, -1, 0).astype(np.uint16) * 16, "CYX"),
        lambda slide: np.dstack([slide, np.full(slide.shape[:2], 255, np.uint8)]),
        lambda slide: (slide * np.linspace(0.9, 1, slide.shape[1])[:, None]).astype(np.uint8),
    ],
    ids=["grey", "dark floats", "channels", "opacity", "shaded"],
)
def test_any_kind_of_picture_is_split(sample, recorded):
    slide, owner = mounted(sample)
    assert_holds_each_section(pr.find_sections(recorded(slide)), owner)
    assert len(pr.split_slides(recorded(slide))) == 6


def test_a_crop_has_its_own_pixels_and_none_of_its_neighbours(sample):
    slide, owner = mounted(sample, pitch=84)
    boxes = pr.find_sections(slide, margin=0.4)
    for number, (box, crop) in enumerate(zip(boxes, pr.split_slides(slide, boxes=boxes), strict=True), 1):
        window = np.s_[box.top : box.bottom, box.left : box.right]
        own, others = owner[window] == number, ~np.isin(owner[window], (0, number))
        np.testing.assert_array_equal(crop[own], slide[window][own])
        assert others.any() and (crop[others] == GLASS).all()


def test_a_pyramid_is_searched_small_and_cropped_lazily_at_full_size(sample):
    small, owner = (image.repeat(3, 0).repeat(3, 1) for image in mounted(sample))
    reads = []

    class Enlarged(LazyArray):
        def read(self, box):
            reads.append(box)
            return small[np.ix_(np.array(box[0]) // 50, np.array(box[1]) // 50)][..., slices(box)[2]]

    full = Enlarged((small.shape[0] * 50, small.shape[1] * 50, 3), np.uint8)
    slide = pr.Stack(full, "YXS", {"Y": 0.5, "X": 0.5}, levels=(small,))
    boxes, sections = pr.find_sections(slide), pr.split_slides(slide)
    assert_holds_each_section([Box(0, *(side // 50 for side in box[1:])) for box in boxes], owner)
    assert all(len(box[0]) * len(box[1]) == 1 for box in reads)
    assert sections[4].spacing == {"Y": 0.5, "X": 0.5} and sections[4].data.shape[0] == boxes[4].bottom - boxes[4].top
    np.testing.assert_array_equal(sections[4].data[5000, 5000], full[boxes[4].top + 5000, boxes[4].left + 5000])


def test_an_empty_slide_is_reported_and_a_bad_box_refused(sample):
    slide, _ = mounted(sample, count=2)
    with pytest.warns(UserWarning, match="2 sections on 2 slides: 2, 0. None on slide2"):
        assert len(pr.split_slides([slide, np.full_like(slide, GLASS)])) == 2
    with pytest.raises(pr.PamregError, match="holds nothing"):
        pr.split_slides(slide, boxes=[(0, 900, 0, 950, 50)])
    assert len(pr.split_slides(slide, per_slide=1)) == 1


@given(
    st.integers(1, 4),
    st.integers(1, 6),
    st.floats(-0.15, 0.15),
    st.sampled_from(["rows", "columns", "rows-snake", "columns-snake"]),
    st.sampled_from(["top-left", "top-right", "bottom-left", "bottom-right"]),
    st.randoms(),
)
def test_boxes_count_as_they_were_mounted(rows, length, slope, order, start, random):
    boxes = []
    for row in range(rows):
        for step in range(length)[:: -1 if row % 2 and "snake" in order else 1]:
            place = np.array([120 * (row + slope * step) + random.uniform(-8, 8), 120 * step + random.uniform(-8, 8)])
            place = place[:: -1 if "columns" in order else 1] * [
                -1 if side in start else 1 for side in ("bottom", "right")
            ]
            boxes.append(Box(0, *place, *(place + 100)))
    assert in_order(random.sample(boxes, len(boxes)), SplitSettings(order=order, start=start)) == boxes


def test_slides_that_are_aligned_whole_are_flagged(sample, tmp_path):
    slide, _ = mounted(sample)
    fit = pr.fit_sections([slide, np.roll(slide, 6, 1)], features="sift")
    fit.save(tmp_path / "fit.pamreg")
    for each in (fit, pr.load_fit(tmp_path / "fit.pamreg").repair(reference=1)):
        assert each.doubtful == [0, 1] and "several sections" in each.summary()


@pytest.mark.parametrize(("face", "magnification"), [(np.eye(3), None), (MIRROR, 3)])
def test_a_field_is_placed_within_its_section(face, magnification):
    sharp = pr.sample_sections(1, 768).sections[0]
    truth = translation((300, 470)) @ rotation(2.1) @ face @ translation((-70, -80))
    field = cv2.warpAffine(sharp, swap_xy(truth)[:2], (160, 140), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
    fit = pr.place_field(
        field, cv2.resize(sharp, (256, 256), interpolation=cv2.INTER_AREA), magnification=magnification
    )
    outline = corners(field.shape[:2])
    assert fit.status == ("reference", "placed")
    np.testing.assert_allclose(fit.map_points(1, outline), move(resizing(1 / 3) @ truth, outline), atol=0.3)


def test_a_field_of_other_tissue_is_not_placed():
    section, other = (pr.sample_sections(1, size, seed=size).sections[0] for size in (256, 512))
    assert pr.place_field(other[200:300, 150:250], section).failed == [1]


@pytest.mark.parametrize("folder", ["nissl", "far-apart", "fragments"])
def test_real_sections_side_by_side(shared_data, folder):
    images = [pr.read(path).data for path in sorted((shared_data / folder).iterdir())[-5:-1]]
    height, width = np.max([image.shape[:2] for image in images], axis=0) * 11 // 10
    slide = np.full((2 * height, 2 * width, 3), np.median(images[0][0], axis=0), np.uint8)
    for index, image in enumerate(images):
        slide[index // 2 * height :, index % 2 * width :][: image.shape[0], : image.shape[1]] = np.atleast_3d(image)
    middles = [
        ((box.top + box.bottom) // 2 // height, (box.left + box.right) // 2 // width) for box in pr.find_sections(slide)
    ]
    assert middles == [(0, 0), (0, 1), (1, 0), (1, 1)]
