"""Writing a dataset as a zarr store, with all its lazy variables in one computation."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import dask.array as da
import numcodecs
import xarray as xr
from dask.base import persist
from distributed import futures_of
from zarr.storage import MemoryStore

from dhmd_dask.io._marks import ATTRIBUTES_FILE, ROOT_FILES, unfinished_mark
from dhmd_dask.io._paths import Place
from dhmd_dask.io.write.zarr_chunks import ChunkWriter, on_grid

type Progress = Callable[[str, list[Any]], None]

_COMPRESSOR = numcodecs.Blosc("lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)


def write_zarr(
    dataset: xr.Dataset,
    store: Place,
    scratch: Place,
    chunks: Mapping[Hashable, tuple[int, ...]],
    progress: Progress | None = None,
) -> None:
    """Chunks that `store` holds already are kept: they come from an earlier run of the same job."""
    dataset, lazy = _encoded(dataset, chunks)
    # xarray lays out the metadata and the small variables in memory, so we choose when each lands.
    buffers: dict[str, Any] = {}
    # Format 2, because format 3 has no standard yet for text or for consolidated metadata.
    dataset.to_zarr(MemoryStore(buffers), zarr_format=2, consolidated=True, compute=False)
    files = {name: buffer.to_bytes() for name, buffer in buffers.items()}

    for name in lazy:
        if (store / f"{name}/.zarray").read() not in (None, files[f"{name}/.zarray"]):
            (store / name).remove()
    for folder in (store, *(store / str(name) for name in dataset.variables)):
        folder.make_folder()
    (store / ATTRIBUTES_FILE).write(unfinished_mark(set(map(str, dataset.variables))), scratch)
    for name in files.keys() - ROOT_FILES:
        (store / name).write(files[name], scratch)
    writers = {
        name: ChunkWriter.of(store / name, scratch, files[f"{name}/.zarray"]) for name in lazy
    }
    _run([w for name, array in lazy.items() for w in writers[name].remaining(array)], progress)
    for name in ROOT_FILES:
        (store / name).write(files[name], scratch)


def _encoded(
    dataset: xr.Dataset, chunks: Mapping[Hashable, tuple[int, ...]]
) -> tuple[xr.Dataset, dict[str, da.Array]]:
    """The dataset with its storage chosen, and the variables that the workers write."""
    dataset = dataset.copy()
    lazy: dict[str, da.Array] = {}
    for name, variable in dataset.variables.items():
        variable.encoding = {"compressors": (_COMPRESSOR,)}
        if variable.chunks is None:
            continue
        if variable.dtype.kind in "biuf" and variable.ndim:
            blocks, variable.encoding["chunks"] = on_grid(variable.data, chunks.get(name))
            variable.data = lazy[str(name)] = blocks
            if variable.dtype.kind == "f":
                # Computed floats shrink by a few percent, for twice the cost of writing them.
                variable.encoding["compressors"] = None
        else:
            variable.load()  # How times and text are encoded depends on their values.
    return dataset, lazy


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
