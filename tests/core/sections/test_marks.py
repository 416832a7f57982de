"""Only tissue votes: not pen, not coverslip, and not what the user masks."""

import cv2
import numpy as np
import pytest

from napari_pamreg import PamregError, Stack, fit_sections, load_fit
from napari_pamreg.core.sections.phantoms import sample_sections

PAPER, MARGIN = 245, 70


@pytest.fixture(scope="module")
def small():
    return sample_sections(3, 128, seed=2, degrees=15)


def on_slides(sample):
    """Pale, grey sections with much glass around them."""
    pale = PAPER - 0.3 * (PAPER - sample.sections[..., 1].astype(np.float32))
    return np.pad(pale, [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)], constant_values=PAPER)


def worst_error(fit, sample):
    points = np.argwhere(sample.labels[0] > 0)[::37]
    return max(
        np.abs(fit.map_points(k, points + MARGIN) - MARGIN - sample.map_points(k, points, fit.reference)).max()
        for k in range(len(fit))
    )


@pytest.mark.parametrize("mark", ["ring", "ring across the tissue", "coverslip", "bright ring"])
def test_marks_that_differ_from_slide_to_slide_are_left_out(small, mark):
    rng, slides = np.random.default_rng(0), on_slides(small)
    for slide in slides:
        across = 110 if mark == "ring across the tissue" else 230
        box = tuple(134 + rng.uniform(-8, 8, 2)), (230 + rng.uniform(-8, 8), across - 30), rng.uniform(-3, 3)
        if mark == "coverslip":
            cv2.polylines(slide, [cv2.boxPoints(box).round().astype(np.int32)], True, 190, 2)
        else:
            cv2.ellipse(slide, box, 40, 5)
    fit = fit_sections(255 - slides if mark == "bright ring" else slides)
    assert fit.failed == fit.doubtful == [] and worst_error(fit, small) < 0.5
    assert len(fit.measurements.ignored) == 3


def test_a_thin_wall_that_goes_with_the_section_is_tissue(small):
    slides = on_slides(small)
    angles = np.linspace(0, 2 * np.pi, 100)
    wall = 64 + np.c_[80 * np.sin(angles), 95 * np.cos(angles)]
    for slide, warp in zip(slides, small.warps, strict=True):
        cv2.polylines(slide, [(warp.to_section(wall)[:, ::-1] + MARGIN).round().astype(np.int32)], True, 200, 5)
    fit = fit_sections(slides)
    assert not fit.measurements.ignored and worst_error(fit, small) < 0.5


@pytest.fixture(scope="module")
def labelled(small):
    """Slides with a large, very bright label that moves in its own way, and where it is."""
    rng, slides = np.random.default_rng(1), on_slides(small)
    label = 20_000 * (cv2.GaussianBlur(rng.normal(size=(60, 240)), (0, 0), 1.5) > 0) + 2000
    where = np.zeros(slides.shape, bool)
    for k in range(3):
        for top in (2, 200):
            box = np.s_[k, top + 2 * k : top + 2 * k + 60, 10 * k : 10 * k + 240]
            slides[box], where[box] = label, True
    return slides, where


def test_without_a_mask_the_label_wins(small, labelled):
    assert worst_error(fit_sections(labelled[0]), small) > 5


@pytest.mark.parametrize("form", ["ignore", "half size", "one for all", "stack of labels", "tight list"])
def test_masks_decide_what_is_fitted(small, labelled, form):
    slides, where = labelled
    tissue = np.pad(small.labels, [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)])
    masks = {
        "ignore": {"ignore": where},
        "half size": {"ignore": where[:, ::2, ::2] | where[:, 1::2, 1::2]},
        "one for all": {"mask": ~where.any(0)},
        "stack of labels": {"ignore": Stack(7 * where.repeat(2, 1).repeat(2, 2).astype(np.uint16), "ZYX")},
        "tight list": {"mask": [tissue[0], None, 0 * tissue[2]], "ignore": [None, where[1], where[2]]},
    }
    fit = fit_sections(slides, **masks[form])
    assert fit.failed == fit.doubtful == [] and worst_error(fit, small) < 0.5


def test_a_saved_fit_is_repaired_with_its_masks(tmp_path, small, labelled):
    slides, where = labelled
    fit_sections(slides, ignore=where, reference=0).save(tmp_path / "fit")
    fit = load_fit(tmp_path / "fit")
    repaired = fit.repair(slides, section=2, pose=fit.matrices[2] + [[0, 0, 2], [0, 0, -2], [0, 0, 0]])
    assert repaired.status[2] == "placed" and worst_error(repaired, small) < 0.5


def test_a_section_that_is_wholly_ignored_fails(small):
    ignore = np.zeros(small.labels.shape, bool)
    ignore[2] = True
    assert fit_sections(small.sections, ignore=ignore).failed == [2]


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({"mask": np.ones((2, 128, 128))}, "mask has 2 images, but there are 3 sections"),
        ({"ignore": np.ones((128, 100))}, "ignore is 128 × 100 pixels for section 0, which is 128 × 128"),
    ],
)
def test_masks_that_do_not_fit_are_refused(small, masks, message):
    with pytest.raises(PamregError, match=message):
        fit_sections(small.sections, **masks)
