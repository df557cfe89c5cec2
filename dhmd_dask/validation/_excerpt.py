"""As much of the data as the rival methods can hold in memory."""

import math
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import compute

from dhmd_dask.api.fields import observations
from dhmd_dask.api.problem import Problem
from dhmd_dask.arrays import Array
from dhmd_dask.engine._plan import entries
from dhmd_dask.solve import Band

_RUNS = 4


@dataclass(frozen=True)
class Excerpt:
    data: xr.DataArray
    """NaN in every gap."""
    ivar: Array | None
    places: tuple[Array, ...]
    """Along each axis of the whole."""

    @classmethod
    def of(cls, problem: Problem) -> Excerpt:
        bands, layout = problem.bands, problem.layout
        places = _places(layout.shape, entries("in-memory"))
        wanted = [observations(problem)[0]]
        if problem.survey.ivar is not None or problem.survey.sigma is not None:
            own = Problem(problem.survey, {}, stated=True).bands if problem.covariances else bands
            wanted.append(own.field(own.map(_stated, None, "ivar"), float, "ivar"))
        data, *ivar = compute(*(_taken(array, places) for array in wanted))
        labels = layout.field(wanted[0]).isel(dict(zip(layout.dims, places, strict=True)))
        return cls(labels.copy(data=data), ivar[0] if ivar else None, places)

    def marked(self, marks: Any, shape: tuple[int, ...]) -> Array:
        """Where an array that broadcasts to the whole `shape` is neither zero nor NaN."""
        if not isinstance(marks, da.Array):
            meta = np.empty((0,) * len(shape), marks.dtype)
            marks = da.from_array(marks, name=False, meta=meta, fancy=False)
        taken = _taken(da.broadcast_to(marks, shape), self.places).compute()
        return np.asarray(np.nan_to_num(taken) != 0)


def _places(shape: tuple[int, ...], most: int) -> tuple[Array, ...]:
    """Halve the longest axis until it all fits. Runs keep neighbours, and span a sorted survey."""
    sizes = list(shape)
    while math.prod(sizes) > max(most, 2 ** (2 * len(shape))):
        longest = int(np.argmax(sizes))
        sizes[longest] = -(-sizes[longest] // 2)
    places = []
    for size, whole in zip(sizes, shape, strict=True):
        kept = np.arange(size)
        places.append(kept + (kept * _RUNS // size) * (whole - size) // (_RUNS - 1))
    return tuple(places)


def _taken(array: Any, places: tuple[Array, ...]) -> Any:
    for axis, place in enumerate(places):
        runs = np.split(place, np.flatnonzero(np.diff(place) > 1) + 1)
        parts = [array[(*[slice(None)] * axis, slice(run[0], run[-1] + 1))] for run in runs]
        array = da.concatenate(parts, axis)
    return array.map_blocks(np.copy)  # A view would keep its whole band in memory.


def _stated(_: None, band: Band) -> Array:
    return band.stated()
