"""Labels in a form that files can hold, and back."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_MULTIINDEX = "dhmd_multiindex"


def forget_storage(dataset: xr.Dataset) -> xr.Dataset:
    """A shallow copy without the input's chunks, codecs and packing."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        variable.encoding = {}
    return dataset


def encode_labels(dataset: xr.Dataset, *, netcdf: bool) -> xr.Dataset:
    """Flatten each MultiIndex into its levels, and make every attribute storable."""
    levels = {
        str(name): list(index.names)
        for name, index in dataset.indexes.items()
        if isinstance(index, pd.MultiIndex) and name in dataset.dims
    }
    dataset = forget_storage(dataset.reset_index(list(levels)))
    for name, variable in list(dataset.variables.items()):
        if isinstance(variable.dtype, pd.api.extensions.ExtensionDtype):
            dataset[name] = (variable.dims, variable.to_numpy(), variable.attrs)
    for variable in dataset.variables.values():
        variable.attrs = {
            key: value
            for key, value in _storable(variable.attrs, netcdf).items()
            if key not in ("bounds", "grid_mapping") or str(value) in dataset.variables
        }
    dataset.attrs = _storable(dataset.attrs, netcdf)
    dataset.attrs.pop(_MULTIINDEX, None)
    return dataset.assign_attrs({_MULTIINDEX: json.dumps(levels)}) if levels else dataset


def decode_labels(stored: xr.Dataset) -> xr.Dataset:
    """Apply the CF conventions to a dataset opened without them, and rebuild each MultiIndex."""
    try:
        dataset = xr.decode_cf(stored, decode_timedelta=None)
    except ValueError:  # Times such as "months since 1960" stay numbers, with their units.
        dataset = xr.decode_cf(stored, decode_times=False)
    for dim, levels in json.loads(dataset.attrs.pop(_MULTIINDEX, "{}")).items():
        if all(level in dataset.coords for level in levels):
            dataset = dataset.set_index({dim: levels})
    return dataset


def _storable(attrs: Mapping[Any, Any], netcdf: bool) -> dict[Hashable, Any]:
    convert = _for_netcdf if netcdf else _for_json
    return {str(key): convert(value) for key, value in attrs.items()}


def _for_json(value: Any) -> Any:
    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)

    return json.loads(json.dumps(value, default=plain))


def _for_netcdf(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.ndim < 2 and value.dtype.kind in "iuf":
        return value
    value = _for_json(value)
    kinds = {type(item) for item in value} if isinstance(value, list) else {type(value)}
    return value if kinds == {str} or kinds <= {int, float} else json.dumps(value)
