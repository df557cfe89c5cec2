"""Lining up one array with another by dimension names and labels, without reading either."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array, StoredArray
from dhmd_dask.errors import InputError
from dhmd_dask.io._compare import differing_coordinate, orders_along, same_steps
from dhmd_dask.io.read.catalogue import listed
from dhmd_dask.io.read.file_array import Region, whole_region
from dhmd_dask.io.read.source import Source, Values

# For each axis that is wanted, the matching axis of the array, or None where it has none.
Axes = tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class _Rearranged:
    """A `StoredArray` with its own axes first put in `orders`, and then moved to `axes`."""

    stored: StoredArray
    axes: Axes
    orders: Mapping[int, Array] = field(repr=False)
    shape: tuple[int, ...]
    ndim: int
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    def __getitem__(self, region: Region) -> Array:
        region = whole_region(region, self.shape)
        own, picks = [region[self.axes.index(axis)] for axis in range(self.stored.ndim)], {}
        for axis, order in self.orders.items():
            if (wanted := order[own[axis]]).size:
                own[axis] = slice(wanted.min(), wanted.max() + 1)
                picks[axis] = wanted - wanted.min()
        return np.asarray(rearranged(self.stored[tuple(own)], self.axes, picks))


def rearranged(values: Any, axes: Axes, orders: Mapping[int, Array] | None = None) -> Values:
    orders = {axis: order for axis, order in (orders or {}).items() if values.shape[axis] > 1}
    if axes != tuple(range(values.ndim)) or orders:
        if not isinstance(values, np.ndarray | da.Array):
            shape, chunks = _in_order(values.shape, axes), _in_order(values.chunks, axes)
            return _Rearranged(values, axes, orders, shape, len(axes), values.dtype, chunks)
        for axis, order in orders.items():
            values = values[(slice(None),) * axis + (order,)]
        values = values.transpose([axis for axis in axes if axis is not None])
        values = values[*(None if axis is None else slice(None) for axis in axes), ...]
    result: Values = values
    return result


def reordered(
    values: Values, dims: tuple[Hashable, ...], orders: Mapping[Hashable, Array]
) -> Values:
    by_axis = {dims.index(dim): order for dim, order in orders.items()}
    return rearranged(values, tuple(range(len(dims))), by_axis)


def in_order_of(source: Source, reference: xr.Coordinates, dims: Iterable[Hashable]) -> Source:
    """Reordered along those of `dims` where it has the reference's labels in another order."""
    orders = orders_along(source.coords, reference, dims)
    values = reordered(source.values, source.named_dims, orders)
    return replace(source, values=values, coords=source.coords.to_dataset().isel(orders).coords)


def with_new_dim(source: Source, dim: Hashable) -> Source:
    """With a first dimension of size 1, which a scalar coordinate of that name then labels."""
    values = rearranged(source.values, (None, *range(source.values.ndim)))
    label = {dim: source.coords[dim].variable.set_dims([dim])} if dim in source.coords else {}
    dims, chunks = (dim, *source.named_dims), source.chunks and (1, *source.chunks)
    return Source(values, dims, source.coords.assign(label), source.attrs, source.name, chunks)


def line_up(noise: Source, data: Source, feature_dims: Iterable[Hashable], role: str) -> Values:
    """The noise with the data's axes, of size 1 where it is broadcast."""
    shape, dims = data.values.shape, data.named_dims
    if (noise.is_table or data.is_table) and noise.dims and len(noise.dims) == len(dims):
        pairs = zip(noise.dims, dims, strict=True)
        noise = noise.renamed(dims) if all(a == b or a not in dims for a, b in pairs) else noise
    axes = _match_axes(noise, data, role)
    sizes = zip(_in_order(noise.values.shape, axes), shape, strict=True)
    if noise.values.ndim > len(shape) or any(own not in (1, size) for own, size in sizes):
        raise InputError(
            f"{role} of shape {_sizes(noise)} does not broadcast to the data's {_sizes(data)}; "
            "give it the data's shape, with size 1 along any axis where it is constant"
        )
    # To shuffle the samples of a stored array, every task would read all of it.
    movable = dims if isinstance(noise.values, np.ndarray) else feature_dims
    noise = in_order_of(noise, data.coords, movable)
    if (name := differing_coordinate(noise.coords, data.coords)) is not None:
        raise InputError(
            f"{role} and the data differ in coordinate {name!r}; put them on the same grid"
        )
    units = noise.attrs.get("units"), data.attrs.get("units")
    if role == "sigma" and not same_steps(*units):
        raise InputError(f"sigma is in {units[0]!r} and the data in {units[1]!r}; convert it")
    return rearranged(noise.values, axes)


def _match_axes(noise: Source, data: Source, role: str) -> Axes:
    if noise.dims is None or data.dims is None:
        first = noise.values.ndim - data.values.ndim
        return tuple(axis if axis >= 0 else None for axis in range(first, noise.values.ndim))
    if extra := [dim for dim in noise.dims if dim not in data.dims]:
        raise InputError(
            f"{role} has dimension {listed(extra)}, but the data has only {listed(data.dims)}; "
            "rename it or select along it"
        )
    return tuple(noise.dims.index(dim) if dim in noise.dims else None for dim in data.dims)


def _in_order(sizes: tuple[int, ...], axes: Axes) -> tuple[int, ...]:
    return tuple(1 if axis is None else sizes[axis] for axis in axes)


def _sizes(source: Source) -> object:
    shape = source.values.shape
    return shape if source.dims is None else dict(zip(source.dims, shape, strict=True))
