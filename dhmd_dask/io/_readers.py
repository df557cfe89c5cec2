"""Which reader opens which input."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
import zarr

from dhmd_dask.errors import InputError
from dhmd_dask.io._catalogue import Catalogue
from dhmd_dask.io._from_memory import as_values
from dhmd_dask.io._from_netcdf import netcdf_catalogue
from dhmd_dask.io._from_xarray import array_catalogue, dataset_catalogue
from dhmd_dask.io._from_zarr import zarr_catalogue
from dhmd_dask.io._paths import Location, local_path, shown
from dhmd_dask.io._source import Source
from dhmd_dask.io._staging import refuse_staged, refuse_unfinished


def open_catalogue(data: Any) -> Catalogue:
    if isinstance(data, str | os.PathLike):
        return _open_location(data)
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


def open_zarr_node(location: Location) -> "zarr.Array[Any] | zarr.Group":
    try:
        return zarr.open(_existing_path(location) or os.fspath(location), mode="r")
    except InputError:
        raise
    except (OSError, ValueError, TypeError, KeyError, ImportError) as error:
        # The library's own message may repeat a URL with its credentials.
        raise InputError(
            f"cannot open {shown(location)} as a zarr store ({type(error).__name__}); "
            "give the folder that holds zarr.json, .zgroup or .zarray"
        ) from None


def _open_location(location: Location) -> Catalogue:
    path = _existing_path(location)
    if path is not None and path.is_file():
        return netcdf_catalogue(path, shown(location))
    return zarr_catalogue(open_zarr_node(location), shown(location))


def _existing_path(location: Location) -> Path | None:
    path = local_path(location)
    if path is not None:
        if not path.exists():
            raise InputError(f"{shown(location)} does not exist; check the path")
        refuse_staged(path, shown(location))
    return path
