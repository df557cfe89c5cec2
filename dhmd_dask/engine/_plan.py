"""Choose the side to stream and cut it into bands of whole rows, from shapes alone."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks

logger = logging.getLogger(__name__)

type Axes = tuple[int, ...]
type Chunks = tuple[tuple[int, ...], ...]

_DEFAULT_SIZES = {
    "in-memory": 2**23,
    "pilot": 2**22,
    "band": 2**24,
    "largest-band": 3 * 2**24,
    "tile": 2**22,
}
_FEWEST_BANDS = 8
_MOST_PIECES = 2**20
_MOST_COLUMNS = 2**24


def entries(name: str) -> int:
    """A size in matrix entries, which `dask.config` may set as `dhmd.<name>-entries`."""
    return int(dask.config.get(f"dhmd.{name}-entries", _DEFAULT_SIZES[name]))


@dataclass(frozen=True)
class Plan:
    row_axes: Axes
    """The axes that are streamed."""
    column_axes: Axes
    chunks: Chunks
    """The bands: one chunk along each column axis."""
    in_memory: bool
    across: bool = False
    """Whether every band takes a part of every stored chunk."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(sum, self.chunks))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(len, self.chunks))

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.row_axes)

    @property
    def column_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.column_axes)

    @property
    def matrix_shape(self) -> tuple[int, int]:
        return math.prod(self.row_shape), self.n_columns

    @property
    def n_columns(self) -> int:
        return math.prod(self.shape[axis] for axis in self.column_axes)

    @cached_property
    def band_entries(self) -> int:
        return math.prod(map(max, self.chunks))

    def rows_before(self, place: tuple[int, ...]) -> int:
        """How many rows the bands before this one hold."""
        count, thickness = 0, 1
        for axis in self.row_axes:
            count = count * self.shape[axis] + thickness * sum(self.chunks[axis][: place[axis]])
            thickness *= self.chunks[axis][place[axis]]
        return count

    def thinned(self) -> Plan:
        """With the first axis cut so finely that a band's memory is reused for the next."""
        line = math.prod(map(max, self.chunks[1:]))
        first = _split(self.chunks[0], max(entries("band") // 2 // line, 1))
        return replace(self, chunks=(first, *self.chunks[1:]))

    def widened(self) -> Plan:
        """With bands large enough to learn priors from."""
        if self.band_entries >= entries("tile"):
            return self
        wanted, chunks = entries("tile") // self.n_columns, list(self.chunks)
        cuts = _bands([chunks[axis] for axis in self.row_axes], wanted, _MOST_COLUMNS)
        for axis, cut in zip(self.row_axes, cuts, strict=True):
            chunks[axis] = cut
        return replace(self, chunks=tuple(chunks))


def stored_chunks(array: Any) -> Chunks:
    """The pieces that are read whole. An array in memory can be cut anywhere."""
    if isinstance(array, da.Array):
        return tuple(array.chunks)
    piece = (1,) * array.ndim if isinstance(array, np.ndarray) else array.chunks
    # Single lines would be far too many to list.
    piece = tuple(
        p * -(-size // (p * _MOST_PIECES)) for p, size in zip(piece, array.shape, strict=True)
    )
    return tuple(normalize_chunks(piece, array.shape))


def plan(stored: Chunks, sides: tuple[Axes, Axes], *, may_swap: bool = True) -> Plan:
    """Stream the longer side, unless only the other one gives bands that fit in memory."""
    shape = tuple(map(sum, stored))

    def size(axes: Axes) -> int:
        return math.prod(shape[axis] for axis in axes)

    def thinnest_band(rows: Axes, columns: Axes) -> int:
        return math.prod(max(stored[axis]) for axis in rows) * size(columns)

    rows, columns = sides
    in_memory = math.prod(shape) <= entries("in-memory")
    if may_swap and size(columns) > size(rows):
        rows, columns = columns, rows
    too_thick = (
        thinnest_band(rows, columns) > entries("largest-band") >= thinnest_band(columns, rows)
    )
    # Holding the long side costs memory and passes, so a store of few bands is cut across.
    few_bands = math.prod(shape) <= _FEWEST_BANDS * entries("band")
    across = too_thick and few_bands and not in_memory
    if may_swap and too_thick and not (in_memory or few_bands) and size(rows) <= _MOST_COLUMNS:
        rows, columns = columns, rows

    chunks: list[tuple[int, ...]] = [(length,) for length in shape]
    if not in_memory:
        wanted = min(entries("band"), math.prod(shape) // _FEWEST_BANDS) // size(columns)
        most = max(wanted if across else entries("largest-band") // size(columns), 1)
        for axis, cut in zip(rows, _bands([stored[a] for a in rows], wanted, most), strict=True):
            chunks[axis] = cut
    result = Plan(rows, columns, tuple(chunks), in_memory, across)
    logger.info("streaming axes %s of %s in %d bands", rows, shape, math.prod(result.grid))
    return result


def _bands(stored: list[tuple[int, ...]], wanted: int, most: int) -> list[tuple[int, ...]]:
    """Split chunks to `most` rows from the first axis, and join them to `wanted` from the last."""
    cuts = list(stored)

    def across(axis: int) -> int:
        return math.prod(max(cut) for other, cut in enumerate(cuts) if other != axis)

    for axis in range(len(cuts)):
        cuts[axis] = _split(cuts[axis], max(most // across(axis), 1))
    for axis in reversed(range(len(cuts))):
        cuts[axis] = _joined(cuts[axis], wanted // across(axis))
    return cuts


def _split(chunks: tuple[int, ...], most: int) -> tuple[int, ...]:
    if max(chunks) <= most:
        return chunks
    pieces = [(size, -(-size // most)) for size in chunks]
    return tuple((size + i) // count for size, count in pieces for i in range(count))


def _joined(chunks: tuple[int, ...], wanted: int) -> tuple[int, ...]:
    joined = [0]
    for size in chunks:
        if joined[-1] and joined[-1] + size > wanted:
            joined.append(0)
        joined[-1] += size
    return tuple(joined)
