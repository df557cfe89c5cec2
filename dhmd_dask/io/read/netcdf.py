"""NetCDF files."""

from dataclasses import replace
from functools import partial

import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.io._labels import decode_labels
from dhmd_dask.io._marks import refuse_unfinished
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue
from dhmd_dask.io.read.file_array import Region
from dhmd_dask.io.read.netcdf_file import open_netcdf
from dhmd_dask.io.read.source import Values
from dhmd_dask.io.read.xarray import dataset_catalogue, file_array


def netcdf_catalogue(place: Place) -> Catalogue:
    with open_netcdf(place) as stored:
        refuse_unfinished(stored.attrs, place.shown)
        for variable in stored.variables.values():
            # A fill value of NaN needs no decoding, which would copy every block.
            fill = variable.attrs.get("_FillValue")
            if fill != fill:
                del variable.attrs["_FillValue"]
        dataset = decode_labels(stored)
        if place.local:  # xarray opens a path again for each process that reads from it.
            return dataset_catalogue(dataset)
        for name in dataset.coords:
            dataset.variables[name].load()

    def remote_values(array: xr.DataArray) -> Values:
        read = partial(_read_remote, place, str(array.name))
        return replace(file_array(stored[array.name]), read=read)

    return dataset_catalogue(dataset, remote_values)


def _read_remote(place: Place, name: str, region: Region) -> Array:
    with open_netcdf(place) as stored:
        return stored.variables[name][region].to_numpy()
