"""Every job with every option, on each kind of GPU against the CPU. Run `pytest -m cuda` or `-m mps` on a real one."""

from functools import cache

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner

SHAPE = 97, 83  # which no block divides
SCANNER = Scanner(lag=5, bow=2, jitter=0.2, gain=0.8, tilt=0.15, gamma=1.1, blur=0.6, noise=0.02)


@cache
def recording():
    """Four frames that drift, with values from 0 to 1."""
    rng = np.random.default_rng(0)
    scene = vessels(SHAPE, rng)
    return np.float32([SCANNER.scan(np.roll(scene, (t, -t), (0, 1)), rng) for t in range(4)]).clip(0, 1)


def mirrored(frames):
    frames = frames.copy()
    frames[..., 1::2] = frames[..., ::-1, 1::2]
    return frames


def with_holes(frames):
    frames = frames.copy()
    frames[1, 20:24, 30:36], frames[2] = np.nan, 0
    return frames


def turned_back(frames):
    return np.stack([frame[:, ::-1] if index % 2 else frame for index, frame in enumerate(frames)])


def photons(frames):
    return np.random.default_rng(1).poisson(6 * frames).astype("u1")


LINES = {
    "16 bits": (lambda frames: np.uint16(60_000 * frames), {}),
    "denoise": (np.float64, {"denoise": True, "anchor": "forward"}),
    "mirrored": (mirrored, {"method": "geometry"}),
    "rows": (lambda frames: np.int32(1e6 * frames.mT), {"method": "move", "sweep": 0.8}),
    "holes": (with_holes, {"lag": 5}),
    "photons": (photons, {"counts": "yes", "motion": "rigid"}),
    "channels": (lambda frames: np.stack([frames, frames**2], 1), {"axes": "TCYX", "motion": "rigid"}),
    "elastic": (np.float32, {"motion": "elastic", "method": "move"}),
    "two-way": (turned_back, {"slow_axis": "two-way", "method": "move"}),
}
SECTIONS = {
    "rigid": ({"degrees": 180, "face_down": (2,)}, {}),
    "elastic": ({"distortion": 0.012, "contrast": "fluorescence"}, {"model": "elastic"}),
    "resnet": ({"strain": 0.03}, {"model": "affine", "features": "resnet"}),
    "paper": ({"degrees": 5}, {"preset": "paper"}),
    "tiles": ({"size": 600, "degrees": 5}, {"fit_size": 256, "features": "sift"}),
}


def assert_alike(found, expected, share=2e-3):
    """The mean difference is a small share of the range. The GPU's networks compute in half precision."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    assert np.nanmean(np.abs(found - expected.astype(float))) <= share * (np.nanmax(expected) - np.nanmin(expected))


@cache
def lines_on(device, case):
    change, options = LINES[case]
    fit = pr.fit_lines(frames := change(recording()), device=device, **options)
    return fit, fit.apply(frames)


@pytest.mark.parametrize("case", LINES)
def test_lines(case, gpu):
    (cpu, expected), (fit, found) = lines_on("cpu", case), lines_on.__wrapped__(gpu, case)
    assert (fit.lines, fit.mirrored, fit.failed) == (cpu.lines, cpu.mirrored, cpu.failed)
    assert np.abs(fit.lag - cpu.lag).mean() < 0.02
    np.testing.assert_allclose(fit.motion_trace, cpu.motion_trace, atol=0.05)
    assert_alike(found, expected)


def test_a_fit_on_masks_and_on_other_recordings(gpu):
    fit, mask = lines_on("cpu", "elastic")[0], np.uint8(recording() > 0.3) * 7
    assert_alike(fit.apply(mask, labels=True, device=gpu), fit.apply(mask, labels=True))
    fit, other = lines_on("cpu", "16 bits")[0], recording()[1:3] ** 2
    assert_alike(fit.apply(other, device=gpu), fit.apply(other))


def test_live_frames(gpu):
    found, expected = (pr.LiveLines(motion="elastic", device=device)(recording()) for device in (gpu, "cpu"))
    assert_alike(found, expected)


def test_a_lines(gpu):
    volume = pr.sample_volume(48)
    found, expected = (pr.correct_lines(volume, device=device) for device in (gpu, "cpu"))
    assert_alike(found.data, expected.data)


def test_a_lines_of_32_bits_keep_their_last_digits(gpu):
    volume = pr.sample_volume(32).data + np.int32(2**26)
    fit = pr.fit_lines(volume, axes="YXA", method="move")
    assert np.abs(fit.apply(volume, device=gpu) - fit.apply(volume)).max() <= 1


@cache
def sections_on(device, case):
    cutting, options = SECTIONS[case]
    sample = pr.sample_sections(3, **{"size": 160} | cutting)
    return sample, pr.fit_sections(sample.sections, axes=sample.axes, reference=1, device=device, **options)


def distance(first, second, sample):
    """The mean pixels between where two fits put the tissue, in the section where that is most."""
    tissue = [np.argwhere(labels)[::37] for labels in sample.labels]
    return max(np.hypot(*(first.map_points(k, p) - second.map_points(k, p)).T).mean() for k, p in enumerate(tissue))


@pytest.mark.parametrize("case", SECTIONS)
def test_sections(case, gpu):
    (sample, cpu), (_, fit) = sections_on("cpu", case), sections_on.__wrapped__(gpu, case)
    assert fit.status == cpu.status
    assert distance(fit, cpu, sample) < (1 if case == "paper" else 0.2)  # the paper's fit is not refined


def test_a_repair(gpu):
    sample = pr.sample_sections(3, 160)
    fit = pr.fit_sections(sample.sections, features="sift", model="elastic", device=gpu)
    repaired = fit.repair(sample.sections, section=0, pose=fit.matrices[0] + [[0, 0, 2], [0, 0, -1], [0, 0, 0]])
    assert distance(repaired, fit, sample) < 0.5


@pytest.mark.parametrize(
    "options", [{"steps": 2}, {"steps": 2, "method": "paper", "width": 4}], ids=["sasnet", "paper"]
)
def test_training_for_lines(options, gpu, tmp_path):
    found, expected = (pr.train_lines(recording(), tmp_path / d[:3], device=d, **options) for d in (gpu, "cpu"))
    np.testing.assert_allclose(found.losses, expected.losses, rtol=0.05, atol=0.02)
    options = {"method": options.get("method", "sasnet"), "weights": found.weights}
    assert_alike(*(pr.correct_lines(recording()[0], device=device, **options) for device in (gpu, "cpu")), 0.01)


def test_training_for_sections(gpu, tmp_path):
    sections, options = pr.sample_sections(2, 160).sections, {"samples": 2, "batch_size": 1, "epochs": 1}
    found, expected = (pr.train_sections(sections, tmp_path / d[:3], device=d, **options) for d in (gpu, "cpu"))
    np.testing.assert_allclose(found, expected, rtol=0.02)
