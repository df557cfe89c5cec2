"""Writing results."""

from collections.abc import Iterable
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Location, shown
from dhmd_dask.io._portable import encode_labels
from dhmd_dask.io._staging import COMPLETE, STATUS, VARIABLES, check_destination, staged
from dhmd_dask.io._write_zarr import Progress, write_zarr


def check_output(path: Location, *, overwrite: bool = False, inputs: Iterable[object] = ()) -> None:
    """Refuse an output before any work is done. Of `inputs`, only paths matter."""
    _destination(path, overwrite, inputs)


def write_dataset(
    dataset: xr.Dataset,
    path: Location,
    *,
    overwrite: bool = False,
    inputs: Iterable[object] = (),
    progress: Progress | None = None,
) -> None:
    """Write to `.zarr` or `.nc`. The path appears only once the output is whole.

    Under a client, `progress(label, futures)` is called once the tasks are submitted.
    """
    destination = _destination(path, overwrite, inputs)
    netcdf = Path(path).suffix == ".nc"
    with staged(destination, overwrite) as new:
        (_write_netcdf if netcdf else write_zarr)(marked(dataset, netcdf=netcdf), new, progress)


def marked(dataset: xr.Dataset, *, netcdf: bool) -> xr.Dataset:
    """The dataset as it is stored, with the mark that lets a later run replace it."""
    dataset = encode_labels(dataset, netcdf=netcdf)
    names = list(map(str, dataset.variables))
    if slashed := [name for name in names if "/" in name]:
        raise InputError(f"{slashed[0]!r} cannot be stored, as its name has a slash; rename it")
    return dataset.assign_attrs({STATUS: COMPLETE, VARIABLES: "/".join(names)})


def _destination(path: Location, overwrite: bool, inputs: Iterable[object]) -> Path:
    destination = check_destination(path, overwrite, inputs)
    if Path(path).suffix not in (".zarr", ".nc"):
        raise InputError(f"cannot tell the format of {shown(path)}; end its name in .zarr or .nc")
    return destination


def _write_netcdf(dataset: xr.Dataset, path: Path, progress: Progress | None) -> None:
    # HDF5 allows one writer. So the workers fill a zarr store, and this process copies it.
    scratch = path.with_name("scratch")
    lazy = {
        name: variable
        for name, variable in dataset.variables.items()
        if variable.chunks is not None and variable.dtype.kind in "biuf" and variable.size
    }
    write_zarr(xr.Dataset({name: (v.dims, v.data) for name, v in lazy.items()}), scratch, progress)
    for name, variable in lazy.items():
        written = da.from_zarr(str(scratch / str(name)))
        # zarr spells out the byte order, which netCDF4 takes for a foreign one.
        meta = np.empty((0,) * written.ndim, written.dtype.str)
        variable.data = da.Array(written.dask, written.name, written.chunks, meta=meta)
        if variable.ndim:
            variable.encoding = {"chunksizes": variable.data.chunksize}
    dataset.to_netcdf(path, engine="netcdf4", compute=False).compute(scheduler="synchronous")
