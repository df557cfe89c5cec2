"""CF packing: fill values, scales and offsets."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

_FILLS = ("_FillValue", "missing_value")
_PACKING = (*_FILLS, "scale_factor", "add_offset", "_Unsigned")
# These describe stored numbers, so a reader would misapply them to a result.
_RANGES = ("valid_range", "valid_min", "valid_max", "actual_range")


def packing_of(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """The attributes that change values when decoded. A fill value of NaN changes none."""
    return {
        key: attrs[key]
        for key in _PACKING
        if attrs.get(key) is not None and not (key in _FILLS and np.isnan(attrs[key]).all())
    }


def without_packing(attrs: Mapping[Any, Any]) -> dict[Hashable, Any]:
    return {key: value for key, value in attrs.items() if key not in _PACKING + _RANGES}


def unpack(array: Any, packing: Mapping[str, Any]) -> Any:
    """Decode a NumPy or dask array as xarray would."""
    if not packing:
        return array
    dims = [f"axis_{axis}" for axis in range(array.ndim)]
    return xr.decode_cf(xr.Dataset({"packed": (dims, array, dict(packing))}))["packed"].data


def unpacked_dtype(stored: np.dtype[Any], packing: Mapping[str, Any]) -> np.dtype[Any]:
    return np.asarray(unpack(np.empty(0, stored), packing)).dtype
