"""Writing results."""

import importlib.metadata
import tempfile
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io._destination import check_destination
from dhmd_dask.io._marks import COMPLETE, STATUS, VARIABLES, VERSION
from dhmd_dask.io._paths import Location, Place, shown
from dhmd_dask.io._portable import encode_labels
from dhmd_dask.io._staging import Stage, staged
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
    chunks: Mapping[Hashable, int] | None = None,
) -> None:
    """Write to `.zarr` or `.nc`. The path appears only once the output is whole.

    Lazy variables with just the dimensions of `chunks` are stored in those chunks.
    Under a client, `progress(label, futures)` is called once the tasks are submitted.
    """
    destination = _destination(path, overwrite, inputs)
    netcdf = destination.suffixes[-1] == ".nc"
    with staged(destination, overwrite) as stage:
        dataset = marked(dataset, stage, netcdf=netcdf)
        shapes = {
            name: tuple(chunks[dim] for dim in variable.dims)
            for name, variable in dataset.variables.items()
            if chunks and set(variable.dims) == set(chunks)
        }
        if netcdf:
            _write_netcdf(dataset, stage, shapes, progress)
        else:
            write_zarr(dataset, stage.new, stage.folder, shapes, progress)


def marked(dataset: xr.Dataset, stage: Stage, *, netcdf: bool) -> xr.Dataset:
    """The dataset as it is stored, with what made it and the mark that lets a run replace it."""
    dataset = encode_labels(dataset, netcdf=netcdf)
    names = sorted(map(str, dataset.variables))
    if slashed := [name for name in names if "/" in name]:
        raise InputError(f"{slashed[0]!r} cannot be stored, as its name has a slash; rename it")
    marks = {STATUS: COMPLETE, VARIABLES: "/".join(names), VERSION: package_version()}
    return dataset.assign_attrs({**marks, **stage.marks})


def package_version() -> str:
    return importlib.metadata.version("dhmd-dask")


def _destination(path: Location, overwrite: bool, inputs: Iterable[object]) -> Place:
    destination = check_destination(path, overwrite, inputs)
    if destination.suffixes[-1:] not in ([".zarr"], [".nc"]):
        raise InputError(f"cannot tell the format of {shown(path)}; end its name in .zarr or .nc")
    return destination


def _write_netcdf(
    dataset: xr.Dataset,
    stage: Stage,
    shapes: Mapping[Hashable, tuple[int, ...]],
    progress: Progress | None,
) -> None:
    # HDF5 allows one writer. So the workers fill a zarr store, and this process copies it.
    store = stage.folder / "blocks"
    lazy = {
        name: variable
        for name, variable in dataset.variables.items()
        if variable.chunks is not None and variable.dtype.kind in "biuf" and variable.size
    }
    blocks = xr.Dataset({name: (v.dims, v.data) for name, v in lazy.items()})
    write_zarr(blocks, store, stage.folder, {}, progress)
    for name, variable in lazy.items():
        written = da.from_zarr((store / str(name)).address)
        # zarr spells out the byte order, which netCDF4 takes for a foreign one.
        meta = np.empty((0,) * written.ndim, written.dtype.str)
        variable.data = da.Array(written.dask, written.name, written.chunks, meta=meta)
        if variable.ndim:
            variable.encoding = {"chunksizes": shapes.get(name, written.chunksize)}
    with tempfile.TemporaryDirectory(dir=stage.folder.local) as folder:
        path = stage.new.local or Path(folder, "new")
        try:
            dataset.to_netcdf(path, engine="netcdf4", compute=False).compute(scheduler="sync")
        except RuntimeError as error:  # This is how netCDF4 reports a full disk.
            raise OSError(f"cannot write {stage.destination.shown} ({error})") from error
        if stage.new.local is None:
            stage.new.fs.put_file(str(path), stage.new.path)
