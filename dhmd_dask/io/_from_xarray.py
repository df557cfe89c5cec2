"""DataArrays and Datasets, whether in memory, in dask or still in their file."""

import pickle
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._catalogue import Catalogue, could_be_data
from dhmd_dask.io._from_memory import as_values
from dhmd_dask.io._packing import packing_of, unpack, unpacked_dtype, without_packing
from dhmd_dask.io._source import Source, Values

_LARGEST_HANDLE_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class LazyVariable:
    """A `StoredArray` over a variable that xarray reads only when it is sliced."""

    variable: xr.Variable
    name: str
    packing: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.variable.shape

    @property
    def ndim(self) -> int:
        return self.variable.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return unpacked_dtype(self.variable.dtype, self.packing)

    @property
    def chunks(self) -> tuple[int, ...]:
        stored = self.variable.encoding.get("preferred_chunks", {})
        sizes = self.variable.sizes.items()
        return tuple(min(int(np.max(stored.get(dim, 1))), size) for dim, size in sizes)

    def __getitem__(self, region: tuple[slice, ...]) -> Array:
        try:
            block = self.variable[region].to_numpy()
        except (OSError, RuntimeError, ValueError) as error:
            place = ", ".join(
                "{} {}:{}".format(dim, *part.indices(size))
                for (dim, size), part in zip(self.variable.sizes.items(), region, strict=False)
            )
            raise InputError(
                f"cannot read {self.name!r} at {place} ({error}); "
                "the file is corrupt or truncated there, so fetch or write it again"
            ) from error
        return np.asarray(unpack(block, self.packing))


def variable_values(array: xr.DataArray) -> Values:
    packing = packing_of(array.attrs)
    if _is_still_in_file(array.variable):
        return LazyVariable(array.variable.copy(deep=False), str(array.name), packing)
    values: Values = unpack(as_values(array.data), packing)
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
    return Source(values, array.dims, array.coords, without_packing(array.attrs), name)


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
