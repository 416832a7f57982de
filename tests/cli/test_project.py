"""From a rig's file to its pictures, by the command line and in a batch."""

import tracemalloc

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.core.echoes import pictures
from napari_pamreg.core.echoes.settings import FigureSettings
from napari_pamreg.io import formats
from napari_pamreg.jobs.figure import DEPTH_COLOURS, Scales

RIG = "--shape -1,96,128 --dtype uint16 --axes YXA --x-step 4 --y-step 4 --sampling-rate 250"


@pytest.fixture(scope="module")
def volume():
    return pr.sample_volume(96)


@pytest.fixture(scope="module")
def expected(volume):
    return pr.project(volume, pr.fit_lines(volume))


@pytest.fixture
def folder(volume, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    volume.data.tofile("scan.dat")
    return tmp_path


def test_a_raw_file_gives_corrected_pictures_in_micrometres(folder, expected, capsys):
    assert run(f"project scan.dat -o out/scan.ome.tif {RIG}".split()) == 0
    assert "laser rings" in capsys.readouterr().out
    amplitude, depth, figure = (pr.read(f"out/scan{name}") for name in (".ome.tif", "_depth.ome.tif", "_figure.png"))
    np.testing.assert_allclose(amplitude.data, expected.amplitude, atol=0.1)
    np.testing.assert_allclose(depth.data, expected.depth * 1540 / 250, atol=0.1)
    assert depth.spacing == {"Y": 4, "X": 4}
    assert {tuple(DEPTH_COLOURS[at]) for at in (0, -1)} <= set(map(tuple, figure.data[-100:].reshape(-1, 3)))

    assert run(f"project scan.dat -o again.npy --fit out/scan.ome.tif.pamreg {RIG}".split()) == 0
    np.testing.assert_allclose(np.load("again.npy"), expected.amplitude, atol=0.1)
    assert run(f"project scan.dat -o raw.npy --no-correct --gate 30 {RIG}".split()) == 0
    assert np.abs(np.load("raw.npy") - expected.amplitude).mean() > 50


def test_colour_is_depth_and_brightness_is_amplitude(expected):
    scales = Scales.of(expected, FigureSettings(brightest=100))
    assert np.array(scales[1:]) / expected.depth_step == pytest.approx([52, 88], abs=15)  # the sample's two beds
    colours = scales.coloured(np.array([100, 500, 50]), np.array([0, scales.deepest, scales.deepest]))
    np.testing.assert_allclose(colours, DEPTH_COLOURS[[0, -1, -1]] * [[1], [1], [0.5]], atol=0.5)


def test_no_file_is_lost_to_a_picture(folder, capsys):
    (folder / "scan_figure.png").write_text("mine")
    assert run(f"project scan.dat -o scan.tif {RIG}".split()) == 1
    assert "scan_figure.png exists" in capsys.readouterr().err
    assert sorted(path.name for path in folder.iterdir()) == ["scan.dat", "scan_figure.png"]


def test_a_series_streams_in_a_fraction_of_its_size(folder, volume, expected, monkeypatch):
    count = 40
    with open("series.dat", "wb") as file:  # noqa: PTH123
        for _ in range(count):
            volume.data.tofile(file)
    monkeypatch.setattr(formats, "LARGEST_LOADED", 2**20)
    monkeypatch.setattr(pictures, "LARGEST_IN_MEMORY", 2**10)
    tracemalloc.start()
    status = run(f"project series.dat -o series.tif --shape {count},96,96,128 --dtype uint16 --axes TYXA".split())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0
    assert peak < count * volume.data.nbytes / 3
    amplitude, figures = pr.read("series.tif"), pr.read("series_figure.tif")
    assert (amplitude.axes, figures.axes, len(figures.data)) == ("TYX", "TYXS", count)
    assert np.abs(amplitude.data[-1] - expected.amplitude).mean() < 5


@pytest.mark.parametrize("pictures_only", [False, True])
def test_a_batch_gives_the_pictures_and_looks_after_them(pictures_only, folder, volume, expected):
    def batch():
        layout = pr.Layout(shape="-1,96,128", dtype="uint16", axes="YXA")
        return pr.run_batch("scan.dat", "out", pr.LineSettings(), layout=layout, pictures_only=pictures_only)[0]

    row = batch()
    assert row.scores["vci_after"] > row.scores["vci_before"]
    assert pr.read(row.output).axes == ("YX" if pictures_only else "YXA")
    np.testing.assert_allclose(pr.read("out/pictures/scan_amplitude.ome.tif").data, expected.amplitude, atol=0.1)
    assert batch().reused
    (figure := folder / "out/pictures/scan_figure.png").unlink()
    assert (batch().reused, figure.exists()) == (False, True)
    figure.write_text("retouched")
    assert "edited" in batch().message
    assert figure.read_text() == "retouched"


def test_a_batch_projects_a_volume_once_and_scores_it_as_the_call_does(folder, volume, monkeypatch):
    (wanted,), projected, project = pr.score_lines(volume, pr.fit_lines(volume)), [], pr.Pictures.of
    monkeypatch.setattr(pr.Pictures, "of", lambda *arguments: projected.append(1) or project(*arguments))
    pr.write("volume.ome.tif", volume)
    (row,) = pr.run_batch("volume.ome.tif", "out", pr.LineSettings(), pictures_only=True)
    assert len(projected) == 1 and len(row.scores) == 8
    assert row.scores == pytest.approx({name: wanted[name] for name in row.scores})
