"""The joint solve, on links made from known poses."""

import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_pamreg import SectionFit
from napari_pamreg.core.sections.canvas import enclosing
from napari_pamreg.core.sections.links import Link, anchors_of
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.placement import Measurements, place
from napari_pamreg.core.sections.transforms import about, corners, degrees_turned, move, rotation, translation
from napari_pamreg.core.sections.warps import Field, Warp

OUTLINE, CENTRE = corners((300, 300)) + 100, (250, 250)


def scattered(count):
    rng = np.random.default_rng(0)
    return np.array([translation(rng.normal(0, 15, 2)) @ about(rotation(a), CENTRE) for a in rng.normal(0, 1, count)])


def linked(poses, error=lambda gap: np.eye(3)):
    links = []
    for moving in range(len(poses)):
        for fixed in range(max(moving - 3, 0), moving):
            matrix = np.linalg.solve(poses[fixed], about(error(moving - fixed), CENTRE) @ poses[moving])
            links.append(Link(fixed, moving, matrix, anchors_of(OUTLINE), 1.0, 1 / (moving - fixed), 0.5))
    return links


def solved(links, count, model, **options):
    flags, settings = np.zeros(count, bool), SectionSettings(model=model, **options)
    measurements = Measurements(
        np.full((count, 2), 500), np.ones((count, 2)), flags, flags, np.zeros((0, 0), bool), links
    )
    return SectionFit(settings, measurements, place(measurements, settings, 0))


@pytest.mark.parametrize("model", ["rigid", "similarity", "affine", "homography"])
def test_a_wrong_link_is_overruled(model):
    poses = scattered(12)
    links = linked(poses)
    links[17] = replace(links[17], matrix=translation([60, 0]) @ links[17].matrix)
    found = solved(links, 12, model).matrices
    assert np.abs(move(poses[0] @ found, OUTLINE) - move(poses, OUTLINE)).max() < 0.05


def test_500_affine_sections_neither_shrink_nor_shear_nor_twist():
    rng, poses = np.random.default_rng(1), scattered(500)

    def error(gap):  # chained, the bias alone would shrink the last section to a third
        return np.eye(3) + np.pad(rng.normal(0, 0.002, (2, 2)) + gap * np.array([[-2e-3, 5e-4], [5e-4, -2e-3]]), (0, 1))

    left = poses[0] @ solved(linked(poses, error), 500, "affine").matrices @ np.linalg.inv(poses)
    assert np.abs(np.linalg.svd(left[:, :2, :2], compute_uv=False) - 1).max() < 0.06
    assert max(abs(degrees_turned(matrix)) for matrix in left) < 2


@pytest.mark.parametrize("model", ["affine", "elastic"])
def test_200_sections_are_solved_again_within_a_second(model):
    flow = np.zeros((32, 32, 2), np.float32)
    fit = solved([replace(link, flow=flow, flow_spacing=16) for link in linked(scattered(200))], 200, model)
    start = time.thread_time()
    repaired = fit.repair(exclude=[40], section=100, flip=True)
    assert time.thread_time() - start < 1
    assert (repaired.excluded, repaired.flipped) == ([40], [100])


def test_a_chain_that_runs_away_fails_instead_of_growing_the_canvas():
    links = [Link(k, k + 1, np.diag([1.5, 1.5, 1]), anchors_of(OUTLINE), 1, 1, 0.5) for k in range(39)]
    fit = solved(links, 40, "homography", preset="paper")
    assert fit.failed == list(range(6, 40)) and "degenerate" in fit.reasons[39]
    assert max(fit.output_shape(np.broadcast_to(0, (40, 500, 500)))) < 4000


def test_a_repair_solves_only_the_deformations_near_it_and_as_the_whole_series_would():
    bends = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 20, (90, 20, 20, 2)), (0, 3, 3, 0))
    bends[60] *= 4
    links = [
        replace(link, flow=np.float32(bends[link.moving] - bends[link.fixed]), flow_spacing=25)
        for link in linked(translation([[0, 0], [5, 5], [-5, -5]] * 30))
    ]
    fit = solved(links, 90, "elastic")
    loaded = SectionFit.from_stored(fit.to_stored())
    assert np.allclose(loaded.repair(exclude=[60]).placement.knots, fit.repair(exclude=[60]).placement.knots, atol=1e-3)
    for repaired in (fit.repair(exclude=[60]), loaded.repair(section=60, pose=np.eye(3))):
        before, found = fit.placement.knots, repaired.placement.knots
        expected = place(repaired.measurements, fit.settings, 0).knots
        assert np.array_equal(found[:35], before[:35])
        others = np.arange(90) != 60
        assert np.std((found - expected)[others]) < 0.25 * np.std((before - expected)[others])


@given(seed=st.integers(0, 999), bend=st.sampled_from([0, 3, 12]))
def test_the_canvas_is_that_of_all_the_bounds(seed, bend):
    rng, shapes = np.random.default_rng(seed), np.full((8, 2), 500)
    fields = (Field(rng.normal(0, bend, (6, 6, 2)), np.zeros(2), np.full(2, 100)) if bend else None for _ in shapes)
    warps = [Warp(translation(rng.normal(0, 9, 2)) @ rotation(rng.normal(0, 0.02)), field) for field in fields]
    bounds = np.rint([warp.bounds(shapes[0]) for warp in warps]).reshape(-1, 2)
    assert np.array_equal(enclosing(warps, shapes), [bounds.min(0), np.ptp(bounds, axis=0) + 1])
