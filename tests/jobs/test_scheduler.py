"""The command against clusters that it did not start."""

import re
import site
import sys
import time
from pathlib import Path

import dask
import pytest
import xarray as xr
from distributed import Client, LocalCluster, Security, get_client, get_task_stream

from dhmd_dask.io.write.staging import Stage

SIMULATE = "simulate a.zarr --rows 50 --columns 20"


def threads(n_workers=1, protocol="tcp", **options):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    options |= {"scheduler_kwargs": {"dashboard": False}, "threads_per_worker": 1}
    return LocalCluster(n_workers=n_workers, protocol=protocol, **local, **options)


def assert_refused(outcome, status, message):
    assert (outcome[0], outcome[2].count("\n")) == (status, 1), outcome
    assert re.search(message, outcome[2])


def test_address_comes_from_the_environment_unless_a_size_is_given(dhmd, monkeypatch):
    with threads() as cluster, Client(cluster, set_as_default=False) as client:
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)
        for options, used in (("", True), ("--overwrite --threads 1", False)):
            with get_task_stream(client) as stream:
                assert dhmd(f"{SIMULATE} {options}")[0] == 0
            assert bool(stream.data) == used
        assert_refused(dhmd(f"{SIMULATE} --dashboard"), 2, "DASK_SCHEDULER_ADDRESS")


def test_waits_are_bounded(dhmd, store, free_port):
    with threads() as cluster:
        started = time.monotonic()
        options = f"--scheduler {cluster.scheduler_address} --min-workers 2 --wait 1"
        outcome = dhmd(f"denoise {store} out.zarr {options}")
        assert_refused(outcome, 1, "1 of 2 workers joined .* in 1 s.*--resume")
        assert "waiting up to 1 s" in outcome[1]
        outcome = dhmd(f"{SIMULATE} --scheduler 127.0.0.1:{free_port()} --wait 1")
        assert_refused(outcome, 2, "cannot reach a Dask scheduler")
        assert time.monotonic() - started < 20


def test_adaptive_cluster_with_no_workers_is_woken(dhmd):
    with threads(n_workers=0) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        status, out, _ = dhmd(f"{SIMULATE} --scheduler {cluster.scheduler_address} --wait 30")
    assert (status, "0 of 1" in out) == (0, True)


def test_worker_without_the_package_or_with_another_version(dhmd, start, tmp_path):
    libraries = tmp_path / "libraries"
    libraries.mkdir()
    for entry in Path(site.getsitepackages()[0]).iterdir():
        if "dhmd" not in entry.name:
            (libraries / entry.name).symlink_to(entry)
    with threads() as cluster:
        address = cluster.scheduler_address
        worker = f"-S -m dask worker {address} --host 127.0.0.1 --no-nanny --name bare"
        local = "--no-dashboard --dashboard-address 127.0.0.1:0"
        start([sys.executable, *f"{worker} {local}".split()], env={"PYTHONPATH": str(libraries)})
        line = f"{SIMULATE} --scheduler {address} --min-workers 2 --wait 60"
        assert_refused(dhmd(line), 2, r"worker tcp://\S+ lacks dhmd-dask")
        old = libraries / "dhmd_dask-0.0.1.dist-info"
        old.mkdir()
        (old / "METADATA").write_text("Name: dhmd-dask\nVersion: 0.0.1\n")
        assert_refused(dhmd(line), 2, "has dhmd-dask 0.0.1, and this command is version")
    assert not (tmp_path / "a.zarr").exists()


def test_tls_by_options_and_by_configuration(dhmd, make_certificate):
    (certificate, key), (stranger, its_key) = (map(str, make_certificate()) for _ in range(2))
    config = {
        "distributed.comm.require-encryption": True,
        "distributed.comm.tls.ca-file": certificate,
    }
    for role in ("scheduler", "worker", "client"):
        config[f"distributed.comm.tls.{role}"] = {"cert": certificate, "key": key}
    with dask.config.set(config):
        security = Security()
        assert dhmd(SIMULATE)[0] == 0  # A cluster of its own obeys the configuration too.
    with threads(protocol="tls", security=security) as cluster:
        address = cluster.scheduler_address
        line = f"{SIMULATE} --overwrite --wait 2 --scheduler"

        def tls(authority, certificate, key):
            return f"--tls-ca-file {authority} --tls-cert {certificate} --tls-key {key}"

        right = tls(certificate, certificate, key)
        assert dhmd(f"{line} {address.removeprefix('tls://')} {right}")[0] == 0
        with dask.config.set(config):
            assert dhmd(f"{line} {address}")[0] == 0
        for options, message in [
            (address, "needs certificates"),
            (f"{address.replace('tls', 'tcp')} {right}", "not encrypted"),
            (f"{address} {tls(certificate, certificate, its_key)}", "cannot load the TLS files"),
            (f"{address} {tls(stranger, certificate, key)}", "TLS failed"),
            (f"{address} {tls(certificate, stranger, its_key)}", "certificates"),
        ]:
            assert_refused(dhmd(f"{line} {options}"), 2, message)
    assert xr.load_dataset("a.zarr")["data"].shape == (50, 20)


@pytest.fixture
def assert_stops(dhmd, store, monkeypatch, wait_until):
    """Run a job, and `end` its scheduler between the first two passes."""
    write = Stage.write

    def check(address, end, client_status):
        def write_and_end(stage, name, content):
            write(stage, name, content)
            if name.endswith(".npz"):
                client = get_client()
                end()
                wait_until(lambda: client.status in (client_status, "closed"))

        monkeypatch.setattr(Stage, "write", write_and_end)
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            status, _, err = dhmd(f"denoise {store} out.zarr --scheduler {address} --wait 600")
        assert status == 1
        assert re.search("dhmd: lost the scheduler.*--resume", err)
        assert len(list(Path().glob("out.zarr.dhmd-unfinished/*.npz"))) == 1

    return check


def test_job_does_not_hang_on_a_scheduler_that_was_killed(assert_stops, start, free_port):
    address = f"127.0.0.1:{free_port()}"
    local = "--no-dashboard --dashboard-address 127.0.0.1:0"
    scheduler = start(f"dask scheduler --host {address} {local}")
    start(f"dask worker {address} --host 127.0.0.1 --nthreads 1 --no-nanny {local}")
    assert_stops(address, scheduler.kill, "connecting")


def test_job_does_not_go_on_by_itself_once_its_client_has_closed(assert_stops):
    with threads() as cluster:
        assert_stops(cluster.scheduler_address, cluster.close, "closed")
