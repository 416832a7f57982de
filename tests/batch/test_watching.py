"""Watching a folder, and measuring ROIs in a batch."""

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.batch import watching
from napari_pamreg.cli.app import run
from napari_pamreg.jobs.job import Job

GEOMETRY = pr.LineSettings(method="geometry")


def test_each_file_is_done_once_it_is_complete_and_again_only_if_it_changes(
    recording, batch, table, tmp_path, monkeypatch
):
    monkeypatch.setattr(watching, "PAUSE", 0.01)
    opened, told, open_job = [], [], Job.open
    monkeypatch.setattr(Job, "open", lambda job: opened.append(job.source.name) or open_job(job))
    whole, rig = recording("whole.tif").read_bytes(), tmp_path / "in"
    rig.mkdir()

    def scanning():
        for stop in range(2000, len(whole) + 2000, 2000):  # a.tif grows at every look
            (rig / "a.tif").write_bytes(whole[:stop])
            assert not (yield)
        (rig / "b.tif").write_bytes(whole[:100])
        while (yield) != {"a.tif": "done", "b.tif": "failed"}:
            pass
        recording("in/c.tif", lag=2)
        while (yield).get("c.tif") != "done":
            pass
        (rig / "b.tif").write_bytes(whole)
        while True:
            yield

    def look(status):
        if status.changed is not None and (row := status.rows[status.changed]).state != "running":
            told.append((row.name, row.state))
        steps.send({row.name: row.state for row in status.rows})

    next(steps := scanning())
    rows = pr.watch(rig, rig / "corrected", GEOMETRY, quiet=0.2, stop_after=0.3, progress=look)
    assert opened == ["a.tif", "b.tif", "c.tif", "b.tif"] and [row.label for row in rows] == ["done"] * 3
    assert told == [("a.tif", "done"), ("b.tif", "failed"), ("c.tif", "done"), ("b.tif", "done")]
    expected = pr.correct_lines(pr.read(rig / "b.tif").data, method="geometry")
    np.testing.assert_array_equal(pr.read(rig / "corrected/b.ome.tif").data, expected)
    assert all(row.reused for row in pr.run_batch(rig, rig / "corrected", GEOMETRY))


def test_the_command_watches_and_measures_rois_as_score_does(recording, batch, table, tmp_path, capsys):
    for name, lag in [("a", 3), ("b", 2)]:
        recording(f"in/{name}.tif", lag=lag)
    (rois := tmp_path / "rois.csv").write_text("name,shape_type,y,x\n=vein,rectangle,9.5,9.5\n,,39.5,49.5\n")
    folders = [str(tmp_path / "in"), "-o", str(tmp_path / "out")]
    reading = ["--interval=0.5", "--y-step=2", "--x-step=2", f"--rois={rois}"]
    assert run(["watch", *folders, "--quiet=0", "--stop-after=0", "--method=geometry", *reading]) == 0
    assert "2 done" in capsys.readouterr().out and len(table()) == 2

    scoring = ["score", str(tmp_path / "in/b.tif"), "--fit", str(tmp_path / "out/b.ome.tif.pamreg"), *reading]
    assert run([*scoring, "-o", str(tmp_path / "out/scores.csv")]) == 0
    rows = table("report-rois.csv")
    assert [row.pop("output") for row in rows] == ["a.ome.tif"] * 2 + ["b.ome.tif"] * 2
    assert rows[2:] == table("scores.csv")
    assert [rows[3][name] for name in ("roi", "seconds", "area_um2")] == ["'=vein", "0.5", "4800.0"]
    assert float(rows[3]["mean_after"]) == pytest.approx(
        pr.read(tmp_path / "out/b.ome.tif").data[1, 10:40, 10:50].mean()
    )

    batch(rois=rois)
    rois.write_text("name,shape_type,y,x\nartery,rectangle,9.5,9.5\n,,19.5,19.5\n")
    batch(rois=rois)
    assert {row["pixels"] for row in table("report-rois.csv")} == {"100"}


def test_what_cannot_work_is_refused_before_any_waiting(tmp_path):
    with pytest.raises(pr.PamregError, match="does not exist"):
        pr.watch(tmp_path / "typo", tmp_path / "out")
    with pytest.raises(pr.PamregError, match="is watched"):
        pr.watch(tmp_path, tmp_path)
    with pytest.raises(pr.PamregError, match="cannot be opened"):
        pr.watch(tmp_path, tmp_path / "out", rois=tmp_path / "rois.csv")


def test_raw_files_without_a_layout_are_not_waited_for_in_silence(tmp_path, capsys):
    (tmp_path / "scan.dat").write_bytes(bytes(512))
    assert run(["watch", str(tmp_path), "-o", str(tmp_path / "out"), "--quiet=0", "--stop-after=0.3"]) == 0
    assert capsys.readouterr().out.count("--layout") == 1


def test_rows_that_stand_cost_no_reading_and_keep_their_outputs(recording, tmp_path):
    first, second = recording("in/a/scan.tif"), recording("in/b/scan.tif", lag=2)
    standing = pr.run_batch(first, tmp_path / "out", GEOMETRY)
    first.unlink()
    rows = pr.run_batch(second, tmp_path / "out", GEOMETRY, standing=standing)
    assert rows[0] is standing[0] and (rows[1].name, rows[1].output.name) == ("b/scan.tif", "b_scan.ome.tif")
    again = pr.run_batch(second, tmp_path / "out", GEOMETRY, standing=rows)
    assert [row.label for row in again] == ["done", "unchanged"]
