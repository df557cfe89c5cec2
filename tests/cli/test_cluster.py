import json
import os
import pty
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster, get_task_stream

INSPECT = """
import argparse, json, sys, urllib.request
from dhmd_dask.cli._cluster import Cluster, add_arguments

parser = argparse.ArgumentParser()
add_arguments(parser)
args = parser.parse_args(["--threads", "2", *sys.argv[2:]])
cluster = Cluster.prepare(args, small=sys.argv[1] == "small")
import psutil

def blas_threads():
    import scipy.linalg, threadpoolctl
    return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

with cluster.client() as client:
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for process in family for s in process.net_connections() if s.status == "LISTEN"]
    blas = client.submit(blas_threads).result()
    page = urllib.request.urlopen(client.dashboard_link).read() if sys.argv[2:] else b""
    print(json.dumps([[s.laddr.ip for s in sockets], blas, b"Bokeh" in page]))
"""


@pytest.mark.parametrize("case", ["small --dashboard 0", "large"])
def test_local_cluster_keeps_to_loopback_and_one_blas_thread(case):
    environment = {**os.environ, "OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", INSPECT, *case.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    addresses, blas_threads, served = json.loads(done.stdout)
    assert served == done.stderr.startswith("dashboard at http://127.0.0.1:") == ("dash" in case)
    assert set(addresses) == {"127.0.0.1"}
    assert set(blas_threads) == {1}


def test_given_scheduler_does_the_work(dhmd):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        LocalCluster(n_workers=1, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
        get_task_stream(client) as stream,
    ):
        status, _, _ = dhmd(f"simulate a.zarr --rows 50 --scheduler {cluster.scheduler_address}")
    assert status == 0
    assert any("write" in str(task["key"]) for task in stream.data)


def test_a_large_model_draws_no_warning_from_dask(dhmd, tmp_path):
    assert dhmd(f"simulate {tmp_path}/a.zarr --rows 50")[0] == 0
    environment = {**os.environ, "DASK_DISTRIBUTED__ADMIN__LARGE_GRAPH_WARNING_THRESHOLD": "1kB"}
    command = [sys.executable, "-m", "dhmd_dask", "denoise", "a.zarr", "b.zarr", "--quiet"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_progress_is_a_bar_on_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "dhmd_dask", "simulate", "a.zarr", "--rows", "50"]
    subprocess.run(command, cwd=tmp_path, stdout=terminal, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(terminal)
    os.close(screen)
    assert f"[{'#' * 24}] 3/3 tasks" in shown
