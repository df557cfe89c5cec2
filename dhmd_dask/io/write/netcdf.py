"""HDF5 allows one writer. So the workers fill a zarr store, and this process copies it."""

import tempfile
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from dhmd_dask.io._paths import reaching
from dhmd_dask.io.read.zarr import open_zarr_node
from dhmd_dask.io.write.staging import Stage
from dhmd_dask.io.write.zarr import Progress, write_zarr


def write_netcdf(
    dataset: xr.Dataset,
    stage: Stage,
    shapes: Mapping[Hashable, tuple[int, ...]],
    progress: Progress | None,
) -> None:
    store = stage.folder / "blocks"
    lazy = {
        name: variable
        for name, variable in dataset.variables.items()
        if variable.chunks is not None and variable.dtype.kind in "biuf"
    }
    blocks = xr.Dataset({name: (v.dims, v.data) for name, v in lazy.items()})
    write_zarr(blocks, store, stage.folder, {}, progress)
    for name, variable in lazy.items():
        written = da.from_zarr(open_zarr_node(store / str(name), staged=True))
        # zarr spells out the byte order, which netCDF4 takes for a foreign one.
        dtype = variable.dtype.newbyteorder("=")
        meta = np.empty((0,) * written.ndim, dtype)
        variable.data = written.map_blocks(partial(np.asarray, dtype=dtype), meta=meta)
        if variable.ndim:
            variable.encoding = {"chunksizes": shapes.get(name, written.chunksize)}
    with tempfile.TemporaryDirectory() as folder:
        path = stage.new.local or Path(folder, "new")
        try:
            dataset.to_netcdf(path, engine="netcdf4", compute=False).compute(scheduler="sync")
        except RuntimeError as error:  # This is how netCDF4 reports a full disk.
            raise OSError(f"cannot write {stage.destination.shown} ({error})") from error
        if stage.new.local is None:
            with reaching(stage.new):
                stage.new.fs.put_file(str(path), stage.new.path)
