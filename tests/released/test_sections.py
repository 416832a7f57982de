import numpy as np
import pytest

import napari_pamreg as pr

TOLERANCE = 1  # RMS, in 8-bit grey levels
PIXELS = 0.01  # the most that a point may differ by


@pytest.fixture(scope="module")
def images(samples):
    return np.load(samples / "sections.npz")["input"]


@pytest.fixture(params=["rigid", "elastic"])
def opened(request, samples):
    """A sample's fit, and what the release had for it."""
    path = samples / f"sections-{request.param}.pamreg"
    return pr.load_fit(path), dict(np.load(path.with_suffix(".npz")))


def mapped(fit, points):
    return np.array([fit.map_points(index, points) for index in range(len(fit.matrices))])


def test_a_fit_opens_whole(opened):
    fit, released = opened
    for attribute in ("status", "failed", "flipped"):
        np.testing.assert_array_equal(getattr(fit, attribute), released[attribute], attribute)
    for attribute in ("matrices", "quality"):
        np.testing.assert_allclose(getattr(fit, attribute), released[attribute], atol=1e-6, err_msg=attribute)
    for attribute in ("fixed", "moving", "inliers"):
        np.testing.assert_allclose(getattr(fit.matches(1, 2), attribute), released[f"matches_{attribute}"], atol=PIXELS)
    assert len(fit.reasons) == len(fit.status)
    assert fit.summary()


def test_a_fit_maps_points_both_ways(opened):
    fit, released = opened
    np.testing.assert_allclose(mapped(fit, released["points"]), released["mapped"], atol=PIXELS)
    for index, points in enumerate(released["mapped"]):
        np.testing.assert_allclose(fit.unmap_points(index, points), released["points"], atol=5 * PIXELS)


def test_a_fit_gives_the_released_result_and_again_once_saved(opened, images, tmp_path):
    fit, released = opened
    aligned = fit.apply(images)
    np.testing.assert_array_equal(fit.origin(), released["origin"])
    assert np.sqrt(np.mean((aligned[:, ::2, ::2].astype(float) - released["output"]) ** 2)) < TOLERANCE
    fit.save(tmp_path / "again.pamreg")
    np.testing.assert_array_equal(pr.load_fit(tmp_path / "again.pamreg").apply(images), aligned)


def test_a_fit_is_solved_again_from_what_it_measured(opened):
    fit, released = opened
    repaired = fit.repair(reference=1)
    corners = np.array([[0, 0, 1], [0, 127, 1], [127, 0, 1], [127, 127, 1]]).T
    np.testing.assert_allclose(repaired.matrices @ corners, released["matrices_on_section_1"] @ corners, atol=1)


def test_a_fit_is_repaired_with_the_images(opened, images, tmp_path):
    fit, released = opened
    wrong = fit.repair(section=1, flip=True)
    assert 1 in wrong.flipped
    wrong.save(tmp_path / "wrong.pamreg")
    mended = pr.load_fit(tmp_path / "wrong.pamreg").repair(images, section=1, flip=True)
    np.testing.assert_allclose(mapped(mended, released["points"])[1:4], released["mapped"][1:4], atol=2)


def test_a_users_repairs_outlast_the_next_one(samples):
    repaired = pr.load_fit(samples / "sections-rigid.pamreg").repair(exclude=[3, 4])
    released = np.load(samples / "sections-rigid.npz")
    assert (repaired.status[0], repaired.status[4]) == tuple(released["status"][[0, 4]])
    np.testing.assert_allclose(repaired.map_points(0, released["points"]), released["mapped"][0], atol=2)


def test_fine_tuned_weights_align_sections(filled, images):
    """The file has the release's names, shapes and record. Its 9 million values are random, which matches too."""
    rng = np.random.default_rng(0)
    weights = filled("resnet.safetensors", lambda key, shape: rng.normal(size=shape) / np.prod(shape[1:]) ** 0.5)
    fit = pr.fit_sections([images[2], np.roll(images[2], 16, axis=1)], features="resnet", weights=weights, reference=0)
    np.testing.assert_allclose(fit.map_points(1, [[64, 80]]), [[64, 64]], atol=0.5)


def test_a_users_repairs_carry_into_a_new_fit(samples, images):
    earlier, released = pr.load_fit(samples / "sections-rigid.pamreg"), np.load(samples / "sections-rigid.npz")
    again = pr.fit_sections(images, model="affine", reference=earlier.reference, repairs=earlier)
    assert (again.status[0], again.status[4]) == tuple(released["status"][[0, 4]])
    np.testing.assert_allclose(again.map_points(0, released["points"]), released["mapped"][0], atol=2)
