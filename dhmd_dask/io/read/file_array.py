"""An array in a file, as a `StoredArray`."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array, SequentialArray
from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import Place
from dhmd_dask.io._remote import is_outage

type Region = tuple[slice, ...]

DECODING_ERRORS = (OSError, RuntimeError, ValueError, TypeError, LookupError, EOFError, zlib.error)


def whole_region(region: Region | slice, shape: tuple[int, ...]) -> Region:
    """A slice with explicit bounds for every axis."""
    parts = region if isinstance(region, tuple) else (region,)
    parts += (slice(None),) * (len(shape) - len(parts))
    return tuple(slice(*part.indices(size)) for part, size in zip(parts, shape, strict=True))


def read_each(array: Any, regions: Sequence[Region]) -> Iterator[Array]:
    if isinstance(array, SequentialArray):
        return array.read_each(regions)
    return map(array.__getitem__, regions)


def decode_once(arrays: Sequence[Any]) -> bool:
    stored = (array for array in arrays if not isinstance(array, np.ndarray))
    return all(isinstance(array, SequentialArray) and array.decodes_once for array in stored)


@dataclass(frozen=True, eq=False)
class LazyArray(ABC):
    """A `StoredArray` that reads a run of regions at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @abstractmethod
    def read_each(self, regions: Sequence[Region]) -> Iterator[Array]: ...

    def __getitem__(self, region: Region) -> Array:
        (block,) = self.read_each([region])
        return block


@dataclass(frozen=True, eq=False)
class FileArray:
    """Slicing gives the values as stored, and names the part that cannot be read."""

    read: Callable[[Region], Any] = field(repr=False)
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stored_chunks: tuple[int, ...] | None = None
    dims: tuple[Hashable, ...] | None = None
    place: Place | None = None
    """Pinned, so that a change to the file is noticed."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(map(min, self.stored_chunks or (1,) * self.ndim, self.shape, strict=False))

    def __getitem__(self, region: Region) -> Array:
        region = whole_region(region, self.shape)
        try:
            block = np.asarray(self.read(region))
        except DECODING_ERRORS as error:
            if is_outage(error):
                raise
            self._require_unchanged()
            dims = self.dims or [f"axis {axis}" for axis in range(self.ndim)]
            part = ", ".join(f"{d} {p.start}:{p.stop}" for d, p in zip(dims, region, strict=True))
            raise InputError(
                f"cannot read {self.name!r} at {part} ({type(error).__name__}); "
                f"{self.place.shown if self.place else 'the file'} is corrupt or truncated there, "
                "so fetch or write it again"
            ) from None
        self._require_unchanged()
        return block

    def _require_unchanged(self) -> None:
        if self.place:
            self.place.require_unchanged()


@dataclass(frozen=True)
class RawLines:
    """Reads an uncompressed array in C order, whose first axis may step over other data."""

    place: Place
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stride: int | None = None
    """The bytes from one line to the next, if they do not touch."""

    def __call__(self, region: Region) -> Array:
        outer = region[0] if region else slice(0, 1, 1)
        lines = np.empty((max(outer.stop - outer.start, 0), *self.shape[1:]), self.dtype)
        stride = self.stride or math.prod(self.shape[1:]) * self.dtype.itemsize
        pieces: Any = lines.reshape(len(lines) if self.stride else 1, -1) if lines.size else []
        with self.place.open() as stream:
            for index, piece in enumerate(pieces, outer.start):
                stream.seek(self.offset + index * stride)
                if stream.readinto(piece.view(np.uint8).data) != piece.nbytes:
                    raise EOFError
        return lines[:: outer.step, *region[1:]] if region else lines.reshape(())


def require_length(place: Place, length: int) -> None:
    size = place.version[0] if place.version and place.suffixes[-1:] != [".gz"] else None
    if size is not None and size < length:
        raise InputError(
            f"{place.shown} is cut short: it has {size:,} bytes, and its header describes "
            f"{length:,}; fetch or write it again"
        )
