"""A move needs evidence, and where there is none the user is told."""

import cv2
import numpy as np
import pytest

from napari_pamreg import align_sections, fit_sections
from napari_pamreg.core.sections.phantoms import sample_sections


def texture(rng, side):
    noise = cv2.GaussianBlur(rng.normal(size=(side, side)), (0, 0), 2)
    return noise / noise.std()


@pytest.mark.parametrize("model", ["rigid", "affine"])
def test_an_aligned_stack_through_a_growing_lesion_comes_back_unchanged(model):
    rng = np.random.default_rng(0)
    shared, radii = texture(rng, 192), np.hypot(*(np.indices((192, 192)) - 96))
    stack = np.array([np.where(radii < r, 40, 150 + 15 * (shared + texture(rng, 192))) for r in (16, 22, 28, 34)])
    assert np.array_equal(align_sections(stack, model=model, features="sift"), stack)


def test_what_an_aligned_stack_shares_is_not_taken_for_dust_beside_a_growing_lesion():
    rng = np.random.default_rng(0)
    shared, radii = texture(rng, 256), np.hypot(*(np.indices((256, 256)) - 128))
    own = [texture(rng, 256) for _ in range(6)]
    stack = [np.where(radii < 16 + 4 * k, 40 + 5 * each, 150 + 15 * (shared + each)) for k, each in enumerate(own)]
    fit = fit_sections(stack, model="affine")
    assert not fit.measurements.pattern.size and np.abs(fit.matrices - np.eye(3)).max() < 0.1


def test_a_repeating_pattern_is_not_moved_by_a_period():
    rng = np.random.default_rng(1)
    tiles = np.tile(texture(rng, 48), (4, 4))
    stack = np.array([tiles + 0.5 * texture(rng, 192) for _ in range(3)])
    assert np.abs(fit_sections(stack).matrices - np.eye(3)).max() < 0.1


@pytest.fixture(scope="module")
def broken():
    """Three crops each of two unrelated fields, and their corners."""
    rng = np.random.default_rng(2)
    fields, corners = [texture(rng, 200), texture(rng, 200)], rng.integers(40, size=(6, 2))
    return [fields[k // 3][y : y + 160, x : x + 160] for k, (y, x) in enumerate(corners)], corners


@pytest.mark.parametrize(("reference", "named"), [(0, 3), (5, 2)])
def test_each_part_of_a_broken_series_is_aligned_and_the_break_is_named_once(broken, reference, named):
    crops, corners = broken
    fit = fit_sections(crops, reference=reference, features="sift")
    spots = np.array([fit.map_points(k, 100 - corner) for k, corner in enumerate(corners)])
    assert np.ptp(spots.reshape(2, 3, 2), axis=1).max() < 0.2
    assert fit.failed == [] and fit.doubtful == [named]
    assert fit.summary().count("breaks between sections 2 and 3") == 1

    other = 5 - named
    joined = fit.repair(section=named, neighbour=other, points=([100 - corners[named]], [100 - corners[other]]))
    spots = np.array([joined.map_points(k, 100 - corner) for k, corner in enumerate(corners)])
    assert joined.doubtful == [] and np.ptp(spots, axis=0).max() < 0.3


def test_a_reference_that_matches_nothing_does_not_fail_the_rest(sample):
    sections = sample.sections[:3].copy()
    sections[0] = 245
    with pytest.warns(UserWarning, match="Section 1 is doubtful: the series breaks between sections 0 and 1"):
        align_sections(sections, reference=0)


def test_a_foreign_section_of_like_outline_is_never_placed(sample):
    for seed in (20, 21):
        sections = [*sample.sections[:2], sample_sections(1, 192, seed=seed).sections[0], *sample.sections[2:4]]
        fit = fit_sections(sections, features="sift")
        assert fit.failed + fit.doubtful == [2]
