from dataclasses import replace

import numpy as np
import pytest

from napari_pamreg import PamregError, fit_sections, load_fit
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.core.sections.transforms import about, rotation, translation

LANDMARKS = np.array([[60.0, 60], [70, 140], [140, 90]])
NUDGE = translation([5, -4]) @ about(rotation(0.08), [96, 96])


def test_another_reference_changes_only_the_frame(fit, sample, misplacement):
    pinned = fit.repair(reference=5)
    assert (pinned.reference, pinned.settings.reference, fit.reference) == (5, 5, 2)
    assert np.allclose(fit.matrices[5] @ pinned.matrices, fit.matrices, atol=1e-4)
    assert misplacement(pinned, sample).max() < 0.4


def test_an_excluded_section_no_longer_counts_and_can_be_taken_back(fit, sample, misplacement):
    without = fit.repair(exclude=[2])
    assert without.excluded == [2] and without.reference != 2 and without.failed == []
    assert misplacement(without, sample).max() < 0.4
    assert np.allclose(without.repair(include=[2], reference=2).matrices, fit.matrices)


def test_a_pose_is_kept_as_given_and_moves_no_other_section(fit):
    posed = fit.repair(section=3, pose=NUDGE @ fit.matrices[3])
    assert posed.status[3] == "manual"
    assert np.abs(posed.map_points(3, LANDMARKS) - fit.map_points(3, LANDMARKS)).max() > 4
    assert np.allclose(posed.matrices[3], NUDGE @ fit.matrices[3], atol=0.1)
    for index in (0, 1, 4, 5):
        assert np.abs(posed.map_points(index, LANDMARKS) - fit.map_points(index, LANDMARKS)).max() < 0.1


def test_with_the_images_a_rough_pose_is_refined(fit, sample, misplacement):
    posed = fit.repair(sample.sections, section=3, pose=NUDGE @ fit.matrices[3])
    assert posed.status[3] == "placed" and misplacement(posed, sample).max() < 0.3


def test_a_flip_turns_the_section_over_and_a_second_turns_it_back(fit, sample, misplacement):
    flipped = fit.repair(section=1, flip=True)
    assert flipped.flipped == [1]
    assert misplacement(flipped.repair(section=1, flip=True), sample).max() < 0.3
    assert misplacement(flipped.repair(sample.sections, section=1, flip=True), sample).max() < 0.3


@pytest.mark.parametrize("count", [1, 2, 3])
def test_point_pairs_place_a_section(fit, sample, count, misplacement):
    wrong = fit.repair(section=4, pose=(translation([9, 9]) if count == 1 else NUDGE) @ fit.matrices[4])
    points = LANDMARKS[:count], sample.map_points(4, LANDMARKS[:count], 3)
    mended = wrong.repair(section=4, points=points, neighbour=3)
    assert misplacement(wrong, sample).max() > 5 and misplacement(mended, sample).max() < 0.4


def test_a_flip_finds_a_turned_section_and_ties_on_those_that_only_it_joined(sample, misplacement):
    fit = fit_sections(sample.sections, neighbours=1, reference=2)
    turned = about(rotation(2), [96, 96]) @ fit.matrices[3]
    mended = (
        fit.repair(section=3, pose=turned).repair(section=3, flip=True).repair(sample.sections, section=3, flip=True)
    )
    assert set(mended.status) == {"placed", "reference"} and misplacement(mended, sample).max() < 0.5


def test_a_rematched_flow_is_as_coarse_as_those_of_a_long_series(distorted, monkeypatch):
    with monkeypatch.context() as long:
        long.setattr("napari_pamreg.core.sections.match.working.SHORT_SERIES", 2)
        fit = fit_sections(distorted.sections, model="elastic", reference=1)
    repaired = fit.repair(distorted.sections, section=0, pose=fit.matrices[0])
    assert len({link.flow_spacing for link in repaired.measurements.links}) == 1


def test_one_pose_joins_the_two_halves_of_a_broken_series(sample):
    other = sample_sections(2, 192, seed=9)
    broken = fit_sections([*sample.sections[:2], *other.sections], reference=0, features="sift")
    assert broken.doubtful == [2] and "breaks between sections 1 and 2" in broken.reasons[2]
    joined = broken.repair(section=2, pose=np.eye(3))
    assert joined.failed == []
    assert np.abs(joined.map_points(3, LANDMARKS) - other.map_points(1, LANDMARKS, 0)).max() < 0.3


def test_repairing_the_only_link_of_a_chain_does_not_break_it(sample, misplacement):
    chained = fit_sections(sample.sections[:4], neighbours=1, reference=0)
    for repaired in (chained.repair(exclude=[1]), chained.repair(section=1, flip=True)):
        assert repaired.failed == [] and misplacement(repaired, sample, skip=[1]).max() < 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": range(6)}, "Every section"),
        ({"exclude": [1], "reference": 1}, "cannot be the reference"),
        ({"exclude": [-1]}, "no section -1"),
        ({"flip": True}, "name it with section"),
        ({"section": 1, "flip": True, "pose": np.eye(3)}, "one of flip, pose and points"),
        ({"section": 1, "pose": np.eye(2)}, "3 × 3"),
        ({"section": 1, "pose": np.diag([1, 1e-4, 1])}, "collapse"),
        ({"section": 1, "pose": translation([1e7, 0])}, "far away"),
        ({"section": 1, "points": ([[1, 2]], [[1, 2], [3, 4]])}, "equally long"),
        ({"section": 2, "points": ([[1, 2]], [[1, 2]])}, "another section"),
    ],
)
def test_bad_repairs_are_refused(fit, options, message):
    with pytest.raises(PamregError, match=message):
        fit.repair(**options)


@pytest.mark.parametrize("model", ["rigid", "affine", "elastic"])
def test_repairs_outlast_a_change_of_model_and_the_file(fit, sample, model, tmp_path):
    repaired = fit.repair(section=0, flip=True).repair(exclude=[5], reference=3)
    repaired.save(tmp_path / "fit")
    again = fit_sections(sample.sections, model=model, repairs=load_fit(tmp_path / "fit"))
    assert (again.repaired, again.flipped, again.excluded, again.reference) == ([0], [0], [5], 3)
    assert again.status[0] == "manual"
    assert np.abs(again.map_points(0, LANDMARKS) - repaired.map_points(0, LANDMARKS)).max() < 1.5


def test_a_refined_repair_is_matched_again_under_the_new_model_at_any_resolution(distorted, elastic_fit):
    rigid = fit_sections(distorted.sections, reference=1)
    repaired = rigid.repair(distorted.sections, section=0, pose=NUDGE @ rigid.matrices[0])
    again = fit_sections(distorted.sections.repeat(2, 1).repeat(2, 2), model="elastic", repairs=repaired)
    assert (again.repaired, again.status[0]) == ([0], "placed")
    found = (again.map_points(0, 2 * LANDMARKS + 0.5) - 0.5) / 2
    assert np.abs(found - elastic_fit.map_points(0, LANDMARKS)).max() < 0.5


def test_a_repaired_break_stays_joined(sample):
    sections = [*sample.sections[:2], *sample_sections(2, 192, seed=9).sections]
    joined = fit_sections(sections, reference=0, features="sift").repair(section=2, pose=NUDGE)
    again = fit_sections(sections, model="similarity", features="sift", repairs=joined)
    assert again.doubtful == again.failed == []
    assert np.abs(again.map_points(3, LANDMARKS) - joined.map_points(3, LANDMARKS)).max() < 1


def test_repairs_of_other_sections_are_refused(fit, sample):
    with pytest.raises(PamregError, match="for 6 sections, but the data has 4"):
        fit_sections(sample.sections[:4], repairs=fit)
    with pytest.raises(PamregError, match="excluded by a repair"):
        fit_sections(sample.sections, reference=4, repairs=fit.repair(exclude=[4]))
    with pytest.raises(PamregError, match="load_fit"):
        fit_sections(sample.sections, repairs="sections.fit")


@pytest.mark.parametrize("weights", ["/home/someone/tuned.safetensors", r"C:\Users\someone\tuned.safetensors"])
def test_a_fit_from_another_computer_is_repaired_here(fit, sample, weights, misplacement, tmp_path):
    wrong = fit.repair(section=1, flip=True)
    replace(wrong, settings=fit.settings.but(device="cuda:7", weights=weights)).save(tmp_path / "fit")
    assert b"someone" not in (tmp_path / "fit").read_bytes()
    with pytest.warns(UserWarning, match="tuned.safetensors, were not found"):
        mended = load_fit(tmp_path / "fit").repair(sample.sections, section=1, flip=True)
    assert mended.status[1] == "placed" and misplacement(mended, sample).max() < 0.3
