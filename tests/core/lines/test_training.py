"""Training on raw frames: the paper's model, and calibration of the default one."""

import numpy as np
import pytest
import torch

import napari_pamreg as pr
from napari_pamreg.core.lines.network.sasnet import PaperSasNet
from napari_pamreg.core.lines.network.weights import SHIPPED
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.pretraining import pretrain
from napari_pamreg.core.lines.scanner import Scanner
from napari_pamreg.core.lines.training.paper import losses
from napari_pamreg.core.lines.training.simulation import errors, example

SMALL = {"method": "paper", "width": 8, "learning_rate": 2e-3, "device": "cpu"}


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    scanner = Scanner(lag=3, gain=0.7, anchor="forward")  # the paper takes the forward lines for the truth
    return np.stack([scanner.scan(vessels((96, 96), rng)[24:-24, 16:-16], rng) for _ in range(40)])


def test_the_papers_model_has_about_three_and_a_half_million_parameters():
    assert sum(p.numel() for p in PaperSasNet().parameters()) == pytest.approx(3.5e6, rel=0.03)


def test_a_small_one_learns_and_fails_to_without_the_alignment_loss(frames, tmp_path):
    full = pr.train_lines(frames, tmp_path / "full", steps=200, **SMALL)
    ablated = pr.train_lines(frames, tmp_path / "ablated", steps=200, ablation="align", **SMALL)
    assert full.after["NCC"] > full.before["NCC"] + 0.2
    assert ablated.after["NCC"] < full.before["NCC"] + 0.1
    assert "held-out" in full.summary()

    fit = pr.fit_lines(frames[-1], method="paper", weights=full.weights)
    (row,) = pr.score_lines(frames[-1], fit)
    assert row["ncc_after"] > row["ncc_before"] + 0.15
    fit.save(tmp_path / "fit")
    full.weights.unlink()  # the fit carries the weights, and not the folder they came from
    assert tmp_path.name.encode() not in (tmp_path / "fit").read_bytes()
    np.testing.assert_array_equal(pr.load_fit(tmp_path / "fit").apply(frames[-1]), fit.apply(frames[-1]))


def test_each_ablation_changes_the_loss(frames, tmp_path):
    names = ["none", "scene", "cycle", "align", "appearance"]
    first = {name: pr.train_lines(frames, tmp_path / name, steps=1, ablation=name, **SMALL).losses[0] for name in names}
    assert len(set(first.values())) == 5
    assert first["scene"] + first["cycle"] + first["align"] == pytest.approx(2 * first["none"], rel=1e-4)
    assert pr.correct_lines(frames[0], method="paper", weights=tmp_path / "appearance").shape == frames[0].shape


def test_blank_frames_give_finite_losses():
    blank = torch.zeros(1, 1, 16, 16)
    assert all(loss.isfinite() for loss in losses(PaperSasNet(4), blank, blank).values())


def test_a_cancelled_run_resumes_exactly(frames, tmp_path):
    def cancel(done, total, stage):
        if done == 3:
            raise KeyboardInterrupt

    straight = pr.train_lines(frames, tmp_path / "straight", steps=6, **SMALL)
    with pytest.raises(KeyboardInterrupt):
        pr.train_lines(frames, tmp_path / "paused", steps=6, progress=cancel, **SMALL)
    assert not (tmp_path / "paused").exists()
    with pytest.raises(pr.PamregError, match="same settings"):
        pr.train_lines(frames, tmp_path / "paused", resume=True, **SMALL | {"width": 4})
    steps = []
    resumed = pr.train_lines(
        frames, tmp_path / "paused", steps=6, resume=True, on_loss=lambda k, _: steps.append(k), **SMALL
    )
    assert steps == [3, 4, 5]
    assert (resumed.losses, resumed.after) == (straight.losses, straight.after)


def test_weights_of_the_other_method_and_too_few_frames_are_refused(frames, tmp_path):
    weights = pr.train_lines(frames, tmp_path / "paper", steps=1, **SMALL).weights
    with pytest.raises(pr.PamregError, match="paper weights file"):
        pr.fit_lines(frames, weights=weights)
    with pytest.raises(pr.PamregError, match="two frames"):
        pr.train_lines(frames[0], tmp_path / "few", **SMALL)


def test_calibration_gains_on_a_scanner_unlike_those_of_the_shipped_weights(scene, rng, psnr, tmp_path):
    scanner = Scanner(lag=5, gain=0.9, blur=2)
    raw = np.stack([scanner.scan(vessels((128, 128), rng), rng) for _ in range(6)])
    result = pr.train_lines(raw, tmp_path / "weights", steps=100)
    assert result.after["PSNR when rescanned"] > result.before["PSNR when rescanned"]
    unseen = scanner.scan(scene, rng)
    calibrated, shipped, default = (
        psnr(pr.correct_lines(unseen, weights=each), scene) for each in (result.weights, SHIPPED, None)
    )
    assert calibrated > max(shipped + 0.2, default)


@pytest.mark.parametrize("light", [False, True])
def test_the_recipe_of_the_shipped_weights_is_seeded_and_learns(light):
    rng = np.random.default_rng(9)
    batch = torch.stack([example(vessels((128, 128), rng), Scanner(0.5, noise=0.04), rng) for _ in range(4)])
    networks = [pretrain(steps, scenes=4, light=light) for steps in (3, 3, 100)]
    with torch.no_grad():
        first, again, trained = (errors(network(batch[:, 0], batch[:, 1]), batch)[0].mean() for network in networks)
    assert first == again
    assert trained < errors(batch[:, 1], batch)[0].mean() - 0.1
