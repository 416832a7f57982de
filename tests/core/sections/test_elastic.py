import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_pamreg import fit_sections
from napari_pamreg.core.sections.phantoms import TUBE, sample_sections
from napari_pamreg.core.sections.stack.elastic import unfolded
from napari_pamreg.core.sections.transforms import lattice
from napari_pamreg.core.sections.warps import Field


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
    moved = grid + np.moveaxis(field.on_grid(grid[:, 0, 0], grid[0, :, 1]), 0, -1)
    assert areas(moved).min() > 0
    assert np.abs(field.undone(moved.reshape(-1, 2)) - grid.reshape(-1, 2)).max() < 1e-2
