"""The cluster that everything runs on, and the instruments."""

import importlib
import logging
import multiprocessing
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import dask.array as da
import psutil
from distributed import Client, LocalCluster

WORKERS, MEMORY_LIMIT = 2, "1GB"
SPAWN = multiprocessing.get_context("spawn")


@contextmanager
def cluster(n_workers: int = WORKERS) -> Iterator[Client]:
    """One-thread workers that have already imported the package."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=MEMORY_LIMIT,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as local,
        Client(local) as client,
    ):
        client.run(lambda: bool(importlib.import_module("dhmd_dask.api.denoiser")))
        importlib.import_module("dhmd_dask.api.denoiser")
        yield client


def timed(function: Callable, *args, **options) -> tuple[float, object]:
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def seconds_of(function: Callable, *args, **options) -> float:
    return timed(function, *args, **options)[0]


def command(*arguments: object) -> None:
    """Run `dhmd` in a process of its own."""
    line = [sys.executable, "-m", "dhmd_dask", *map(str, arguments)]
    finished = subprocess.run(line, capture_output=True, text=True)
    if finished.returncode:
        raise RuntimeError(finished.stderr.strip().rpartition("\n")[2])


def cached(paths: dict[str, str]) -> dict[str, str]:
    """The same paths, once their files are in the page cache."""
    for path in paths.values():
        for file in filter(Path.is_file, Path(path).rglob("*")):
            file.read_bytes()
    return paths


def scan(paths: dict[str, str]) -> None:
    da.compute(*(da.from_zarr(path).sum() for path in paths.values()))


def health(client: Client) -> tuple[set[str], float]:
    """The workers' addresses, which change on a restart, and the bytes that they have spilled."""
    spilled = client.run(
        lambda dask_worker: sum(
            value
            for key, value in dask_worker.digests_total.items()
            if "disk-write" in key and "bytes" in key
        )
    )
    return set(spilled), sum(spilled.values())


@contextmanager
def peak_memory() -> Iterator[dict[str, int]]:
    """The most resident bytes, seen 20 times a second, of this process and of any one child."""
    driver, done = psutil.Process(), threading.Event()
    watched = [("driver", driver), *(("worker", child) for child in driver.children(True))]
    peaks = {"driver": 0, "worker": 0}

    def watch() -> None:
        while not done.wait(0.05):
            for role, process in watched:
                with suppress(psutil.NoSuchProcess):
                    peaks[role] = max(peaks[role], process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def in_fresh_process(function: Callable, *args) -> object:
    """So that nothing measured earlier has left memory or imports behind."""
    with ProcessPoolExecutor(1, SPAWN) as pool:
        return pool.submit(function, *args).result()


def described(error: BaseException) -> str:
    """Short enough for a table."""
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not installed"
    return f"{type(error).__name__}: {' '.join(str(error).split())[:70]}".replace("|", "/")
