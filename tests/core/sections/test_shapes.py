"""Sections that share a shape and no fine detail."""

import cv2
import numpy as np
import pytest

from napari_pamreg import fit_sections, load_fit
from napari_pamreg.core.sections.transforms import MIRROR, about, move, rotation, swap_xy, translation

SIDE = 160
MIDDLE = np.full(2, (SIDE - 1) / 2)
POINTS = MIDDLE + np.array([[-30, -30], [30, -20], [0, 40]])


def organ(rng, size, pose, lopsided=0.0):
    """A mirror-symmetric organ with two cavities. Its grain is its own."""
    y, x = (np.indices((SIDE, SIDE)) - MIDDLE[0]) / size
    angle = np.arctan2(x, y)
    inside = np.hypot(y / 0.8, x) < 1 + 0.12 * np.cos(3 * angle) + lopsided * np.sin(2 * angle) * (y > 0)
    cavities = np.hypot(y + 0.2, np.abs(x) - 0.35 - lopsided * np.sign(x)) < 0.17
    grain = cv2.GaussianBlur(rng.normal(0, 40, y.shape), (0, 0), 1)
    image = cv2.GaussianBlur(np.where(inside & ~cavities, 130 + grain, 240), (0, 0), 0.8)
    return cv2.warpAffine(image, swap_xy(pose)[:2], (SIDE, SIDE), borderValue=240) + rng.normal(0, 1, y.shape)


def scattered(rng, count, degrees):
    turns = np.radians(rng.uniform(-degrees, degrees, count))
    return [translation(rng.uniform(-6, 6, 2)) @ about(rotation(turn), MIDDLE) for turn in turns]


def spread(fit, poses):
    landed = [fit.map_points(index, move(pose, POINTS)) for index, pose in enumerate(poses)]
    return np.ptp(landed, axis=0).max()


@pytest.mark.parametrize("model", ["rigid", "affine", "elastic"])
def test_a_growing_organ_is_placed_and_neither_scaled_nor_turned_over(model):
    rng = np.random.default_rng(0)
    poses = scattered(rng, 4, 180)
    fit = fit_sections([organ(rng, 46 + 3 * k, pose) for k, pose in enumerate(poses)], model=model)
    assert fit.failed == fit.doubtful == fit.flipped == [] and spread(fit, poses) < 2.5
    assert np.abs(np.linalg.det(fit.matrices) - 1).max() < 0.02


def test_a_clearly_lopsided_organ_is_turned_over():
    rng = np.random.default_rng(1)
    poses = scattered(rng, 3, 20)
    poses[1] = poses[1] @ about(MIRROR, MIDDLE)
    fit = fit_sections([organ(rng, 50, pose, lopsided=0.2) for pose in poses])
    assert fit.flipped == [1] and spread(fit, poses) < 1.5


@pytest.mark.parametrize(("model", "tissue", "glass"), [("rigid", 170, 235), ("affine", 90, 10)])
def test_small_plain_ovals_are_laid_on_each_other(tmp_path, model, tissue, glass):
    rng = np.random.default_rng(2)
    centres, slides = rng.uniform(50, 110, (4, 2)), []
    for k, (y, x) in enumerate(centres):
        oval = (x, y), (30 - 2 * k, 18 - k), rng.uniform(-20, 20)
        slide = cv2.ellipse(np.full((SIDE, SIDE), glass, np.float32), oval, tissue, -1)
        slides.append(cv2.GaussianBlur(slide, (0, 0), 1) + rng.normal(0, 2, slide.shape))
    fit = fit_sections(slides, model=model, features="sift")
    assert np.ptp([fit.map_points(k, centre) for k, centre in enumerate(centres)], axis=0).max() < 1
    assert fit.failed == fit.flipped == [] and np.allclose(np.linalg.det(fit.matrices), 1, atol=0.01)
    assert (fit.matrices[:, 0, 0] > 0.7).all() and "angle and face are a guess" in fit.summary()
    fit.save(tmp_path / "fit")
    assert load_fit(tmp_path / "fit").repair().reasons == fit.reasons


def cores(textures, poses):
    disc = np.hypot(*(np.indices((SIDE, SIDE)) - MIDDLE[0])) < 60
    images = (np.where(disc, 120 + cv2.GaussianBlur(texture, (0, 0), 1.5), 0) for texture in textures)
    return [cv2.warpAffine(image, swap_xy(pose)[:2], (SIDE, SIDE)) for image, pose in zip(images, poses, strict=True)]


def test_a_round_outline_fixes_the_position_and_nothing_else():
    rng = np.random.default_rng(3)
    poses = scattered(rng, 4, 180)
    fit = fit_sections(cores(rng.normal(0, 100, (4, SIDE, SIDE)), poses), features="sift", reference=0)
    assert fit.doubtful == [1, 2, 3] and "round outline" in fit.reasons[1]
    assert np.allclose(fit.matrices[:, :2, :2], np.eye(2), atol=1e-6)
    assert np.ptp([fit.map_points(k, move(pose, MIDDLE[None])) for k, pose in enumerate(poses)], axis=0).max() < 1


def test_round_cores_of_one_tissue_are_placed_by_what_is_inside():
    rng = np.random.default_rng(4)
    poses = scattered(rng, 3, 180)
    fit = fit_sections(cores(rng.normal(0, 100, (SIDE, SIDE)) + rng.normal(0, 60, (3, SIDE, SIDE)), poses))
    assert fit.doubtful == fit.failed == [] and spread(fit, poses) < 0.5
