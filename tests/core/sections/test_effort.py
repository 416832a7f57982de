"""Cheap evidence comes first, and working side by side changes nothing."""

import threading

import cv2
import numpy as np
import pytest
import torch

from napari_pamreg import fit_sections
from napari_pamreg.core.sections.match import working
from napari_pamreg.core.sections.match.sweep import ANY_TURN, sweep
from napari_pamreg.core.sections.phantoms import sample_sections
from napari_pamreg.core.sections.prepare.pyramid import Level
from napari_pamreg.core.sections.stack.order import cutting_order
from napari_pamreg.core.sections.transforms import about, corners, move, resizing, swap_xy, translation


def texture(rng, shape):
    noise = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), 1.5)
    return np.float32(noise / noise.std())


@pytest.fixture
def no_features(monkeypatch):
    for name in ("load_resnet", "sift_features"):
        monkeypatch.setattr(working, name, lambda *_: pytest.fail("the cheap ways should have been enough"))


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("seed", range(6))
def test_a_sweep_finds_any_turn_face_and_shift(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(48, 80, 2)
    truth = translation(rng.integers(-10, 10, 2)) @ about(rng.choice(ANY_TURN), shape / 2)
    target = texture(rng, shape)
    patch = cv2.warpAffine(target, swap_xy(np.linalg.inv(truth))[:2], (64, 56))
    peaks = sweep(Level(patch, 4), Level(target, 4), ANY_TURN).peaks()
    points = corners((56, 64))
    assert np.abs(move(resizing(1 / 4) @ peaks.best @ resizing(4), points) - move(truth, points)).max() < 1
    assert peaks.scores[0] > 2 * peaks.scores[1]


@pytest.mark.parametrize("place", [0, 2, 5])
def test_a_foreign_section_is_named_and_bridged_without_features(no_features, place):
    rng = np.random.default_rng(place)
    shared = texture(rng, (200, 200))
    starts = rng.integers(30, size=(6, 2))
    sections = [(shared + texture(rng, shared.shape))[y : y + 160, x : x + 160] for y, x in starts]
    sections[place] = texture(rng, (160, 160))
    fit = fit_sections(sections)
    spots = [fit.map_points(k, 100 - start) for k, start in enumerate(starts) if k != place]
    assert fit.failed == [place] and fit.doubtful == [] and np.ptp(spots, axis=0).max() < 0.3


def test_one_section_at_another_magnification_is_placed(no_features, sample):
    sections = list(sample.sections[:5])
    sections[2] = cv2.resize(sections[2], None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC)
    fit, points = fit_sections(sections, model="similarity", reference=0), corners((80, 80)) + 56
    assert np.abs(fit.map_points(2, move(resizing(1.5), points)) - sample.map_points(2, points, 0)).max() < 0.5


@pytest.mark.parametrize("zoom", [0.8, 1.15, 1.4])
def test_it_is_placed_where_the_tissue_fills_the_image_too(no_features, zoom):
    rng = np.random.default_rng(0)
    shared, truth = cv2.resize(texture(rng, (150, 150)), (300, 300)), about(resizing(zoom), np.array([150, 150]))
    sections = [shared + 0.3 * texture(rng, shared.shape) for _ in range(5)]
    sections[2] = cv2.warpAffine(sections[2], truth[:2], (300, 300))
    fit = fit_sections([each[50:250, 50:250] for each in sections], model="similarity", reference=0)
    assert fit.map_points(2, [[100, 100 + 50 * zoom]]) == pytest.approx(np.array([[100, 150]]), abs=0.5)


def test_thin_sections_need_no_third_link_unless_their_order_is_wrong(no_features, misplacement):
    sample = sample_sections(8, 256, thickness=0.5, degrees=10, seed=1)
    fit = fit_sections(sample.sections)
    assert max(link.span for link in fit.measurements.links) == 2 and misplacement(fit, sample).max() < 0.3
    order = [0, 1, 4, 3, 2, 5, 6, 7]
    links = fit_sections(sample.sections[order]).measurements.links
    assert cutting_order(links, 8, wary=False) == order


def test_threads_change_nothing_and_never_call_the_callback(sample, threads):
    sections, callers, fits = list(sample.sections), set(), []
    sections[3] = sections[3][:, ::-1]
    for count in (1, 3):
        threads(count)
        fits.append(fit_sections(sections, progress=lambda *_: callers.add(threading.current_thread())))
    assert fits[0].status == fits[1].status and np.allclose(fits[0].matrices, fits[1].matrices, atol=1e-4)
    assert callers == {threading.current_thread()}


def test_cancelling_ends_the_work_on_other_threads(sample, threads):
    def progress(done, total, stage):
        if stage == "Matching sections" and done == 1:
            raise KeyboardInterrupt

    threads(2)
    with pytest.raises(KeyboardInterrupt):
        fit_sections(sample.sections, model="elastic", progress=progress)
