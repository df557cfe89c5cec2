"""Opening the data and its noise. Only labels and shapes are read."""

import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._compare import orders_along
from dhmd_dask.io._labels import forget_storage
from dhmd_dask.io._layout import Layout
from dhmd_dask.io._paths import Location
from dhmd_dask.io.read.align import line_up, reordered
from dhmd_dask.io.read.catalogue import Catalogue, listed
from dhmd_dask.io.read.derived import masked, sigma_of
from dhmd_dask.io.read.formats import open_catalogue
from dhmd_dask.io.read.limits import refuse_oversized
from dhmd_dask.io.read.new_samples import for_model
from dhmd_dask.io.read.source import Source, Values
from dhmd_dask.io.read.table import TableOptions


@dataclass(frozen=True, eq=False)
class Survey:
    """The data as it is stored. `ivar` or `sigma` has the same axes, of size 1 where broadcast."""

    values: Values
    ivar: Values | None
    sigma: Values | None
    layout: Layout
    locations: tuple[Location, ...] = field(default=(), repr=False)
    """The paths and URLs that it is read from."""
    area: Values | None = None
    """How much each feature counts in the modes. It has the data's axes too."""
    hide: Values | None = None
    """Not zero at the readings that a validation hides. Likewise."""
    orders: Mapping[Hashable, Array] = field(default_factory=dict)
    """How each dimension was reordered to match a model."""


def open_survey(
    data: Any,
    *,
    var: str | None = None,
    ivar: Any = None,
    sigma: Any = None,
    variance: Any = None,
    mask: Any = None,
    mask_bits: Iterable[int] | None = None,
    area: Any = None,
    hide: Any = None,
    dim: Hashable | Iterable[Hashable] | None = None,
    labels: str | Sequence[str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    min_samples: int = 2,
    model: xr.DataArray | None = None,
) -> Survey:
    """Open an array, a dataset or a path, and refuse what has the wrong structure or size.

    A fit needs two samples. For new samples, `model` is a per-feature array of the fitted model:
    it decides which dimensions are features, and the order of their labels.
    """
    noise = {"ivar": ivar, "sigma": sigma, "variance": variance}
    offered = {**noise, "mask": mask, "area": area, "hide": hide}
    given = {role: value for role, value in offered.items() if value is not None}
    if len(kinds := [role for role in given if role in noise]) > 1:
        raise InputError(
            f"both {kinds[0]} and {kinds[1]} were given; give one, "
            "since 1 / ivar = variance = sigma**2"
        )
    if mask is None and mask_bits is not None:
        raise InputError("mask_bits chooses among the flags of a mask; give mask (--mask) too")
    table = TableOptions([labels] if isinstance(labels, str) else labels, header, decimal)
    catalogue = open_catalogue(data, table, var)
    named = {role: v.lstrip("/") for role, v in given.items() if _is_name(v, catalogue)}
    source = catalogue.choose(var, "data", named.values())
    label = "the data" if source.name is None else f"variable {source.name!r}"
    _require_real(source, label)
    source, sample_dims = _oriented(source, dim, model, label)
    layout = _layout(source, sample_dims)
    _require_matrix(layout, min_samples if model is None else 1, label)
    refuse_oversized(layout, label)

    arrays = {"data": source.values}
    for role, value in given.items():
        if role in named:
            companion = catalogue.choose(value, role)
        elif isinstance(value, pd.Series):
            companion = _series(value, layout, role)
        else:
            companion = open_catalogue(value, replace(table, is_data=False)).choose(None, role)
        _require_real(companion, role)
        arrays[role] = line_up(companion, source, layout.feature_dims, role)
    if "mask" in arrays:
        # A flagged entry's error is often zero or negative. Masking the errors hides both faults.
        role = next((kind for kind in kinds if arrays[kind].shape == layout.shape), "data")
        arrays[role] = masked(arrays[role], arrays["mask"], mask_bits)
    if "variance" in arrays:
        arrays["sigma"] = sigma_of(arrays["variance"])

    orders = {} if model is None else orders_along(layout.coords, model.coords, layout.feature_dims)
    arrays = {role: reordered(values, layout.dims, orders) for role, values in arrays.items()}
    layout = replace(layout, coords=layout.coords.to_dataset().isel(orders).coords)
    places = (data, *(value for role, value in given.items() if role not in named))
    locations = tuple(place for place in places if isinstance(place, str | os.PathLike))
    ivar, sigma, area, hide = map(arrays.get, ("ivar", "sigma", "area", "hide"))
    return Survey(arrays["data"], ivar, sigma, layout, locations, area, hide, orders)


def _is_name(given: Any, catalogue: Catalogue) -> bool:
    if not isinstance(given, str):
        return False
    return given.lstrip("/") in catalogue.names or not set(given) & {"/", os.sep, "."}


def _series(series: pd.Series, layout: Layout, role: str) -> Source:
    """Along the dimension that has its labels."""
    along, order = layout.locate(series.index, layout.dims, role)
    is_plain = isinstance(series.dtype, np.dtype)
    numbers = series.to_numpy() if is_plain else series.to_numpy(float, na_value=np.nan)
    return Source(numbers[order].reshape([-1 if dim == along else 1 for dim in layout.dims]))


def _require_real(source: Source, label: str) -> None:
    dtype = source.values.dtype
    if dtype.kind == "c":
        raise InputError(f"{label} is complex; pass its real and imaginary parts as real features")
    if dtype.kind not in "biuf":
        raise InputError(f"{label} has dtype {dtype}; give real numbers, with NaN for gaps")


def _oriented(
    source: Source, dim: Any, model: xr.DataArray | None, label: str
) -> tuple[Source, tuple[Hashable, ...]]:
    """The data, and its sample dimensions."""
    dims = source.named_dims
    if len(set(dims)) < len(dims):
        raise InputError(f"{label} repeats a dimension in {listed(dims)}; rename one")
    asked = None if dim is None or len(dims) < 2 else _sample_dims(dims, dim, label)
    if model is not None:
        source = for_model(source, asked, model)
        samples = tuple(one for one in source.named_dims if one not in model.dims)
        has_features = set(source.named_dims) > set(model.dims)
        if has_features and (asked is None or source.named_dims != dims):
            return source, samples
    if len(dims) < 2:
        raise InputError(
            f"{label} has shape {source.values.shape}; "
            "give at least two dimensions, samples and features"
        )
    return source, asked or dims[:1]


def _layout(source: Source, sample_dims: tuple[Hashable, ...]) -> Layout:
    dims, shape = source.named_dims, tuple(int(size) for size in source.values.shape)
    chunks = (
        dict(zip(dims, map(min, source.chunks, shape, strict=False), strict=True))
        if source.chunks
        else None
    )
    coords = _coords(source, sample_dims)
    return Layout(dims, shape, sample_dims, coords, source.attrs, source.name, chunks)


def _sample_dims(dims: tuple[Hashable, ...], dim: Any, label: str) -> tuple[Hashable, ...]:
    asked = list(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else [dim]
    axes = range(-len(dims), len(dims))
    asked = [dims[one] if one not in dims and one in axes else one for one in asked]
    if unknown := [one for one in asked if one not in dims]:
        raise InputError(f"{label} has no dimension {listed(unknown)}; choose from {listed(dims)}")
    chosen = tuple(one for one in dims if one in asked)
    if not 0 < len(chosen) < len(dims):
        raise InputError(
            f"dim must name some but not all of {listed(dims)}, since the rest are the features"
        )
    return chosen


def _coords(source: Source, sample_dims: tuple[Hashable, ...]) -> xr.Coordinates:
    """Coordinates along one side are loaded, so that a model outlives its input file."""
    labels = forget_storage(source.coords.to_dataset())
    for name, variable in list(labels.variables.items()):
        spans_both_sides = len({dim in sample_dims for dim in variable.dims}) == 2
        if not spans_both_sides or variable.dtype.kind == "O":
            variable.load()
        elif variable.chunks is None:
            labels = labels.assign_coords({name: variable.chunk("auto")})
    return labels.coords


def _require_matrix(layout: Layout, min_samples: int, label: str) -> None:
    n_samples, n_features = math.prod(layout.sample_shape), math.prod(layout.feature_shape)
    if n_samples < min_samples or n_features < 2:
        raise InputError(
            f"{label} has {n_samples} rows (along {listed(layout.sample_dims)}) and {n_features} "
            f"columns; give at least {min_samples} and 2, or choose another sample dimension"
        )
