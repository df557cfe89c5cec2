"""The Dask cluster that a command runs on."""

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
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from dhmd_dask.cli import _scheduler, _values
from dhmd_dask.cli._scheduler import Scheduler
from dhmd_dask.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

# Below this, starting processes costs more than sharing one interpreter does.
SMALL_INPUT_BYTES = 256 * 2**20

_LOOPBACK = "127.0.0.1"
_DASHBOARD_PORT = 8787
_SIZE_OPTIONS = ("workers", "threads", "memory_limit")
_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CAN_FORK = sys.platform == "linux"


class ClusterError(RuntimeError):
    """The workers could not finish the job."""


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
    _scheduler.add_arguments(parser)


@dataclass(frozen=True)
class Cluster:
    """What to start or to connect to."""

    processes: bool = False
    workers: int | None = None
    threads: int | None = None
    memory_limit: str | None = None
    dashboard: int | None = None
    scheduler: Scheduler | None = None

    @classmethod
    def prepare(cls, args: argparse.Namespace, *, small: bool) -> Self:
        """Call this before importing Dask, so that the workers' imports overlap with ours."""
        address = args.scheduler
        if address is None and not _given(args, _SIZE_OPTIONS):
            address = os.environ.get(_scheduler.ADDRESS_VARIABLE) or None
        if address is not None:
            if local := _given(args, (*_SIZE_OPTIONS, "dashboard")):
                raise InputError(
                    f"{local} is for a local cluster; "
                    f"leave it out with --scheduler or {_scheduler.ADDRESS_VARIABLE}"
                )
            return cls(scheduler=Scheduler.at(address, args))
        if remote := _given(args, _scheduler.OPTIONS):
            raise InputError(f"{remote} is for a running cluster; name it with --scheduler")
        if args.dashboard is not None and not importlib.util.find_spec("bokeh"):
            raise InputError("--dashboard needs bokeh; run pip install 'bokeh>=3.1'")
        processes = bool(args.workers or args.memory_limit or not small)
        if processes and _CAN_FORK:
            _start_fork_server()
        return cls(processes, args.workers, args.threads, args.memory_limit, args.dashboard)

    @contextmanager
    def client(self) -> Iterator["Client"]:
        from distributed import KilledWorker

        logging.getLogger("asyncio").addFilter(_is_not_abandoned_wait)
        with self.scheduler.client() if self.scheduler else self._local_client() as client:
            try:
                yield client
            except KilledWorker as error:
                remedy = (
                    "give each more memory or fewer threads, and read their logs"
                    if self.scheduler
                    else "raise --memory-limit, or use fewer --workers or --threads"
                )
                raise ClusterError(
                    f"workers kept dying on one task, most likely for lack of memory; {remedy}"
                ) from error

    @contextmanager
    def _local_client(self) -> Iterator["Client"]:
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


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> str | None:
    """The flag of the first of these options that was given."""
    flags = (f"--{name.replace('_', '-')}" for name in names if getattr(args, name) is not None)
    return next(flags, None)


def _is_not_abandoned_wait(record: logging.LogRecord) -> bool:
    """After a signal, the client would log a traceback for the result that we stop waiting for."""
    return "exception=AllExit()" not in record.getMessage()


def is_small(location: str) -> bool:
    """Judged by its size on disk, which takes no heavy import to learn."""
    if "://" in location or "*" in location:
        return False
    path, total = Path(location), 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        total += file.stat().st_size if file.is_file() else 0
        if total > SMALL_INPUT_BYTES:
            return False
    return True


def _start_fork_server() -> None:
    """One process imports the libraries, and every worker is forked from it.

    Workers so made also escape the MALLOC_TRIM_THRESHOLD_ that Dask would give them, under which
    each temporary array over 128 kB is mapped and faulted in afresh.
    """
    from multiprocessing import forkserver

    multiprocessing.set_forkserver_preload(["distributed", "dhmd_dask.io", "dhmd_dask.denoiser"])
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
