"""The CF conventions, over the variables of a NetCDF, HDF5 or zarr hierarchy."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from posixpath import basename, dirname, join, normpath
from typing import Any

import xarray as xr

from dhmd_dask.io._labels import decode_labels, mapping_names
from dhmd_dask.io.read.catalogue import Catalogue, could_be_data
from dhmd_dask.io.read.derived import as_dask
from dhmd_dask.io.read.packing import OWN_FILL, unpacked, without_packing
from dhmd_dask.io.read.source import Source

_MOST_ENTRIES_READ_AT_ONCE = 2**20
_LEAST_SENTINEL = 99


def cf_catalogue(
    stored: Mapping[str, Source],
    attrs: Mapping[Any, Any],
    prepare: Callable[[Source, str], Source] = lambda source, _: source,
    scales: Mapping[str, Mapping[str, Source]] | None = None,
) -> Catalogue:
    """`stored` has each variable by its path, undecoded, and `attrs` are the root's.

    `prepare` suits a variable to its role. `scales` holds further coordinates for some paths.
    """
    declared = {
        basename(word)
        for own in (attrs, *(source.attrs for source in stored.values()))
        for word in str(own.get("coordinates", "")).split()
    }
    labelling = declared | bounds_names({basename(p): s.attrs for p, s in stored.items()})
    candidates = [
        path
        for path, source in stored.items()
        if could_be_data(source.values) and basename(path) not in labelling
        if " since " not in str(source.attrs.get("units"))
    ]

    @cache
    def load(path: str, role: str) -> Source:
        source = prepare(stored[path], role)
        wanted = {*declared, *(source.dims or ()), *mapping_names(source.attrs)}
        labels = {
            name: other
            for name, other in _in_scope(stored, path).items()
            if (name in wanted or (name, other.values.ndim) == ("time", 0)) and _fits(other, source)
        }
        labels |= (scales or {}).get(path, {})
        variables = {name: _variable(label) for name, label in labels.items()}
        root = {key: value for key, value in attrs.items() if key != "coordinates"}
        dataset = decode_labels(xr.Dataset(variables, attrs=root))
        own = without_packing(source.attrs)
        own.pop("coordinates", None)
        coords = dataset.set_coords(list(dataset.data_vars)).coords
        marks = dict(source.attrs)
        if role not in ("data", "mask") and 0 < (marks.get(OWN_FILL) or 0) < _LEAST_SENTINEL:
            del marks[OWN_FILL]  # As from zarr.full(shape, 0.5): it is the usual error.
        values = unpacked(source.values, marks)
        return replace(source, values=values, coords=coords, attrs=own)

    return Catalogue(list(stored), candidates, load)


def bounds_names(attrs: Mapping[str, Mapping[Any, Any]]) -> set[str]:
    named = {str(own.get(key)) for own in attrs.values() for key in ("bounds", "climatology")}
    return named | {name for name in attrs if name.endswith(("_bnds", "_bounds"))}


def _in_scope(stored: Mapping[str, Source], path: str) -> dict[str, Source]:
    """Variables of its group and of those above, the nearest first, and any it gives a path to."""
    above = [other for other in stored if f"/{path}".startswith(join("/", dirname(other), ""))]
    words = str(stored[path].attrs.get("coordinates", "")).split()
    linked = [normpath(join("/", dirname(path), word))[1:] for word in words]
    paths = [*sorted(above, key=lambda other: other.count("/")), *linked]
    return {basename(other): stored[other] for other in paths if other in stored}


def _fits(label: Source, source: Source) -> bool:
    if label.dims is None or source.dims is None:
        return False
    sizes = list(zip(label.dims, label.values.shape, strict=True))
    allowed = set(zip(source.dims, source.values.shape, strict=True))
    return set(sizes[:-1] if label.values.dtype == "S1" else sizes) <= allowed


def _variable(label: Source) -> xr.Variable[Any, Any]:
    lazy = as_dask(label.values) if could_be_data(label.values) else None
    if lazy is None or lazy.size <= _MOST_ENTRIES_READ_AT_ONCE:
        lazy = label.values[(slice(None),) * label.values.ndim]
    attrs = {key: value for key, value in label.attrs.items() if value is not None}
    if (fill := attrs.pop(OWN_FILL, None)) is not None:
        attrs.setdefault("_FillValue", fill)
    return xr.Variable(label.named_dims, lazy, attrs)
