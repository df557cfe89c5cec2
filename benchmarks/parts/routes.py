"""The fit of the tall store through `xr.open_zarr`, and on one worker."""

import json
from collections.abc import Iterator
from pathlib import Path

import xarray as xr
import zarr
from measuring import cached, cluster, seconds_of
from options import Options

import dhmd_dask as dhmd


def measure(options: Options) -> Iterator[dict]:
    path = cached(options.workload("tall").store(options.folder))["data"]

    def record(name: str, data: object, workers: int = 2) -> dict:
        with cluster(workers):
            return {"case": [name], "seconds": seconds_of(dhmd.Denoiser().fit, data)}

    with options.scratch() as folder:
        yield record("the path, on two workers", path)
        yield record("`xr.open_zarr`, on two workers", _opened_by_xarray(Path(path), folder))
        yield record("the path, on one worker", path, 1)


def _opened_by_xarray(array: Path, group: Path) -> xr.DataArray:
    """The same chunk files, under the dimension names that xarray needs."""
    zarr.create_group(group)
    (group / "data").mkdir()
    (group / "data" / "c").symlink_to(array.resolve() / "c")
    metadata = json.loads((array / "zarr.json").read_text())
    metadata["dimension_names"] = ["sample", "feature"]
    (group / "data" / "zarr.json").write_text(json.dumps(metadata))
    return xr.open_zarr(group, consolidated=False)["data"]


def rows(records: list[dict]) -> Iterator[dict]:
    for record in records:
        yield {
            "fit from": record["case"][0],
            "seconds": f"{record['seconds']:.1f}",
            "over the first": f"{record['seconds'] / records[0]['seconds']:.2f}",
        }
