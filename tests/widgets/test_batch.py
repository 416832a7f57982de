"""What the Batch widget passes on to a batch, and what it says of a rerun."""

import numpy as np
import tifffile
from distributed import LocalCluster, Security

import napari_pamreg as pr
from napari_pamreg.batch.keys import Keys
from napari_pamreg.batch.nodes import WEB


def ready(user, tmp_path, frames):
    pr.write(tmp_path / "in/scan.tif", frames, axes="TYX")
    panel = user.open("Batch")
    panel.form.set({"method": "geometry"})
    panel.add([tmp_path / "in"])
    panel.folder.value = tmp_path / "out"
    return panel


def test_a_folder_of_jpeg_frames_stays_flagged_and_an_unreplaceable_report_is_named(user, recording, tmp_path):
    frames = (255 * (recording / recording.max())).astype(np.uint8)
    frames[2] = 0
    panel = ready(user, tmp_path, frames)
    panel.ending.setCurrentText("folder")
    panel.compression.setCurrentText("jpeg")
    assert user.press(panel, "Run").startswith("1 flagged")
    with tifffile.TiffFile(tmp_path / "out/scan/000_frame.tif") as file:
        assert file.pages.first.compression == tifffile.COMPRESSION.JPEG
    (tmp_path / "out/report.csv").unlink()
    (tmp_path / "out/report.csv").mkdir()
    message = user.press(panel, "Run")
    assert message.startswith("1 flagged") and "report-new.csv" in message and panel.status.message.tone == "warning"
    assert panel.rows[0].reused and user.cells(panel.table)[0][:2] == ["scan", "flagged"]


def test_a_key_file_gives_the_batch_to_its_cluster(user, recording, tmp_path):
    panel, made = ready(user, tmp_path, recording), Security.temporary()
    listening = {"host": "127.0.0.1", "scheduler_port": 0, "protocol": "tls", "security": made}
    with LocalCluster(
        n_workers=1, processes=False, dashboard_address=None, scheduler_kwargs=WEB, **listening
    ) as cluster:
        keys = Keys(address=cluster.scheduler_address, certificate=made.tls_ca_file, key=made.tls_client_key)
        keys.save(tmp_path / "job.keys")
        panel.scheduler.value = tmp_path / "job.keys"
        assert user.press(panel, "Run").startswith("1 done")
        assert cluster.workers[0].state.executed_count == 1


def test_raw_files_are_said_to_need_the_layout_just_used_and_are_watched_with_rois(user, recording, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.dat").write_bytes(recording.tobytes())
    (tmp_path / "rois.csv").write_text("name,shape_type,y,x\nvein,rectangle,10,10\n,,90,90\n")
    raw = user.open("Open raw file")
    raw.file.value = tmp_path / "in/a.dat"
    raw.reading.form.set({"shape": "4,128,128", "dtype": "uint16", "axes": "TYX"})
    user.press(raw, "Open")
    panel = user.open("Batch")
    user.press(panel, "Add folder…", tmp_path / "in")
    assert "a.dat have no header" in panel.searcher.note.text()
    user.press(panel, "Use the layout of a")
    assert not panel.searcher.note.text() and panel.offer.isHidden()

    panel.folder.value, panel.rois.value = tmp_path / "out", tmp_path / "rois.csv"
    panel.watching.setChecked(True)
    panel.run_button.click()
    user.until(lambda: panel.status.message.text() == "1 done. Waiting for the next file.")
    panel.status.cancel.click()
    user.wait()
    (row,) = panel.rows
    score = "VCI {vci_before:.2f} to {vci_after:.2f}".format(**row.scores)
    assert user.cells(panel.table) == [["a", "done", f"{row.quality:.2f}", score]]
    user.click_row(panel.table, 0)
    assert panel.opener.note.text() == f"a.dat: {row.message}"
    assert (tmp_path / "out/report-rois.csv").read_text("utf-8").count("vein") == 4
