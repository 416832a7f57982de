"""`pamreg check`, on samples made small."""

import huggingface_hub
import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.core import device
from napari_pamreg.jobs import checkup


@pytest.fixture
def check(play, monkeypatch, capsys):
    monkeypatch.setattr(checkup, "gpus", device.gpus)  # the played ones
    for name, value in {"FRAMES": 2, "FRAME_SIDE": 64, "SECTIONS": 2, "SECTION_SIDE": 128}.items():
        monkeypatch.setattr(checkup, name, value)

    def command(*arguments):
        return run(["check", *arguments]), capsys.readouterr().out

    return command


def test_it_names_times_and_compares_each_device(check, play):
    play("cuda:7")
    status, report = check()
    assert status == 0, report
    assert report.startswith(f"napari-pamreg {pr.__version__}") and "\ncpu: " in report and "\ncuda:7: " in report
    assert report.count("ms a frame") == report.count("ms a section") == report.count("agrees with the CPU") == 4
    assert "auto uses cuda:7" in report


def test_it_goes_on_past_a_failed_download_and_faulty_cards(check, play, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("no route to the proxy of jane")

    def corrected(recording, device, **options):
        if device == "cuda:6":
            raise RuntimeError(r"cannot load 'C:\Users\Jane Doe\venv\cudnn.dll' or /home/jane/lib")
        return np.full(3, 5.0 * (device == "cuda:7"))

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments, **options: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(checkup, "_corrected", corrected)
    play("cuda:5", "cuda:6", "cuda:7").too_old.add("cuda:5")
    status, report = check()
    assert status == 1
    assert "(ConnectionError). ResNet50 could not be downloaded" in report and "--weights" in report
    assert "too old" in report and "lines: FAILED. RuntimeError: cannot load" in report
    assert report.count("DIFFERS from the CPU: 5.000%") == 2 and report.count("ms a section") == 3
    assert "jane" not in report.lower() and "Doe" not in report


@pytest.mark.parametrize("path", ["jane/missing.safetensors", "/home/jane doe/missing"])
def test_weights_that_are_missing_are_not_named(path, check, monkeypatch):
    monkeypatch.setattr(checkup, "_trials", lambda weights: [])
    status, report = check("--weights", path)
    assert status == 1 and "ResNet50" in report and "jane" not in report
