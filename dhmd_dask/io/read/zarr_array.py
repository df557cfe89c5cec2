"""A zarr array as a `StoredArray`."""

import base64
import gzip
import itertools
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io.read.file_array import whole_region
from dhmd_dask.io.read.packing import packing_of, unpack, unpacked_dtype
from dhmd_dask.io.read.zarr_chunks import ChunkFiles
from dhmd_dask.io.read.zarr_streams import ChunkStreams

# Other OSErrors are the machine's or the network's, and must leave a job to be resumed.
_DECODING_ERRORS = (RuntimeError, ValueError, EOFError, gzip.BadGzipFile, zlib.error)


class ZarrArray:
    """Slicing reads and unpacks, and names any chunk that cannot be decoded."""

    def __init__(self, array: "zarr.Array[Any]", name: str) -> None:
        self._array = array
        self._name = name
        self._packing = packing_of({**array.attrs, "_FillValue": missing_marker(array)})
        self._files = ChunkFiles.of(array)
        self.shape: tuple[int, ...] = array.shape
        self.ndim: int = array.ndim
        self.dtype = unpacked_dtype(array.dtype, self._packing)
        self.chunks: tuple[int, ...] = tuple(map(min, array.chunks, array.shape))

    @property
    def decodes_once(self) -> bool:
        return self._files is not None and ChunkStreams.hold(self._files, self.shape)

    def __getitem__(self, region: tuple[slice, ...]) -> Array:
        (block,) = self.read_each([region])
        return block

    def read_each(self, regions: Sequence[tuple[slice, ...]]) -> Iterator[Array]:
        with closing(ChunkStreams()) as streams:
            for region in regions:
                yield self._read(whole_region(region, self.shape), streams)

    def _read(self, region: tuple[slice, ...], streams: ChunkStreams) -> Array:
        spans = [range(size)[part] for part, size in zip(region, self.shape, strict=True)]
        if self._files is not None and all(span.step == 1 for span in spans):
            block = self._read_files(self._files, spans, streams)
        else:
            block = self._read_through_zarr(region, spans)
        return np.asarray(unpack(block, self._packing))

    def _read_files(self, files: ChunkFiles, spans: list[range], streams: ChunkStreams) -> Array:
        block = np.empty([len(span) for span in spans], files.dtype)
        spare = np.empty(files.shape, files.dtype)  # It takes no memory until it is written.
        streaming = self.decodes_once
        for index, in_block, in_chunk in _overlaps(spans, files.shape):
            target = block[in_block] if in_block else block
            with self._naming(index):
                if target.shape == files.shape and target.flags.c_contiguous:
                    files.read_into(index, target)
                elif streaming and len(target) < len(spare) and files.path(index).exists():
                    direct = target.shape[1:] == spare.shape[1:] and target.flags.c_contiguous
                    lines = target if direct else spare[: len(target)]
                    last = in_chunk[0].stop == len(spare) or spans[0].stop == self.shape[0]
                    streams.read_into(files, index, in_chunk[0].start, lines, last=last)
                    if not direct:
                        target[...] = lines[:, *in_chunk[1:]]
                else:
                    files.read_into(index, spare)
                    target[...] = spare[in_chunk]
        return block

    def _read_through_zarr(self, region: tuple[slice, ...], spans: list[range]) -> Array:
        file_shape = self._array.shards or self._array.chunks
        indices = [index for index, _, _ in _overlaps(spans, file_shape)]
        if self._array.shards:
            self._refuse_empty_shards(indices)
        try:
            return np.asarray(self._array[region])
        except _DECODING_ERRORS:
            # zarr does not say which file failed, so try them one at a time.
            for index in indices:
                with self._naming(index):
                    self._array.blocks[index]
            raise

    def _refuse_empty_shards(self, indices: list[tuple[int, ...]]) -> None:
        """A full disk leaves empty files, and zarr reads an empty shard as fill values."""
        store = self._array.store
        if isinstance(store, LocalStore):
            for index in indices:
                path = store.root / self._array.path / self._array.metadata.encode_chunk_key(index)
                if path.exists() and path.stat().st_size == 0:
                    raise self._unreadable(index, "the file is empty")

    @contextmanager
    def _naming(self, index: tuple[int, ...]) -> Iterator[None]:
        try:
            yield
        except _DECODING_ERRORS as error:
            raise self._unreadable(index, error) from error

    def _unreadable(self, index: tuple[int, ...], error: object) -> InputError:
        return InputError(
            f"chunk {self._array.metadata.encode_chunk_key(index)} of {self._name} is corrupt, "
            f"truncated or unreadable ({error}); fetch or write it again"
        )


def missing_marker(array: "zarr.Array[Any]") -> Any:
    """The stored value that means missing, by xarray's conventions, or None."""
    marker = array.attrs.get("_FillValue")
    if isinstance(marker, str) and array.dtype.kind == "f":
        # xarray writes a float as the base64 of a little-endian double.
        is_base64 = marker.endswith("=")
        return struct.unpack("<d", base64.b64decode(marker))[0] if is_base64 else float(marker)
    if marker is None and array.metadata.zarr_format == 2:
        # Zero is zarr's default fill value, so it says nothing about what is missing.
        return array.fill_value or None
    return marker


def _overlaps(
    spans: list[range], chunk_shape: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...], tuple[slice, ...]]]:
    """Each chunk under a region: its index, and the overlap in the region and in the chunk."""

    def along(span: range, size: int) -> Iterator[tuple[int, slice, slice]]:
        for index in range(span.start // size, span[-1] // size + 1) if span else ():
            origin = index * size
            start, stop = max(span.start, origin), min(span.stop, origin + size)
            in_region = slice(start - span.start, stop - span.start)
            yield index, in_region, slice(start - origin, stop - origin)

    for parts in itertools.product(*map(along, spans, chunk_shape)):
        yield tuple(p[0] for p in parts), tuple(p[1] for p in parts), tuple(p[2] for p in parts)
