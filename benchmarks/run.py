"""Time fits of 4 GB stores beside their peers, on two one-thread workers of 1 GB each.

    python benchmarks/run.py [WORKLOAD ...] [--no-peers] [--seed N] [--folder DIR]

Times are in scans: `dask.array.from_zarr(path).sum().compute()` in the same run.
"""

import argparse
import importlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from peers import PEERS
from workloads import WORKLOADS, Workload

import dhmd_dask as dhmd

CLUSTER = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB"}


@contextmanager
def cluster() -> Iterator[Client]:
    with LocalCluster(**CLUSTER, dashboard_address="127.0.0.1:0") as local, Client(local) as client:
        yield client


def timed(function: Callable, *args, **options) -> tuple[float, object]:
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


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


def overlaps(workload: Workload, vectors: np.ndarray, side: str = "column") -> np.ndarray:
    """The squared cosine of each planted vector with the span of the fitted ones."""
    planted = workload.truth[f"{side}_factors"].values.astype(float)
    span = np.linalg.qr(vectors.reshape(len(vectors), -1).T)[0]
    return ((span.T @ planted) ** 2).sum(0) / (planted**2).sum(0)


def accuracy(workload: Workload, result) -> str:
    truth, scores = workload.truth, result["scores"].values
    components = result["components"].values.reshape(scores.shape[1], -1)
    left = np.column_stack([scores, np.ones(len(scores)), -truth["row_factors"].values])
    right = np.column_stack(
        [components.T, result["column_mean"].values.ravel(), truth["column_factors"]]
    )
    error = np.sum((left.T @ left) * (right.T @ right)) / (truth.least_error + truth.mean_error)
    side, vectors = ("row", scores.T) if len(left) < len(right) else ("column", components)
    shortfall = truth[f"{side}_overlap_limit"].values - overlaps(workload, vectors, side)
    limit = "limit" if workload.has_limit else "limit with no gaps and product noise"
    found = np.count_nonzero(overlaps(workload, components) > 0.5)
    errors = f"error {error:.3f} x {limit}, worst overlap {shortfall.max():.3f} short"
    return f"rank {scores.shape[1]}, {found} found, {errors}"


def report(name: str, seconds: float, unit: float, note: str = "") -> None:
    print(f"  {name:<16}{seconds:7.1f} s {seconds / unit:6.2f} scans  {note}", flush=True)


def run_workload(workload: Workload, folder: Path, with_peers: bool) -> None:
    paths = workload.store(folder)
    print(f"{workload.name}: {workload.shape}, target {workload.target} scans", flush=True)
    with cluster() as client:
        scan(paths)  # Fills the page cache.
        client.run(lambda: bool(importlib.import_module("dhmd_dask.denoiser")))
        unit, before = np.median([timed(scan, paths)[0] for _ in range(3)]), health(client)
        report("scan", unit, unit)
        model = dhmd.Denoiser()
        seconds, result = timed(
            model.fit_denoise, paths["data"], ivar=paths.get("ivar"), **workload.given
        )
        workers, spilled = health(client)
        state = f"{len(before[0] - workers)} restarts, {(spilled - before[1]) / 1e6:.0f} MB spilled"
        report("dhmd fit", seconds, unit, f"{model.n_passes_} passes, {state}")
        print(f"{'':<18}{accuracy(workload, result)}", flush=True)

    if workload.name == "tall":
        output = folder / "denoised.zarr"
        command = [
            sys.executable,
            "-m",
            "dhmd_dask",
            "denoise",
            paths["data"],
            str(output),
            "--quiet",
        ]
        sizes = ["--workers", "2", "--threads", "1", "--memory-limit", "1GB", "--overwrite"]
        report(
            "dhmd denoise",
            timed(subprocess.run, command + sizes, check=True)[0],
            unit,
            "store to store",
        )
        shutil.rmtree(output)

    for name, peer in PEERS.items() if with_peers else ():
        with cluster():
            scan(paths)
            try:
                seconds, vectors = timed(peer, workload, paths)
            except Exception as error:
                print(f"  {name:<16}failed: {type(error).__name__}: {str(error)[:80]}", flush=True)
            else:
                report(
                    name,
                    seconds,
                    unit,
                    f"{np.count_nonzero(overlaps(workload, vectors) > 0.5)} found",
                )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "stores")
    args = parser.parse_args()
    for name in args.workloads or WORKLOADS:
        run_workload(replace(WORKLOADS[name], seed=args.seed), args.folder, not args.no_peers)


if __name__ == "__main__":
    main()
