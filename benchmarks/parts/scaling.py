"""What a pass costs the scheduler and the network, as blocks and workers grow.

Blocks are tiny, so that this cost is all that is left. The scheduler runs in the driver's process.
"""

import math
import time
from collections.abc import Iterator

import cloudpickle
import dask
from distributed import Client, SchedulerPlugin
from measuring import cluster
from options import Options
from workloads import Workload

import dhmd_dask as dhmd

_BLOCK = 250, 200
_CASES = (64, 2), (256, 2), (1024, 2), (4096, 2), (1024, 4), (1024, 8)
_SETTINGS = {
    "dhmd.in-memory-entries": math.prod(_BLOCK),
    "dhmd.band-entries": math.prod(_BLOCK),
    "dhmd.pilot-entries": 4 * math.prod(_BLOCK),
    "distributed.admin.low-level-log-length": 10**7,  # Workers keep every transfer in their logs.
}


class Submitted(SchedulerPlugin):
    """Keeps what each task tells its worker to run."""

    def __init__(self) -> None:
        self.tasks = []

    def update_graph(self, scheduler, *, tasks, **_) -> None:
        self.tasks += [scheduler.tasks[key].run_spec for key in tasks if key in scheduler.tasks]


def measure(options: Options) -> Iterator[dict]:
    for full, workers in _CASES:
        blocks = max(round(full * options.scale), 8)
        shape = blocks * _BLOCK[0], _BLOCK[1]
        workload = Workload("blocks", shape, _BLOCK, math.inf, (300, 100, 30))
        path = workload.store(options.folder)["data"]
        with dask.config.set(_SETTINGS), cluster(workers) as client:
            yield {"case": [blocks, workers], **_per_pass(client, path)}


def _per_pass(client: Client, path: str) -> dict:
    client.cluster.scheduler.add_plugin(submitted := Submitted())
    started = time.process_time()
    passes = dhmd.Denoiser().fit(path).n_passes_
    seconds = time.process_time() - started
    logs = client.run(
        lambda dask_worker: [(t["who"], t["compressed"]) for t in dask_worker.transfer_outgoing_log]
    )
    sent = [transfer for log in logs.values() for transfer in log]
    totals = {
        "tasks": len(submitted.tasks),
        "graph": sum(len(cloudpickle.dumps(task)) for task in submitted.tasks),
        "moved": sum(size for receiver, size in sent if receiver in logs),
        "gathered": sum(size for receiver, size in sent if receiver not in logs),
        "driver": seconds,
    }
    # The pilot counts as a pass, but reads few blocks. Its cost is shared among the others.
    return {"passes": passes, **{key: total / (passes - 1) for key, total in totals.items()}}


def rows(records: list[dict]) -> Iterator[dict]:
    for record in records:
        blocks, workers = record["case"]
        yield {
            "blocks": f"{blocks:,}",
            "workers": workers,
            "full passes": record["passes"] - 1,
            "tasks": f"{record['tasks']:,.0f}",
            "graph, MB": f"{record['graph'] / 1e6:.2f}",
            "between workers, MB": f"{record['moved'] / 1e6:.1f}",
            "to the driver, MB": f"{record['gathered'] / 1e6:.2f}",
            "driver CPU, s": f"{record['driver']:.2f}",
        }
