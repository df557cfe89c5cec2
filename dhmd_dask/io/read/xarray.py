"""DataArrays and Datasets, whether in memory, in dask or still in their file."""

import pickle
from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import xarray as xr

from dhmd_dask.io.read.catalogue import Catalogue, could_be_data
from dhmd_dask.io.read.file_array import FileArray
from dhmd_dask.io.read.memory import as_values
from dhmd_dask.io.read.packing import packing_of, unpack, without_packing
from dhmd_dask.io.read.source import Source, Values

_LARGEST_HANDLE_BYTES = 2**20


def file_array(array: xr.DataArray) -> FileArray:
    """For a variable that xarray reads only when it is sliced."""
    read, packing = array.variable.copy(deep=False).__getitem__, packing_of(array.attrs)
    chunks = _stored_chunks(array)
    return FileArray(read, str(array.name), array.shape, array.dtype, chunks, packing, array.dims)


def _stored_chunks(array: xr.DataArray) -> tuple[int, ...] | None:
    stored = array.encoding.get("preferred_chunks")
    if not stored:
        return None
    return tuple(min(int(np.max(stored.get(dim, 1))), size) for dim, size in array.sizes.items())


def variable_values(array: xr.DataArray) -> Values:
    if _is_still_in_file(array.variable):
        return file_array(array)
    values: Values = unpack(as_values(array.data), packing_of(array.attrs))
    return values


def dataset_catalogue(
    dataset: xr.Dataset, read: Callable[[xr.DataArray], Values] = variable_values
) -> Catalogue:
    keys = {str(key): key for key in dataset.variables}
    bounds = _bounds_names(dataset)
    candidates = [
        str(key)
        for key, array in dataset.data_vars.items()
        if could_be_data(array) and key not in bounds
    ]

    def load(name: str) -> Source:
        array = dataset[keys[name]]
        return _source(array, read(array))

    return Catalogue(list(keys), candidates, load)


def array_catalogue(array: xr.DataArray) -> Catalogue:
    """The array is the data; its coordinates can be named as the noise."""
    alone = Catalogue.of_one(_source(array, variable_values(array)))
    coords = dataset_catalogue(array.coords.to_dataset())
    return replace(
        alone,
        names=alone.names + coords.names,
        load=lambda name: (alone if name in alone.names else coords).load(name),
    )


def _source(array: xr.DataArray, values: Values) -> Source:
    name = None if array.name is None else str(array.name)
    chunks = array.encoding.get("shards") or _stored_chunks(array)
    return Source(values, array.dims, array.coords, without_packing(array.attrs), name, chunks)


def _bounds_names(dataset: xr.Dataset) -> set[Hashable]:
    named = {
        str(variable.attrs.get(key))
        for variable in dataset.variables.values()
        for key in ("bounds", "climatology")
    }
    return {
        key for key in dataset.variables if key in named or str(key).endswith(("_bnds", "_bounds"))
    }


def _is_still_in_file(variable: xr.Variable) -> bool:
    """Whether a slice pickles as a handle and not as its values; xarray has no public test."""
    if variable.chunks is not None or variable.ndim == 0 or variable.size == 0:
        return False
    probe = variable[: 1 + _LARGEST_HANDLE_BYTES * variable.shape[0] // variable.size]
    probe.attrs, probe.encoding = {}, {}
    try:
        return len(pickle.dumps(probe)) < min(probe.nbytes, _LARGEST_HANDLE_BYTES)
    except TypeError:  # It was opened from a file object, which no worker could share.
        return False
