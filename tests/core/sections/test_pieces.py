"""Torn, cracked and folded sections, and loose fragments."""

from typing import NamedTuple

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.core.sections import fit_file
from napari_pamreg.core.sections.pieces import NO_PIECE, Pieces
from napari_pamreg.core.sections.transforms import MIRROR, about, lattice, move, rotation, translation
from napari_pamreg.core.sections.warps import Warp
from napari_pamreg.core.storage import FORMAT, Stored, reading

SIZE, WIDTH, GLASS = 192, 256, 245


class Torn(NamedTuple):
    sections: np.ndarray
    labels: np.ndarray
    points: np.ndarray  # on both pieces of the torn section
    truth: np.ndarray  # the same, in section 0


def drawn(image, matrix, fill, nearest=False):
    y, x = np.moveaxis(move(np.linalg.inv(matrix), lattice(image.shape)), -1, 0).astype(np.float32, order="C")
    return cv2.remap(image, x, y, cv2.INTER_NEAREST if nearest else cv2.INTER_CUBIC, borderValue=fill)


def tear(away, count=3, index=1, gap=GLASS, seed=2):
    """Move the right of one section by a matrix. Where that leaves a gap it has one grey; an overlap is dark."""
    sample = pr.sample_sections(count, SIZE, degrees=6, shift=0.02, seed=seed)
    margin = [(0, 0), (0, 0), (0, WIDTH - SIZE)]
    sections, labels = np.pad(sample.sections[..., 1], margin, "edge"), np.pad(sample.labels, margin)
    y, x = np.indices((SIZE, WIDTH))
    beyond = x - 108 - 6 * np.sin(y / 14)
    stays, landed = beyond < 0, drawn(np.float32(beyond * (x < SIZE)), away, 0) > 0.01
    points = np.argwhere((labels[index] > 0) & (np.abs(beyond) > 24))[::23]
    moved = np.where(stays[tuple(points.T)][:, None], points, move(away, points))
    torn = np.select(
        [landed, stays], [drawn(sections[index], away, GLASS), sections[index]], np.where(x < SIZE, gap, GLASS)
    )
    sections[index] = np.where(stays & landed & (beyond < -10), 0.2 * torn, torn)
    labels[index] = np.select([landed, stays], [drawn(labels[index], away, 0, nearest=True), labels[index]], 0)
    return Torn(sections, labels, moved, sample.map_points(index, points, 0))


FLOATED = translation([5, 26]) @ about(rotation(0.15), [96, 140])


def worst(fit, torn, index=1):
    found = fit.unmap_points(0, fit.map_points(index, torn.points))
    return np.linalg.norm(found - torn.truth, axis=1).max()


@pytest.fixture(scope="module")
def torn():
    return tear(FLOATED)


@pytest.fixture(scope="module")
def mended(torn):
    return pr.fit_sections(torn.sections, pieces=True, reference=0)


@pytest.mark.parametrize(
    ("away", "gap"),
    [
        (FLOATED, GLASS),
        (translation([0, 14]), 10),
        (about(rotation(0.2), [20, 108]), GLASS),
        (translation([2, -20]), GLASS),
        (translation([0, 44]) @ about(rotation(3), [96, 136]), GLASS),
        (translation([0, 44]) @ about(MIRROR, [96, 136]), GLASS),
    ],
    ids=["floated off", "dark crack", "torn from one side", "folded", "turned round", "face down"],
)
def test_each_piece_gets_its_own_transform(away, gap):
    torn = tear(away, count=2, gap=gap)
    fit = pr.fit_sections(torn.sections, pieces=True, reference=0)
    assert fit.mended == [1] and fit.doubtful == [] and worst(fit, torn) < 1.5


def test_elastic_moves_pieces_unless_told_not_to(torn):
    fit = pr.fit_sections(torn.sections, model="elastic")
    assert fit.mended == [1] != [fit.reference] and "2 pieces" in fit.reasons[1] and worst(fit, torn) < 2.5
    whole = pr.fit_sections(torn.sections, model="elastic", pieces=False)
    assert (whole.mended, whole.doubtful) == ([], [1])


@pytest.mark.parametrize(("index", "reference"), [(1, None), (0, None), (0, 0), (2, 0)])
def test_without_pieces_the_torn_section_is_doubtful_and_misleads_no_other(index, reference):
    torn, whole = tear(FLOATED, index=index), tear(np.eye(3), index=index)
    fit, sound = (pr.fit_sections(each.sections, reference=reference) for each in (torn, whole))
    assert fit.doubtful == [index] and "lies wrong" in fit.summary() and sound.doubtful == []
    first, second = {0, 1, 2} - {index}
    steps = [each.unmap_points(first, each.map_points(second, torn.truth)) for each in (fit, sound)]
    assert np.abs(steps[0] - steps[1]).max() < 0.5


def test_a_loose_part_that_matches_nowhere_is_doubted(torn):
    sections = torn.sections.copy()
    sections[1, :, 124:] = tear(FLOATED, seed=7).sections[1, :, 124:]
    fit = pr.fit_sections(sections, model="elastic")
    assert (fit.mended, fit.doubtful) == ([], [1]) and "does not match where it lies" in fit.reasons[1]


def test_a_margin_of_another_white_is_no_loose_part():
    sections = tear(np.eye(3)).sections // 4 + 170
    sections[1, :, 205:] = 255
    assert pr.fit_sections(sections, pieces=True).doubtful == []


def test_the_gap_closes_and_labels_follow(torn, mended):
    whole = tear(np.eye(3))
    expected = pr.fit_sections(whole.sections, reference=0)
    labels, wanted = (
        f.apply(t.labels, labels=True, canvas="reference")[1] for f, t in ((mended, torn), (expected, whole))
    )
    assert np.mean(labels != wanted) < 0.02
    picture, wanted = (f.apply(t.sections, canvas="reference")[1] for f, t in ((mended, torn), (expected, whole)))
    assert np.sum((picture > 235) & (wanted < 170)) < 40  # the gap had about 3,000 such pixels


def test_points_go_both_ways_and_agree_with_the_pixels(torn, mended):
    on_reference = mended.map_points(1, torn.points)
    assert np.abs(mended.unmap_points(1, on_reference) - torn.points).max() < 1e-6
    y, x = np.rint(on_reference).T
    grid = mended.warps(mended.shapes)[1].grid_to_section(y, x)
    assert np.abs(np.diagonal(grid, axis1=1, axis2=2).T - torn.points).max() < 1


def test_pieces_follow_at_another_resolution_and_once_saved(torn, mended, tmp_path):
    mended.save(tmp_path / "fit")
    loaded = pr.load_fit(tmp_path / "fit")
    assert loaded.mended == [1] and np.array_equal(loaded.apply(torn.sections), mended.apply(torn.sections))
    large = loaded.apply(torn.labels.repeat(3, 1).repeat(3, 2), labels=True, canvas="reference")
    assert np.mean(large[:, 1::3, 1::3] != mended.apply(torn.labels, labels=True, canvas="reference")) < 0.001


def test_pieces_stay_together_through_a_repair(torn, mended):
    nudged = mended.repair(torn.sections, section=1, pose=translation([4, -3]) @ mended.matrices[1])
    by_points = mended.repair(section=1, points=(torn.points, torn.truth))
    refitted = pr.fit_sections(torn.sections, model="affine", pieces=True, repairs=nudged)
    assert max(worst(fit, torn) for fit in (nudged, by_points, refitted, mended.repair(reference=1))) < 1.5


def test_fragments_that_drift_in_every_section_lie_as_in_the_reference():
    rng, slides, centres = np.random.default_rng(0), np.full((3, 256, 256), GLASS, np.uint8), []
    for seed, spot in enumerate([(8, 8), (12, 130), (130, 70)]):
        sample = pr.sample_sections(3, 116, degrees=15, shift=0.06, thickness=0.5, seed=seed)
        window = slides[:, spot[0] : spot[0] + 116, spot[1] : spot[1] + 116]
        window[:] = np.where(sample.labels > 0, sample.sections[..., 1], window)
        point = rng.uniform(45, 70, (1, 2))
        centres.append([sample.map_points(0, point, k)[0] + spot for k in range(3)])
    fit = pr.fit_sections(slides, pieces=True, reference=0)
    placed = np.array([fit.map_points(k, np.array(centres)[:, k]) for k in range(3)])
    assert fit.mended == [1, 2] and np.ptp(placed, axis=0).max() < 1.5


def test_whole_sections_are_left_whole(sample, fit, elastic_fit):
    with_pieces = pr.fit_sections(sample.sections, reference=2, pieces=True)
    assert with_pieces.mended == elastic_fit.mended == [] and np.array_equal(with_pieces.matrices, fit.matrices)


@given(turn=st.floats(-3, 3), down=st.floats(-60, 60), across=st.floats(30, 90))
def test_the_canvas_holds_every_piece_and_shows_no_tissue_twice(turn, down, across):
    tissue = np.full((20, 40), NO_PIECE, np.int8)
    tissue[4:16, 2:14], tissue[4:16, 24:36] = 0, 1
    matrices = np.array([np.eye(3), translation([down, across]) @ about(rotation(turn), [20, 60])])
    warp = Warp(np.eye(3), pieces=Pieces(matrices, tissue, np.full(2, 0.5)))
    low, high = warp.bounds(np.array([40, 80]))
    y, x = np.rint(warp.grid_to_section(np.arange(low[0], high[0] + 1), np.arange(low[1], high[1] + 1))).astype(int)
    inside = (y >= 0) & (y < 40) & (x >= 0) & (x < 80)
    shown = tissue[y[inside] // 2, x[inside] // 2]
    assert np.sum(shown == 0) == 24**2 and abs(np.sum(shown == 1) / 24**2 - 1) < 0.09


@pytest.mark.parametrize("name", [name for name in fit_file.LAYOUT if name.startswith("torn_")])
@given(place=st.integers(0, 10**6), value=st.sampled_from([np.nan, -1, 0, 1e-30, 7, 1e9, 1e30]))
def test_damaged_pieces_are_refused_or_stay_small(torn, mended, name, place, value):
    record, arrays = fit_file.pack(mended.settings, mended.measurements, mended.placement)
    damaged = arrays[name] = arrays[name].copy()
    with np.errstate(all="ignore"):
        damaged.flat[place % damaged.size] = np.array(value).astype(damaged.dtype)
    try:
        with reading("fit", pr.SectionFit.KIND):
            loaded = pr.SectionFit.from_stored(Stored(pr.SectionFit.KIND, record, arrays, FORMAT))
    except pr.PamregError as error:
        assert "damaged" in str(error)
    else:
        assert max(loaded.output_shape(torn.sections)) < 5000 and loaded.summary()


def test_both_sides_of_a_real_fold_lie_on_the_neighbour(shared_data):
    sections = [cv2.imread(str(shared_data / "em-crack" / f"{k}.png"), cv2.IMREAD_GRAYSCALE) for k in range(2)]
    assert pr.fit_sections(sections).doubtful == [1]
    whole, folded = pr.fit_sections(sections, model="elastic").apply(sections, canvas="reference")
    for side in np.s_[60:200, 330:470], np.s_[300:440, 30:150]:
        assert np.corrcoef(whole[side].ravel(), folded[side].ravel())[0, 1] > 0.5
