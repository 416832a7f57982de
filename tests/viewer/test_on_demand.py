"""A result that is drawn on demand is the result, and any section's background is black."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from napari.layers import Image
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.core.lazy import LazyArray, slices
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.jobs.shading import Shading
from napari_pamreg.viewer import sections
from napari_pamreg.viewer.source import Source

SAMPLE = sample_sections(3, 192, contrast="mri", thickness=0.1, degrees=12).sections.clip(0, 1)


class Counted(LazyArray):
    def __init__(self, data):
        super().__init__(data.shape, data.dtype)
        self.data, self.count = data, 0

    def read(self, box):
        self.count += self.data[slices(box)].size
        return self.data[slices(box)]


def enlarged(factor):
    return (SAMPLE * 255).astype(np.uint8).repeat(factor, 1).repeat(factor, 2)


def aligned(fit, data, axes):
    source = Source.of([Image(data, contrast_limits=(0, 255))], axes)
    return sections.apply(source, fit, source, None).levels


@pytest.fixture(scope="module")
def fit():
    return pr.fit_sections(SAMPLE, features="sift", model="elastic")


@pytest.fixture(scope="module")
def channels(fit):
    large, small = (np.stack([enlarged(factor), enlarged(factor) // 2], 1) for factor in (6, 1))
    return aligned(fit, [large, small], "ZCYX"), fit.apply(large, axes="ZCYX")


SPANS = st.builds(
    lambda start, size, step: slice(start, start + size, step), *map(st.integers, (0, 9, 1), (1100, 600, 3))
)


@given(st.integers(0, 2), st.sampled_from([0, 1, slice(None)]), SPANS, SPANS)
@settings(max_examples=20, deadline=None, derandomize=True)
def test_any_window_has_the_pixels_of_apply(channels, index, channel, rows, columns):
    levels, whole = channels
    np.testing.assert_array_equal(levels[0][index, channel, rows, columns], whole[index, channel, rows, columns])


def test_smaller_levels_and_single_lines_show_the_same(channels):
    levels, whole = channels
    for level in levels[1:]:
        truth = ndimage.zoom(
            whole[0, 0], np.divide(level.shape[2:], whole.shape[2:]), order=1, grid_mode=True, mode="nearest"
        )
        assert np.abs(level[0, 0].astype(int) - truth).mean() < 2
    assert np.abs(levels[0][:, 1, 700].astype(int) - whole[:, 1, 700]).mean() < 0.5


@pytest.mark.parametrize("has_levels", [True, False])
def test_only_what_is_looked_at_is_read(fit, has_levels, monkeypatch):
    monkeypatch.setattr(sections, "LARGEST_AT_ONCE", 0)
    large = Counted(enlarged(16))
    source = Source.of([Image([large, enlarged(2)] if has_levels else large, contrast_limits=(0, 255))], "ZYX")
    first = sections.apply(source, fit, source, None)
    large.count = 0
    repaired = sections.apply(Source.of(source.layers, "ZYX"), fit.repair(exclude=[0]), source, None)
    before = large.count
    assert repaired.levels[-1][1].any() and first.levels[-1][1].any() and large.count == before < large.size / 3
    assert repaired.levels[0][1, 1500:1600, 1500:1600].any() and large.count - before < large.size / 10


@pytest.mark.parametrize(
    ("background", "tissue", "padding"),
    [(240, 90, 0), (240, 90, 20), (110, 30, 0), (40, 200, 0), (0, 200, 0), (0, 200, 20), (200, 200, 0)],
)
def test_the_background_is_black_and_tissue_bright(background, tissue, padding):
    plane = np.full((200, 200), background, np.float32)
    plane[70:130, 70:130] = tissue
    plane += np.random.default_rng(0).normal(0, 2, plane.shape) * (plane > 0)
    plane = np.pad(plane, padding)
    brightness, is_tissue = Shading.of(plane)(plane), np.pad(np.ones((60, 60), bool), 70 + padding)
    assert brightness[~is_tissue].mean() < 0.05
    assert brightness[is_tissue].mean() > 0.8 or tissue == background
