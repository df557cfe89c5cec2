"""Labels in a form that files can hold, and back."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dhmd_dask.arrays import Array

RANGES = ("valid_range", "valid_min", "valid_max", "actual_range")
"""These describe stored numbers, so they are wrong for values that were decoded or computed."""
_MULTIINDEX = "dhmd_multiindex"
_LARGEST_EXACT_FLOAT = 2**53


def forget_storage(dataset: xr.Dataset) -> xr.Dataset:
    """A shallow copy without the input's chunks, codecs and packing."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        if variable.dtype.kind in "mMO" or variable.encoding.keys() & {
            "scale_factor",
            "add_offset",
        }:
            variable.attrs = {k: v for k, v in variable.attrs.items() if k not in RANGES}
        variable.encoding = {}
    return dataset


def storable(variable: xr.Variable[Any, Any]) -> Array:
    """Numbers, times or text. Times are in UTC, and a missing text is empty."""
    if isinstance(variable.dtype, pd.DatetimeTZDtype):  # Its `values` may be bare integers.
        return np.asarray(variable.to_index().tz_convert(None))
    values = np.asarray(variable.values, object if variable.dtype.kind == "T" else None)
    if values.dtype.kind != "O" or not values.size or hasattr(values.flat[0], "calendar"):
        return values.astype("f4") if values.dtype == "f2" else values
    series = pd.Series(values.ravel(), dtype=object)
    kind = pd.api.types.infer_dtype(series)
    if kind in ("datetime", "date") and series.dropna().map(lambda t: 1677 < t.year < 2262).all():
        series = pd.to_datetime(series, utc=True).dt.tz_localize(None)
    elif kind in ("integer", "floating", "mixed-integer-float", "boolean") and not (
        series.hasnans and series.dropna().abs().max() > _LARGEST_EXACT_FLOAT
    ):
        series = pd.to_numeric(series.where(series.notna(), np.nan))
    if series.dtype == object:
        text = [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in series]
        return np.where(series.isna(), "", np.array(text, object)).reshape(values.shape)
    return np.asarray(series).reshape(values.shape)


def mapping_names(attrs: Mapping[Any, Any]) -> list[str]:
    """The variables in CF's `grid_mapping`, which is "crs", or "crs: x y" in its long form."""
    words = str(attrs.get("grid_mapping", "")).split()
    return [word[:-1] for word in words if word.endswith(":")] or words


def encode_labels(dataset: xr.Dataset, *, netcdf: bool) -> xr.Dataset:
    """Flatten each MultiIndex into its levels, and make every label and attribute storable."""
    levels = {
        str(name): list(index.names)
        for name, index in dataset.indexes.items()
        if isinstance(index, pd.MultiIndex) and name in dataset.dims
    }
    dataset = forget_storage(dataset.reset_index(list(levels)))
    for name, variable in list(dataset.variables.items()):
        is_plain = isinstance(variable.dtype, np.dtype) and variable.dtype not in ("O", "f2")
        if not is_plain and variable.chunks is None:
            dataset[name] = variable.dims, storable(variable), variable.attrs
    # CF lists coordinates with spaces between them, so these can be only plain variables.
    dataset = dataset.reset_coords(
        [name for name in dataset.coords if " " in str(name) and name not in dataset.xindexes]
    )
    for variable in dataset.variables.values():
        variable.attrs = _storable_attrs(variable.attrs, netcdf)
        if variable.dtype.kind in "mM":  # xarray chooses these anew.
            variable.attrs.pop("units", None), variable.attrs.pop("calendar", None)
        if str(variable.attrs.get("bounds")) not in dataset.variables:
            variable.attrs.pop("bounds", None)
        if not all(name in dataset.variables for name in mapping_names(variable.attrs)):
            del variable.attrs["grid_mapping"]
    dataset.attrs = _storable_attrs(dataset.attrs, netcdf)
    dataset.attrs.pop(_MULTIINDEX, None)
    return dataset.assign_attrs({_MULTIINDEX: json.dumps(levels)}) if levels else dataset


def decode_labels(stored: xr.Dataset) -> xr.Dataset:
    """Apply the CF conventions to a dataset opened without them, and rebuild each MultiIndex."""
    try:
        dataset = xr.decode_cf(stored, decode_timedelta=None)
    except ValueError:  # Times such as "months since 1960" stay numbers, with their units.
        dataset = xr.decode_cf(stored, decode_times=False)
    for dim, levels in json.loads(dataset.attrs.pop(_MULTIINDEX, "{}")).items():
        if all(level in dataset.variables for level in levels):
            dataset = dataset.set_index({dim: levels})
    return dataset


def _storable_attrs(attrs: Mapping[Any, Any], netcdf: bool) -> dict[Hashable, Any]:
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
