"""The speed and accuracy of `Denoiser().fit` on each workload."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import product

import dask
import numpy as np
from measuring import cached, cluster, health, peak_memory, scan, seconds_of, timed
from options import Options
from recovery import accuracy
from workloads import WORKLOADS, Workload

import dhmd_dask as dhmd

NAMES = list(WORKLOADS)
CONVERGED = {"dhmd.tolerance": 0.05}


def measure(options: Options) -> Iterator[dict]:
    for name, seed in product(options.chosen(NAMES), options.seeds):
        workload = options.workload(name, seed)
        with options.scratch() as scratch:
            # The other parts use only the first seed's stores.
            folder = options.folder if seed == options.seeds[0] else scratch
            yield {"case": [name, seed], **_fit(workload, cached(workload.store(folder)))}


def _fit(workload: Workload, paths: dict[str, str]) -> dict:
    inputs = {"data": paths["data"], "ivar": paths.get("ivar"), **workload.given}
    with cluster() as client:
        unit, before = min(seconds_of(scan, paths) for _ in range(2)), health(client)
        with peak_memory() as peaks:
            seconds, result = timed(dhmd.denoise, **inputs)
        workers, spilled = health(client)
        with dask.config.set(CONVERGED):
            converged = None if workload.has_limit else dhmd.denoise(**inputs)
        return {
            "scan": unit,
            "scans": seconds / unit,
            "passes": result.attrs["n_passes"],
            "restarts": len(before[0] - workers),
            "spilled": spilled - before[1],
            "worker": peaks["worker"],
            **asdict(accuracy(workload, result, converged)),
        }


def rows(records: list[dict]) -> Iterator[dict]:
    for name, workload in WORKLOADS.items():
        if not (runs := [record for record in records if record["case"][0] == name]):
            continue
        each = {key: np.array([run[key] for run in runs]) for key in runs[0] if key != "case"}
        mark = "" if workload.has_limit else "†"
        yield {
            "workload": name,
            "seeds": len(runs),
            "scan, s": f"{each['scan'].mean():.1f}",
            "fit, scans": f"{each['scans'].mean():.1f}",
            "target": workload.target,
            **{key: f"{each[key].mean():.3g}" for key in ("passes", "rank", "found")},
            "error": f"{each['error'].mean():.3f}{mark}",
            "shortfall": f"{each['shortfalls'].mean(0).max():.3f}{mark}",
            "peak worker, MB": f"{each['worker'].max() / 1e6:.0f}",
            "spilled, MB": f"{each['spilled'].max() / 1e6:.0f}",
            "restarts": each["restarts"].sum(),
        }
