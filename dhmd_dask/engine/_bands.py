"""A stored array and its noise as lazy bands of whole rows, and functions mapped over them."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import overlap_internal
from dask.base import persist
from dask.delayed import Delayed, delayed

from dhmd_dask.arrays import Array, float_type
from dhmd_dask.engine._cluster import active_client, has_room, require_room
from dhmd_dask.engine._cutter import Cutter
from dhmd_dask.engine._plan import Chunks, Plan, stored_chunks
from dhmd_dask.engine._process import tuned_process
from dhmd_dask.engine._runs import Runs
from dhmd_dask.noise import Covariance
from dhmd_dask.posterior import Readout, margin
from dhmd_dask.solve import Band


@dataclass(frozen=True)
class Bands:
    arrays: tuple[da.Array, ...]
    """The data, then each noise array, all cut alike."""
    cutter: Cutter
    sources: tuple[Any, ...]
    """What `arrays` are cut from."""

    @classmethod
    def of(cls, sources: Sequence[Any], cutter: Cutter) -> Bands:
        arrays = tuple(_cut(source, cutter.plan.chunks, cutter.label) for source in sources)
        return cls(arrays, cutter, tuple(sources))

    @property
    def plan(self) -> Plan:
        return self.cutter.plan

    @property
    def dtype(self) -> np.dtype[Any]:
        return float_type(self.arrays[0].dtype)

    @cached_property
    def _runs(self) -> Runs | None:
        return Runs.of(self.sources, self.plan)

    def for_folding(self) -> Bands:
        """With thinner bands, where a run still decodes each chunk once."""
        plan = self.plan
        # With a cut along another axis, the rows would come in another order than the read-out's.
        in_order = 0 in plan.row_axes and math.prod(plan.grid[1:]) == 1
        if self._runs is None or not (self._runs.prefer_thin_bands and in_order):
            return self
        return Bands.of(self.sources, replace(self.cutter, plan=plan.thinned()))

    def overlapping(self, readout: Readout) -> Bands:
        """With the margins that this read-out needs. Its results lose the margins again."""
        wanted = readout.ordering and readout.ordering.across_rows
        if not wanted or self.cutter.row_covariance is not None or math.prod(self.plan.grid) == 1:
            return self
        plan, reach = self.plan.widened(), margin(len(self.plan.shape))
        arrays = (_cut(array, plan.chunks, self.cutter.label) for array in self.arrays)
        overlapped = tuple(
            overlap_internal(array, {a: reach * (n > 1) for a, n in enumerate(array.numblocks)})
            for array in arrays
        )
        return Bands(overlapped, replace(self.cutter, plan=plan, reach=reach), overlapped)

    def persisted(self) -> Bands:
        """Kept in the workers' memory, if they are small or dear to read and there is room."""
        if self.plan.in_memory:
            return replace(self, arrays=persist(*self.arrays))
        if not (self.plan.across and has_room(sum(int(array.nbytes) for array in self.arrays))):
            return self
        # By stored chunks first, so that each is decoded once.
        label, pieces = self.cutter.label, map(stored_chunks, self.sources)
        stored = (
            _cut(source, cut, label) for source, cut in zip(self.sources, pieces, strict=True)
        )
        arrays = persist(
            *(a.rechunk(b.chunks, method="tasks") for a, b in zip(stored, self.arrays, strict=True))
        )
        return Bands(arrays, self.cutter, arrays)

    def map(self, function: Callable[..., Any], argument: Any, name: str) -> Any:
        """An object array with `function(argument, band)` for each band, run where it is read."""
        return da.map_blocks(
            partial(_on_band, function),
            _shared(self.cutter),
            _shared(argument),
            *self.arrays,
            chunks=tuple((1,) * len(chunks) for chunks in self.plan.chunks),
            meta=np.empty((0,) * len(self.plan.chunks), object),
            name=unique(name),
        )

    def fold(self, function: Callable[..., Any], argument: Any, name: str) -> Any:
        """An object array with `function(argument, bands)` for runs that cover all the bands."""
        if (runs := self._runs) is None:
            return self.map(partial(_on_lone_band, function), argument, name)
        return da.map_blocks(
            partial(_on_run, function),
            *map(_shared, (self.cutter, argument, runs)),
            chunks=((1,) * len(runs),),
            meta=np.empty(0, object),
            name=unique(name),
        )

    @property
    def fold_heights(self) -> tuple[int, ...]:
        """For a matrix, the number of rows in each task of `fold`."""
        (heights,) = (self.plan.chunks[axis] for axis in self.plan.row_axes)
        if self._runs is None:
            return heights
        return tuple(np.add.reduceat(heights, self._runs.starts[:-1]).tolist())

    def readout(self, readout: Readout) -> Any:
        """The read-out to map over the bands. For correlated rows it first hears from them all."""
        covariance = self.cutter.row_covariance
        if covariance is None or readout.model.row_spectrum is None or self.plan.in_memory:
            return readout
        fields = self.map(Readout.fields, readout, "fields")
        return delayed(_solved_together)(_shared(readout), fields, _shared(covariance))

    def field(self, results: da.Array, dtype: Any, name: str, item: int | None = None) -> Any:
        """Band-shaped results, or one `item` of each, as an array like the input."""
        return results.map_blocks(
            partial(_unboxed, self.cutter.block, item),
            chunks=self.plan.chunks,
            meta=np.empty((0,) * results.ndim, dtype),
            name=unique(name),
        )

    def table(self, results: da.Array, width: int, item: int | None = None) -> Any:
        """Results of `width` values a row, with the row axes first."""
        plan = self.plan
        rows = results[tuple(slice(None) if a in plan.row_axes else 0 for a in range(results.ndim))]
        return rows.map_blocks(
            partial(_unboxed_table, self.cutter, item),
            chunks=(*(plan.chunks[axis] for axis in plan.row_axes), (width,)),
            new_axis=rows.ndim,
            meta=np.empty((0,) * (rows.ndim + 1)),
            name=unique("table"),
        )


def unique(name: str) -> str:
    return f"{name}-{uuid.uuid4().hex}"


def _shared(value: Any) -> Any:
    """One node of the graph, rather than a copy in every task."""
    if isinstance(value, Delayed):
        return value
    return delayed(value, name=unique("model"), traverse=False)


def _solved_together(readout: Readout, boxes: Array, covariance: Covariance) -> Readout:
    return readout.solved_together(list(boxes.flat), covariance)


def _cut(source: Any, bands: Chunks, label: str) -> Any:
    chunks = tuple(cut if size > 1 else (1,) for cut, size in zip(bands, source.shape, strict=True))
    if isinstance(source, np.ndarray):
        array = da.from_array(source, chunks, name=unique("array"))
        return array if active_client() is None else array.persist()
    piece = source.chunksize if isinstance(source, da.Array) else source.chunks
    require_room(
        math.prod(map(min, piece, source.shape, strict=False)) * source.dtype.itemsize, label
    )
    if isinstance(source, da.Array):
        return source.rechunk(chunks)
    meta = np.empty((0,) * source.ndim, source.dtype)
    return da.from_array(source, chunks, name=unique("read"), meta=meta, fancy=False)


def _on_band(
    function: Callable[..., Any], cutter: Cutter, argument: Any, *blocks: Any, block_id: Any = None
) -> Array:
    box = np.empty((1,) * len(block_id), object)
    with tuned_process():
        box[(0,) * box.ndim] = function(argument, cutter.band(blocks, block_id))
    return box


def _on_lone_band(function: Callable[..., Any], argument: Any, band: Band) -> Any:
    return function(argument, [band])


def _on_run(
    function: Callable[..., Any], cutter: Cutter, argument: Any, runs: Runs, block_id: Any = None
) -> Array:
    box = np.empty(1, object)
    with tuned_process():
        box[0] = function(argument, map(cutter.band, *runs.read(block_id[0]), strict=False))
    return box


def _unboxed(
    shape: Callable[..., Array], item: int | None, box: Array, block_id: Any = None
) -> Array:
    return shape(box.item() if item is None else box.item()[item], block_id)


def _unboxed_table(cutter: Cutter, item: int | None, box: Array, block_id: Any = None) -> Array:
    index = [0] * len(cutter.dims)
    for axis, block in zip(cutter.plan.row_axes, block_id, strict=False):
        index[axis] = block
    return _unboxed(cutter.per_row, item, box, tuple(index))
