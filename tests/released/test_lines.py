import numpy as np
import pytest
from safetensors.numpy import load_file

import napari_pamreg as pr

METHODS = ["sasnet", "paper"]
FITS = ["plain", "mirrored", "rigid", "elastic", *METHODS]
TOLERANCE = 0.004  # RMS, of white. Networks in bfloat16 differ from float32 by up to 0.0003.


def difference(image, other):
    return np.sqrt(np.mean((image.astype(float) - other) ** 2)) / other.max()


@pytest.fixture
def opened(samples, filled):
    """Returns a sample's fit, and the input, output and attributes that the release had for it."""

    def open_sample(name):
        path = samples / f"lines-{name}.pamreg"
        if name in METHODS:
            weights = load_file(samples / f"{name}.safetensors")
            path = filled(path.name, lambda key, shape: weights[key.removeprefix("network.")])
        return pr.load_fit(path), dict(np.load(samples / f"lines-{name}.npz"))

    return open_sample


@pytest.mark.parametrize("name", FITS)
def test_a_fit_opens_whole(opened, name):
    fit, released = opened(name)
    for attribute in ("lines", "mirrored", "failed", "aligned"):
        np.testing.assert_array_equal(getattr(fit, attribute), released[attribute], attribute)
    for attribute in ("confidence", "lag", "gain", "motion_trace"):
        np.testing.assert_allclose(getattr(fit, attribute), released[attribute], 1e-3, 1e-3, err_msg=attribute)
    assert np.mean(fit.valid != released["valid"]) < 0.001
    assert list(fit.reasons) == list(fit.failed)
    assert fit.summary()


@pytest.mark.parametrize("name", FITS)
def test_a_fit_gives_the_released_result_and_again_once_saved(opened, name, tmp_path):
    fit, released = opened(name)
    corrected = fit.apply(released["input"])
    assert corrected.dtype == released["output"].dtype
    assert difference(corrected, released["output"]) < TOLERANCE < difference(released["input"], released["output"]) / 5
    fit.save(tmp_path / "again.pamreg")
    np.testing.assert_array_equal(pr.load_fit(tmp_path / "again.pamreg").apply(released["input"]), corrected)


@pytest.mark.parametrize("name", ["plain", "mirrored", "sasnet"])
@pytest.mark.parametrize("options", [{}, {"same_scan": False}, {"labels": True}], ids=str)
def test_a_fit_without_motion_leaves_the_forward_lines_untouched(opened, name, options):
    fit, released = opened(name)
    image = np.roll(released["input"], 2, axis=-1) if "same_scan" in options else released["input"]
    corrected = fit.apply(image, **options)
    np.testing.assert_array_equal(corrected[..., ::2], image[..., ::2])
    assert not np.array_equal(corrected, image)


@pytest.mark.parametrize("method", METHODS)
def test_weights_work_in_a_new_fit(samples, method, tmp_path):
    weights, image = samples / f"{method}.safetensors", np.load(samples / f"lines-{method}.npz")["input"]
    fit = pr.fit_lines(image, method=method, weights=weights)
    (scores,) = pr.score_lines(image, fit)
    assert scores["ncc_after"] > scores["ncc_before"] + 0.05
    own = pr.correct_lines(image, method=method, weights=weights, denoise=method == "sasnet")
    assert difference(own, pr.correct_lines(image, denoise=True)) > TOLERANCE / 2  # so not the shipped weights
    fit.save(tmp_path / "new.pamreg")
    saved = load_file(tmp_path / "new.pamreg")
    for name, array in load_file(weights).items():
        np.testing.assert_array_equal(saved[f"network.{name}"], array)


def test_training_resumes_from_a_checkpoint(samples, filled, tmp_path):
    weights = load_file(samples / "paper.safetensors")
    checkpoint = filled(
        "paper.safetensors.checkpoint",
        lambda key, shape: weights.get(key.removeprefix("network."), np.full(shape, 1e-4)),  # or Adam's moments
    )
    losses = load_file(checkpoint)["losses"].tolist()
    image = np.load(samples / "lines-plain.npz")["input"]
    options = {"method": "paper", "width": 4, "steps": len(losses) + 1, "resume": True}
    result = pr.train_lines(image, tmp_path / "paper.safetensors", **options)
    assert result.losses[:-1] == losses
    for name, array in load_file(result.weights).items():
        np.testing.assert_allclose(array, weights[name], atol=0.01)  # one step on
