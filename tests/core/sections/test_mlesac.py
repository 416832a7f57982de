import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_pamreg.core.sections.match.features import below_adaptive_threshold
from napari_pamreg.core.sections.match.mlesac import mlesac
from napari_pamreg.core.sections.transforms import GENERATORS, MIRROR, exponential, move


@pytest.mark.parametrize("model", GENERATORS)
@given(seed=st.integers(0, 10**6), mirrored=st.booleans())
def test_each_model_is_recovered_among_as_many_outliers(model, seed, mirrored):
    rng, mirrored = np.random.default_rng(seed), mirrored and model != "translation"
    spread = np.array([[0.1, 0.1, 50], [0.1, 0.1, 50], [1e-4, 1e-4, 0]])
    truth = exponential(np.tensordot(rng.uniform(-1, 1, len(GENERATORS[model])), GENERATORS[model], 1) * spread)
    truth = truth @ MIRROR if mirrored else truth
    source = rng.uniform(0, 400, (200, 2))
    target = move(truth, source) + rng.normal(0, 0.3, (200, 2))
    target[100:] = rng.permutation(target[100:]) + 30
    found = mlesac(source, target, model, 3, mirrored=mirrored, rng=seed)
    assert np.abs(move(found.matrix, source) - move(truth, source)).max() < 1
    assert found.inliers[:100].all() and found.inliers[100:].sum() <= 3


@pytest.mark.parametrize("model", ["similarity", "affine", "homography"])
def test_matches_that_collapse_to_a_point_give_nothing(model):
    source = np.random.default_rng(0).uniform(0, 400, (50, 2))
    assert mlesac(source, np.full((50, 2), 7.0), model, 3) is None
    assert mlesac(source[:1], source[:1], model, 3) is None


@pytest.mark.parametrize("model", GENERATORS)
@given(seed=st.integers(0, 10**6))
def test_repeated_and_crowded_keypoints_do_not_hide_the_consensus(model, seed):
    rng = np.random.default_rng(seed)
    source = rng.uniform(0, 400, (20, 2))
    crowd = 200 + rng.integers(2, size=(20, 2)) * 0.01
    found = mlesac(np.r_[source, crowd], np.r_[source + 5, rng.uniform(0, 400, (20, 2))], model, 3, rng=seed)
    assert found.inliers[:20].all()


def test_ranked_matches_reveal_a_rare_consensus():
    source, target = np.random.default_rng(0).uniform(0, 400, (2, 1000, 2))
    target[:40:2] = source[:40:2] + 9
    assert mlesac(source, target, "homography", 2, ranked=True).inliers[:40:2].all()


def test_the_adaptive_threshold_is_five_medians():
    assert below_adaptive_threshold(np.array([1, 2, 2, 10, 10.1])).tolist() == [True] * 4 + [False]
