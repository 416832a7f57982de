import socket

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import napari_pamreg as pr
from napari_pamreg.batch import cluster
from napari_pamreg.batch.engine import run_batch
from napari_pamreg.core.lines.settings import LineSettings

GEOMETRY = LineSettings(method="geometry")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers, Client(workers) as client:
        yield client


def assert_as_local(rows, tmp_path):
    local = run_batch([tmp_path / "in"], tmp_path / "local", GEOMETRY)
    assert [row.state for row in rows] == [row.state for row in local]
    for row, expected in zip(rows, local, strict=True):
        if row.state == "done":
            np.testing.assert_array_equal(pr.read(row.output).data, pr.read(expected.output).data)


def test_workers_share_the_frames_of_one_long_file(client, recording, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "PART", 5 * 64 * 64 * 2)
    stages = set()
    rows = run_batch(
        [recording("in/long.tif", frames=23)],
        tmp_path / "out",
        GEOMETRY,
        scheduler=client.scheduler.address,
        progress=lambda status: stages.add(status.rows[0].message),
    )
    assert "Correcting on the cluster" in stages
    assert_as_local(rows, tmp_path)


def test_a_worker_killed_in_mid_run_costs_nothing(client, recording, tmp_path):
    for index in range(6):
        recording(f"in/{index}.tif", frames=40, lag=index + 1)
    (tmp_path / "in/bad.tif").write_bytes(b"II*\0")
    pids, killed = client.run(lambda: psutil.Process().pid), []

    def kill_a_busy_worker(status):
        if not killed and any(row.state == "running" for row in status.rows):
            killed.append(next(worker for worker, tasks in client.processing().items() if tasks))
            psutil.Process(pids[killed[0]]).kill()

    rows = run_batch(
        [tmp_path / "in"],
        tmp_path / "out",
        GEOMETRY,
        scheduler=client.scheduler.address,
        progress=kill_a_busy_worker,
    )
    assert killed and killed[0] not in client.nthreads()
    assert_as_local(rows, tmp_path)
    assert not list((tmp_path / "out").glob(".partial-*/*"))


def test_a_cancel_stops_the_workers(client, recording, tmp_path):
    def cancel(status):
        if status.rows[0].state == "running":
            raise KeyboardInterrupt

    source = recording("in/long.tif", frames=3000)
    with pytest.raises(KeyboardInterrupt):
        run_batch([source], tmp_path / "out", GEOMETRY, scheduler=client.scheduler.address, progress=cancel)
    client.gather([client.submit(int, workers=[worker], pure=False) for worker in client.nthreads()])
    assert not (tmp_path / "out/long.ome.tif").exists()


def test_a_scheduler_that_does_not_answer_is_named(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.2)
    with socket.socket() as deaf, pytest.raises(pr.PamregError, match="No dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        run_batch(
            [recording("in/a.tif")],
            tmp_path / "out",
            GEOMETRY,
            scheduler=f"127.0.0.1:{deaf.getsockname()[1]}",
        )
