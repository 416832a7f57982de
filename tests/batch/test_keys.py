"""The documented cluster, started by its own commands on this computer's loopback address."""

import os
import socket
import stat
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from distributed import Client, Security

import napari_pamreg as pr
from napari_pamreg.batch import cluster, keys
from napari_pamreg.batch.keys import Keys
from napari_pamreg.cli.app import run

CLUSTER = [sys.executable, "-m", "napari_pamreg", "cluster"]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The key file, and the processes of a scheduler and of a worker that was started before it."""
    key_file = tmp_path_factory.mktemp("cluster") / "job.keys"
    left_by_dask = "_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"  # in this process, when another test starts a cluster
    environment = {name: value for name, value in os.environ.items() if not name.endswith(left_by_dask)}
    with (
        subprocess.Popen([*CLUSTER, "worker", key_file], env=environment | {"SLURM_CPUS_PER_TASK": "2"}) as worker,
        subprocess.Popen([*CLUSTER, "scheduler", key_file, "--host", "127.0.0.1"]) as scheduler,
    ):
        try:
            Keys.awaited(key_file)
            yield key_file, scheduler, worker
        finally:
            worker.terminate(), scheduler.terminate()


def test_the_command_and_python_reach_the_cluster_by_its_key_file(started, recording, batch, tmp_path):
    source, flags = recording("in/a.tif"), ["--method", "geometry", "--scheduler", str(started[0])]
    assert run(["batch", "lines", str(source), "-o", str(tmp_path / "out"), *flags]) == 0
    recording("in/b.tif")
    rows = batch(scheduler=started[0])
    assert [row.label for row in rows] == ["unchanged", "done"]
    for row in rows:
        np.testing.assert_allclose(
            pr.read(row.output).data, pr.correct_lines(pr.read(source).data, method="geometry"), atol=1
        )


@pytest.mark.skipif((psutil.cpu_count() or 1) < 2, reason="needs two cores")
def test_a_worker_has_all_its_cores_and_all_the_memory(started):
    found = Keys.load(started[0])
    with Client(found.address, security=found.security, set_as_default=False) as client:
        assert client.submit(torch.get_num_threads).result() == 2
        assert client.submit(os.getenv, "MALLOC_TRIM_THRESHOLD_").result() is None
        assert not client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit).popitem()[1]


def test_a_client_without_the_keys_is_refused(started, recording, batch, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 0.5)
    recording("in/a.tif")
    real, other = Keys.load(started[0]), Security.temporary()
    Keys(address=real.address, certificate=other.tls_ca_file, key=other.tls_client_key).save(tmp_path / "other.keys")
    for scheduler in (real.address, real.address.replace("tls:", "tcp:"), tmp_path / "other.keys"):
        with pytest.raises(pr.PamregError, match="No dask scheduler answers"):
            batch(scheduler=scheduler)
    other.tls_ca_file = real.certificate  # a client that trusts the scheduler, so only the scheduler can refuse
    with pytest.raises(OSError):
        Client(real.address, security=other, timeout=0.5, set_as_default=False)
    assert not (tmp_path / "out/a.ome.tif").exists()


def test_the_web_server_stays_on_its_computer_and_has_no_pages(started):
    listening = [each.laddr for each in psutil.Process(started[1].pid).net_connections() if each.status == "LISTEN"]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    (web,) = (address for address in listening if not Keys.load(started[0]).address.endswith(f":{address.port}"))
    with socket.create_connection(web) as connection:
        connection.sendall(b"GET /json/identity.json HTTP/1.0\r\n\r\n")
        assert b"404" in connection.recv(20)


def test_a_scheduler_replaces_no_other_file(started, tmp_path, capsys):
    (notes := tmp_path / "notes.txt").write_text("mine")
    for path, cause in [(notes, "not a key file"), (started[0], "another run")]:
        before = path.read_bytes()
        assert run(["cluster", "scheduler", str(path), "--host", "127.0.0.1"]) == 1
        assert cause in capsys.readouterr().err and path.read_bytes() == before


def test_a_key_file_that_never_comes_is_named(recording, batch, tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "PATIENCE", 0)
    recording("in/a.tif")
    with pytest.raises(pr.PamregError, match=r"absent\.keys does not exist"):
        batch(scheduler=tmp_path / "absent.keys")


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither modes nor a signal to stop by")
def test_the_keys_are_private_and_go_when_the_scheduler_stops(started):
    """This comes last, since it stops the cluster."""
    key_file, scheduler, worker = started
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    scheduler.terminate()
    assert (scheduler.wait(60), worker.wait(60)) == (0, 0)
    assert not list(key_file.parent.iterdir())
