"""Opening the data and its noise. Only labels and shapes are read."""

import math
import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import xarray as xr

from dhmd_dask.errors import InputError
from dhmd_dask.io._broadcast import line_up
from dhmd_dask.io._catalogue import Catalogue, listed
from dhmd_dask.io._layout import Layout
from dhmd_dask.io._portable import forget_storage
from dhmd_dask.io._readers import open_catalogue
from dhmd_dask.io._source import Source, Values


@dataclass(frozen=True, eq=False)
class Survey:
    """The data as it is stored. `ivar` or `sigma` has the same axes, of size 1 where broadcast."""

    values: Values
    ivar: Values | None
    sigma: Values | None
    layout: Layout


def open_survey(
    data: Any,
    *,
    var: str | None = None,
    ivar: Any = None,
    sigma: Any = None,
    dim: Hashable | Iterable[Hashable] | None = None,
    min_samples: int = 2,
) -> Survey:
    """Open an array, a dataset or a path, and refuse what has the wrong structure.

    A fit needs two samples; pass `min_samples=1` to apply a fitted model.
    """
    if ivar is not None and sigma is not None:
        raise InputError("both ivar and sigma were given; give one, since ivar = 1 / sigma**2")
    catalogue = open_catalogue(data)
    role, given = ("ivar", ivar) if sigma is None else ("sigma", sigma)
    noise = None if given is None else _open_noise(given, catalogue)
    if var is not None:
        source = catalogue.variable(var)
    else:
        source = catalogue.only_candidate(excluding=[given] if isinstance(given, str) else [])

    label = "the data" if source.name is None else f"variable {source.name!r}"
    _require_real(source, label)
    layout = _layout(source, dim, label)
    _require_matrix(layout, min_samples, label)
    if noise is None:
        return Survey(source.values, None, None, layout)
    _require_real(noise, role)
    lined_up = line_up(noise, source, role)
    if role == "ivar":
        return Survey(source.values, lined_up, None, layout)
    return Survey(source.values, None, lined_up, layout)


def _open_noise(given: Any, catalogue: Catalogue) -> Source:
    if isinstance(given, str) and (given in catalogue.names or not _looks_like_path(given)):
        return catalogue.variable(given)
    return open_catalogue(given).only_candidate()


def _looks_like_path(text: str) -> bool:
    return "/" in text or os.sep in text or text.endswith((".zarr", ".nc"))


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
    return Layout(dims, shape, sample_dims, _coords(source, sample_dims), source.attrs, source.name)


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
