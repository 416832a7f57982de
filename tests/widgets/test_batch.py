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
