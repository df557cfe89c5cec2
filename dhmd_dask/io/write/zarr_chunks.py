"""Tasks that write each block of a dask array as whole zarr chunks."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numcodecs
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from dhmd_dask.arrays import Array
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.zarr_array import chunks_under

_LARGEST_JOINED_BYTES = 2**27
_MOST_SMALL_FILES, _SMALL_BYTES = 10_000, 2**20


def on_grid(array: da.Array, wanted: tuple[int, ...] | None) -> tuple[da.Array, tuple[int, ...]]:
    """Even blocks that each hold whole chunks, and the shape of those: `wanted` if it is sane."""
    block = chunk = tuple(map(int, array.chunksize))
    if wanted is not None:
        size = math.prod(wanted) * array.itemsize
        if size >= _SMALL_BYTES or array.nbytes <= _MOST_SMALL_FILES * size:
            chunk = wanted
        if math.prod(map(max, chunk, block, strict=False)) * array.itemsize > _LARGEST_JOINED_BYTES:
            chunk = tuple(
                map(min, chunk, block, strict=False)
            )  # To join bands would fill a worker.
    even = tuple(
        length if size == length else max(size // step, 1) * step
        for size, step, length in zip(block, chunk, array.shape, strict=True)
    )
    return array.rechunk(even), chunk


@dataclass(frozen=True)
class ChunkWriter:
    """Not through zarr, which copies each block, and which makes missing folders: a task that
    outlived a failed write would bring the removed output back.
    """

    folder: Place
    scratch: Place
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    compressor: Any
    order: Any

    @classmethod
    def of(cls, folder: Place, scratch: Place, zarray: bytes) -> Self:
        """From the `.zarray` document of format 2, for no filters and dots in keys."""
        stored = json.loads(zarray)
        compressor = stored["compressor"] and numcodecs.get_codec(stored["compressor"])
        shapes = tuple(stored["shape"]), tuple(stored["chunks"])
        return cls(folder, scratch, *shapes, np.dtype(stored["dtype"]), compressor, stored["order"])

    def remaining(self, array: da.Array) -> list[da.Array]:
        """An array, or none, with a task for each block that the folder does not yet hold."""
        block_shape = tuple(map(int, array.chunksize))
        receipts = array.map_blocks(
            self._write,
            block_shape=block_shape,
            chunks=(1,) * array.ndim,
            meta=np.empty((0,) * array.ndim, bool),
            token="write-chunks",
        )
        written = self._written()
        if not written:
            return [receipts]
        left = [
            block_id
            for block_id in np.ndindex(array.numblocks)
            if any(key not in written for key, _ in self._chunks(block_id, block_shape))
        ]
        if not left:
            return []
        name = f"left-{receipts.name}"
        tasks: Any = {(name, i): (np.ravel, (receipts.name, *at)) for i, at in enumerate(left)}
        graph = HighLevelGraph.from_collections(name, tasks, [receipts])
        return [da.Array(graph, name, ((1,) * len(left),), bool)]

    def _written(self) -> set[str]:
        """A machine that lost power may leave a file short, though it was renamed whole."""
        full = math.prod(self.chunk_shape) * self.dtype.itemsize
        least = full if self.compressor is None else 1
        files = self.folder.files().items()
        return {name for name, info in files if name[0].isdigit() and info["size"] >= least}

    def _chunks(
        self, block_id: tuple[int, ...], block_shape: tuple[int, ...]
    ) -> Iterator[tuple[str, tuple[slice, ...]]]:
        """The key of each chunk in a block, and where in the block it lies."""
        axes = zip(block_id, block_shape, self.shape, strict=True)
        spans = [range(index * size, min((index + 1) * size, end)) for index, size, end in axes]
        for index, in_block, _ in chunks_under(spans, self.chunk_shape):
            yield ".".join(map(str, index)), in_block

    def _write(
        self, block: Array, block_shape: tuple[int, ...], block_id: tuple[int, ...]
    ) -> Array:
        shape, compressor = self.chunk_shape, self.compressor
        for key, region in self._chunks(block_id, block_shape):
            chunk = np.ascontiguousarray(block[region], self.dtype)
            if chunk.shape != shape:
                padding = zip(shape, chunk.shape, strict=True)
                chunk = np.pad(chunk, [(0, full - size) for full, size in padding])
            chunk = chunk.ravel(self.order)  # zarr's own configuration chooses it.
            encoded = chunk.data if compressor is None else compressor.encode(chunk)
            (self.folder / key).write(encoded, self.scratch)
        return np.ones((1,) * block.ndim, bool)
