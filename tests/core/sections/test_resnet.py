"""The ResNet50, its weights, the paper's preset and its fine-tuning."""

import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from safetensors.torch import load_file
from torch.nn import functional

from napari_pamreg import PamregError, fit_sections, train_sections
from napari_pamreg.core.sections.links import SOURCES
from napari_pamreg.core.sections.match import resnet
from napari_pamreg.core.sections.paper import prepared
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.core.sections.settings import SectionSettings


@pytest.fixture
def imagenet():
    return resnet.weights_file(None)


@pytest.fixture
def offline(imagenet, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def test_without_a_network_the_message_says_how_to_supply_the_weights(offline, sample):
    with pytest.raises(PamregError, match=r"model\.safetensors .* timm/resnet50\.tv_in1k .* weights option"):
        fit_sections(sample.sections)


def test_without_a_network_a_named_file_or_sift_works(offline, imagenet, sample, misplacement):
    for options in ({"weights": imagenet}, {"features": "sift"}):
        assert misplacement(fit_sections(sample.sections[:2], **options), sample).max() < 0.3


def test_the_download_reports_progress_and_can_be_cancelled(offline, monkeypatch):
    def download(*arguments, tqdm_class, **options):
        with tqdm_class(total=8 << 20) as bar:
            for _ in range(4):
                bar.update(2 << 20)

    def progress(done, total, stage):
        if done > 2:
            raise InterruptedError(done, total)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InterruptedError) as caught:
        resnet.weights_file(None, progress)
    assert caught.value.args == (4, 8)


def test_other_files_are_refused_as_weights(sample, tmp_path):
    (tmp_path / "pickle").write_bytes(b"\x80\x04 not safetensors")
    save_file({"conv1.weight": np.zeros((2, 2, 1, 1), np.float32)}, tmp_path / "other")
    for name, message in [("pickle", "not a safetensors"), ("other", "of ResNet50"), ("absent", "do not exist")]:
        with pytest.raises(PamregError, match=message):
            fit_sections(sample.sections[:2], weights=tmp_path / name)


def test_folding_keeps_what_batch_norm_computes(imagenet):
    stored, x = load_file(imagenet), torch.rand(1, 256, 5, 5)
    statistics = (stored[f"layer2.0.downsample.1.{n}"] for n in ("running_mean", "running_var", "weight", "bias"))
    expected = functional.batch_norm(
        functional.conv2d(x, stored["layer2.0.downsample.0.weight"], stride=2), *statistics
    )
    assert torch.allclose(resnet.read_resnet(imagenet).layer2[0].downsample(x), expected, atol=1e-4)


@pytest.mark.parametrize("matcher", ["brute-force", "flann"])
def test_the_paper_preset_chains_homographies_across_a_blank(matcher, misplacement):
    sample = sample_sections(4, 256, thickness=0, strain=0.04)
    sample.sections[1] = 0
    fit = fit_sections(sample.sections, preset="paper", matcher=matcher, reference=0)
    assert fit.settings.model == "homography" and fit.failed == [1]
    assert [(link.fixed, link.moving) for link in fit.measurements.links] == [(0, 2), (2, 3)]
    assert {SOURCES[source] for source in fit.matches(2, 3).source} == {"SIFT", "ResNet50"}
    assert misplacement(fit, sample, skip=[1]).max() < 0.5


def test_the_paper_preset_reports_unrelated_images():
    images = [sample_sections(1, 192, seed=seed).sections[0] for seed in (1, 2)]
    assert fit_sections(images, preset="paper", reference=0).failed == [1]


def test_alpha_and_beta_saturate_and_denoising_denoises():
    ramp = np.array([[0, 50, 200]], np.uint8)
    assert prepared(ramp, SectionSettings(alpha=2, beta=60, denoise=0)).tolist() == [[60, 160, 255]]
    noisy = np.random.default_rng(0).normal(100, 5, (40, 40)).astype(np.uint8)
    assert prepared(noisy, SectionSettings(denoise=10)).std() < 1.5


def test_fine_tuning_lowers_the_loss_and_its_weights_are_used(sample, tmp_path, misplacement):
    path = tmp_path / "tuned.safetensors"
    losses = train_sections(sample.sections, path, samples=1, epochs=5)
    assert len(losses) == 5 and losses[-1] < 0.95 * losses[0]
    assert resnet.read_resnet(path).head.weight.abs().max() > 0
    for preset in ("default", "paper"):
        assert misplacement(fit_sections(sample.sections[:2], weights=path, preset=preset), sample).max() < 1.5


def test_there_is_no_training_on_blank_sections(tmp_path):
    with pytest.raises(PamregError, match="blank"):
        train_sections(np.ones((2, 32, 32)), tmp_path / "tuned")
    assert not list(tmp_path.iterdir())


def test_the_settings_load_neither_torch_nor_numpy():
    code = "import sys, napari_pamreg.core.sections.settings; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
