"""What a rerun keeps, redoes and reports."""

import json
import shutil

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.batch import resume
from napari_pamreg.batch.status import Row
from napari_pamreg.cli.app import run

GEOMETRY = pr.LineSettings(method="geometry")


def labels(rows):
    return [row.label for row in rows]


@pytest.mark.parametrize(
    ("ending", "part"),
    [
        (".tif", "a.tif"),
        (".tif", "a.tif.pamreg"),
        (".ome.zarr", "a.ome.zarr/0/0/0/0"),
        (".ome.zarr", "a.ome.zarr/.zgroup"),
        ("", "a/000_frame.tif"),
    ],
)
def test_a_damaged_output_is_reported_and_then_replaced_on_request(recording, batch, tmp_path, ending, part):
    recording("in/a.tif"), recording("in/b.tif")
    batch(ending=ending)
    damaged = tmp_path / "out" / part
    size = damaged.stat().st_size
    damaged.write_bytes(b"cut")
    first, second = batch(ending=ending)
    assert (first.label, second.label) == ("failed", "unchanged") and "edited or damaged" in first.message
    assert labels(batch(ending=ending, overwrite=True)) == ["done", "unchanged"]
    assert damaged.stat().st_size == size


def test_another_release_does_the_files_again(recording, batch, monkeypatch):
    recording("in/a.tif")
    batch()
    monkeypatch.setattr(resume, "version", lambda _: "99.0")
    assert labels(batch() + batch()) == ["done", "unchanged"]


def test_a_record_of_format_1_opens_whole_and_loses_its_paths(request, tmp_path):
    root = shutil.copytree(request.config.rootpath / "tests/released/format-1/batch", tmp_path / "batch")
    output = root / "corrected/monday_scan.ome.tif"
    stored = json.loads(resume.kept(output, "json").read_bytes())
    stored["row"] |= {name: str(root / stored["row"][name]) for name in ("source", "output")}
    resume.kept(output, "json").write_text(json.dumps(stored))
    entry = resume.entry_of(output)
    assert entry.row == Row(**stored["row"] | {"source": entry.row.source, "output": output})
    assert (entry.made, entry.made_from) == (stored["made"], stored["made_from"])
    assert tmp_path.name not in resume.kept(output, "json").read_text() and resume.entry_of(output) == entry
    moved = root.rename(tmp_path / "moved")
    (row,) = pr.run_batch(moved / "recordings/monday", moved / "corrected", GEOMETRY, overwrite=True)
    assert (row.output.name, row.label) == (output.name, "done")


@pytest.mark.parametrize(
    "content", ["", "[]", "3", '{"format": 2}', '{"row": {"source": 1}}', '{"format": 2, "row": 1}']
)
def test_a_damaged_record_counts_as_none(recording, batch, content):
    recording("in/a.tif")
    resume.kept(batch()[0].output, "json").write_text(content)
    assert labels(batch() + batch(overwrite=True)) == ["failed", "done"]


def test_a_batch_resumes_after_moving_with_its_inputs_and_then_alone(recording, tmp_path):
    recording("old/in/a/scan.tif"), recording("old/in/b/scan.tif", lag=2)
    first = pr.run_batch(tmp_path / "old/in", tmp_path / "old/out", GEOMETRY)
    new = (tmp_path / "old").rename(tmp_path / "new")
    together = pr.run_batch(new / "in", new / "out", GEOMETRY)
    alone = pr.run_batch(new / "in", (new / "out").rename(tmp_path / "elsewhere"), GEOMETRY)
    for rows in (together, alone):
        assert [(row.label, row.output.name, row.scores) for row in rows] == [
            ("unchanged", row.output.name, row.scores) for row in first
        ]
    assert all(row.source.exists() and row.output.exists() for row in alone)


def test_each_format_has_outputs_of_its_own(recording, batch):
    recording("in/a.1.tif")
    endings = [".ome.tif", ".tif", ""]
    assert [batch(ending=ending)[0].output.name for ending in endings] == ["a.1.ome.tif", "a.1.tif", "a_1"]
    assert all(batch(ending=ending)[0].reused for ending in endings)


def test_flagged_files_stay_flagged_and_doubt_flags_as_failure_does(recording, table, tmp_path, monkeypatch, capsys):
    frames = pr.read(recording("in/a.tif")).data
    pr.write(tmp_path / "in/blank.tif", np.concatenate([frames, frames[:1] * 0]), axes="TYX")
    recording("in/weak.tif", frames=5)
    monkeypatch.setattr(pr.LineFit, "doubtful", property(lambda fit: [1, 2] if fit.frame_shape == (5,) else []))
    monkeypatch.setattr(pr.LineFit, "summary", lambda fit: "")
    for sound in ("done", "unchanged"):
        assert run(["batch", "lines", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--method", "geometry"]) == 0
        printed = capsys.readouterr().out
        assert f"1 {sound}, 2 flagged" in printed and "flagged: in/weak.tif" in printed
        cells = [(row["input"], row["status"], row["flagged"], row["doubtful"]) for row in table()]
        assert cells[:2] == [("in/weak.tif", "flagged", "2", "2"), ("in/blank.tif", "flagged", "1", "0")]
        assert "2 of 5 frames flagged: 0 failed and 2 doubtful" in (tmp_path / "out/report.html").read_text("utf-8")
