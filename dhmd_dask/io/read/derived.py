"""Values worked out from others entry by entry, as they are read."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from dhmd_dask.arrays import Array, dense, float_type
from dhmd_dask.errors import InputError
from dhmd_dask.io.read.file_array import LazyArray, Region, decode_once, read_each, whole_region
from dhmd_dask.io.read.source import Values


def masked(values: Values, mask: Values, bits: Iterable[int] | None) -> Values:
    """NaN where the mask is not zero, or where it has one of `bits` set."""
    if bits is None:
        return derived(partial(_masked, None), values, mask)
    chosen = set(bits) if isinstance(bits, Iterable) else set()
    width = 8 * mask.dtype.itemsize
    if not chosen or not all(isinstance(b, numbers.Integral) and b in range(width) for b in chosen):
        raise InputError(f"mask_bits is {bits!r}; give a list of bit numbers from 0 to {width - 1}")
    return derived(partial(_masked, sum(1 << int(bit) for bit in chosen)), values, mask)


def sigma_of(variance: Values) -> Values:
    return derived(_signed_root, variance)


def _masked(flags: int | None, values: Any, mask: Array) -> Array:
    if flags is None:
        bad = mask != 0
    else:  # A mask with a fill value is decoded to floats, with NaN where nothing is known.
        bad = np.isnan(mask) | (np.nan_to_num(mask).astype("i8").view("u8") & np.uint64(flags) > 0)
    return np.where(bad, np.nan, dense(values).astype(float_type(values.dtype), copy=False))


def _signed_root(variance: Array) -> Array:
    """A negative variance stays negative, so that it is refused and not taken for a gap."""
    variance = variance.astype(float_type(variance.dtype), copy=False)
    return np.asarray(np.copysign(np.sqrt(np.abs(variance)), variance))


def derived(function: Callable[..., Array], first: Any, *others: Any) -> Values:
    """The others have the axes of the first, of size 1 where they are broadcast."""
    sources = first, *others
    dtype = function(*(np.empty(0, source.dtype) for source in sources)).dtype
    if any(isinstance(source, da.Array) for source in sources):
        axes = tuple(range(first.ndim))
        pairs = [item for source in sources for item in (as_dask(source), axes)]
        lazy: Values = da.blockwise(function, axes, *pairs, meta=np.empty((0,) * len(axes), dtype))
        return lazy
    if isinstance(first, np.ndarray):
        return function(*(source[(slice(None),) * first.ndim] for source in sources))
    return _Derived(first.shape, dtype, first.chunks, function, sources)


def as_dask(source: Any) -> Any:
    if isinstance(source, da.Array):
        return source
    meta = np.empty((0,) * source.ndim, source.dtype)
    return da.from_array(source, name=False, meta=meta, fancy=False)


@dataclass(frozen=True, eq=False)
class _Derived(LazyArray):
    function: Callable[..., Array]
    sources: tuple[Any, ...]

    @property
    def decodes_once(self) -> bool:
        return decode_once(self.sources)

    def read_each(self, regions: Sequence[Region]) -> Iterator[Array]:
        def within(source: Any, region: Region) -> Region:
            parts = zip(whole_region(region, self.shape), source.shape, self.shape, strict=True)
            return tuple(part if own == size else slice(None) for part, own, size in parts)

        readers = (read_each(s, [within(s, region) for region in regions]) for s in self.sources)
        return map(self.function, *readers, strict=False)
