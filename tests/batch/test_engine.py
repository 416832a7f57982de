import errno

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import napari_pamreg as pr
from napari_pamreg.batch.engine import run_batch
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.io.flat import FlatOutput

GEOMETRY = LineSettings(method="geometry")


def test_outputs_are_distinct_and_equal_the_python_call(recording, batch):
    names = ["a/scan.tif", "b/scan.tif", "scan.1.tif", "scan.2.tif", "twin.npy", "twin.tif"]
    sources = [recording(f"in/{name}", lag=lag) for lag, name in enumerate(names, 1)]
    rows = batch()
    assert [row.output.name for row in rows[:4]] == [
        f"{name}.ome.tif" for name in ("a_scan", "b_scan", "scan.1", "scan.2")
    ]
    for source, row in zip(sources, rows, strict=True):
        expected = pr.correct_lines(pr.read(source).data, method="geometry")
        np.testing.assert_array_equal(pr.read(row.output).data, expected)
        assert row.scores["ncc_after"] > row.scores["ncc_before"]
        assert pr.load_fit(f"{row.output}.pamreg").settings.method == "geometry"


def test_a_truncated_file_fails_first_in_the_report_and_the_rest_finish(recording, batch, table):
    _, cut, _ = (recording(f"in/{name}.tif") for name in "abc")
    cut.write_bytes(cut.read_bytes()[:9000])
    assert [row.state for row in batch()] == ["done", "failed", "done"]
    first = table()[0]
    assert (first["input"], first["status"]) == ("in/b.tif", "failed")
    assert "truncated" in first["message"]


def test_a_rerun_redoes_only_what_changed(recording, batch):
    for name in "abc":
        recording(f"in/{name}.tif")
    first = batch()
    recording("in/a.tif", frames=4)
    first[1].output.unlink()
    again = batch(GEOMETRY.model_copy(update={"device": "cpu"}))
    assert [(row.state, row.reused) for row in again] == [("done", False), ("done", False), ("done", True)]
    assert again[2].scores == first[2].scores
    assert not any(row.reused or row.state != "done" for row in batch(LineSettings(method="geometry", lag=-3)))


def test_a_cancel_leaves_no_partial_file_and_a_rerun_resumes(recording, batch, table, tmp_path):
    recording("in/a.tif"), recording("in/b.tif")
    seen = []

    def cancel_while_writing(status):
        seen.append(status)
        if status.rows[1].message == "Correcting":
            raise RuntimeError("cancelled")

    with pytest.raises(RuntimeError, match="cancelled"):
        batch(progress=cancel_while_writing)
    left = {path.name for path in (tmp_path / "out").iterdir()}
    assert left == {".pamreg-batch", "a.ome.tif", "a.ome.tif.pamreg", "report.csv", "report.html"}
    assert [row["status"] for row in table()] == ["unfinished", "done"]
    assert [status.fraction for status in seen] == sorted(status.fraction for status in seen)
    assert seen[0].seconds_left is None and seen[-1].seconds_left > 0
    assert [(row.state, row.reused) for row in batch()] == [("done", True), ("done", False)]


def test_a_full_disk_fails_the_file_and_a_rerun_finishes_it(recording, batch, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    recording("in/a.tif")
    with monkeypatch.context() as patch:
        patch.setattr(FlatOutput, "write", full)
        (row,) = batch()
    assert (row.message, row.output.exists()) == ("No space left on device.", False)
    assert batch()[0].state == "done"


def test_files_that_no_batch_made_are_kept(recording, batch, tmp_path):
    recording("in/a.tif"), recording("in/b.tif")
    mine = recording("out/a.ome.tif", lag=0)
    content = mine.read_bytes()
    assert [row.state for row in batch()] == ["failed", "done"]
    edited = recording("out/b.ome.tif", frames=4)
    assert all("the overwrite option" in row.message for row in batch(LineSettings(method="geometry", lag=1)))
    assert mine.read_bytes() == content and len(pr.read(edited).data) == 4
    assert [row.state for row in batch(overwrite=True)] == ["done", "done"]
    with pytest.raises(pr.PamregError, match="holds inputs"):
        run_batch([tmp_path / "in"], tmp_path / "in", GEOMETRY, ending=".tif", overwrite=True)


def test_a_later_batch_neither_reads_nor_replaces_an_earlier_ones_outputs(recording, tmp_path):
    folder = tmp_path / "day1/out"
    (first,) = run_batch([recording("day1/scan.tif").parent], folder, GEOMETRY)
    again, second = run_batch([tmp_path / "day1", recording("day2/scan.tif")], folder, GEOMETRY)
    assert (again.output, again.reused, second.output.name) == (first.output, True, "day2_scan.ome.tif")


def test_names_stay_text_in_the_reports(recording, batch, table, tmp_path):
    recording("in/=1+1 &lt;b.tif")
    with h5py.File(tmp_path / "in/two.h5", "w") as file:
        file["<b>"] = file["=2+2"] = np.ones((20, 20))
    batch()
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "=1+1 &amp;lt;b.tif" in page and "&lt;b&gt;" in page and "<b>" not in page
    assert page.count('src="data:image/jpeg;base64,') == page.count("src=") == 2
    assert not any(cell.startswith("=") for row in table() for cell in row.values())


def test_each_folder_of_sections_and_each_stack_is_a_series(batch, tmp_path):
    tissue = ndimage.gaussian_filter(np.random.default_rng(0).random((200, 200)), 2)
    tissue = (255 * (tissue - tissue.min()) / np.ptp(tissue)).astype(np.uint8)
    sections = [tissue[:160, :160], tissue[12:172, 5:165], np.zeros((150, 160), np.uint8)]
    pr.write(tmp_path / "in/stack.tif", np.stack(sections[:2]))
    (tmp_path / "in/brain").mkdir()
    for index, section in enumerate(sections):
        Image.fromarray(section).save(tmp_path / f"in/brain/s{index}.png")
    folder, stack = batch(SectionSettings(features="sift"), ending=".ome.zarr")
    assert (folder.verdict, folder.count, stack.verdict) == ("flagged", 3, "done")
    assert "s2.png" in folder.message
    assert stack.scores["ncc_after"] > 0.95 > stack.scores["ncc_before"]
    assert pr.read(folder.output).axes == "ZYX"


def test_the_reports_scores_are_the_means_of_those_that_score_gives(recording, batch):
    source = recording("in/a.tif")
    (row,) = batch()
    scored = pr.score_lines(pr.read(source), pr.load_fit(f"{row.output}.pamreg"))
    assert {"vci_before", "vci_after"} < set(row.scores)
    assert row.scores == pytest.approx({name: np.nanmean([each[name] for each in scored]) for name in row.scores})
