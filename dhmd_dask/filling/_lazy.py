"""Fill chunked arrays, each block with a margin of its neighbours in time."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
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
        cut = da.overlap.ensure_minimum_chunksize(depth, cut)
        fields = [field.rechunk({axis: cut}) for field in fields]
    borders = [_borders(field, axis, depth) for field in fields] if len(cut) > 1 else []
    like = {"chunks": fields[0].chunks, "meta": np.empty((0,) * fields[0].ndim, fields[0].dtype)}
    fill = partial(_fill_block, axis, depth, len(cut))
    both = da.map_blocks(fill, *fields, *borders, **like)
    return both.map_blocks(itemgetter(0), **like), both.map_blocks(itemgetter(1), **like)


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


def _borders(field: Any, axis: int, depth: int) -> Any:
    """The ends of each block, between those of its neighbours. A full overlap would copy it all."""
    chunks = list(field.chunks)
    chunks[axis] = (2 * depth,) * len(chunks[axis])
    meta = np.empty((0,) * field.ndim, field.dtype)
    ends = field.map_blocks(partial(_ends, axis, depth), chunks=tuple(chunks), meta=meta)
    return da.overlap.overlap(ends, {axis: depth}, "none")


def _ends(axis: int, depth: int, block: Array) -> Array:
    series = np.moveaxis(block, axis, 0)
    return np.moveaxis(np.concatenate([series[:depth], series[-depth:]]), 0, axis)


def _fill_block(
    axis: int, depth: int, n_blocks: int, *blocks: Array, block_id: Any = None
) -> list[Array]:
    """`blocks` are the four fields, and then their borders if time is cut."""
    turned = [np.moveaxis(block, axis, 0) for block in blocks]
    series = [block.reshape(len(block), -1) for block in turned]
    length, width = series[0].shape
    before, after = depth * (block_id[axis] > 0), depth * (block_id[axis] < n_blocks - 1)
    parts = [
        (border[:before], own, border[len(border) - after :])
        for own, border in zip(series[:4], series[-4:], strict=True)
    ]
    times, span = slice(before, before + length), before + length + after
    values, std = (np.empty((length, width), series[0].dtype) for _ in range(2))
    strips = int(np.clip(span * width // _STRIP_ENTRIES, 1, width))
    for index in range(strips):
        strip = np.s_[:, width * index // strips : width * (index + 1) // strips]
        data, predicted, deviation, loading_std = (
            np.ascontiguousarray(np.concatenate([part[strip] for part in field])) for field in parts
        )
        fill_series(data, predicted, deviation, loading_std, times)
        values[strip], std[strip] = data[times], deviation[times]
    return [np.moveaxis(out.reshape(turned[0].shape), 0, axis) for out in (values, std)]
