"""Clear frames take a short way to their lag. It must end where the full way does, or hand the frame over."""

import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import napari_pamreg as pr
from napari_pamreg.core.lines import batches
from napari_pamreg.core.lines.fitting import lags, measuring
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner

SCANNER = Scanner(lag=5, bow=2, jitter=0.1, gain=0.85)
SCENE = vessels((384, 130), np.random.default_rng(2))
OPTIONS = {"method": "move", "lines": "columns"}
ALONG, ACROSS = np.indices(SCENE.shape)
BACKWARD = ACROSS % 2 == 1
MISHAPS = {  # the further shift of each sample, by the mishap's line and size
    "stray": lambda line, size: size * np.equal(ACROSS, line),
    "jump": lambda line, size: size * (line < ACROSS) * (BACKWARD - 0.5),
    "band": lambda line, size: size * (abs(ACROSS - line) < 6) * BACKWARD,
    "ramp": lambda line, size: size * ACROSS / ACROSS.max() * BACKWARD,
    "drift": lambda line, size: size * (BACKWARD - 0.5),
    "bow": lambda line, size: size * np.sin(np.pi * ALONG / ALONG.max()) * (BACKWARD - 0.5),
}


@pytest.fixture
def in_full(monkeypatch):
    """The counts of frames that were measured in full."""
    counts, line_offsets = [], lags.line_offsets
    monkeypatch.setattr(lags, "line_offsets", lambda *given: counts.append(len(given[0])) or line_offsets(*given))
    return counts


def recording(count, scanner=SCANNER):
    return _recording(count, scanner).copy()


@cache
def _recording(count, scanner):
    rng = np.random.default_rng(count)
    return np.stack([replace(scanner, lag=scanner.lag + np.sin(k)).scan(SCENE, rng) for k in range(count)])


def assert_as_good_as_alone(frames, index, psnr):
    """A frame by itself is always measured in full."""
    together, alone = (pr.fit_lines(each, **OPTIONS) for each in (frames, frames[index]))
    assert (index in together.flagged) <= bool(alone.flagged)
    if index not in together.flagged:
        assert psnr(together.apply(frames)[index], SCENE) > psnr(alone.apply(frames[index]), SCENE) - 0.7


@pytest.mark.parametrize("jitter", [0, 0.2])
def test_clear_frames_follow_two_and_lose_nothing(jitter, in_full, psnr):
    frames = recording(10, replace(SCANNER, jitter=jitter, gain=1))
    together = pr.correct_lines(frames, **OPTIONS)
    assert sum(in_full) <= 3
    alone = np.stack([pr.correct_lines(frame, **OPTIONS) for frame in frames])
    assert psnr(together, SCENE) > psnr(alone, SCENE) - 0.2


def test_live_frames_follow_those_that_started_the_same_way(in_full, psnr):
    frames, live = recording(8, replace(SCANNER, gain=1)), pr.LiveLines(**OPTIONS)
    frames[1::2] = recording(4, replace(SCANNER, gain=1, starts_backward=True))
    results = np.stack([live(frame) for frame in frames])
    assert sum(in_full) <= 4
    assert min(psnr(result, SCENE) for result in results) > 35


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sampled_from(list(MISHAPS)), st.integers(8, 119), st.sampled_from([-12, -3, -1.5, 1.5, 3, 12]))
def test_a_frame_with_a_mishap_is_mended_as_well_as_alone(psnr, mishap, line, size):
    scanner, rng = replace(SCANNER, gain=1), np.random.default_rng(line)
    frames = recording(8, scanner)
    frames[7] = scanner.scan(SCENE, rng, scanner.draw_shifts(SCENE.shape, rng) + MISHAPS[mishap](line, size))
    assert_as_good_as_alone(frames, 7, psnr)


@pytest.mark.parametrize("mirrored", ["no", "yes"])
def test_a_lost_line_is_found_among_followed_frames(mirrored):
    frames = recording(8)
    if mirrored == "yes":
        frames[:, :, 1::2] = frames[:, ::-1, 1::2]
    frames[7, :, 70:-1] = frames[7, :, 71:]
    fit = pr.fit_lines(frames[..., :-2], mirrored=mirrored, **OPTIONS)
    assert np.argwhere(fit.frames.breaks).tolist() == [[7, 70]]


def test_frames_without_a_lag_or_a_scene_do_not_take_their_leads_word():
    frames, rng = recording(8), np.random.default_rng(0)
    frames[0], frames[7] = Scanner().scan(SCENE, rng), rng.normal(0, 0.01, SCENE.shape)
    fit = pr.fit_lines(frames, **OPTIONS)
    assert fit.failed == [7]
    assert np.array_equal(fit.apply(frames)[0], frames[0])


def test_channels_keep_their_own_lags_beside_a_frame_that_was_handed_over(in_full, monkeypatch):
    monkeypatch.setattr(measuring, "DELAY_PIXELS", 2 * SCENE.size)
    frames = np.stack([recording(10, replace(SCANNER, lag=lag)) for lag in (4.5, 5.5)], 1)
    frames[9, :, :, 70:-1] = frames[9, :, :, 71:]
    fit = pr.fit_lines(frames[..., :-2], axes="TCYX", **OPTIONS)
    assert sum(in_full) < 16
    assert np.diff(fit.channel_lag) == pytest.approx(1, abs=0.1)


def test_progress_is_reported_on_the_callers_thread(monkeypatch):
    monkeypatch.setattr(batches, "batch_size", lambda _: 1)
    threads = set()
    pr.correct_lines(recording(10), progress=lambda *_: threads.add(threading.current_thread()))
    assert threads == {threading.current_thread()}
