"""Opening the data and its noise. Only labels and shapes are read."""

import math
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io._labels import forget_storage
from dhmd_dask.io._layout import Layout
from dhmd_dask.io._paths import Location
from dhmd_dask.io.read.broadcast import line_up
from dhmd_dask.io.read.catalogue import Catalogue, listed
from dhmd_dask.io.read.derived import masked, sigma_of
from dhmd_dask.io.read.formats import open_catalogue
from dhmd_dask.io.read.limits import refuse_oversized
from dhmd_dask.io.read.source import Source, Values
from dhmd_dask.io.read.table import TableOptions


@dataclass(frozen=True, eq=False)
class Survey:
    """The data as it is stored. `ivar` or `sigma` has the same axes, of size 1 where broadcast."""

    values: Values
    ivar: Values | None
    sigma: Values | None
    layout: Layout
    locations: tuple[Location, ...] = ()
    """The paths and URLs that it is read from."""
    area: Values | None = None
    """How much each feature counts in the modes. It has the data's axes too."""
    hide: Values | None = None
    """Not zero at the readings that a validation hides. Likewise."""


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
) -> Survey:
    """Open an array, a dataset or a path, and refuse what has the wrong structure or size.

    A fit needs two samples; pass `min_samples=1` to apply a fitted model.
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
    catalogue = open_catalogue(data, table)
    named = {role: value for role, value in given.items() if _is_name(value, catalogue)}
    elsewhere = {role: value for role, value in given.items() if role not in named}
    companions = {role: catalogue.variable(name) for role, name in named.items()}
    companions |= {role: open_catalogue(v, table).only_candidate() for role, v in elsewhere.items()}
    source = catalogue.only_candidate(named.values()) if var is None else catalogue.variable(var)

    label = "the data" if source.name is None else f"variable {source.name!r}"
    _require_real(source, label)
    layout = _layout(source, dim, label)
    _require_matrix(layout, min_samples, label)
    refuse_oversized(layout, label)
    arrays = {"data": source.values}
    for role, companion in companions.items():
        _require_real(companion, role)
        arrays[role] = line_up(companion, source, role)
    if "mask" in arrays:
        # A flagged entry's error is often zero or negative. Masking the errors hides both faults.
        role = next((kind for kind in kinds if arrays[kind].shape == layout.shape), "data")
        arrays[role] = masked(arrays[role], arrays["mask"], mask_bits)
    if "variance" in arrays:
        arrays["sigma"] = sigma_of(arrays["variance"])
    locations = tuple(v for v in (data, *elsewhere.values()) if isinstance(v, str | os.PathLike))
    return Survey(
        arrays["data"],
        arrays.get("ivar"),
        arrays.get("sigma"),
        layout,
        locations,
        arrays.get("area"),
        arrays.get("hide"),
    )


def _is_name(given: Any, catalogue: Catalogue) -> bool:
    if not isinstance(given, str):
        return False
    return given in catalogue.names or not any(mark in given for mark in ("/", os.sep, "."))


def _require_real(source: Source, label: str) -> None:
    dtype = source.values.dtype
    if dtype.kind == "c":
        raise InputError(f"{label} is complex; pass its real and imaginary parts as real features")
    if dtype.kind not in "biuf":
        raise InputError(f"{label} has dtype {dtype}; give real numbers, with NaN for gaps")


def _layout(source: Source, dim: Any, label: str) -> Layout:
    shape = tuple(int(size) for size in source.values.shape)
    if len(shape) < 2:
        raise InputError(
            f"{label} has shape {shape}; give at least two dimensions, samples and features"
        )
    dims = source.dims or _default_dims(len(shape))
    if len(set(dims)) < len(dims):
        raise InputError(f"{label} repeats a dimension in {listed(dims)}; rename one")
    sample_dims = _sample_dims(dims, dim, label)
    chunks = dict(zip(dims, map(min, source.chunks, shape), strict=True)) if source.chunks else None
    coords = _coords(source, sample_dims)
    return Layout(dims, shape, sample_dims, coords, source.attrs, source.name, chunks)


def _default_dims(ndim: int) -> tuple[Hashable, ...]:
    return ("sample", "feature") if ndim == 2 else tuple(f"dim_{axis}" for axis in range(ndim))


def _sample_dims(dims: tuple[Hashable, ...], dim: Any, label: str) -> tuple[Hashable, ...]:
    if dim is None:
        return dims[:1]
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
        if name in labels.xindexes or variable.chunks is not None:
            continue
        spans_both_sides = len({dim in sample_dims for dim in variable.dims}) == 2
        if spans_both_sides and variable.dtype.kind != "O":
            labels = labels.assign_coords({name: variable.chunk("auto")})
        else:
            variable.load()
    return labels.coords


def _require_matrix(layout: Layout, min_samples: int, label: str) -> None:
    n_samples, n_features = math.prod(layout.sample_shape), math.prod(layout.feature_shape)
    if n_samples < min_samples or n_features < 2:
        raise InputError(
            f"{label} has {n_samples} rows (along {listed(layout.sample_dims)}) and {n_features} "
            f"columns; give at least {min_samples} and 2, or choose another sample dimension"
        )
