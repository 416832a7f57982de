"""Resampled pixels return to their dtype with their total, and within their range."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pamreg.core.values import stored


def turned(image, degrees):
    matrix = cv2.getRotationMatrix2D((60.3, 60), degrees, 1)
    return cv2.warpAffine(np.pad(image, 30).astype(np.float32), matrix, (120, 120), flags=cv2.INTER_CUBIC)


@given(
    seed=st.integers(0, 999),
    photons=st.sampled_from([0.02, 0.3, 5]),
    degrees=st.floats(-45, 45),
    dtype=st.sampled_from(["u1", ">u2", "i8", "f4"]),
)
def test_turned_counts_keep_their_total_and_their_range(seed, photons, degrees, dtype):
    counts = np.random.default_rng(seed).poisson(photons, (60, 60))
    result = stored(turned(counts, degrees), dtype, 0, counts.max())
    assert result.dtype == dtype
    assert 0 <= result.min() <= result.max() <= counts.max()
    assert result.sum(dtype=float) == pytest.approx(counts.sum(), rel=0.005, abs=1)


@pytest.mark.parametrize("dtype", [bool, "u1", "f4"])
@pytest.mark.parametrize("share", [0.03, 0.97])
def test_both_ends_of_the_range_keep_the_total(dtype, share):
    image = np.random.default_rng(0).random((60, 60)) < share
    assert stored(turned(image, 11), dtype, 0, 1).sum() == pytest.approx(image.sum(), abs=3)


def test_a_faint_level_is_kept_everywhere_and_no_pixel_changes_by_a_whole_count():
    ramp = np.tile(np.linspace(100, 101, 64, dtype=np.float32), (2, 500, 1)) + np.float32([0, 0.13])[:, None, None]
    ramp += np.random.default_rng(0).normal(0, 0.02, ramp.shape)
    result = stored(ramp, "u2", 0, 4095)
    assert np.abs(result - ramp).max() < 1
    assert np.abs((result - ramp).mean(1)).max() < 0.1


def test_rows_that_need_nothing_and_gaps_are_left_alone():
    image = np.float32([[3, 4, 5, 6], [-0.5, 2.25, 2.25, 0], [3, 4, 5, 6]])
    result = stored(image, "u1", 0, 6, across=False)
    np.testing.assert_array_equal(result[::2], image[::2])
    assert result[1].sum() == 4
    image[1, 2] = np.nan
    np.testing.assert_array_equal(np.isnan(stored(image, "f4", 0, 6)), np.isnan(image))
