"""Fill chunked arrays, each block with a margin of its neighbours in time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.graph_manipulation import clone

from dhmd_dask import io
from dhmd_dask.arrays import Array
from dhmd_dask.filling._series import REACH, fill_series

_STRIP_ENTRIES = 2**18


def time_axis(layout: io.Layout) -> int:
    """That of the dimension of dates, or the one named time, or else the first of the samples."""
    for axis, dim in enumerate(layout.dims):
        if str(dim).lower() == "time" or (
            dim in layout.coords and layout.coords[dim].dtype.kind in "mM"
        ):
            return axis
    return layout.sample_axes[0]


def filled(fields: Sequence[Any], axis: int) -> tuple[Any, Any]:
    """`fill_series` along this axis, of its four arguments as dask arrays that are cut alike."""
    cut = fields[0].chunks[axis]
    depth = min(REACH, max(cut)) if len(cut) > 1 else 0
    if depth:
        fields = [da.overlap.overlap(field, {axis: depth}, "none") for field in fields]
    both = da.map_blocks(
        partial(_fill_block, axis),
        *fields,
        new_axis=0,
        chunks=((2,), *fields[0].chunks),
        meta=np.empty((0,) * (fields[0].ndim + 1), fields[0].dtype),
    )
    if depth:
        both = da.overlap.trim_internal(both, {axis + 1: depth}, "none")
    return both[0], both[1]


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


def _fill_block(axis: int, *blocks: Array) -> Array:
    turned = [np.moveaxis(block, axis, 0) for block in blocks]
    series = [block.reshape(len(block), -1) for block in turned]
    out, width = np.empty((2, *series[0].shape), series[0].dtype), series[0].shape[1]
    strips = int(np.clip(series[0].size // _STRIP_ENTRIES, 1, width))
    for index in range(strips):
        strip = np.s_[..., width * index // strips : width * (index + 1) // strips]
        data, predicted, deviation, loading_std = (block[strip].copy() for block in series)
        fill_series(data, predicted, deviation, loading_std)
        out[0][strip], out[1][strip] = data, deviation
    return np.moveaxis(out.reshape(2, *turned[0].shape), 1, axis + 1)
