"""Time and memory at ten times the rows, which are generated as they are read."""

from collections.abc import Iterator
from dataclasses import replace

from measuring import cluster, in_fresh_process, peak_memory, timed
from options import Options

import dhmd_dask as dhmd


def measure(options: Options) -> Iterator[dict]:
    for factor in 1, 10:
        yield {"case": [factor], **in_fresh_process(_fit, options, factor)}


def _fit(options: Options, factor: int) -> dict:
    tall = options.workload("tall")
    n, d = tall.shape
    data = replace(tall, shape=(factor * n, d)).truth["data"]
    with cluster(), peak_memory() as peaks:
        seconds, model = timed(dhmd.Denoiser().fit, data)
    fit = {"passes": model.n_passes_, "rank": model.n_components_}
    return {"rows": len(data), "seconds": seconds, **fit, **peaks}


def rows(records: list[dict]) -> Iterator[dict]:
    for record in records:
        yield {
            "rows": f"{record['rows']:,}",
            "seconds": f"{record['seconds']:.1f}",
            "over the first": f"{record['seconds'] / records[0]['seconds']:.1f}",
            **{key: record[key] for key in ("passes", "rank")},
            **{f"peak {role}, MB": f"{record[role] / 1e6:.0f}" for role in ("worker", "driver")},
        }
