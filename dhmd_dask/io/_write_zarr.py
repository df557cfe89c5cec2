"""Writing a dataset as a zarr store, with all its lazy variables in one computation."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import dask.array as da
import numcodecs
import numpy as np
import xarray as xr
import zarr
from dask.base import persist
from distributed import Future, futures_of

from dhmd_dask.arrays import Array
from dhmd_dask.io._staging import COMPLETE, STATUS, UNFINISHED

Progress: TypeAlias = Callable[[str, list[Future[Any]]], None]

_COMPRESSOR = numcodecs.Blosc("lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)


def write_zarr(dataset: xr.Dataset, path: Path, progress: Progress | None = None) -> None:
    dataset = dataset.copy().assign_attrs({STATUS: UNFINISHED})
    lazy: dict[str, da.Array] = {}
    for name, variable in dataset.variables.items():
        variable.encoding = {"compressors": (_COMPRESSOR,)}
        if variable.chunks is None:
            continue
        if variable.dtype.kind in "biuf" and variable.size and variable.ndim:
            variable.data = lazy[str(name)] = _evenly_chunked(variable.data)
            if variable.dtype.kind == "f":
                # Computed floats shrink by a few percent, for twice the cost of writing them.
                variable.encoding = {"compressors": None}
        elif variable.size:
            variable.load()  # How times and text are encoded depends on their values.
        else:
            variable.data = np.empty(variable.shape, variable.dtype)

    # Format 2, because format 3 has no standard yet for text or for consolidated metadata.
    dataset.to_zarr(path, mode="w-", zarr_format=2, consolidated=False, compute=False)
    group = zarr.open_group(path, mode="r+")
    receipts = [
        _chunk_writes(array, zarr.open_array(path / name, mode="r"), path / name)
        for name, array in lazy.items()
    ]
    _run(receipts, progress)
    group.attrs[STATUS] = COMPLETE
    zarr.consolidate_metadata(path)


def _evenly_chunked(array: da.Array) -> da.Array:
    """zarr needs an even grid. That of the largest block joins only neighbours."""
    even: da.Array = array.rechunk(array.chunksize)
    return even


def _chunk_writes(array: da.Array, target: "zarr.Array[Any]", folder: Path) -> da.Array:
    receipts: da.Array = array.map_blocks(
        _write_chunk,
        folder=folder,
        metadata=target.metadata,
        chunks=(1,) * array.ndim,
        meta=np.empty((0,) * array.ndim, bool),
    )
    return receipts


def _write_chunk(block: Array, folder: Path, metadata: Any, block_id: tuple[int, ...]) -> Array:
    # Not through zarr, which copies each block, and which makes missing folders: a task that
    # outlived a failed write would bring the removed output back.
    chunk = np.ascontiguousarray(block, metadata.dtype.to_native_dtype())
    if chunk.shape != metadata.chunks:
        padding = zip(metadata.chunks, chunk.shape, strict=True)
        chunk = np.pad(chunk, [(0, full - size) for full, size in padding])
    encoded = chunk.data if metadata.compressor is None else metadata.compressor.encode(chunk)
    (folder / metadata.encode_chunk_key(block_id)).write_bytes(encoded)
    return np.ones((1,) * block.ndim, bool)


def _run(receipts: list[da.Array], progress: Progress | None) -> None:
    started = persist(*receipts)
    futures = futures_of(started)
    if not futures:  # Without a client, persist has done the work.
        return
    client = futures[0].client
    try:
        if progress is not None:
            progress("write", futures)
        client.gather(futures)
    finally:
        client.cancel(futures)
