"""The cutting order, read from the pixels."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pamreg import PamregError, align_sections, fit_sections
from napari_pamreg.core.sections.links import ANCHOR_PATTERN, Link
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.core.sections.stack.name_order import likeliest_order
from napari_pamreg.core.sections.stack.order import cutting_order, twins


@pytest.fixture(scope="module")
def long():
    return sample_sections(9, 128, seed=6, degrees=12)


def links_of(quality, count, reach):
    pairs = (pair for pair in itertools.combinations(range(count), 2) if pair[1] - pair[0] <= reach)
    return [Link(*pair, np.eye(3), ANCHOR_PATTERN, 1, 1, quality(*pair)) for pair in pairs]


@given(st.integers(4, 9).flatmap(lambda count: st.permutations(range(count))))
def test_any_shuffle_is_undone_unless_it_looks_like_stains_in_turn(depths):
    links = links_of(lambda i, j: 0.9 * 0.8 ** abs(depths[i] - depths[j]), len(depths), reach=9)
    found = [depths[k] for k in cutting_order(links, len(depths))]
    assert found in (sorted(depths), sorted(depths)[::-1], list(depths))


@given(st.integers(0, 7), st.floats(0, 0.25))
def test_a_section_that_matches_all_others_poorly_keeps_its_place(poor, loss):
    links = links_of(lambda i, j: 0.63 - 0.03 * (j - i) - loss * (poor in (i, j)), 8, reach=3)
    assert cutting_order(links, 8) == list(range(8))


@pytest.mark.parametrize("stains", [2, 3])
def test_stains_that_take_turns_are_not_sorted_by_stain(stains):
    links = links_of(lambda i, j: (0.3 if (j - i) % stains else 0.6) - 0.02 * (j - i), 12, reach=3)
    assert cutting_order(links, 12) == list(range(12))


@given(st.permutations(range(5)), st.sampled_from([(0.13, 0.65), (0.92, 0.99)]))
def test_likeness_of_stain_suggests_nothing(stains, extremes):
    likeness = np.array([[0, 1, 3, 0, 2], [0, 0, 0, 5, 10], [0, 0, 0, 0, 1], [0, 0, 0, 0, 2], [0, 0, 0, 0, 0]])
    qualities = np.interp(likeness + likeness.T, (0, 10), extremes)
    links = links_of(lambda i, j: qualities[stains[i], stains[j]], 5, reach=3)
    assert cutting_order(links, 5) == list(range(5)) and twins(links, range(5)) == []


def test_a_sound_series_is_left_alone(fit):
    assert fit.suggested_order == list(range(6)) and fit.duplicates == [] and "order" not in fit.summary()


@pytest.mark.parametrize(
    ("given_order", "words"),
    [([0, 3, 2, 1, 4, 5, 7, 6, 8], "0, 3 to 1, 4, 5, 7, 6, 8"), ([0, 2, 3, 4, 5, 6, 7, 1, 8], "0, 7, 1 to 6, 8")],
)
def test_reversed_swapped_and_misplaced_sections_are_found(long, given_order, words):
    fit = fit_sections(long.sections[given_order], features="sift")
    assert [given_order[k] for k in fit.suggested_order] == list(range(9)) and fit.failed == []
    assert f"Nothing was reordered, but the cutting order seems to be: {words}." in fit.summary()


def test_a_blank_section_keeps_its_slot_and_align_sections_warns(long):
    sections = long.sections[[0, 1, 3, 2, 4, 5, 6]]
    sections[1] = 0
    with pytest.warns(UserWarning, match="seems to be: 0, 1, 3, 2, 4 to 6"):
        align_sections(sections)


def test_a_second_scan_is_found(long):
    again = np.rot90(long.sections[2]) + np.random.default_rng(0).normal(0, 2, (128, 128, 3))
    fit = fit_sections([*long.sections[:5], again])
    assert fit.duplicates == [(2, 5)] and "scanned twice: 2 and 5." in fit.summary()
    assert abs(fit.suggested_order.index(2) - fit.suggested_order.index(5)) == 1
    repaired = fit.repair(exclude=[5])
    assert repaired.duplicates == [] and not repaired.looks_out_of_order


def test_the_pixels_choose_between_orders(long):
    right, one_early = list(range(9)), [5, 0, 1, 2, 3, 4, 6, 7, 8]
    assert likeliest_order(long.sections, [one_early, right]) == 1
    assert likeliest_order(long.sections, [right, one_early, right[::-1]]) == 0
    assert likeliest_order(long.sections, [right[::-1], right]) == 0
    with pytest.raises(PamregError, match="all 9 sections once"):
        likeliest_order(long.sections, [right, right[1:]])
