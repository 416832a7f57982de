import csv
import json
import os
import shutil

import numpy as np
import pytest

import napari_pamreg as pr
from napari_pamreg.batch.engine import run_batch
from napari_pamreg.core.lines.settings import LineSettings

CHANGED = 1_700_000_000  # the time of change that the batch's records hold, as in format-1/make.py
OUTPUTS = ["monday_scan.ome.tif", "tuesday_scan.ome.tif"]
AS_RELEASED, OTHER = LineSettings(method="geometry"), LineSettings(method="geometry", lag=1)


def test_a_layout_reads_its_raw_file(samples):
    stack = pr.read(samples / "rig.dat", samples / "rig.json")
    assert (stack.axes, stack.spacing["Y"], stack.spacing["X"]) == ("YXA", 5, 2.5)
    np.testing.assert_array_equal(stack.data, np.arange(-120, 120).reshape(5, 6, 8))


@pytest.fixture
def batch(samples, tmp_path):
    """The released batch as it lay on disk, with absolute paths and with the times of change that git drops."""
    root = shutil.copytree(samples / "batch", tmp_path / "batch").resolve()
    for path in root.rglob("*.tif"):
        os.utime(path, (CHANGED, CHANGED))
    for path in root.glob("corrected/.pamreg-batch/*.json"):
        record = json.loads(path.read_bytes())
        record["row"] |= {name: str(root / record["row"][name]) for name in ("source", "output")}
        path.write_text(json.dumps(record), "utf-8")
    return root


def report(batch):
    """Return the rows of report.csv by their output's name."""
    with (batch / "corrected" / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        return {(batch / row["output"]).name: row for row in csv.DictReader(file)}


def rerun(batch, settings, inputs="recordings"):
    run_batch([batch / inputs], batch / "corrected", settings)
    return {name: row["status"] for name, row in report(batch).items()}


def was_replaced(batch, name):
    return (batch / "corrected" / name).stat().st_mtime != CHANGED


def test_a_batchs_fits_give_its_outputs(batch):
    for day, name in zip(["monday", "tuesday"], OUTPUTS, strict=True):
        raw, output = (
            pr.read(path).data for path in (batch / "recordings" / day / "scan.tif", batch / "corrected" / name)
        )
        np.testing.assert_allclose(pr.load_fit(batch / "corrected" / f"{name}.pamreg").apply(raw), output, atol=8)


def test_a_rerun_goes_through_and_reports_what_it_keeps(batch):
    """A release whose results differ does the files again. One that keeps a file must keep its whole record."""
    released = report(batch)
    assert rerun(batch, AS_RELEASED) == dict.fromkeys(OUTPUTS, "done")
    for name, row in report(batch).items():
        if not was_replaced(batch, name):
            assert row.items() >= (released[name] | {path: row[path] for path in ("input", "output")}).items()


def test_an_input_keeps_the_output_that_its_record_names(batch):
    assert rerun(batch, AS_RELEASED, "recordings/tuesday")[OUTPUTS[1]] == "done"
    assert sorted(path.name for path in batch.glob("corrected/*.tif")) == OUTPUTS  # and no scan.ome.tif


def test_a_rerun_replaces_its_own_outputs_but_not_an_edited_one(batch):
    edited = batch / "corrected" / OUTPUTS[0]
    edited.write_bytes(b"edited")
    rerun(batch, OTHER)
    assert sorted(row["status"] for row in report(batch).values()) == ["done", "failed"]
    assert edited.read_bytes() == b"edited"
    assert was_replaced(batch, OUTPUTS[1])


def test_a_new_batch_does_not_take_the_outputs_for_inputs(batch, tmp_path):
    assert len(run_batch([batch], tmp_path / "new", OTHER)) == len(OUTPUTS)
