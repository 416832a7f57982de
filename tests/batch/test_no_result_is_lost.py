"""Second runs, open files, changing inputs and hopeless ones, for one job and for a batch."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import napari_pamreg as pr
from napari_pamreg.core.atomic import atomic
from napari_pamreg.jobs.job import Job

GEOMETRY, OTHER = pr.LineSettings(method="geometry"), pr.LineSettings(method="geometry", lag=1)
SIFT = pr.SectionSettings(features="sift")
same = np.testing.assert_array_equal


def run(source, output, settings=GEOMETRY, progress=None, overwrite=False):
    return Job(source, output, settings, pr.Layout(), overwrite=overwrite).run(progress)


def names(folder):
    return {path.name for path in folder.iterdir()}


def once(action, when=lambda *_: True):
    """Return a progress callback that acts the first time that `when` holds, and the list of what that gave."""
    outcomes = []

    def progress(*report):
        if not outcomes and when(*report):
            outcomes.append(action())

    return progress, outcomes


def error_in_another_thread(function, *arguments, **options):
    with ThreadPoolExecutor() as pool:
        return str(pool.submit(function, *arguments, **options).exception())


@pytest.mark.parametrize("name", ["out.ome.zarr", "out.tif"])
@pytest.mark.parametrize("is_writing", [False, True])
def test_a_second_run_on_one_output_is_refused_and_harms_nothing(recording, tmp_path, name, is_writing):
    source, output = recording("scan.tif"), tmp_path / name

    def intrude():
        return [
            error_in_another_thread(run, source, output, OTHER, overwrite=True),
            error_in_another_thread(pr.write, output, np.ones((4, 4)), overwrite=True),
        ]

    progress, outcomes = once(intrude, lambda done, total, stage: (stage == "Correcting") == is_writing)
    run(source, output, progress=progress)
    assert [f"{output} is being written by another run" in error for error in outcomes[0]] == [True, True]
    same(pr.read(output).data, pr.correct_lines(pr.read(source).data, method="geometry"))
    assert names(tmp_path) == {"scan.tif", name, f"{name}.pamreg"}


def test_a_second_batch_on_one_folder_is_refused(recording, batch, table, tmp_path):
    recording("in/a.tif")

    def intrude():
        with pytest.raises(pr.PamregError, match="out is being written by another run"):
            batch()
        return error_in_another_thread(batch)

    progress, outcomes = once(intrude)
    batch(progress=progress)
    assert "another run" in outcomes[0] and table()[0]["status"] == "done"
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_drive_without_locks_can_be_written(tmp_path, monkeypatch):
    def no_locks(_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", no_locks)
    pr.write(tmp_path / "out.npy", np.ones((4, 4)))
    assert names(tmp_path) == {"out.npy"}


def test_a_store_whose_scratch_was_removed_meanwhile_replaces_nothing(tmp_path):
    old = np.ones((2, 4, 4))
    pr.write(path := tmp_path / "out.ome.zarr", old, axes="TYX")
    with (
        pytest.raises(pr.PamregError, match="removed meanwhile"),
        pr.writing(path, old.shape, old.dtype, pr.read(path), overwrite=True) as out,
    ):
        shutil.rmtree(next(folder for folder in tmp_path.glob(".partial-*") if folder.is_dir()))
        out[1] = 2
    same(pr.read(path).data, old)


@pytest.mark.parametrize("ending", [".ome.tif", ".ome.zarr", ""])
def test_an_open_output_is_kept_and_so_is_the_new_one_each_with_its_fit(recording, tmp_path, held_open, ending):
    source, output, new = recording("scan.tif"), tmp_path / f"out{ending}", tmp_path / f"out-new{ending}"
    run(source, output)
    held_open.add(output.name)
    with pytest.raises(pr.PamregError) as raised:
        run(source, output, OTHER, overwrite=True)
    assert f"The new one is {new}." in str(raised.value)
    for path, settings in [(output, GEOMETRY), (new, OTHER)]:
        fit = pr.load_fit(f"{path}.pamreg")
        assert fit.settings == settings
        same(pr.read(path).data, fit.apply(pr.read(source).data))
    assert len(names(tmp_path)) == 5


def test_a_folder_that_was_moved_aside_is_put_back(tmp_path, monkeypatch):
    (path := tmp_path / "out").mkdir()
    (path / "old").touch()
    replace = os.replace
    with pytest.raises(pr.PamregError, match="out-new"), atomic(path) as scratch:
        scratch.mkdir()
        (scratch / "new").touch()
        monkeypatch.setattr(os, "replace", lambda old, new: replace(old, new / "no/way" if new == path else new))
    assert {folder.name: names(folder) for folder in tmp_path.iterdir()} == {"out": {"old"}, "out-new": {"new"}}


def test_a_new_file_that_cannot_be_moved_at_all_outlives_later_runs(tmp_path, held_open):
    with pytest.raises(pr.PamregError) as raised, atomic(tmp_path / "out") as scratch:
        scratch.write_text("new")
        held_open.add(scratch.name)
        lock = next(tmp_path.glob("*.lock"))
    held_open.clear()
    lock.touch()  # as a killed run leaves it, which makes the next one tidy up
    with atomic(tmp_path / "out") as later:
        later.touch()
    assert str(scratch) in str(raised.value) and scratch.read_text() == "new"


def test_an_open_fit_is_kept_and_a_rerun_finishes_the_file(recording, batch, held_open, tmp_path):
    recording("in/a.tif")
    batch()
    held_open.add("a.ome.tif.pamreg")
    (row,) = batch(OTHER)
    assert row.state == "failed" and "a-new.ome.tif.pamreg" in row.message
    assert pr.load_fit(tmp_path / "out/a-new.ome.tif.pamreg").settings == OTHER
    assert pr.load_fit(tmp_path / "out/a.ome.tif.pamreg").settings == GEOMETRY
    held_open.clear()
    assert [row.label for row in batch()] == ["done"]


def test_an_open_report_costs_neither_report(recording, batch, table, held_open, tmp_path):
    recording("in/a.tif")
    batch()
    recording("in/b.tif")
    held_open.add("report.csv")
    with pytest.warns(UserWarning, match="report-new.csv"):
        assert len(batch()) == 2
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert (len(table()), len(table("report-new.csv"))) == (1, 2)
    assert "in/b.tif" in page and "The new one is report-new.csv" in page
    held_open.add("report.html")
    seen = []
    batch(progress=seen.append)
    assert [Path(remark.split()[-1]).name for remark in seen[-1].remarks] == ["report-new2.csv.", "report-new.html."]


def test_an_output_that_appears_during_a_batch_is_kept(recording, batch):
    recording("in/a.tif")
    progress, made = once(lambda: recording("out/a.ome.tif", frames=5))
    assert "exists" in batch(progress=progress)[0].message
    assert len(pr.read(made[0]).data) == 5


def test_an_input_that_changes_during_a_job_is_an_error(recording, batch, tmp_path):
    source = recording("in/a.tif")
    with pytest.raises(pr.PamregError, match=r"a\.tif changed during the run"):
        run(source, tmp_path / "a.tif", progress=once(lambda: recording("in/a.tif", frames=3))[0])
    assert names(tmp_path) == {"in"}
    grow, _ = once(lambda: recording("in/a.tif", frames=4), lambda status: status.rows[0].message == "Correcting")
    (row,) = batch(progress=grow)
    assert "changed during the run" in row.message and not row.output.exists()
    assert batch()[0].count == 4


def test_a_folder_that_gains_a_file_during_a_job_is_an_error(recording, tmp_path):
    frame = pr.read(recording("scan.tif")).data[0]
    for index in range(2):
        pr.write(tmp_path / f"in/{index}.tif", frame)
    with pytest.raises(pr.PamregError, match="changed during the run"):
        run(tmp_path / "in", tmp_path / "a.tif", progress=once(lambda: pr.write(tmp_path / "in/2.tif", frame))[0])


@pytest.mark.parametrize("settings", [GEOMETRY, SIFT], ids=["lines", "sections"])
def test_nothing_is_written_when_nothing_could_be_fitted(batch, tmp_path, settings):
    pr.write(source := tmp_path / "in/blank.tif", np.zeros((2, 64, 64), np.uint8), axes="ZYX")
    with pytest.raises(pr.PamregError, match="could not be fitted, so nothing was written"):
        run(source, tmp_path / "a.tif", settings)
    assert names(tmp_path) == {"in"}
    assert [(row.state, row.output.exists()) for row in batch(settings)] == [("failed", False)]


def test_frames_that_need_nothing_and_one_section_alone_have_been_fitted(recording, tmp_path):
    sound = pr.read(recording("sound.tif", lag=0)).data
    run(tmp_path / "sound.tif", tmp_path / "lines.tif")
    same(pr.read(tmp_path / "lines.tif").data, sound)
    pr.write(tmp_path / "in/one.tif", sound[0])
    run(tmp_path / "in", tmp_path / "sections.tif", SIFT)
    same(pr.read(tmp_path / "sections.tif").data.squeeze(), sound[0])


def test_scratch_paths_do_not_grow_with_the_name(recording, tmp_path, monkeypatch):
    source, moved, replace = recording("scan.tif"), [], os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: (moved.append(old), replace(old, new)))
    run(source, tmp_path / f"{'long name ' * 20}.ome.tif")
    assert len(moved) == 2 and max(len(str(path.relative_to(tmp_path))) for path in moved) <= 36
