"""Real sections, against landmarks and a published alignment."""

import cv2
import numpy as np
import pytest

from napari_pamreg import fit_sections
from napari_pamreg.core.sections.transforms import corners, move


def read(path):
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return image[..., ::-1] if image.ndim == 3 else image


@pytest.mark.parametrize(("model", "limit"), [("affine", 0.006), ("elastic", 0.004)])
def test_different_stains_one_turned_and_face_down(shared_data, model, limit):
    paths = [shared_data / "histology" / "lung-lesion-3" / f"{stain}.jpg" for stain in ("CD31", "proSPC")]
    fixed, moving = map(read, paths)
    wanted, marks = (np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1) for path in paths)
    fit = fit_sections([fixed, moving.swapaxes(0, 1)], model=model, reference=0)
    errors = np.linalg.norm(fit.map_points(1, marks[:, ::-1]) - wanted, axis=1)
    assert fit.flipped == [1] and np.median(errors) / np.hypot(*fixed.shape[:2]) < limit


def test_puncta_agree_with_the_published_alignment(shared_data):
    folder = shared_data / "array-tomography" / "tile-5"
    fit = fit_sections([read(path) for path in sorted(folder.glob("*.png"))], model="affine", reference=0)
    published = np.loadtxt(folder / "reference.csv", delimiter=",", skiprows=1, usecols=range(1, 7))
    points = corners((500, 600)) + 300
    for index, row in enumerate(published):
        assert np.abs(fit.map_points(index, points) - move(np.r_[row, 0, 0, 1].reshape(3, 3), points)).max() < 2


def test_a_brain_is_turned_over_only_where_it_lies_face_down(shared_data):
    sections = [read(shared_data / "nissl" / f"section_{number}.jpg") for number in range(270, 278)]
    sections[4], sections[6] = sections[4][:, ::-1], np.rot90(sections[6], 2)
    fit = fit_sections(sections)
    assert fit.flipped == [4] and fit.failed == [] and "turned" in fit.reasons[6]


def test_electron_microscopy_is_matched_across_a_lost_section(shared_data):
    sections = [read(shared_data / "em" / f"{number}.png") for number in range(12, 17)]
    whole = fit_sections(sections, reference=0)
    sections[2] = np.zeros_like(sections[2])
    bridged = fit_sections(sections, reference=0)
    assert bridged.failed == [2]
    assert np.abs(bridged.map_points(4, [256, 256]) - whole.map_points(4, [256, 256])).max() < 8


def test_every_fifth_section_of_a_brain_is_placed_upright_at_its_own_size(shared_data):
    sections = [read(shared_data / "far-apart" / f"2568_s{number:03}.jpg") for number in range(39, 64, 5)]
    sections[3] = np.rot90(sections[3])
    fit = fit_sections(sections, model="affine", reference=0)
    assert fit.failed == fit.doubtful == fit.flipped == [] and fit.suggested_order == list(range(5))
    assert np.allclose(fit.matrices[:, 0, 0], [1, 1, 1, 0, 1], atol=0.08)
    assert np.abs(np.linalg.det(fit.matrices) - 1).max() < 0.03
