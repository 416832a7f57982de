"""A saved fit brings back its source, its settings and its result."""

import numpy as np
import pytest
from qtpy.QtWidgets import QMessageBox

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.core.lines.network.weights import SHIPPED, load_network, save_network
from napari_pamreg.jobs.sources import sources_of
from napari_pamreg.widgets.common.panel import panels_of

same = np.testing.assert_array_equal


def opened(user, path):
    user.viewer.open(path, plugin=None)  # as a drop onto the window does
    user.until(lambda: panels_of(user.viewer))
    user.qtbot.wait(1)
    user.wait()
    return panels_of(user.viewer)[-1]


@pytest.fixture
def folder(sample, tmp_path):
    for index, image in enumerate((sample.sections.clip(0, 1) * 255).astype(np.uint8)):
        pr.write(tmp_path / f"study/brain/s{index}.tif", image * (index != 2))
    return tmp_path / "study/brain"


def test_a_raw_files_fit_opens_after_its_folder_was_moved(user, viewer, recording, tmp_path):
    (tmp_path / "study/in").mkdir(parents=True)
    (source := tmp_path / "study/in/scan.dat").write_bytes(recording.tobytes())
    (tmp_path / "study/out").mkdir()
    options = ["--shape=4,128,128", "--dtype=uint16", "--axes=TYX", "--method=geometry"]
    assert run(["lines", str(source), "-o", str(tmp_path / "study/out/scan.tif"), *options]) == 0
    moved = (tmp_path / "study").rename(tmp_path / "moved")
    panel = opened(user, moved / "out/scan.tif.pamreg")
    assert panel.form.value().method == "geometry"
    same(viewer.layers["scan"].data, recording)
    same(viewer.layers["scan corrected"].data, pr.read(moved / "out/scan.tif").data)
    names = user.names
    opened(user, moved / "out/scan.tif.pamreg")
    assert user.names == names


def test_a_flagged_row_opens_for_repair(user, viewer, folder, tmp_path):
    batch = user.open("Batch")
    batch.job.setCurrentText("Align sections")
    batch.form.set({"features": "sift", "model": "similarity"})
    batch.add([folder])
    batch.folder.value = tmp_path / "out"
    user.press(batch, "Run")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "the worst section, 2, on section 1" in page and page.count("<img") == 4 and page.count("<circle") == 1

    user.click_row(batch.table, 0)
    user.until(lambda: len(panels_of(viewer)) == 2)
    user.wait()
    panel = panels_of(viewer)[1]
    assert panel.form.value().model == "similarity" and viewer.dims.current_step[0] == 2 and panel.repair.isExpanded()
    same(viewer.layers["brain aligned"].data, pr.read(batch.rows[0].output).data)
    assert "Excluded: 2" in user.press(panel, "Exclude")


def test_a_rearranged_series_is_saved_lost_and_found(user, viewer, folder, tmp_path, monkeypatch):
    panel = user.open("Align sections")
    panel.form.set({"features": "sift"})
    user.press(panel, "Open a folder…", folder)
    panel.series._take(panel.series.listing.table.with_row(2, left_out=True).moved(0, 1).with_pixel_size(3))
    user.press(panel, "Align sections")
    user.press(panel, "Save fit…", fit := tmp_path / "fit.pamreg")
    expected = panel.result.stack.data
    assert [each.path for each in sources_of(fit)] == [folder] and str(tmp_path).encode() not in fit.read_bytes()

    viewer.layers.clear()
    moved = folder.rename(tmp_path / "renamed")
    assert "made from brain, which is not in" in user.press(panel, "Load fit…", fit, fails=True)
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    user.press(panel, "Find the source…", moved)
    same(viewer.layers["renamed aligned"].data, expected)
    assert panel.result.stack.spacing["X"] == 3 and panel.finder.isHidden()

    panel.run.fit.save(fit)
    viewer.layers.clear()
    assert "does not say what it was made from" in user.press(panel, "Load fit…", fit, fails=True)
    assert not panel.finder.isHidden()


def test_a_line_fit_brings_its_weights_and_positions_to_a_rerun(user, viewer, recording, tmp_path):
    pr.write(source := tmp_path / "scan.tif", recording, axes="TYX")
    network = load_network("sasnet", SHIPPED).requires_grad_(False)
    next(network.parameters()).mul_(0.9)
    save_network(network, weights := tmp_path / "rig.safetensors")
    np.savetxt(positions := tmp_path / "encoder.txt", np.sin(np.linspace(-1, 1, 128)))
    options = [f"--weights={weights}", f"--positions={positions}", "--denoise"]
    assert run(["lines", str(source), "-o", str(tmp_path / "out.tif"), *options]) == 0
    weights.unlink()
    positions.unlink()
    panel = opened(user, tmp_path / "out.tif.pamreg")
    user.press(panel, "Correct lines")
    same(viewer.layers["scan corrected"].data, pr.read(tmp_path / "out.tif").data)
    assert panel.run.recipe.loaded is None


def test_a_section_fit_brings_the_way_to_its_weights(user, folder, tmp_path):
    (weights := tmp_path / "study/tuned.safetensors").touch()
    options = ["--features=sift", f"--weights={weights}"]
    (tmp_path / "study/out").mkdir()
    assert run(["sections", str(folder), "-o", str(tmp_path / "study/out/brain.tif"), *options]) == 0
    moved = (tmp_path / "study").rename(tmp_path / "moved")
    assert opened(user, moved / "out/brain.tif.pamreg").form.value().weights == moved / "tuned.safetensors"
