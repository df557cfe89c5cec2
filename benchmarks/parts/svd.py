"""`dhmd.svd` beside `svd_compressed`, at equal or better accuracy.

Both project the matrix, so neither overstates a singular value, and the larger is the better.
"""

from collections.abc import Iterator

import dask.array as da
import numpy as np
from measuring import cached, cluster, scan, seconds_of, timed
from options import Options

import dhmd_dask as dhmd

_RANK, _ITERATIONS = 10, 2
_TOLERANCES = 0.3, 0.1, 0.03, 0.01, 1e-3
_ROUNDING = 1e-5


def measure(options: Options) -> Iterator[dict]:
    for name in options.chosen(["tall", "square"]):
        paths = cached(options.workload(name).store(options.folder))
        with cluster():
            unit = seconds_of(scan, paths)
            peer_seconds, peer_values = timed(_peer, paths["data"])
        with cluster():
            for tol in _TOLERANCES:
                seconds, values = timed(_ours, paths["data"], tol)
                if (gain := values / peer_values - 1).min() > -_ROUNDING:
                    break
        times = {"peer": peer_seconds / unit, "scans": seconds / unit}
        yield {"case": [name], **times, "tol": tol, "gain": [float(gain.min()), float(gain.max())]}


def _peer(path: str) -> np.ndarray:
    data = da.from_zarr(path)
    return da.compute(
        *da.linalg.svd_compressed(data, _RANK, "QR", n_power_iter=_ITERATIONS, compute=True, seed=0)
    )[1]


def _ours(path: str, tol: float) -> np.ndarray:
    return da.compute(*dhmd.svd(path, _RANK, tol=tol))[1]


def rows(records: list[dict]) -> Iterator[dict]:
    for record in records:
        yield {
            "store": record["case"][0],
            "`svd_compressed`, scans": f"{record['peer']:.1f}",
            "`dhmd.svd`, scans": f"{record['scans']:.1f}",
            "times as fast": f"{record['peer'] / record['scans']:.1f}",
            "`tol`": record["tol"],
            "singular values larger by": "{:z.2%} to {:z.2%}".format(*record["gain"]),
        }
