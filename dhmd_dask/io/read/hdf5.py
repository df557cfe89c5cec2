"""HDF5 files, whose datasets are named by their paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from posixpath import basename
from typing import Any

import numpy as np

from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, parsing
from dhmd_dask.io.read.cf import cf_catalogue
from dhmd_dask.io.read.file_array import FileArray, Region
from dhmd_dask.io.read.netcdf import netcdf_catalogue
from dhmd_dask.io.read.packing import OWN_FILL, declared_fill
from dhmd_dask.io.read.source import Source, default_dims

_BOOKKEEPING = ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "CLASS", "NAME")
_NO_SCALE = "This is a netCDF dimension but not a netCDF variable"


def hdf5_catalogue(place: Place) -> Catalogue:
    h5py = import_extra("h5py", "hdf5")
    stored: dict[str, Source] = {}
    scales: dict[str, dict[str, Source]] = {}

    def collect(path: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            source = stored[path] = _source(place, node, path)
            scales[path] = {
                str(dim) if position == 0 else basename(scale.name): replace(
                    _source(place, scale, scale.name), dims=(dim,)
                )
                for dim, axis, size in zip(source.dims or (), node.dims, node.shape, strict=False)
                for position, scale in enumerate(axis.values())
                if scale.shape == (size,) and _NO_SCALE not in str(scale.attrs.get("NAME"))
            }

    with parsing(place.shown, "HDF5"), _opened(place) as file:
        if not (is_netcdf := "_NCProperties" in file.attrs):
            file.visititems(collect)
    return netcdf_catalogue(place) if is_netcdf else cf_catalogue(stored, {}, scales=scales)


def dataset_attrs(dataset: Any) -> dict[Any, Any]:
    """Those of an `h5py.Dataset` as NetCDF would give them, with its own fill value."""
    attrs = {OWN_FILL: declared_fill(dataset.fillvalue)} if dataset.dtype.kind in "iuf" else {}
    for key in dataset.attrs.keys() - _BOOKKEEPING:
        value = dataset.attrs[key]
        value = value.flat[0] if isinstance(value, np.ndarray) and value.size == 1 else value
        attrs[key] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return attrs


@contextmanager
def _opened(place: Place) -> Iterator[Any]:
    h5py = import_extra("h5py", "hdf5")
    with place.open() as stream, h5py.File(place.local or stream, "r") as file:
        yield file


def _source(place: Place, dataset: Any, path: str) -> Source:
    names = [axis.label or (len(axis) and basename(axis[0].name)) for axis in dataset.dims]
    dims = tuple(name or other for name, other in zip(names, default_dims(len(names)), strict=True))
    read = partial(_read, place, path)
    values = FileArray(read, path, dataset.shape, dataset.dtype, dataset.chunks, dims, place)
    named = dims if any(names) else None
    return Source(values, named, attrs=dataset_attrs(dataset), name=path, chunks=dataset.chunks)


def _read(place: Place, path: str, region: Region) -> Any:
    with _opened(place) as file:
        is_text = file[path].dtype.kind in "SO"
        return (file[path].asstr("utf-8", "replace") if is_text else file[path])[region]
