"""A card with little memory gives the same result or, with too little, a clear error."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import napari_pamreg as pr
from napari_pamreg.core.sections.match.features import resnet_features
from napari_pamreg.core.sections.match.resnet import ResNet, load_resnet

CARD = "cuda:7"


@pytest.fixture(scope="module")
def frames():
    return pr.sample_recording(12, 96)


@pytest.fixture(scope="module")
def sections():
    return pr.sample_sections(2, 160, degrees=120, face_down=(1,)).sections


@pytest.mark.parametrize("options", [{}, {"method": "move", "motion": "elastic"}], ids=["sasnet", "motion"])
def test_lines_come_out_the_same_in_smaller_batches(options, frames, play):
    card = play(CARD)
    expected = pr.correct_lines(frames, device=CARD, **options)
    card.room = card.largest - 1
    found = pr.correct_lines(frames, device=CARD, **options)
    assert card.refusals
    assert np.abs(found.astype(int) - expected).max() <= 2  # of 4000


def test_a_sections_features_are_the_same_in_smaller_batches(sections, play):
    card, image = play(CARD), np.ascontiguousarray(sections[0, ..., 1])
    network = load_resnet(None, torch.device(CARD))
    poses = [np.diag([y, x, 1.0]) for y in (1, -1) for x in (1, -1)]
    card.largest = 0
    expected = resnet_features(network, image, image < 230, 0.5, poses)
    card.room = card.largest - 1
    for found, wanted in zip(resnet_features(network, image, image < 230, 0.5, poses), expected, strict=True):
        torch.testing.assert_close(found.descriptors.cpu(), wanted.descriptors.cpu(), atol=2e-3, rtol=0)
    assert card.refusals and len(expected[0].points)


def test_a_gradient_that_ran_out_of_memory_halfway_is_not_counted(sections, monkeypatch, tmp_path):
    options, stem = {"samples": 2, "batch_size": 2, "epochs": 1}, ResNet.stem
    pr.train_sections(sections, tmp_path / "roomy", **options)

    def refuse(gradient):
        if len(gradient) > 1:
            raise RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED")

    def failing_last_in_backward(network, images):
        (maps := stem(network, images)).register_hook(refuse)
        return maps

    monkeypatch.setattr(ResNet, "stem", failing_last_in_backward)
    pr.train_sections(sections, tmp_path / "small", **options)
    found, expected = (load_file(tmp_path / name)["head.bias"] for name in ("small", "roomy"))
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", [CARD, "mps"])
def test_every_call_says_so_when_nothing_fits(name, frames, sections, play, tmp_path):
    card = play(name)
    line_fit, live = pr.fit_lines(frames[:2], device=name), pr.LiveLines(device=name)
    section_fit = pr.fit_sections(sections[[0, 0]], features="sift", model="elastic", device=name)
    card.room = 1000
    for call in (
        lambda: pr.fit_lines(frames, device=name),
        lambda: line_fit.apply(frames[:2]),
        lambda: live(frames[0]),
        lambda: pr.correct_lines(pr.sample_volume(32), device=name),
        lambda: pr.train_lines(frames, tmp_path / "weights", steps=1, device=name),
        lambda: pr.fit_sections(sections, features="sift", device=name),
        lambda: section_fit.repair(sections[[0, 0]], section=1 - section_fit.reference, pose=np.eye(3)),
        lambda: pr.train_sections(sections, tmp_path / "weights", samples=1, epochs=1, device=name),
    ):
        with pytest.raises(pr.PamregError, match="too little free memory"):
            call()


@contextmanager
def at_most(megabytes):
    """Let torch take only so much more of the real card."""
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.cuda
def test_a_real_card_that_runs_out():
    frames = pr.sample_recording(64, 512)
    torch.cuda.reset_peak_memory_stats()
    expected = pr.correct_lines(frames, device="cuda")
    with at_most(torch.cuda.max_memory_allocated() / 2**20 / 3):
        assert np.abs(pr.correct_lines(frames, device="cuda").astype(int) - expected).mean() < 0.5
    with at_most(1), pytest.raises(pr.PamregError, match="too little free memory"):
        pr.correct_lines(pr.sample_recording(1, 4096), device="cuda")


@pytest.mark.cuda
def test_a_real_cards_memory_stays_flat_at_ten_times_the_length():
    frames, peaks = pr.sample_recording(8, 512), []
    for repeats in (32, 320):
        torch.cuda.reset_peak_memory_stats()
        pr.correct_lines(np.tile(frames, (repeats, 1, 1)), device="cuda")
        peaks.append(torch.cuda.max_memory_allocated())
    assert peaks[1] < 1.3 * peaks[0]
