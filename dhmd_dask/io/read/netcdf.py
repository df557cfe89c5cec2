"""NetCDF files. A variable in a group is named by its path."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from posixpath import join
from typing import Any

import netCDF4
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._marks import refuse_unfinished
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.catalogue import Catalogue, parsing
from dhmd_dask.io.read.cf import cf_catalogue
from dhmd_dask.io.read.file_array import Region
from dhmd_dask.io.read.netcdf_classic import read_classic_header
from dhmd_dask.io.read.packing import with_default_fill
from dhmd_dask.io.read.source import Source
from dhmd_dask.io.read.xarray import file_array

_REMEDY = "give a zarr folder, or a file ending in .h5, .npy, .fits, .csv or .parquet"
# xarray's open_groups overlooks decode_cf=False.
_STEPS_LEFT_OUT = (
    *("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords", "concat_characters"),
    *("cache", "create_default_indexes"),
)


def netcdf_catalogue(place: Place) -> Catalogue:
    with parsing(place.shown, "NetCDF", _REMEDY):
        classic = read_classic_header(place)
        stored, attrs = classic if classic and not place.local else _variables(place)
    refuse_unfinished(attrs, place.shown)
    return cf_catalogue(stored, attrs, _with_default_fill)


@contextmanager
def open_groups(place: Place) -> Iterator[dict[str, xr.Dataset]]:
    """By their paths, with nothing decoded or read."""
    options: dict[str, Any] = dict.fromkeys(_STEPS_LEFT_OUT, False)
    with ExitStack() as stack:
        with parsing(place.shown, "NetCDF", _REMEDY):
            if place.local:
                groups = xr.open_groups(place.local, engine="netcdf4", **options)
            else:  # The netCDF4 library reads only paths.
                import_extra("h5netcdf", "hdf5")
                stream = stack.enter_context(place.open())
                groups = xr.open_groups(stream, engine="h5netcdf", phony_dims="sort", **options)
        yield {path: stack.enter_context(group) for path, group in groups.items()}


def _variables(place: Place) -> tuple[dict[str, Source], Mapping[Any, Any]]:
    stored = {}
    with open_groups(place) as groups:
        for folder, group in groups.items():
            for name, variable in group.variables.items():
                path = join(folder, str(name)).lstrip("/")
                read = partial(_read, place, path)
                values = replace(file_array(variable, path), read=read, place=place)
                source = Source(values, variable.dims, attrs=variable.attrs, name=path)
                stored[path] = replace(source, chunks=values.stored_chunks)
        return stored, groups["/"].attrs


def _with_default_fill(source: Source, role: str) -> Source:
    if role == "mask":  # As floats, 64 flags would lose their low bits.
        return source
    return replace(source, attrs=with_default_fill(source.attrs, source.values.dtype))


def _read(place: Place, path: str, region: Region) -> Any:
    """No handle is kept: netCDF-C can crash on a file with text that is open twice."""
    if place.local:
        with NETCDF4_PYTHON_LOCK, netCDF4.Dataset(place.local) as local:
            local.set_auto_maskandscale(False)
            local.set_auto_chartostring(False)
            return local[path][region or ...]
    opened = partial(import_extra("h5netcdf", "hdf5").File, decode_vlen_strings=True)
    with place.open() as stream, opened(stream, "r", phony_dims="sort") as file:
        return file[path][region]
