"""Which reader opens which input."""

import os
from typing import Any

import netCDF4
import pandas as pd
import xarray as xr
import zarr

from dhmd_dask.errors import InputError
from dhmd_dask.io._marks import refuse_unfinished
from dhmd_dask.io._paths import Place, matches, reaching, shown
from dhmd_dask.io.read.catalogue import Catalogue
from dhmd_dask.io.read.csv import csv_catalogue
from dhmd_dask.io.read.fits import fits_catalogue
from dhmd_dask.io.read.hdf5 import dataset_attrs, hdf5_catalogue
from dhmd_dask.io.read.joined import joined_catalogue
from dhmd_dask.io.read.memory import as_stored, as_values, is_instance
from dhmd_dask.io.read.netcdf import netcdf_catalogue
from dhmd_dask.io.read.npy import npy_catalogue
from dhmd_dask.io.read.packing import unpacked, with_default_fill
from dhmd_dask.io.read.parquet import parquet_catalogue, parquet_parts
from dhmd_dask.io.read.source import Source
from dhmd_dask.io.read.table import TableOptions, frame_catalogue
from dhmd_dask.io.read.xarray import array_catalogue, dataset_catalogue
from dhmd_dask.io.read.zarr import open_zarr_node, zarr_catalogue

_ZARR_ROOTS = {"zarr.json", ".zgroup", ".zarray", ".zattrs"}


def open_catalogue(data: Any, table: TableOptions, var: str | None = None) -> Catalogue:
    if isinstance(data, str | os.PathLike):
        files = {place.shown: _open_place(place, table) for place in matches(data)}
        return joined_catalogue(files, var) if len(files) > 1 else files.popitem()[1]
    if isinstance(data, zarr.Array | zarr.Group):
        return zarr_catalogue(data, shown(str(data.store_path)))
    if isinstance(data, xr.Dataset):
        refuse_unfinished(data.attrs, "the dataset")
        return dataset_catalogue(data)
    if isinstance(data, xr.DataArray):
        return array_catalogue(data)
    if isinstance(data, pd.Series):  # One new sample.
        return frame_catalogue(data.to_frame().T.infer_objects(), table)
    if isinstance(data, pd.DataFrame):
        return frame_catalogue(data, table)
    if is_instance(data, "astropy.table", "Table"):
        return frame_catalogue(data.to_pandas(), table)
    attrs: dict[Any, Any] = {}
    if isinstance(data, netCDF4.Variable):
        data, attrs = (stored := as_stored(data)), with_default_fill(data.__dict__, stored.dtype)
    elif is_instance(data, "h5py", "Dataset"):
        attrs = dataset_attrs(data)
    return Catalogue.of_one(Source(unpacked(as_values(data), attrs)))


def _open_place(place: Place, table: TableOptions) -> Catalogue:
    if place.local and not place.exists():
        raise InputError(f"{place.shown} does not exist; check the path")
    refuse_unfinished({}, place.shown, place.address)
    with reaching(place):
        if place.suffixes[-1:] != [".zarr"]:
            if not place.is_folder():
                return _open_file(place.pinned(), table)
            if ".zarr/" not in place.shown and not place.names() & _ZARR_ROOTS:
                parts = parquet_parts(place)
                if parts and all(part.endswith((".parquet", ".pq", ".parq")) for part in parts):
                    return parquet_catalogue(place, table, parts)
        return zarr_catalogue(open_zarr_node(place), place.shown)


def _open_file(place: Place, table: TableOptions) -> Catalogue:
    match place.suffixes:
        case [*_, ".fits" | ".fit" | ".fts" | ".fz"] | [*_, ".fits" | ".fit" | ".fts", ".gz"]:
            return fits_catalogue(place)
        case [*_, ".h5" | ".hdf5" | ".he5"]:
            return hdf5_catalogue(place)
        case [*_, ".npy"]:
            return npy_catalogue(place)
        case [*_, ".csv" | ".tsv" | ".txt"] | [*_, ".csv" | ".tsv" | ".txt", ".gz"]:
            return csv_catalogue(place, table)
        case [*_, ".parquet" | ".pq"]:
            return parquet_catalogue(place, table)
    return netcdf_catalogue(place)
