"""`dhmd.svd` beside `svd_compressed`, at equal or better accuracy.

Both project the matrix, so neither overstates a singular value, and the larger is the better.
"""

from collections.abc import Iterator
from functools import cache, partial

import dask.array as da
import numpy as np
from measuring import cached, cluster, scan, seconds_of, timed
from options import Options

import dhmd_dask as dhmd

_RANK, _ITERATIONS = 10, (2, 4)
_TOLERANCES = 0.3, 0.2, 0.1, 0.03, 0.01, 1e-3
_ROUNDING = 1e-5


def measure(options: Options) -> Iterator[dict]:
    for name in options.chosen(["tall", "square"]):
        paths = cached(options.workload(name).store(options.folder))
        with cluster():
            unit = min(seconds_of(scan, paths) for _ in range(2))
            peers = {count: timed(_peer, paths["data"], count) for count in _ITERATIONS}
        with cluster():
            ours = cache(partial(timed, _ours, paths["data"]))
            for count, (peer_seconds, peer_values) in peers.items():
                for tol in _TOLERANCES:
                    seconds, values = ours(tol)
                    if (gain := values / peer_values - 1).min() > -_ROUNDING:
                        break
                times = {"peer": peer_seconds / unit, "scans": seconds / unit}
                gains = [float(gain.min()), float(gain.max())]
                yield {"case": [name, count], **times, "tol": tol, "gain": gains}


def _peer(path: str, iterations: int) -> np.ndarray:
    data = da.from_zarr(path)
    return da.compute(
        *da.linalg.svd_compressed(data, _RANK, "QR", n_power_iter=iterations, compute=True, seed=0)
    )[1]


def _ours(path: str, tol: float) -> np.ndarray:
    return da.compute(*dhmd.svd(path, _RANK, tol=tol))[1]


def rows(records: list[dict]) -> Iterator[dict]:
    for record in records:
        yield {
            "store": record["case"][0],
            "iterations": record["case"][1],
            "`svd_compressed`, scans": f"{record['peer']:.1f}",
            "`dhmd.svd`, scans": f"{record['scans']:.1f}",
            "times as fast": f"{record['peer'] / record['scans']:.1f}",
            "`tol`": record["tol"],
            "singular values larger by": "{:z.2%} to {:z.2%}".format(*record["gain"]),
        }
