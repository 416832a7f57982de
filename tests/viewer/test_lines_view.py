from dataclasses import replace

import numpy as np
import pytest
from napari.layers import Image

import napari_pamreg as pr
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.phantoms import vessels
from napari_pamreg.core.lines.scanner import Scanner, sample_recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.jobs import pictures
from napari_pamreg.viewer import lines, scratch
from napari_pamreg.viewer.source import Source


def ignore(*_):
    pass


@pytest.mark.parametrize("rows", [True, False])
def test_forward_lines_are_magenta_and_backward_lines_green(rows):
    plane = np.zeros((7, 7), np.uint8)
    plane[0::2, 1], plane[1::2, 4], plane[:, 6] = 200, 200, 200
    picture = pictures.by_direction(plane, True) if rows else pictures.by_direction(plane.T, False).swapaxes(0, 1)
    for x, colour in [(1, (200, 0, 200)), (4, (0, 200, 0)), (6, (200, 200, 200))]:
        assert (picture[:, x] == colour).all()


@pytest.mark.parametrize("plane", [np.zeros((4, 4)), np.full((4, 4), np.nan), np.eye(4, dtype=bool)])
def test_any_plane_can_be_shown(plane):
    (shown,) = pictures.stretched_alike(plane)
    np.testing.assert_array_equal(shown, 255 * (plane == 1))


def test_a_volume_is_previewed_on_its_projection_and_corrected_on_disk(monkeypatch):
    monkeypatch.setattr(scratch, "LARGEST_IN_MEMORY", 0)
    pulse = np.diff(np.exp(-(np.linspace(-4, 4, 21) ** 2))).astype(np.float32)
    volume = pulse[:, None, None] * sample_recording(1, 128)
    source = Source.of([Image(volume, axis_labels=tuple("AYX"))])
    scan, fit = lines.Scan(source, ignore), pr.fit_lines(source.stack)
    result = lines.apply(source, fit, source, "auto", ignore)
    np.testing.assert_array_equal(result.levels[0][:], pr.correct_lines(volume, axes="AYX"))
    for frame in (scan.preview((5, 0, 0), LineSettings(), ignore), scan.corrected((5, 0, 0), result)):
        assert pr.vci(frame.after) > pr.vci(frame.before)


def test_what_cannot_be_shown_live_is_said_without_reading_it():
    source = replace(Source.of([Image(np.zeros((16, 16)))]), levels=(np.broadcast_to(0, (9000, 9000)),))
    with pytest.raises(PamregError, match="too large"):
        lines.Scan(source, ignore).raw((0, 0))


@pytest.mark.parametrize("anchor", ["middle", "forward"])
def test_a_preview_agrees_with_a_run_where_frames_start_in_turn(anchor):
    rng = np.random.default_rng(0)
    scene = vessels((128, 128), rng)
    frames = np.stack([Scanner(5, gain=0.7, starts_backward=bool(t % 2)).scan(scene, rng) for t in range(6)])
    source, fit = Source.of([Image(frames)]), pr.fit_lines(frames, anchor=anchor)
    scan, run = lines.Scan(source, ignore), fit.apply(frames)
    for index in (0, 3, 4):
        frame = scan.preview((index, 0, 0), LineSettings(anchor=anchor), ignore)
        assert np.abs(frame.after - run[index]).mean() < 0.002
        red, green, _ = frame.picture(pictures.stretched_alike(frame.before)[0], lines.DIRECTIONS).mean((0, 1))
        assert green < 0.8 * red  # the dim lines are the backward ones, whichever come first
