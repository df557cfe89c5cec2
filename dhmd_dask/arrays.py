"""The kinds of array that pass between layers."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


class StoredArray(Protocol):
    """A picklable handle on an array in a file. Slicing reads and decodes; gaps are NaN."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def ndim(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of the smallest piece that can be read without waste."""

    def __getitem__(self, region: tuple[slice, ...]) -> Array: ...


@runtime_checkable
class SequentialArray(Protocol):
    @property
    def decodes_once(self) -> bool:
        """Whether `read_each` decodes a chunk once for regions that follow along its first axis."""

    def read_each(self, regions: Sequence[tuple[slice, ...]]) -> Iterator[Array]: ...


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest native float that holds these values exactly, as far as one does."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def dense(block: Any) -> Array:
    return np.asarray(block.todense() if hasattr(block, "todense") else block)


def column_dots(first: Array, second: Array) -> Array:
    """The inner product of each column of one matrix with the same column of another."""
    return np.asarray(np.einsum("ij,ij->j", first, second))


def row_dots(first: Array, second: Array) -> Array:
    """The same for rows, in double precision. It is quickest in Fortran order."""
    return np.asarray(np.einsum("ij,ij->i", first, second), float)


def column_medians(values: Array, seen: Array) -> Array:
    """The upper median of each column's seen entries, or 0 if it has none."""
    ordered = np.sort(np.ascontiguousarray(np.where(seen, values, np.inf).T), axis=1)
    return np.where(seen.any(0), ordered[np.arange(len(ordered)), seen.sum(0) // 2], 0)
