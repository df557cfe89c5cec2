"""The numeric columns of a Parquet file as a `StoredArray`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.io._extras import import_extra
from dhmd_dask.io._paths import Place
from dhmd_dask.io.read.file_array import FileArray, Region, whole_region

_MOST_BYTES_HELD = 2**29
_BUFFER_BYTES = 2**20
# Each column being decoded holds a page and a dictionary, of about a megabyte each.
_COLUMNS_AT_ONCE, _ROWS_AT_ONCE = 32, 2**13


def parquet_array(
    place: Place, names: list[str], group_sizes: list[int], dtype: np.dtype[Any]
) -> FileArray:
    height, width, thickness = sum(group_sizes), len(names), max(group_sizes, default=1)
    # A tall table is fitted fastest by rows. A group too large to hold would then be decoded
    # many times, so it is offered a column at a time.
    by_rows = width <= height and thickness * width * dtype.itemsize <= _MOST_BYTES_HELD
    groups = _RowGroups(place, names, np.cumsum([0, *group_sizes]), dtype)
    chunks = thickness, width if by_rows else 1
    return _ParquetArray(groups, place.shown, (height, width), dtype, chunks, place=place)


@dataclass(frozen=True)
class _RowGroups:
    place: Place
    names: list[str]
    starts: Array
    dtype: np.dtype[Any]

    def holding(self, row: int) -> int:
        return int(np.searchsorted(self.starts, row, "right")) - 1

    def __call__(self, region: Region) -> Array:
        rows, names = region[0], self.names[region[1]]
        block = np.empty((max(rows.stop - rows.start, 0), len(names)), self.dtype)
        # Without a buffer a column's whole group is read at once, which suits only a remote file.
        buffering = {"pre_buffer": False, "buffer_size": _BUFFER_BYTES} if self.place.local else {}
        with self.place.open() as stream:
            file = import_extra("pyarrow.parquet", "parquet").ParquetFile(stream, **buffering)
            for group in range(self.holding(rows.start), self.holding(rows.stop - 1) + 1):
                first = self.starts[group] - rows.start
                lines = block[max(first, 0) : self.starts[group + 1] - rows.start]
                for column in range(0, len(names), _COLUMNS_AT_ONCE):
                    strip = slice(column, column + _COLUMNS_AT_ONCE)
                    batches = file.iter_batches(
                        _ROWS_AT_ONCE, [group], names[strip], use_threads=False
                    )
                    _fill(lines[:, strip], batches, skip=max(-first, 0))
        return block[:: rows.step]


def _fill(target: Array, batches: Iterator[Any], skip: int) -> None:
    """Rows can be skipped only by decoding them, but those after the last need no decoding."""
    while len(target):
        if (batch := next(batches, None)) is None:
            raise EOFError
        wanted, skip = batch.slice(min(skip, len(batch)), len(target)), max(skip - len(batch), 0)
        if len(wanted):
            target[: len(wanted)] = _floats(wanted, target.dtype)
            target = target[len(wanted) :]


def _floats(batch: Any, dtype: np.dtype[Any]) -> Array:
    arrow = import_extra("pyarrow", "parquet")
    kind = arrow.from_numpy_dtype(dtype)
    if set(batch.schema.types) != {kind}:
        columns = [column.cast(kind, safe=False) for column in batch.columns]
        batch = arrow.record_batch(columns, batch.schema.names)
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))


@dataclass(frozen=True, eq=False)
class _ParquetArray(FileArray):
    read: _RowGroups

    @property
    def decodes_once(self) -> bool:
        return self.chunks[0] <= self._most_rows_held

    @property
    def _most_rows_held(self) -> int:
        return max(_MOST_BYTES_HELD // (max(self.shape[1], 1) * self.dtype.itemsize), 1)

    def read_each(self, regions: Sequence[Region]) -> Iterator[Array]:
        whole = (whole_region(region, self.shape) for region in regions)
        for _, neighbours in itertools.groupby(whole, self._piece_under):
            yield from self._read_together(list(neighbours))

    def _piece_under(self, region: Region) -> tuple[int, int, slice]:
        """A piece is a row group, or as much of one as may be held."""
        rows, columns = region
        group = self.read.holding(rows.start)
        return group, (rows.start - self.read.starts[group]) // self._most_rows_held, columns

    def _read_together(self, regions: list[Region]) -> Iterator[Array]:
        if len(regions) == 1:
            yield self[regions[0]]
            return
        start, stop = min(rows.start for rows, _ in regions), max(rows.stop for rows, _ in regions)
        held = self[slice(start, stop), regions[0][1]]
        for rows, _ in regions:
            # A view would keep this piece in memory while the next is read.
            yield held[rows.start - start : rows.stop - start : rows.step].copy()
