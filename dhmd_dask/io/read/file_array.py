"""An array in a file, as a `StoredArray`. The file is open only while a region is read."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.io._paths import is_outage
from dhmd_dask.io.read.packing import unpack, unpacked_dtype

Region: TypeAlias = tuple[slice, ...]


def whole_region(region: Region | slice, shape: tuple[int, ...]) -> Region:
    """A slice with explicit bounds for every axis."""
    parts = region if isinstance(region, tuple) else (region,)
    parts += (slice(None),) * (len(shape) - len(parts))
    return tuple(slice(*part.indices(size)) for part, size in zip(parts, shape, strict=True))


@dataclass(frozen=True, eq=False)
class FileArray:
    read: Callable[[Region], Any] = field(repr=False)
    name: str
    shape: tuple[int, ...]
    stored_dtype: np.dtype[Any]
    stored_chunks: tuple[int, ...] | None = None
    packing: Mapping[str, Any] = field(default_factory=dict)
    dims: tuple[Hashable, ...] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return unpacked_dtype(self.stored_dtype, self.packing)

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(map(min, self.stored_chunks or (1,) * self.ndim, self.shape))

    def __getitem__(self, region: Region) -> Array:
        region = whole_region(region, self.shape)
        try:
            block = np.asarray(self.read(region))
        except (OSError, RuntimeError, ValueError, TypeError, EOFError) as error:
            if is_outage(error):
                raise
            dims = self.dims or [f"axis {axis}" for axis in range(self.ndim)]
            place = ", ".join(f"{d} {p.start}:{p.stop}" for d, p in zip(dims, region, strict=True))
            raise InputError(
                f"cannot read {self.name!r} at {place} ({type(error).__name__}); "
                "the file is corrupt or truncated there, so fetch or write it again"
            ) from None
        return np.asarray(unpack(block, self.packing))
