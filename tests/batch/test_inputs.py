"""What a batch finds in folders, and the formats that it writes."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import tifffile

import napari_pamreg as pr
from napari_pamreg.cli.app import run
from napari_pamreg.io import formats
from napari_pamreg.io.paths import WRITTEN
from napari_pamreg.jobs.finding import find_inputs, scenes_of
from napari_pamreg.jobs.job import Job

GIVEN_LAG = pr.LineSettings(method="geometry", lag=-3, lines="columns", mirrored="no")


@pytest.mark.skipif(os.name == "nt", reason="making links takes special rights")
@pytest.mark.parametrize("settings", [GIVEN_LAG, pr.SectionSettings(features="sift")], ids=["lines", "sections"])
def test_links_that_loop_or_lead_back_cost_no_other_file(recording, batch, tmp_path, settings):
    recording("in/day/a.tif", lag=0), recording("unrelated/b.tif")
    links = {"loop.tif": "loop.tif", "gone.tif": "nowhere", "ping": "pong", "pong": "ping", "up": "../..", "here": "."}
    for name, target in links.items():
        (tmp_path / "in/day" / name).symlink_to(target)
    rows = batch(settings)
    assert [(row.source.name, row.state) for row in rows] == [
        ("a.tif", "done"),
        ("gone.tif", "failed"),
        ("loop.tif", "failed"),
    ]
    assert "symbolic links" in rows[2].message
    given = [tmp_path / "in/day" / name for name in ("ping", "ping/c.tif", "a.tif")]
    rows = pr.run_batch(given, tmp_path / "out", settings)
    assert [(row.state, row.reused) for row in rows] == [("failed", False), ("failed", False), ("done", True)]


def test_a_folder_that_cannot_be_listed_fails_alone(recording, batch, monkeypatch):
    recording("in/a.tif"), recording("in/shut/b.tif")
    iterdir = Path.iterdir

    def guarded(folder):
        if folder.name == "shut":
            raise PermissionError(13, "Permission denied", str(folder))
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", guarded)
    done, shut = batch()
    assert (done.state, shut.state) == ("done", "failed") and "Permission denied" in shut.message


def test_a_recording_of_several_files_is_done_once_and_each_file_counts(recording, batch, tmp_path):
    frames = pr.read(recording("scan.tif")).data
    links = "".join(
        f'<TiffData FirstT="{at}" PlaneCount="1"><UUID FileName="t{at}.ome.tif">urn:uuid:{at}</UUID></TiffData>'
        for at in range(2)
    )
    sizes = 'SizeX="64" SizeY="64" SizeT="2" SizeZ="1" SizeC="1" DimensionOrder="XYCZT" Type="uint16"'

    def write(at, frame):
        root = f'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{at}"'
        xml = f'<?xml version="1.0"?><OME {root}><Image><Pixels {sizes}><Channel/>{links}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"in/t{at}.ome.tif", frame, description=xml, metadata=None)

    (tmp_path / "in").mkdir()
    write(0, frames[0]), write(1, frames[1])
    assert [(row.label, row.count) for row in batch() + batch()] == [("done", 2), ("unchanged", 2)]
    write(1, frames[0])
    assert [row.label for row in batch()] == ["done"]
    with pytest.raises(pr.PamregError, match="is an input"):
        Job(tmp_path / "in/t0.ome.tif", tmp_path / "in/t1.ome.tif", GIVEN_LAG, pr.Layout(), overwrite=True).run()


def test_each_scene_of_a_file_is_a_job(recording, batch, tmp_path):
    scenes = [pr.read(recording("scan.tif", frames, lag)).data for frames, lag in [(2, 3), (5, 2)]]
    (tmp_path / "in").mkdir()
    with tifffile.TiffWriter(tmp_path / "in/wells.ome.tif") as file:
        for scene in scenes:
            file.write(scene, metadata={"axes": "TYX"})
    rows = batch()
    assert [(row.name, row.output.name) for row in rows] == [
        (f"in/wells.ome.tif, scene {at}", f"wells_scene{at}.ome.tif") for at in range(2)
    ]
    for row, scene in zip(rows, scenes, strict=True):
        np.testing.assert_array_equal(pr.read(row.output).data, pr.correct_lines(scene, method="geometry"))
    assert [(row.label, row.count) for row in batch()] == [("unchanged", 2), ("unchanged", 5)]
    assert [row.count for row in batch(layout=pr.Layout(variable="1"))] == [5]


def test_instruments_files_are_found_with_their_scenes(shared_data, tmp_path):
    pytest.importorskip("liffile")
    vendor = find_inputs([shared_data / "vendor"], "lines", pr.Layout(), tmp_path)
    assert {path.suffix for path in vendor} == {".czi", ".map", ".lif", ".nd2", ".svs"}
    (lif,) = (path for path in vendor if path.suffix == ".lif")
    assert len(scenes_of(lif, "lines", pr.Layout())) == 3
    for name, count in [("ome-companion", 1), ("ome-sets", 4), ("scanimage-split", 1)]:
        assert len(find_inputs([shared_data / "rigs" / name], "lines", pr.Layout(), tmp_path)) == count


@pytest.mark.filterwarnings("ignore:.*is missing")
def test_what_a_reader_left_out_is_in_the_row(shared_data, batch, tmp_path):
    shutil.copytree(
        shared_data / "rigs/ome-companion", tmp_path / "in", ignore=shutil.ignore_patterns("*.ome", "*[2-6].*")
    )
    assert all("T.companion.ome is missing" in row.message for row in batch(GIVEN_LAG))


@pytest.mark.parametrize("ending", WRITTEN)
def test_the_command_writes_every_format(recording, tmp_path, ending):
    source, flags = recording("in/a.tif"), ["--method", "geometry", "--format", ending[1:] or "folder"]
    assert run(["batch", "lines", str(source), "-o", str(tmp_path / "out"), *flags]) == 0
    expected = pr.correct_lines(pr.read(source).data, method="geometry")
    np.testing.assert_array_equal(pr.read(tmp_path / f"out/a{ending}").data, expected)


def test_jpeg_is_written_where_it_can_hold_the_pixels(recording, batch, tmp_path):
    pr.write(tmp_path / "in/b.tif", (pr.read(recording("in/a.tif")).data // 12).astype(np.uint8), axes="TYX")
    batch()
    line = ["batch", "lines", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--method", "geometry"]
    assert run([*line, "--compression", "jpeg"]) == 1
    deep, shallow = batch(compression="jpeg")
    assert "only 8-bit" in deep.message and shallow.reused
    with tifffile.TiffFile(shallow.output) as file:
        assert file.pages.first.compression == tifffile.COMPRESSION.JPEG
    with pytest.raises(pr.PamregError, match="is for TIFF"):
        batch(compression="jpeg", ending=".npy")


def test_inputs_are_closed_however_a_job_ends(recording, batch, tmp_path, monkeypatch):
    frames, opened, read = pr.read(recording("scan.tif")).data, [], Job.open
    (tmp_path / "in").mkdir()
    for name, data in [("good", frames), ("blank", frames * 0)]:
        with h5py.File(tmp_path / f"in/{name}.h5", "w") as file:
            file["scan"] = data
    monkeypatch.setattr(formats, "LARGEST_LOADED", 0)
    monkeypatch.setattr(Job, "open", lambda job: opened.append(read(job)) or opened[-1])  # so no collector closes them
    assert [row.state for row in batch(layout=pr.Layout(axes="TYX"))] == ["failed", "done"]
    Job(tmp_path / "in/good.h5", tmp_path / "one.tif", GIVEN_LAG, pr.Layout(axes="TYX")).run()
    assert len(opened) == 3 and not [file for file in psutil.Process().open_files() if file.path.endswith(".h5")]
