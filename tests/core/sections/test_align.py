"""Whole fits on generated tissue, judged against the known truth."""

import cv2
import numpy as np
import pytest

from napari_pamreg import PamregError, align_sections, fit_sections
from napari_pamreg.core.sections.links import SOURCES
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.core.sections.transforms import corners, estimate, move, resizing, swap_xy

PAPER = 245  # the grey level of the generated slides


def test_a_series_is_placed(fit, sample, misplacement):
    assert misplacement(fit, sample).max() < 0.3
    assert fit.failed == [] and fit.quality.min() > 0.6
    assert fit.status == ("placed", "placed", "reference", "placed", "placed", "placed")
    assert np.array_equal(fit.matrices[2], np.eye(3))
    linear = fit.matrices[:, :2, :2]
    assert np.allclose(linear @ linear.swapaxes(1, 2), np.eye(2), atol=1e-9)


@pytest.mark.parametrize("contrast", ["mri", "fluorescence"])
@pytest.mark.parametrize(
    ("model", "moves"),
    [("translation", {"degrees": 0}), ("rigid", {"degrees": 60}), ("affine", {"strain": 0.08})],
)
def test_the_same_content_is_placed_within_a_tenth_of_a_pixel(contrast, model, moves, misplacement):
    sample = sample_sections(2, 256, contrast=contrast, thickness=0, seed=1, **moves)
    assert misplacement(fit_sections(sample.sections, axes=sample.axes, model=model), sample).max() < 0.1


def test_a_slice_of_flat_regions_is_placed_by_its_edges_alone():
    image = np.zeros((300, 300), np.float32)
    for centre, axes, level in [((150, 150), (95, 125), 1), ((150, 152), (88, 116), 0.2), ((120, 140), (15, 45), 0.5)]:
        cv2.ellipse(image, centre, axes, 10, 0, 360, level, -1)
    image = cv2.GaussianBlur(image, (0, 0), 1)
    truth = np.array([[1.03, 0.2, -30], [-0.17, 0.96, 25], [0, 0, 1]])
    moved = cv2.warpAffine(image, swap_xy(truth)[:2], (300, 300), flags=cv2.INTER_CUBIC)
    points = corners((120, 120)) + 90
    fit = fit_sections([image, moved], model="affine", reference=0)
    assert np.abs(fit.map_points(1, move(truth, points)) - points).max() < 0.1


@pytest.mark.parametrize(
    ("model", "landed"),
    [("similarity", 1.2 * corners((192, 192)) - 15), ("homography", [[6, 2], [-3, 185], [197, 194], [186, -4]])],
)
def test_scale_and_perspective_are_recovered(sample, model, landed):
    truth = estimate("homography", corners((192, 192)), np.array(landed, float))
    moved = cv2.warpPerspective(sample.sections[0], swap_xy(truth), (192, 192), borderValue=(PAPER,) * 3)
    points = corners((90, 90)) + 50
    fit = fit_sections([sample.sections[0], moved], model=model, reference=0)
    assert np.abs(fit.map_points(1, move(truth, points)) - points).max() < 0.1


@pytest.mark.parametrize("features", ["auto", "sift", "resnet", "both"])
def test_any_angle_and_either_face_is_placed_and_reported(features, misplacement):
    sample = sample_sections(2, 192, degrees=180, face_down=(1,), seed=4)
    fit = fit_sections(sample.sections, reference=0, features=features)
    assert misplacement(fit, sample).max() < 0.3
    assert fit.flipped == [1] and "face down" in fit.reasons[1] and "Face down: 1." in fit.summary()


def test_a_turned_section_is_reported(sample):
    fit = fit_sections([sample.sections[0], np.rot90(sample.sections[0])], reference=0)
    assert fit.reasons[1] == "turned by -90°"


def test_nearly_symmetric_tissue_is_mirrored_only_when_it_lies_face_down():
    sample = sample_sections(5, 192, degrees=0, shift=0).sections.astype(np.float32)
    halves = np.concatenate([sample[:, :, :96], sample[:, :, 95::-1]], 2)
    noise = np.random.default_rng(0).normal(0, 6, sample.shape)
    assert fit_sections(halves + noise).flipped == []
    lopsided = 0.7 * halves + 0.3 * sample + noise
    lopsided[3] = lopsided[3, :, ::-1]
    assert fit_sections(lopsided).flipped == [3]


def test_partial_overlap():
    tissue = sample_sections(2, 640, degrees=0, shift=0, contrast="mri").sections
    fit = fit_sections([tissue[0, 150:406, 130:386], tissue[1, 230:486, 240:496]], reference=0)
    assert np.abs(fit.map_points(1, [50, 50]) - [130, 160]).max() < 0.5


def test_sizes_pixel_sizes_dtypes_and_backgrounds_may_differ(sample):
    sections = list(sample.sections[:4])
    sections[1] = cv2.resize(sections[1], None, fx=2, fy=1.5, interpolation=cv2.INTER_CUBIC)
    sections[2] = np.pad(sections[2][..., 1], (0, 70), constant_values=PAPER).astype(np.int16) * 50 - 6000
    sections[3] = (255 - sections[3]) * 1e-9
    fit = fit_sections(sections, pixel_sizes=[(1, 1), (1 / 1.5, 0.5), (1, 1), (1, 1)], reference=0)
    points = corners((80, 80)) + 56
    for index, own in enumerate([points, move(resizing((1.5, 2)), points), points, points]):
        assert np.abs(fit.map_points(index, own) - sample.map_points(index, points, 0)).max() < 0.3


def test_invalid_pixels_do_no_harm(sample, misplacement):
    sections = sample.sections[:2].astype(np.float32)
    sections[0, 60:80, 60:80], sections[1, ::31, ::17] = np.nan, np.inf
    assert misplacement(fit_sections(sections), sample).max() < 0.3


def test_the_chosen_channel_decides():
    sample = sample_sections(1, 160, contrast="mri").sections[0]
    second = np.array([np.roll(sample, 5, 0), np.roll(sample, -7, 1)])
    for channel, shift in enumerate([(-5, 0), (0, 7)]):
        fit = fit_sections(np.array([[sample, sample], second]), axes="ZCYX", channel=channel, reference=0)
        assert np.abs(fit.map_points(1, [80, 80]) - 80 - shift).max() < 0.05


@pytest.mark.parametrize("count", [2, 6])
def test_tissue_is_aligned_and_not_the_dust(sample, count, misplacement):
    rng, (y, x) = np.random.default_rng(0), np.indices((192, 192)) / 192 - 0.5
    marks = np.ones((192, 192), np.float32)
    for centre in rng.integers(192, size=(120, 2)).tolist():
        cv2.circle(marks, centre, int(rng.integers(1, 3)), 0.15, -1)
    marks[:, :14] = 0.3
    marks = cv2.GaussianBlur(marks, (0, 0), 0.7) * (1 - 1.2 * (y**2 + x**2))
    faint = PAPER - 0.3 * (PAPER - sample.sections[:count].astype(float))
    assert misplacement(fit_sections(faint * marks[..., None]), sample).max() < 0.4


def test_tissue_that_is_already_aligned_is_not_taken_for_dust(misplacement):
    sample = sample_sections(4, 192, degrees=0, shift=0)
    fit = fit_sections(sample.sections)
    assert not fit.measurements.pattern.size and misplacement(fit, sample).max() < 0.3


@pytest.mark.parametrize(("blank", "foreign"), [(0, 3), (2, 0)])
def test_bad_sections_are_named_and_bridged(sample, blank, foreign, misplacement):
    sections = list(sample.sections)
    sections[blank] = np.full_like(sections[blank], PAPER)
    sections[foreign] = sample_sections(1, 192, seed=11).sections[0]
    fit = fit_sections(sections)
    assert fit.failed == sorted([blank, foreign]) and fit.reference not in fit.failed
    assert "blank" in fit.reasons[blank] and "none of its neighbours" in fit.reasons[foreign]
    assert fit.quality[fit.failed].max() == 0
    assert misplacement(fit, sample, skip=fit.failed).max() < 0.4
    aligned = fit.apply(sections)
    assert len(aligned) == 6 and np.ptp(aligned[blank]) == 0 and np.ptp(aligned[foreign]) > 100


def test_torn_and_folded_sections_are_placed_by_what_is_left(sample, misplacement):
    sections = sample.sections.copy()
    sections[0, :, :96] = PAPER
    sections[3, 70:140] = (sections[3, 70:140] / PAPER * sections[3, 69::-1]).clip(0, 255)
    sections[3, :70] = PAPER
    fit = fit_sections(sections)
    assert fit.failed == [] and fit.reference not in (0, 3)
    assert misplacement(fit, sample).max() < 0.6


def test_a_section_torn_in_two_does_not_shift_the_rest_of_the_series(misplacement):
    sample = sample_sections(5, 192, degrees=0, shift=0, seed=3)
    sections = [np.pad(image, [(0, 60), (0, 60), (0, 0)], constant_values=PAPER) for image in sample.sections]
    sections[2][:, 96:] = np.roll(sections[2][:, 96:], (50, 50), (0, 1))
    sections[1][:, 120:] = sections[3][:, :70] = PAPER  # so that its two neighbours follow different halves
    assert misplacement(fit_sections(sections, reference=0), sample, skip=[2]).max() < 0.6


def test_unrelated_images_fail_and_align_sections_warns():
    rng = np.random.default_rng(0)
    images = [cv2.GaussianBlur(rng.random((200, 200)), (0, 0), 2) for _ in range(2)]
    with pytest.warns(UserWarning, match="Section 1 failed: it matches none"):
        align_sections(images, reference=0)


def test_a_model_that_cannot_fit_is_doubted(sample):
    larger = cv2.resize(sample.sections[1], None, fx=1.3, fy=1.3)
    fit = fit_sections([sample.sections[0], larger], reference=0)
    assert fit.status[1] == "doubtful" and "rigid model fits it loosely" in fit.reasons[1]


@pytest.mark.parametrize("model", ["rigid", "homography", "elastic"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_one_section_or_identical_ones_come_back_unchanged(sample, model, count):
    sections = np.array([sample.sections[0] / 7] * count)
    assert np.array_equal(align_sections(sections, model=model), sections)


def test_the_same_call_twice_gives_the_same_pixels(sample, fit):
    assert np.array_equal(align_sections(sample.sections, reference=2), fit.apply(sample.sections))


@pytest.mark.parametrize(("features", "source"), [("auto", "block"), ("resnet", "ResNet50")])
def test_the_matches_of_a_pair_can_be_shown(sample, features, source):
    fit = fit_sections(sample.sections, features=features)
    matches = fit.matches(3, 2)
    errors = np.linalg.norm(sample.map_points(2, matches.moving, 3) - matches.fixed, axis=1)
    assert {SOURCES[number] for number in matches.source} == {source}
    assert matches.inliers.sum() > 30 and errors[matches.inliers].max() < 12
    assert len(fit.matches(0, 5).fixed) == 0


def test_progress_comes_often_and_raising_from_it_cancels(sample):
    stages = []

    def progress(done, total, stage):
        assert 0 <= done <= total
        stages.append(stage)
        if stage == "Solving deformations":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_sections(sample.sections[:2], model="elastic", progress=progress)
    assert stages[0] == "Reading sections" and stages.count("Matching sections") > 10


@pytest.mark.parametrize(
    ("sections", "options", "message"),
    [
        ([], {}, "no sections"),
        ("stack.tif", {}, "is a path"),
        (np.zeros((64, 64, 3)), {}, "one RGB image"),
        (np.zeros((2, 8, 64)), {}, "too small"),
        (np.zeros((2, 64, 64), complex), {}, "real numbers"),
        (np.zeros((2, 64, 64)), {"axes": "ZCYX"}, "do not fit"),
        (np.zeros((2, 64, 64)), {"axes": "ZYY"}, "distinct letters"),
        (np.zeros((2, 64, 64)), {"reference": 2}, "from 0 to 1"),
        (np.zeros((2, 2, 64, 64)), {"channel": 2}, "no channel 2"),
        (np.zeros((2, 64, 64)), {"model": "bendy"}, "model='bendy'"),
        (np.zeros((2, 64, 64)), {"pixel_sizes": [1, 2, 3]}, "each of 2 sections"),
        (np.zeros((2, 64, 64)), {"pixel_sizes": [1, 0]}, "positive"),
        (np.zeros((2, 64, 64)), {"preset": "paper", "model": "elastic"}, "no elastic model"),
        (np.broadcast_to(np.uint8(0), (10**6, 64, 64)), {}, "limit is 20,000"),
        (np.broadcast_to(np.uint8(0), (2, 10**6, 10**6)), {}, "limit is 500,000"),
        (np.broadcast_to(np.uint8(0), (1000, 4096, 4096)), {"fit_size": 4096}, "limit of 6 GB"),
    ],
)
def test_bad_input_is_refused_with_its_cause(sections, options, message):
    with pytest.raises(PamregError, match=message):
        fit_sections(sections, **options)


@pytest.mark.cuda
@pytest.mark.parametrize(("model", "tolerance"), [("rigid", 0.05), ("affine", 0.1), ("elastic", 0.5)])
def test_the_gpu_agrees_with_the_cpu(model, tolerance):
    sample = sample_sections(4, 256, degrees=180, face_down=(2,))
    cpu, gpu, again = (fit_sections(sample.sections, model=model, device=d) for d in ("cpu", "cuda", "cuda"))
    points = corners((100, 100)) + 78
    assert gpu.status == cpu.status
    for index in range(4):
        assert np.abs(gpu.map_points(index, points) - cpu.map_points(index, points)).max() < tolerance
        assert np.abs(gpu.map_points(index, points) - again.map_points(index, points)).max() < 0.01
