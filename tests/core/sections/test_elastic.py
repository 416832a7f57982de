import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from napari_pamreg import fit_sections
from napari_pamreg.core.sections.phantoms import TUBE, sample_sections
from napari_pamreg.core.sections.refine import tiles
from napari_pamreg.core.sections.series import Section
from napari_pamreg.core.sections.stack.elastic import unfolded
from napari_pamreg.core.sections.transforms import lattice
from napari_pamreg.core.sections.warps import Field, Warp


def areas(grid):
    down, across = np.diff(grid, axis=0)[:, 1:], np.diff(grid, axis=1)[1:]
    return down[..., 0] * across[..., 1] - down[..., 1] * across[..., 0]


def test_a_known_distortion_is_undone(elastic_fit, distorted):
    points = np.argwhere(distorted.labels[0] == 1)[::11]
    truth = distorted.map_points(0, points, 1)
    affine = fit_sections(distorted.sections, model="affine", reference=1)
    left, before = (np.linalg.norm(f.map_points(0, points) - truth, axis=1).mean() for f in (elastic_fit, affine))
    assert left < 0.3 and left < before / 4
    assert np.array_equal(elastic_fit.map_points(1, points), points)


def test_the_deformation_is_invertible_and_fold_free(elastic_fit):
    grid = lattice((120, 120), 2) - 24
    mapped = elastic_fit.map_points(2, grid)
    assert areas(mapped).min() > 0
    assert np.abs(elastic_fit.unmap_points(2, mapped) - grid).max() < 1e-3


def test_stiffness_smooths_the_deformation():
    sections = sample_sections(2, 192, thickness=3, distortion=0.01).sections
    grids = (
        fit_sections(sections, model="elastic", stiffness=s).map_points(1, lattice((50, 50), 2) + 46) for s in (1, 8)
    )
    soft, stiff = (np.abs(np.diff(grid, 2, axis=0)).mean() for grid in grids)
    assert stiff < soft / 3


def test_a_slanted_tube_loses_its_wobble_and_keeps_its_slant():
    count, size, slant = 16, 192, 0.01
    sample = sample_sections(count, size, degrees=8, distortion=0.012, slant=slant, seed=1)

    def slope_and_wobble(fit):
        centres = np.array([np.argwhere(s == TUBE).mean(0) for s in fit.apply(sample.labels, labels=True)])
        line = np.polyfit(np.arange(count), centres, 1)
        return np.hypot(*line[0]), (centres - np.vander(np.arange(count), 2) @ line).std()

    slope, wobble = slope_and_wobble(fit_sections(sample.sections, model="elastic"))
    assert abs(slope / (slant * size) - 1) < 0.15
    assert wobble < slope_and_wobble(fit_sections(sample.sections, model="affine"))[1] / 3


@given(seed=st.integers(0, 1000), roughness=st.floats(0.1, 20))
def test_any_field_is_made_one_to_one(seed, roughness):
    knots = np.random.default_rng(seed).normal(0, roughness, (9, 11, 2)).astype(np.float32)
    field, grid = Field(unfolded(knots, 8), np.zeros(2), np.full(2, 8.0)), lattice((50, 60), 2) - 12
    moved = np.moveaxis(Warp(np.eye(3), field).grid_to_section(grid[:, 0, 0], grid[0, :, 1]), 0, -1)
    assert areas(moved).min() > 0
    assert np.abs(field.undone(moved.reshape(-1, 2)) - grid.reshape(-1, 2)).max() < 1e-2


def test_a_wide_fold_is_smoothed_where_it_is_and_nowhere_else():
    knots = np.full((160, 160, 2), 5, np.float32)
    knots[:, 140:, 1] -= np.minimum(3 * np.arange(20), 24)
    smoothed = unfolded(knots, 1)
    assert areas(lattice((160, 160)) + smoothed).min() > 0 and np.allclose(smoothed[:, :60], 5, atol=1e-3)


def lesion(radii, seed, level=40):
    """An aligned stack through a round lesion of these radii, and its mask."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(len(radii) + 1, 192, 192)), (0, 2, 2))
    noise /= noise.std()
    mask = np.hypot(*(np.indices((192, 192)) - [[[90]], [[104]]])) < np.reshape(radii, (-1, 1, 1))
    return np.where(mask, level + 5 * noise[1:], 150 + 15 * (noise[0] + noise[1:])), mask


@pytest.mark.parametrize(
    ("radii", "level"),
    [([14, 18, 22, 26], 40), ([20, 26], 250), ([40, 42, 44], 90), ([16, 23, 16], 40)],
    ids=["cone", "bright pair", "slow growth", "ball"],
)
def test_a_growing_lesion_keeps_its_areas(radii, level):
    sections, mask = lesion(radii, len(radii), level)
    areas = fit_sections(sections, model="elastic").apply(mask, labels=True).sum((1, 2))
    assert np.abs(areas / mask.sum((1, 2)) - 1).max() < 0.1 and abs(areas.sum() / mask.sum() - 1) < 0.03


@pytest.mark.parametrize("polarity", [1, -1])
def test_shared_fine_detail_is_followed_at_full_size_in_small_reads(polarity, monkeypatch):
    side, rng = 1024, np.random.default_rng(0)
    scene = sum(gaussian_filter(rng.normal(size=(side, side)), grain) * grain for grain in (1, 4, 12))
    scene = np.pad(scene[60:-60, 60:-60] + 3, 60).astype(np.float32)  # on glass, which tells the polarity
    waves = cv2.resize(rng.normal(0, 1, (16, 16, 2)), (side, side), interpolation=cv2.INTER_CUBIC)
    places = (lattice((side, side)) + waves + [7, -4]).astype(np.float32)
    again = polarity * cv2.remap(scene, places[..., 1], places[..., 0], cv2.INTER_CUBIC)
    monkeypatch.setattr(tiles, "TILE", 256)
    sizes, read = [], Section.read
    monkeypatch.setattr(Section, "read", lambda self, *window: sizes.append(self.shape) or read(self, *window))

    fit = fit_sections([scene, again], model="elastic", reference=0, fit_size=256)
    points = rng.integers(150, side - 150, (500, 2))
    errors = np.linalg.norm(fit.map_points(1, points) - places[tuple(points.T)], axis=1)
    assert np.quantile(errors, 0.9) < 0.3
    assert max(max(size) for size in sizes if size != (side, side)) < 700
