"""Whether two sets of labels, or two units, are the same."""

import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.io._labels import storable

_SINGLE, _DOUBLE = 2.0**-22, 1e-13
"""The relative rounding that each precision may have left in a coordinate."""
_SHARE_OF_A_STEP = 0.01
_SPELLINGS = {
    r"(deg(rees?)?_?|°)?(K|kelvins?)": "K",
    r"(deg(rees?)?_?|°)(C|celsius)|celsius": "degC",
    r"percent": "%",
    r"met(er|re)s?": "m",
}


def differing_coordinate(first: xr.Coordinates, second: xr.Coordinates) -> Hashable | None:
    """The name of a shared coordinate whose values differ. Scalar ones label no entry."""
    for name in first:
        comparable = name in second and first[name].ndim and second[name].ndim
        if comparable and not same_labels(first[name].variable, second[name].variable):
            return name
    return None


def same_labels(first: xr.Variable[Any, Any], second: xr.Variable[Any, Any]) -> bool:
    """Equal but for rounding, or for what saving does to their type."""
    if first.sizes != second.sizes:
        agree = all(second.sizes.get(dim, size) == size for dim, size in first.sizes.items())
        return agree and first.broadcast_equals(second)
    second = second.transpose(*first.dims)
    with suppress(TypeError, ValueError):  # pandas does not compare all of its types.
        if first.equals(second):
            return True
    return _close(*_comparable(first, second))


def label_order(own: xr.Variable[Any, Any], wanted: xr.Variable[Any, Any]) -> Array | None:
    """The positions in `own` of the wanted labels, if the two hold the same, each once."""
    if own.shape != wanted.shape or same_labels(own, wanted):
        return np.arange(own.size) if own.shape == wanted.shape else None
    have, want = _comparable(own, wanted)
    order = np.argsort(have)[np.argsort(np.argsort(want))]
    return order if len(np.unique(have)) == len(have) and _close(have[order], want) else None


def orders_along(
    own: xr.Coordinates, wanted: xr.Coordinates, dims: Iterable[Hashable]
) -> dict[Hashable, Array]:
    """For each dimension whose labels are the wanted ones in another order, that order."""
    orders = {}
    for dim in dims:
        names = [n for n in own if n in wanted and own[n].dims == wanted[n].dims == (dim,)]
        names.sort(key=lambda name: name != dim)
        found = (label_order(own[name].variable, wanted[name].variable) for name in names)
        order = next((order for order in found if order is not None), None)
        if order is not None and (np.diff(order) < 0).any():
            orders[dim] = order
    return orders


def same_units(first: Any, second: Any) -> bool:
    """Units are not converted, so only spellings may differ. An absent one matches any."""
    return not first or not second or _spelled(first) == _spelled(second)


def same_steps(first: Any, second: Any) -> bool:
    """For differences and errors, to which the zero of a scale does not matter."""
    return same_units(first, second) or {_spelled(first), _spelled(second)} == {"K", "degC"}


def _spelled(unit: Any) -> str:
    powers = re.sub(r"/\s*([a-zA-Z]+)\^?(\d?)", lambda m: f"{m[1]}-{m[2] or 1}", str(unit))
    text = re.sub(r"[\s*^]", "", re.sub(r"\b10(\*\*|\^)\(?(-?\d+)\)?", r"1e\2", powers))
    for pattern, name in _SPELLINGS.items():
        if re.fullmatch(pattern, text, re.IGNORECASE):
            return name
    return re.sub("[A-Za-z]{5,}", lambda word: word[0].lower().removesuffix("s"), text)


def _comparable(first: xr.Variable[Any, Any], second: xr.Variable[Any, Any]) -> tuple[Array, Array]:
    """Both as numbers, as times or as text. A CSV header holds numbers as text."""
    one, other = storable(first), storable(second)
    kinds = {one.dtype.kind, other.dtype.kind}
    if kinds <= set("iuf") or kinds in ({"M"}, {"m"}):
        return one, other
    if kinds & set("iuf") and not kinds & set("mM"):
        with suppress(ValueError, TypeError):
            return one.astype(float), other.astype(float)
    return one.astype(str), other.astype(str)


def _close(first: Array, second: Array) -> bool:
    if "f" not in (first.dtype.kind, second.dtype.kind):
        return bool(np.array_equal(first, second, equal_nan=first.dtype.kind in "mM"))
    distinct = np.unique(second[np.isfinite(second)]).astype(float)
    size = np.abs(distinct).max(initial=0)
    step = np.median(np.diff(distinct)) if len(distinct) > 1 else 0
    tolerance = max(min(_SINGLE * size, _SHARE_OF_A_STEP * step), _DOUBLE * size)
    if min(first.itemsize, second.itemsize) == 4 and not step:
        tolerance = _SINGLE * size
    return bool(np.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True))
