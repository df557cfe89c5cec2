"""Writing `denoised` of the tall store, beside a plain read, multiply and write."""

from collections.abc import Iterator

import dask.array as da
from measuring import MEMORY_LIMIT, WORKERS, cached, cluster, command, scan, seconds_of
from options import Options

import dhmd_dask as dhmd
from dhmd_dask.io import write_dataset


def measure(options: Options) -> Iterator[dict]:
    paths = cached(options.workload("tall").store(options.folder))

    def record(name: str, write) -> dict:
        with options.scratch() as folder:
            seconds = seconds_of(write, str(folder / "out.zarr"))
        return {"case": [name], "seconds": seconds, "scans": seconds / unit}

    with cluster():
        unit, doubled = seconds_of(scan, paths), 2 * da.from_zarr(paths["data"])
        yield record("read, multiply and `to_zarr`", doubled.to_zarr)
        yield record("the same, uncompressed", lambda out: doubled.to_zarr(out, compressors=None))
        denoised = dhmd.denoise(paths["data"])[["denoised"]]
        yield record("`denoised`, as the command writes it", lambda to: write_dataset(denoised, to))
    sizes = "--workers", WORKERS, "--threads", 1, "--memory-limit", MEMORY_LIMIT
    yield record(
        "`dhmd denoise`: start a cluster, fit and write",
        lambda out: command("denoise", paths["data"], out, *sizes),
    )


def rows(records: list[dict]) -> Iterator[dict]:
    for record in records:
        yield {
            "write": record["case"][0],
            "scans": f"{record['scans']:.1f}",
            "over the first": f"{record['seconds'] / records[0]['seconds']:.2f}",
        }
