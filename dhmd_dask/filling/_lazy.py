"""Fill chunked arrays, each block with a margin of its neighbours in time."""

import itertools
from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.graph_manipulation import clone

from dhmd_dask import io
from dhmd_dask.arrays import Array
from dhmd_dask.filling._network import has_memory, in_gaps

_WINDOW, _MARGIN, _SHORTEST = 2048, 64, 24
"""In steps of time."""
_MOST_SERIES = 160


def time_axis(layout: io.Layout) -> int:
    """That of the dimension of dates, or the one named time, or else the first of the samples."""
    for axis, dim in enumerate(layout.dims):
        if str(dim).lower() == "time" or (
            dim in layout.coords and layout.coords[dim].dtype.kind in "mM"
        ):
            return axis
    return layout.sample_axes[0]


def filled(data: Any, estimate: Any, deviation: Any, axis: int) -> tuple[Any, Any]:
    """The data with their gaps filled, and the deviation of a measurement about each estimate.

    `estimate` and `deviation` are the model's, and time runs along `axis`.
    """
    chunks, length = data.chunks, data.shape[axis]
    cut = da.overlap.ensure_minimum_chunksize(min(_WINDOW, length), chunks[axis])
    wider = {a: "auto" for a in range(data.ndim) if cut != chunks[axis]} | {axis: cut}
    data = data.rechunk(wider)
    if data.ndim == 2:
        least = min(2 * _MOST_SERIES, data.shape[1 - axis])
        series = da.overlap.ensure_minimum_chunksize(least, data.chunks[1 - axis])
        data = data.rechunk({1 - axis: series})
    fields = [field.rechunk(data.chunks) for field in (data, estimate, deviation)]
    depth = {axis: _MARGIN * (len(cut) > 1)}
    fields = [da.overlap.overlap(field, depth, "none") for field in fields]
    like = {"chunks": fields[0].chunks, "meta": np.empty((0,) * data.ndim, data.dtype)}
    both = da.map_blocks(partial(_fill_block, axis), *fields, **like)
    values, std = (
        da.overlap.trim_internal(both.map_blocks(itemgetter(item), **like), depth, "none")
        for item in (0, 1)
    )
    return values.rechunk(chunks), std.rechunk(chunks)


def within_reach(missing: Any, axis: int, steps: int) -> Any:
    """Whether each entry is at most `steps` outside the span of its series' readings."""
    length = missing.shape[axis]
    time = da.arange(length, chunks=(missing.chunks[axis],))
    time = time[tuple(slice(None) if a == axis else None for a in range(missing.ndim))]
    if missing.numblocks[axis] > 1:
        missing = clone(missing)  # Reading twice spares holding every block until the last is seen.
    first = da.where(missing, length + steps, time).min(axis, keepdims=True)
    last = da.where(missing, -1 - steps, time).max(axis, keepdims=True)
    return (first - steps <= time) & (time <= last + steps)


def _fill_block(axis: int, *blocks: Array) -> list[Array]:
    turned = [np.moveaxis(block, axis, 0) for block in blocks]
    data, values, std = (np.array(block).reshape(len(block), -1) for block in turned)
    length = len(data)
    windows = np.linspace(0, length, max(length // _WINDOW, 1) + 1).astype(int)
    for start, stop in itertools.pairwise(windows):
        reach, own = slice(max(start - _MARGIN, 0), stop + _MARGIN), slice(start, stop)
        alive = np.flatnonzero(np.isfinite(data[reach]).any(0))
        for series in np.array_split(alive, -(-max(len(alive), 1) // _MOST_SERIES)):
            gaps, given = np.isnan(data[own, series]), data[reach, series].astype(float)
            # In a field the model draws on space as well, and only empty times need more.
            wanted = gaps if turned[0].ndim == 2 else gaps & np.isnan(values[own, series])
            if wanted.any() and length > _SHORTEST and has_memory(given):
                mean, variance = (a[start - reach.start :][: stop - start] for a in in_gaps(given))
                values[own, series] = np.where(wanted, mean, values[own, series])
                std[own, series] = np.where(wanted, np.sqrt(variance), std[own, series])
    np.copyto(values, data, where=np.isfinite(data))
    return [np.moveaxis(out.reshape(turned[0].shape), 0, axis) for out in (values, std)]
