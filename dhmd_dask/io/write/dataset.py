"""Writing results."""

import tempfile
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

import numpy as np
import xarray as xr
from zarr.storage import MemoryStore

from dhmd_dask._version import package_version
from dhmd_dask.errors import InputError
from dhmd_dask.io._labels import encode_labels
from dhmd_dask.io._layout import Layout
from dhmd_dask.io._marks import COMPLETE, STATUS, VARIABLES, VERSION
from dhmd_dask.io._paths import Location, Place, shown
from dhmd_dask.io.write.destination import check_destination
from dhmd_dask.io.write.netcdf import write_netcdf
from dhmd_dask.io.write.staging import Stage, staged
from dhmd_dask.io.write.zarr import Progress, write_zarr


def check_output(path: Location, *, overwrite: bool = False, inputs: Iterable[object] = ()) -> None:
    """Refuse an output before any work is done. Of `inputs`, only paths matter."""
    _destination(path, overwrite, inputs)


def check_labels(layout: Layout, path: Location) -> None:
    """Refuse labels that the output's format cannot hold, by storing the first of each."""
    netcdf = Place.of(path).suffixes[-1:] == [".nc"]
    first = layout.coords.to_dataset().head(1)
    first["dhmd_probe"] = layout.dims, np.zeros((1,) * len(layout.dims))
    try:
        _require_plain_names(first := encode_labels(first.compute(), netcdf=netcdf))
        if netcdf:
            with tempfile.TemporaryDirectory() as folder:
                first.to_netcdf(Path(folder, "labels.nc"), engine="netcdf4")
        else:
            first.to_zarr(MemoryStore(), zarr_format=2)
    except (ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"{shown(path)} cannot hold the input's labels ({' '.join(str(error).split())}); "
            "rename or drop that label"
        ) from None


def _require_plain_names(dataset: xr.Dataset) -> None:
    for name in map(str, dataset.variables):
        if "/" in name or "\\" in name or name.startswith("."):
            raise InputError(f"{name!r} is no name to store, as it has a slash or a leading dot")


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
            write_netcdf(dataset, stage, shapes, progress)
        else:
            write_zarr(dataset, stage.new, stage.folder, shapes, progress)


def marked(dataset: xr.Dataset, stage: Stage, *, netcdf: bool) -> xr.Dataset:
    """The dataset as it is stored, with what made it and the mark that lets a run replace it."""
    dataset = encode_labels(dataset, netcdf=netcdf)
    _require_plain_names(dataset)
    for variable in dataset.variables.values():
        if variable.chunks is not None and not variable.size:  # Dask cannot store nothing.
            variable.data = np.empty(variable.shape, variable.dtype)
    names = sorted(map(str, dataset.variables))
    marks = {STATUS: COMPLETE, VARIABLES: "/".join(names), VERSION: package_version()}
    return dataset.assign_attrs({**marks, **stage.marks})


def _destination(path: Location, overwrite: bool, inputs: Iterable[object]) -> Place:
    destination = check_destination(path, overwrite, inputs)
    if destination.suffixes[-1:] not in ([".zarr"], [".nc"]):
        raise InputError(f"cannot tell the format of {shown(path)}; end its name in .zarr or .nc")
    return destination
