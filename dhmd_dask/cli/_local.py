"""A Dask cluster on this machine, which lasts as long as the command."""

import argparse
import importlib.util
import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from dhmd_dask.cli import _values
from dhmd_dask.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

SIZE_OPTIONS = ("workers", "threads", "memory_limit")
OPTIONS = (*SIZE_OPTIONS, "dashboard")

_LOOPBACK = "127.0.0.1"
_DASHBOARD_PORT = 8787
_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CAN_FORK = sys.platform == "linux"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("local cluster")
    group.add_argument(
        "--workers", type=_values.positive, metavar="N", help="processes (default: one a core)"
    )
    group.add_argument(
        "--threads", type=_values.positive, metavar="N", help="threads in each (default: 1)"
    )
    group.add_argument(
        "--memory-limit", metavar="SIZE", help="for each worker, as 1GB (default: an even share)"
    )
    group.add_argument(
        "--dashboard",
        type=_values.port,
        nargs="?",
        const=_DASHBOARD_PORT,
        metavar="PORT",
        help=f"serve Dask's dashboard on {_LOOPBACK} (port {_DASHBOARD_PORT}; 0 for any)",
    )


@dataclass(frozen=True)
class Local:
    processes: bool
    workers: int | None
    threads: int | None
    memory_limit: str | None
    dashboard: int | None

    memory_remedy = "raise --memory-limit, or use fewer --workers or --threads"

    @classmethod
    def prepare(cls, args: argparse.Namespace, *, small: bool) -> Self:
        if args.dashboard is not None and not importlib.util.find_spec("bokeh"):
            raise InputError("--dashboard needs bokeh; run pip install 'bokeh>=3.1'")
        processes = bool(args.workers or args.memory_limit or not small)
        if processes and _CAN_FORK:
            _start_fork_server()
        return cls(processes, args.workers, args.threads, args.memory_limit, args.dashboard)

    @contextmanager
    def client(self) -> Iterator[Client]:
        import dask.config
        import scipy.linalg  # noqa: F401  (threadpoolctl limits only libraries already loaded)
        from distributed import Client, LocalCluster, Security
        from threadpoolctl import threadpool_limits

        with ExitStack() as stack:
            if not self.processes:
                stack.enter_context(threadpool_limits(1))
            elif _CAN_FORK:
                method = {"distributed.worker.multiprocessing-method": "forkserver"}
                stack.enter_context(dask.config.set(method))
            cluster = LocalCluster(
                **self._size(),
                processes=self.processes,
                protocol="tls" if Security().require_encryption else "tcp",
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:{self.dashboard or 0}",
                # Importing bokeh takes half a second.
                scheduler_kwargs={"dashboard": self.dashboard is not None},
                # A task's error comes back to us, and the worker would log its traceback too.
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            if self.dashboard is not None:
                print(f"dashboard at {cluster.dashboard_link}", file=sys.stderr, flush=True)
            if not self.processes:
                # After Ctrl-C, a worker would otherwise give its running tasks 30 seconds.
                (worker,) = cluster.workers.values()
                stack.callback(cluster.sync, worker.close, executor_wait=False)
            yield stack.enter_context(Client(cluster))

    def _size(self) -> dict[str, Any]:
        from dask.system import CPU_COUNT

        if not self.processes:
            return {"n_workers": 1, "threads_per_worker": self.threads or CPU_COUNT}
        threads = self.threads or 1
        workers = self.workers or max(1, CPU_COUNT // threads)
        return {
            "n_workers": workers,
            "threads_per_worker": threads,
            "memory_limit": self._bytes_per_worker(workers),
        }

    def _bytes_per_worker(self, workers: int) -> int:
        from dask.utils import parse_bytes
        from distributed.system import MEMORY_LIMIT

        if self.memory_limit is None:
            return MEMORY_LIMIT // workers
        try:
            limit = parse_bytes(self.memory_limit)
        except ValueError:
            limit = 0
        if limit < 400e6:  # The libraries alone take half of this.
            raise InputError(f"--memory-limit is {self.memory_limit}; give 400MB or more, as 2GB")
        return limit


def _start_fork_server() -> None:
    """One process imports the libraries, and every worker is forked from it.

    Workers so made also escape the MALLOC_TRIM_THRESHOLD_ that Dask would give them, under which
    each temporary array over 128 kB is mapped and faulted in afresh.
    """
    from multiprocessing import forkserver

    multiprocessing.set_forkserver_preload(
        ["distributed", "dhmd_dask.io", "dhmd_dask.api.denoiser"]
    )
    ours = dict(os.environ)
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    # Ctrl-C reaches the whole process group. The workers inherit this, and we close them.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)
        os.environ.clear()
        os.environ.update(ours)
