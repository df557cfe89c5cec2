"""CF packing and missing values, for every format that uses them.

xarray applies the scale and the offset. It heeds neither valid ranges nor NetCDF's default fill,
and neither it nor netCDF4 matches a `missing_value` of another type, so gaps are found here.
"""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array, float_type
from dhmd_dask.errors import InputError
from dhmd_dask.io._labels import RANGES
from dhmd_dask.io.read.derived import derived
from dhmd_dask.io.read.source import Values

OWN_FILL = "dhmd_own_fill"
"""That of an HDF5 or zarr array, which may stand beside CF's attributes."""
FILLS = ("_FillValue", "missing_value", OWN_FILL)
SCALING = ("scale_factor", "add_offset", "_Unsigned")


def without_packing(attrs: Mapping[Any, Any]) -> dict[Hashable, Any]:
    return {key: value for key, value in attrs.items() if key not in FILLS + SCALING + RANGES}


def with_default_fill(attrs: Mapping[Any, Any], dtype: np.dtype[Any]) -> dict[Any, Any]:
    """NetCDF's value for what was never written. By its specification, bytes have none."""
    if dtype.itemsize == 1 or "_Unsigned" in attrs:
        return dict(attrs)
    return {"_FillValue": netCDF4.default_fillvals.get(dtype.str[1:]), **attrs}


def declared_fill(fill: Any) -> Any:
    """A container's fill value, unless it is that of an array made by `zeros` or `ones`."""
    return fill if isinstance(fill, int | float | np.number) and fill not in (0, 1) else None


def marks_gap(value: Any, dtype: np.dtype[Any], attrs: Mapping[Any, Any]) -> bool:
    return (
        dtype.kind in "iuf"
        and np.isnan(np.asarray(unpacked(np.full(1, value, dtype), attrs))).all().item()
    )


def unpacked(
    values: Values, attrs: Mapping[Any, Any], stored: np.dtype[Any] | None = None
) -> Values:
    """Scaled, with NaN in the gaps. `stored` is the file's type, if xarray has scaled already."""
    dtype = (stored or values.dtype).newbyteorder("=")
    if dtype.kind not in "iuf" or values.dtype.kind not in "iuf":
        return values
    scaling = {key: attrs[key] for key in SCALING if attrs.get(key) is not None}
    for key in scaling.keys() - {"_Unsigned"}:
        if len(numbers := _numbers(scaling[key])) != 1:
            raise InputError(f"the input's {key} is {scaling[key]!r}; make it one number")
        scaling[key] = numbers[0]
    # The marks are scaled as the values are, so the two are equal to the last bit.
    fills = _scaled(scaling, _fills(attrs, dtype))
    limits = _limits(attrs, dtype, scaling)
    to_apply = scaling if stored is None else {}
    if not (to_apply or fills.size or limits):
        return values
    return derived(partial(_unpack, to_apply, fills, limits), values)


def _unpack(scaling: dict[str, Any], fills: Array, limits: list[Any], block: Array) -> Array:
    block = _scaled(scaling, np.asarray(block))
    gaps = [block == fill for fill in fills] + [beyond(block, limit) for beyond, limit in limits]
    if gaps:
        block = block.astype(float_type(block.dtype), copy=False)
    for where in filter(np.any, gaps):
        block = np.where(where, np.nan, block)
    return block


def _scaled(scaling: Mapping[str, Any], array: Array) -> Array:
    if not scaling:
        return array
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    dataset = xr.Dataset({"packed": ("entry", native.ravel(), dict(scaling))})
    return xr.decode_cf(dataset)["packed"].to_numpy().reshape(array.shape)


def _numbers(value: Any) -> list[Any]:
    """The numbers in an attribute, which may be absent, a list, or text."""
    array = np.ravel([] if value is None else value)
    with suppress(ValueError, TypeError):
        return [n for n in (array if array.dtype.kind in "iuf" else array.astype(float)) if n == n]
    return []


def _fills(attrs: Mapping[Any, Any], dtype: np.dtype[Any]) -> Array:
    fills = [fill for key in FILLS for fill in _numbers(attrs.get(key))]
    if dtype.kind == "f":  # Either the mark or the data may have passed through single precision.
        with np.errstate(over="ignore"):
            fills += [float(str(fill)) for fill in fills] + [np.float32(fill) for fill in fills]
            marks = np.unique(np.array(fills, dtype))
        return np.compress(np.isfinite(marks), marks)
    bounds = np.iinfo(dtype)
    top = 2**bounds.bits - 1 if "_Unsigned" in attrs else bounds.max
    whole = [int(fill) for fill in fills if bounds.min <= fill <= top and fill == int(fill)]
    return np.array(whole, object).astype("u8" if dtype.kind == "u" else "i8").astype(dtype)


def _limits(attrs: Mapping[Any, Any], dtype: np.dtype[Any], scaling: dict[str, Any]) -> list[Any]:
    """Pairs of a comparison and the unpacked limit beyond which values are invalid."""
    given = {0: _numbers(attrs.get("valid_min")), 1: _numbers(attrs.get("valid_max"))}
    if len(both := _numbers(attrs.get("valid_range"))) == 2:
        given = {0: both[:1], 1: both[1:]}
    limits = np.array([numbers[0] for numbers in given.values() if numbers])
    tests = [(np.less, np.greater)[side] for side, numbers in given.items() if numbers]
    if dtype.kind in "iu" and limits.dtype.kind == "f":
        # Some archives, such as NCEP's, state the range of packed integers in physical units.
        span = _scaled(scaling, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
        if (limits % 1).any() or ((span.min() <= limits) & (limits <= span.max())).all():
            return list(zip(tests, limits, strict=True))
    if dtype.kind in "iu" and "_Unsigned" not in attrs:
        limits = limits.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    if scaling.get("scale_factor", 1) < 0:
        tests = [np.less if test is np.greater else np.greater for test in tests]
    with np.errstate(over="ignore"):
        return list(zip(tests, _scaled(scaling, limits.astype(dtype)), strict=True))
