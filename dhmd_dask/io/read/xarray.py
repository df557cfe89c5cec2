"""DataArrays and Datasets, whether in memory, in dask or still in their file."""

import pickle
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.io._labels import RANGES, mapping_names
from dhmd_dask.io.read.catalogue import Catalogue, could_be_data
from dhmd_dask.io.read.cf import bounds_names
from dhmd_dask.io.read.file_array import FileArray
from dhmd_dask.io.read.memory import as_values
from dhmd_dask.io.read.packing import FILLS, SCALING, unpacked, with_default_fill, without_packing
from dhmd_dask.io.read.source import Source, Values

_LARGEST_HANDLE_BYTES = 2**20


def dataset_catalogue(dataset: xr.Dataset) -> Catalogue:
    keys = {str(key): key for key in dataset.variables}
    bounds = bounds_names({name: dataset.variables[key].attrs for name, key in keys.items()})
    arrays = dataset.data_vars.items()
    candidates = [str(key) for key, array in arrays if could_be_data(array) and key not in bounds]

    def load(name: str, role: str) -> Source:
        mappings = [key for key in mapping_names(dataset[keys[name]].attrs) if key in keys]
        return _source(dataset.set_coords(mappings)[keys[name]], role)

    return Catalogue(list(keys), candidates, load)


def array_catalogue(array: xr.DataArray) -> Catalogue:
    """The array is the data; its coordinates can be named as the noise."""
    own, coords = str(array.name or "data"), dataset_catalogue(array.coords.to_dataset())

    def load(name: str, role: str) -> Source:
        return _source(array, role) if name == own else coords.load(name, role)

    return replace(coords, names=[own, *coords.names], candidates=[own], load=load)


def file_array(variable: xr.Variable[Any, Any], name: str) -> FileArray:
    """For a variable that xarray reads only when it is sliced."""
    read, chunks = variable.copy(deep=False).__getitem__, _stored_chunks(variable)
    return FileArray(read, name, variable.shape, variable.dtype, chunks, variable.dims)


def _source(array: xr.DataArray, role: str) -> Source:
    name = None if array.name is None else str(array.name)
    chunks = array.encoding.get("shards") or _stored_chunks(array.variable)
    attrs = without_packing(array.attrs)
    if "grid_mapping" in array.encoding:
        attrs["grid_mapping"] = array.encoding["grid_mapping"]
    return Source(_values(array, role), array.dims, array.coords, attrs, name, chunks)


def _values(array: xr.DataArray, role: str) -> Values:
    """With the gaps that xarray leaves unmarked."""
    variable, attrs, encoding = array.variable, dict(array.attrs), array.encoding
    in_file = _is_still_in_file(variable)
    values = file_array(variable, str(array.name)) if in_file else as_values(array.data)
    if "dtype" not in encoding:
        # Arithmetic drops the encoding but may keep a valid range, which no longer holds.
        is_raw = values.dtype.kind != "f" or attrs.keys() & {*FILLS, *SCALING}
        return unpacked(values, {k: v for k, v in attrs.items() if is_raw or k not in RANGES})
    stored = np.dtype(encoding["dtype"])
    marks = {key: encoding[key] for key in (*SCALING, "missing_value") if key in encoding} | attrs
    if role != "mask" and not encoding.keys() & {"_FillValue", "compressors"}:  # zarr has none.
        marks = with_default_fill(marks, stored)
    return unpacked(values, marks, None if attrs.keys() & set(SCALING) else stored)


def _stored_chunks(variable: xr.Variable[Any, Any]) -> tuple[int, ...] | None:
    stored = variable.encoding.get("preferred_chunks")
    return tuple(int(np.max(stored.get(dim, 1))) for dim in variable.dims) if stored else None


def _is_still_in_file(variable: xr.Variable[Any, Any]) -> bool:
    """Whether a slice pickles as a handle and not as its values; xarray has no public test."""
    if variable.chunks is not None or variable.ndim == 0 or variable.size == 0:
        return False
    probe = variable[: 1 + _LARGEST_HANDLE_BYTES * variable.shape[0] // variable.size]
    probe.attrs, probe.encoding = {}, {}
    try:
        return len(pickle.dumps(probe)) < min(probe.nbytes, _LARGEST_HANDLE_BYTES)
    except TypeError:  # It was opened from a file object, which no worker could share.
        return False
