"""Which reader opens which input."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr
import zarr

from dhmd_dask.errors import InputError
from dhmd_dask.io._marks import ATTRIBUTES_FILE, refuse_staged, refuse_unfinished
from dhmd_dask.io._paths import STORAGE_OPTIONS, Place, matches, reaching, shown
from dhmd_dask.io.read.catalogue import Catalogue
from dhmd_dask.io.read.csv import csv_catalogue
from dhmd_dask.io.read.fits import fits_catalogue
from dhmd_dask.io.read.hdf5 import hdf5_catalogue
from dhmd_dask.io.read.joined import joined_catalogue
from dhmd_dask.io.read.memory import as_values
from dhmd_dask.io.read.netcdf import netcdf_catalogue
from dhmd_dask.io.read.npy import npy_catalogue
from dhmd_dask.io.read.parquet import parquet_catalogue
from dhmd_dask.io.read.source import Source
from dhmd_dask.io.read.table import TableOptions
from dhmd_dask.io.read.xarray import array_catalogue, dataset_catalogue
from dhmd_dask.io.read.zarr import zarr_catalogue


def open_catalogue(data: Any, table: TableOptions) -> Catalogue:
    if isinstance(data, str | os.PathLike):
        files = {place.shown: _open_place(place, table) for place in matches(data)}
        return joined_catalogue(files) if len(files) > 1 else files.popitem()[1]
    if isinstance(data, zarr.Array | zarr.Group):
        return zarr_catalogue(data, shown(str(data.store_path)))
    if isinstance(data, xr.Dataset):
        refuse_unfinished(data.attrs, "the dataset")
        return dataset_catalogue(data)
    if isinstance(data, xr.DataArray):
        return array_catalogue(data)
    if isinstance(data, pd.DataFrame):
        return array_catalogue(xr.DataArray(data))
    return Catalogue.of_one(Source(as_values(data)))


def open_zarr_node(place: Place) -> "zarr.Array[Any] | zarr.Group":
    _require_readable(place)
    with reaching(place):
        attributes = (place / ATTRIBUTES_FILE).read()
        try:
            refuse_unfinished(json.loads(attributes or "{}"), place.shown)
            options = None if place.local else STORAGE_OPTIONS
            return zarr.open(place.local or place.address, mode="r", storage_options=options)
        except InputError:
            raise
        except (OSError, ValueError, TypeError, KeyError) as error:
            # The library's own message may repeat a URL with its credentials.
            raise InputError(
                f"cannot open {place.shown} as a zarr store ({type(error).__name__}); give the "
                "folder that holds zarr.json, .zgroup or .zarray, or files by a pattern with *"
            ) from None


def _open_place(place: Place, table: TableOptions) -> Catalogue:
    _require_readable(place)
    with reaching(place):
        if ".zarr" in place.suffixes[-1:] or not place.fs.isfile(place.path):
            if place.local is None and ".zarr" not in place.shown and not place.exists():
                raise _absent(place)
            return zarr_catalogue(open_zarr_node(place), place.shown)
        return _file_reader(place.suffixes, table)(place)


def _file_reader(suffixes: list[str], table: TableOptions) -> Callable[[Place], Catalogue]:
    match suffixes:
        case [*_, ".fits" | ".fit" | ".fts" | ".fz"] | [*_, ".fits", ".gz"]:
            return fits_catalogue
        case [*_, ".h5" | ".hdf5" | ".he5"]:
            return hdf5_catalogue
        case [*_, ".npy"]:
            return npy_catalogue
        case [*_, ".csv" | ".tsv" | ".txt"]:
            return partial(csv_catalogue, options=table)
        case [*_, ".parquet" | ".pq"]:
            return partial(parquet_catalogue, options=table)
    return netcdf_catalogue


def _require_readable(place: Place) -> None:
    if place.local and not place.exists():
        raise _absent(place)
    refuse_staged(place)


def _absent(place: Place) -> InputError:
    return InputError(f"{place.shown} does not exist; check the path")
