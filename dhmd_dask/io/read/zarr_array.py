"""A zarr array as a `StoredArray`, which notices chunks that are damaged, lost or changed."""

import gzip
import itertools
import math
import os
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from zarr.abc.store import RangeByteRequest
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import changed
from dhmd_dask.io._remote import OutageError, contacting
from dhmd_dask.io.read.file_array import LazyArray, Region, whole_region
from dhmd_dask.io.read.zarr_fast import ChunkFiles, Index, Overlap, Streams

# Other OSErrors are the machine's or the network's, and must leave a job to be resumed.
_DECODING_ERRORS = (RuntimeError, ValueError, EOFError, gzip.BadGzipFile, zlib.error)
_CHUNKS_SAMPLED, _COMMON = 8, 0.01


@dataclass(frozen=True, eq=False, repr=False)
class ZarrArray(LazyArray):
    """A chunk here is one stored file: a shard, if the array has them."""

    array: zarr.Array[Any]
    name: str
    is_data: bool = False
    """Then its fill value would be fitted, so an absent chunk needs explaining."""
    weights: Sequence[Any] = ()
    """Arrays beside it that could be its inverse variance."""
    newest: float = math.inf
    """The last time at which a local file of it was modified, when it was opened."""

    @classmethod
    def of(cls, array: zarr.Array[Any], name: str) -> Self:
        dtype = np.dtype(object) if array.dtype.kind == "T" else array.dtype
        return cls(
            array.shape,
            dtype,
            tuple(map(min, array.chunks, array.shape, strict=False)),
            array,
            name,
        )

    def watched(self) -> ZarrArray:
        walk = os.walk(self._folder) if self._folder else ()
        times = (Path(folder, name).lstat().st_mtime for folder, _, names in walk for name in names)
        return replace(self, newest=max(times, default=math.inf))

    @property
    def decodes_once(self) -> bool:
        return self._files is not None and self._files.can_stream

    def read_each(self, regions: Sequence[Region]) -> Iterator[Array]:
        streams: Streams = {}
        try:
            for region in regions:
                yield self._read(whole_region(region, self.shape), streams)
        finally:
            for stream in streams.values():
                stream.close()

    def _read(self, region: Region, streams: Streams) -> Array:
        spans = [range(part.start, part.stop) for part in region]
        overlaps = list(chunks_under(spans, self._file_shape))
        if self._files is None:
            block = self._read_through_zarr(spans, overlaps)
        else:
            block = np.empty([len(span) for span in spans], self._files.dtype)
            for overlap in overlaps:
                with self._naming(overlap.index):
                    self._files.read_into(block, overlap, streams)
        for index, in_block, _ in overlaps if self.dtype.kind in "biuf" else ():
            self._check(index, block[*in_block, ...])
        return np.asarray(block[tuple(slice(None, None, part.step) for part in region)])

    def _read_through_zarr(self, spans: list[range], overlaps: list[Overlap]) -> Array:
        with self._contacting():
            try:
                block = self.array[tuple(slice(span.start, span.stop) for span in spans)]
            except _DECODING_ERRORS:
                for overlap in overlaps:  # zarr does not say which file failed.
                    with self._naming(overlap.index):
                        self.array.blocks[overlap.index]
                raise
        return np.asarray(block, self.dtype)

    def _check(self, index: Index, part: Array) -> None:
        """zarr reads a chunk that is not there, or an empty shard, as fill values."""
        key = self._key(index)
        if self._folder and (path := self._folder / key).exists():
            if (status := path.lstat()).st_mtime > self.newest:
                raise changed(self.name)
            if not status.st_size:
                raise self._unreadable(index, "the file is empty")
            return
        if not (self._is_fill(part.flat[:1]).all() and self._is_fill(part).all()) or self._has(key):
            return
        if not self._has(".zarray" if self.array.metadata.zarr_format == 2 else "zarr.json"):
            raise OutageError(f"{self.name} is gone, or this worker cannot see it; mount it there")
        if not self.is_data:
            return
        is_explained = self._fill_is_common or self._has_no_weight(index)
        if not (is_explained or self._hold_fill(self._neighbours(index))):
            raise InputError(
                f"chunk {key} of {self.name} is absent, and would read as {self.fill}, which other "
                "chunks hardly hold; fetch it again, set the attribute missing_value to make it a "
                "gap, or store it by write_empty_chunks"
            )
        warnings.warn(f"absent chunks of {self.name} are read as {self.fill}", stacklevel=1)

    def _has_no_weight(self, index: Index) -> bool:
        """Surveys store a failed exposure as zero flux with zero inverse variance."""
        sizes = zip(index, self._file_shape, strict=True)
        region = tuple(slice(place * size, (place + 1) * size) for place, size in sizes)
        return any(not weights[region].any() for weights in self.weights)

    @cached_property
    def _fill_is_common(self) -> bool:
        """zarr does not write a chunk of nothing but fill values, as in sparse counts."""
        places = np.unique(np.linspace(0, math.prod(self._grid) - 1, _CHUNKS_SAMPLED).astype(int))
        indices = [tuple(map(int, np.unravel_index(place, self._grid))) for place in places]
        return not any(map(self._has, map(self._key, indices))) or self._hold_fill(indices)

    def _neighbours(self, index: Index) -> Iterator[Index]:
        """The nearest stored chunk in each direction, where a blank region would have its edge."""
        for axis, place in enumerate(index):
            for way in (range(place - 1, -1, -1), range(place + 1, self._grid[axis])):
                line = ((*index[:axis], other, *index[axis + 1 :]) for other in way)
                yield from itertools.islice((i for i in line if self._has(self._key(i))), 1)

    def _hold_fill(self, indices: Iterable[Index]) -> bool:
        stored = (index for index in indices if self._has(self._key(index)))
        with self._contacting():
            return any(self._is_fill(self.array.blocks[i]).mean() >= _COMMON for i in stored)

    @property
    def _grid(self) -> list[int]:
        return [-(-size // step) for size, step in zip(self.shape, self._file_shape, strict=True)]

    @property
    def fill(self) -> Any:
        return self.array.fill_value or 0

    def _is_fill(self, values: Any) -> Any:
        return np.isnan(values) if self.fill != self.fill else values == self.fill

    def _has(self, key: str) -> bool:
        with self._contacting():  # The store's `exists` takes a failing server for an absent key.
            return sync((self.array.store_path / key).get(None, RangeByteRequest(0, 1))) is not None

    def _key(self, index: Index) -> str:
        return self.array.metadata.encode_chunk_key(index)

    @property
    def _file_shape(self) -> tuple[int, ...]:
        return self.array.shards or self.array.chunks

    @cached_property
    def _files(self) -> ChunkFiles | None:
        return ChunkFiles.of(self.array)

    @cached_property
    def _folder(self) -> Path | None:
        store = self.array.store
        return store.root / self.array.path if isinstance(store, LocalStore) else None

    def _contacting(self) -> AbstractContextManager[None]:
        is_remote = isinstance(self.array.store, FsspecStore)
        return contacting(self.name, worked_before=True) if is_remote else nullcontext()

    @contextmanager
    def _naming(self, index: Index) -> Iterator[None]:
        try:
            yield
        except _DECODING_ERRORS as error:
            raise self._unreadable(index, error) from error

    def _unreadable(self, index: Index, error: object) -> InputError:
        return InputError(
            f"chunk {self._key(index)} of {self.name} is corrupt, truncated or unreadable "
            f"({error}); fetch or write it again"
        )


def chunks_under(spans: list[range], chunk_shape: tuple[int, ...]) -> Iterator[Overlap]:
    def along(span: range, size: int) -> Iterator[tuple[int, slice, slice]]:
        for index in range(span.start // size, span[-1] // size + 1) if span else ():
            origin = index * size
            start, stop = max(span.start, origin), min(span.stop, origin + size)
            in_block = slice(start - span.start, stop - span.start)
            yield index, in_block, slice(start - origin, stop - origin)

    for parts in itertools.product(*map(along, spans, chunk_shape, strict=False)):
        yield Overlap(*(tuple(part[item] for part in parts) for item in range(3)))
