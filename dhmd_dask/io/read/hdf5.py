"""HDF5 files, whose datasets are named by their paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, unreadable
from dhmd_dask.io.read.file_array import FileArray, Region
from dhmd_dask.io.read.netcdf import netcdf_catalogue
from dhmd_dask.io.read.packing import packing_of, without_packing
from dhmd_dask.io.read.source import Source


def hdf5_catalogue(place: Place) -> Catalogue:
    h5py = import_extra("h5py", "hdf5")
    sources: dict[str, Source] = {}

    def collect(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            sources[name] = _source(place, name, node)

    try:
        with _opened(place) as file:
            is_netcdf = "_NCProperties" in file.attrs and not any(
                isinstance(node, h5py.Group) for node in file.values()
            )
            file.visititems(collect)
    except OSError as error:
        raise unreadable(place.shown, "HDF5", error) from None
    return netcdf_catalogue(place) if is_netcdf else Catalogue.of(sources)


@contextmanager
def _opened(place: Place) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with place.open() as stream, h5py.File(place.local or stream, "r") as file:
        yield file


def _source(place: Place, name: str, dataset: Any) -> Source:
    attrs = {
        key: value.decode(errors="replace") if isinstance(value, bytes) else value
        for key, value in dataset.attrs.items()
        if key not in ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST")
    }
    scales = [axis[0] if len(axis) else None for axis in dataset.dims]
    names = tuple(
        axis.label or (scale is not None and scale.name.rpartition("/")[2])
        for axis, scale in zip(dataset.dims, scales, strict=True)
    )
    dims = names if all(names) else None
    coords = {
        dim: scale[()].astype(str) if scale.dtype.kind in "SO" else scale[()]
        for dim, scale in zip(dims or (), scales, strict=False)
        if scale is not None
    }
    packing = {key: np.squeeze(value)[()] for key, value in packing_of(attrs).items()}
    read = partial(_read, place, name)
    values = FileArray(read, name, dataset.shape, dataset.dtype, dataset.chunks, packing, dims)
    return Source(
        values, dims, xr.Coordinates(coords), without_packing(attrs), name, dataset.chunks
    )


def _read(place: Place, name: str, region: Region) -> Any:
    with _opened(place) as file:
        return file[name][region]
