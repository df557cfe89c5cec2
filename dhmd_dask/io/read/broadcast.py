"""Lining up `ivar` or `sigma` with the data, without expanding it."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from dhmd_dask.arrays import Array, StoredArray
from dhmd_dask.errors import InputError
from dhmd_dask.io._layout import differing_coordinate
from dhmd_dask.io.read.catalogue import listed
from dhmd_dask.io.read.source import Source, Values

# For each axis of the data, the matching axis of the noise, or None where it has none.
Axes = tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Rearranged:
    """A `StoredArray` seen with its axes in the order of the data."""

    stored: StoredArray
    axes: Axes

    @property
    def shape(self) -> tuple[int, ...]:
        return _in_order(self.stored.shape, self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype

    @property
    def chunks(self) -> tuple[int, ...]:
        return _in_order(self.stored.chunks, self.axes)

    def __getitem__(self, region: tuple[slice, ...]) -> Array:
        region += (slice(None),) * (self.ndim - len(region))
        own = tuple(region[self.axes.index(axis)] for axis in range(self.stored.ndim))
        return np.asarray(_rearrange(self.stored[own], self.axes))


def line_up(noise: Source, data: Source, role: str) -> Values:
    """The noise with the data's axes, of size 1 where it is broadcast."""
    values, shape = noise.values, data.values.shape
    axes = _match_axes(noise, data, role)
    if values.ndim > len(shape) or any(
        own not in (1, size) for own, size in zip(_in_order(values.shape, axes), shape, strict=True)
    ):
        raise InputError(
            f"{role} of shape {_sizes(noise)} does not broadcast to the data's {_sizes(data)}; "
            "give it the data's shape, with size 1 along any axis where it is constant"
        )
    if (name := differing_coordinate(noise.coords, data.coords)) is not None:
        raise InputError(
            f"{role} and the data differ in coordinate {name!r}; put them on the same grid"
        )
    if axes == tuple(range(values.ndim)):
        return values
    if isinstance(values, np.ndarray | da.Array):
        rearranged: Values = _rearrange(values, axes)
        return rearranged
    return Rearranged(values, axes)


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


def _rearrange(array: Any, axes: Axes) -> Any:
    ordered = array.transpose([axis for axis in axes if axis is not None])
    return ordered[tuple(None if axis is None else slice(None) for axis in axes)]


def _sizes(source: Source) -> object:
    shape = source.values.shape
    return shape if source.dims is None else dict(zip(source.dims, shape, strict=True))
