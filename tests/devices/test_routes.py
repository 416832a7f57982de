"""Python, the command line and batch compute on the card that was asked for, and say when they cannot."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import napari_pamreg as pr
from napari_pamreg.cli.app import run

FIRST, ASKED = "cuda:6", "cuda:7"


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pr.write("in/scan.tif", frames := pr.sample_recording(3, 64), axes="TYX")
    return frames


def test_a_line_fit_applies_on_its_own_card_and_opens_without_it(frames, play):
    cards = play(FIRST, ASKED)
    pr.fit_lines(frames, device=ASKED).save("fit.pamreg")
    cards.used.clear()
    expected = (fit := pr.load_fit("fit.pamreg")).apply(frames)
    pr.score_lines(frames, fit)
    assert cards.used == {ASKED}

    play(FIRST).used.clear()
    np.testing.assert_array_equal(fit.apply(frames), expected)
    assert cards.used == {FIRST}
    with pytest.raises(pr.PamregError, match="cuda:7 is not available"):
        fit.apply(frames, device=ASKED)
    play()
    assert np.abs(fit.apply(frames).astype(int) - expected).mean() < 2


def test_commands_and_batches_keep_to_the_card(frames, play):
    pr.write("sections/a.tif", pr.sample_sections(3, 160, contrast="mri", thickness=0.1).sections, axes="ZYX")
    pr.write("volume.tif", pr.sample_volume(32))
    cards = play(FIRST, ASKED)
    for line in (
        f"lines in/scan.tif -o out.tif --motion rigid --device {ASKED}",
        "apply out.tif.pamreg in/scan.tif -o again.tif",
        "score in/scan.tif --fit out.tif.pamreg",
        f"lines volume.tif -o volume-out.tif --device {ASKED}",
        f"batch lines in -o corrected --device {ASKED}",
        f"batch sections sections -o aligned --features sift --device {ASKED}",
    ):
        cards.used.clear()
        assert run(line.split()) == 0
        assert cards.used == {ASKED}, line


def test_a_batch_says_that_the_card_was_passed_over(frames, play, tmp_path):
    play(FIRST).too_old.add(FIRST)
    with pytest.warns(UserWarning, match="The CPU is used instead"):
        (row,) = pr.run_batch("in", "out", pr.LineSettings())
    assert row.state == "done" and "The CPU is used instead" in row.message
    assert "The CPU is used instead" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="torch must lack a GPU")
def test_the_command_says_so_in_one_line(frames, monkeypatch):
    monkeypatch.delenv("PAMREG_DEVICE")
    listing_a_card = "import torch; torch.cuda.is_available = lambda: True; torch.cuda.device_count = lambda: 1"
    code = f"{listing_a_card}; from napari_pamreg.cli import main; main()"
    ran = subprocess.run([sys.executable, "-c", code, "lines", "in/scan.tif", "-o", "out.tif"], capture_output=True)
    assert ran.returncode == 0
    (notice,) = ran.stderr.decode().splitlines()
    assert notice.startswith("pamreg: torch") and notice.endswith("The CPU is used instead.")


def test_two_threads_at_once_get_what_each_gets_alone(frames, gpu):
    def correct(image):
        return pr.correct_lines(image, device=gpu)

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(correct, frames))
    np.testing.assert_allclose(together, list(map(correct, frames)), atol=1)


@pytest.mark.cuda
def test_a_real_card_is_taken_by_auto_and_passes_the_check(frames, monkeypatch):
    monkeypatch.delenv("PAMREG_DEVICE")
    ran = subprocess.run([sys.executable, "-m", "napari_pamreg", "check"], capture_output=True, text=True)
    print(ran.stdout)  # with -rP, the card's times
    assert ran.returncode == 0 and "auto uses cuda" in ran.stdout


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two cards")
def test_a_real_second_card_leaves_the_first_alone(frames):
    torch.cuda.reset_peak_memory_stats(0)
    before = torch.cuda.max_memory_allocated(0)
    pr.fit_lines(frames, motion="rigid", device="cuda:1").apply(frames)
    pr.align_sections(pr.sample_sections(3, 160).sections, device="cuda:1")
    assert torch.cuda.max_memory_allocated(0) == before
