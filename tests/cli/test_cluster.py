import json
import os
import pty
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster, get_task_stream

INSPECT = """
import argparse, json, sys
from dhmd_dask.cli._cluster import Cluster

args = argparse.Namespace(scheduler=None, workers=None, threads=2, memory_limit=None)
cluster = Cluster.prepare(args, small=sys.argv[1] == "small")
import psutil

def blas_threads():
    import scipy.linalg, threadpoolctl
    return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

with cluster.client() as client:
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for process in family for s in process.net_connections() if s.status == "LISTEN"]
    print(json.dumps([[s.laddr.ip for s in sockets], client.submit(blas_threads).result()]))
"""


@pytest.mark.parametrize("size", ["small", "large"])
def test_local_cluster_keeps_to_loopback_and_one_blas_thread(size):
    environment = {**os.environ, "OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", INSPECT, size], env=environment)
    addresses, blas_threads = json.loads(output)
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


def test_progress_is_a_bar_on_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "dhmd_dask", "simulate", "a.zarr", "--rows", "50"]
    subprocess.run(command, cwd=tmp_path, stdout=terminal, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(terminal)
    os.close(screen)
    assert f"[{'#' * 24}] 3/3 tasks" in shown
