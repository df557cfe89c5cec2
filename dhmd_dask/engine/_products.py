"""Products of a banded matrix without gaps and thin matrices, each in one read of the bands."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from dhmd_dask.arrays import Array
from dhmd_dask.engine._bands import Bands
from dhmd_dask.engine._cluster import run
from dhmd_dask.engine._process import tuned_process
from dhmd_dask.errors import InputError
from dhmd_dask.linalg import own_product
from dhmd_dask.solve import Band

_SLAB_ENTRIES, _FEWEST_SLAB_ROWS = 2**21, 256
_FAN_IN = 4
_UNDERFLOW = 1e-20
"""A float32 sum smaller than this may have lost terms."""

type _Term = Callable[..., Array]


class Products:
    """A has the streamed side as its rows, so it is the input's transpose if `transposed`."""

    def __init__(self, bands: Bands) -> None:
        plan, label = bands.plan, bands.cutter.label
        if len(plan.shape) != 2:
            raise InputError(f"{label} has shape {plan.shape}; reshape it to a matrix")
        self.transposed, self.in_memory = plan.row_axes != (0,), plan.in_memory
        bands = bands.persisted() if self.in_memory else bands
        self._bands, self._label = bands.for_folding(), label
        checked = bands.field(bands.map(_complete, label, "check"), bands.dtype, "matrix")
        self.matrix: da.Array = checked.T if self.transposed else checked
        self.dtype: np.dtype[Any] = bands.dtype
        """The precision of the arithmetic within a band. Bands are summed in float64."""
        self._n_products = 0

    @property
    def n_passes(self) -> int:
        return 1 if self.in_memory else self._n_products

    def lazy_times(self, vectors: Array) -> da.Array:
        """A V, in runs of bands."""
        boxes = self._bands.fold(partial(_times, self.dtype, self._label), vectors, "product")
        product: da.Array = boxes.ravel().map_blocks(
            np.ndarray.item,
            chunks=(self._bands.fold_heights, vectors.shape[1:]),
            new_axis=1,
            meta=np.empty((0, 0)),
        )
        return product

    def times(self, vectors: Array) -> Array:
        """A V, on the driver."""
        product = self.lazy_times(vectors)
        return self._computed(product, product)

    def transposed_times(self, per_row: Array) -> Array:
        """Aᵀ U."""
        return self._summed(_transposed_times, per_row, None)

    def gram_times(self, vectors: Array, weights: Array | None = None) -> Array:
        """Aᵀ diag(weights) A V."""
        return self._summed(_gram_times, weights, vectors)

    def gram(self, weights: Array | None = None) -> Array:
        """Aᵀ diag(weights) A, for positive weights."""
        return self._summed(_gram, weights, None)

    def _summed(self, term: _Term, per_row: Array | None, vectors: Any) -> Array:
        if per_row is None:
            fold = partial(_run_sum, term, self.dtype, self._label)
            parts = self._bands.fold(fold, vectors, "product")
        else:
            # Each task gets only its own rows of `per_row`.
            heights = self.matrix.chunks[0]
            parts = da.map_blocks(
                partial(_band_sum, term, self.dtype),
                self.matrix,
                da.from_array(per_row.reshape(len(per_row), -1), (heights, -1), name=False),
                delayed(vectors),
                chunks=((1,) * len(heights), (1,)),
                meta=np.empty((0, 0), object),
            )
        total: Array = self._computed(parts.sum(keepdims=True, split_every=_FAN_IN), parts).item()
        return total

    def _computed(self, result: da.Array, steps: da.Array) -> Array:
        self._n_products += 1
        computed: Array = run(result, steps, f"pass {self._n_products}", None)
        return computed


def _complete(label: str, band: Band) -> Array:
    if not band.observed().all():
        raise InputError(f"{label} has gaps, which an SVD cannot take; fill them, or use denoise")
    return band.values


def _slabs(values: Array) -> list[slice]:
    """Runs of rows small enough to copy in another precision."""
    step = max(_SLAB_ENTRIES // values.shape[1], _FEWEST_SLAB_ROWS)
    return [slice(start, start + step) for start in range(0, len(values), step)]


def _guarded(term: _Term, dtype: np.dtype[Any], slab: Array, *thin: Any) -> Array:
    """`term` in `dtype`, or in float64 where the data's units take it out of float32's range."""
    if dtype == np.float32:
        with np.errstate(all="ignore"):
            result = term(slab, *thin)
        if _UNDERFLOW < max(result.max(), -result.min()) < np.inf:
            return result
    return term(slab.astype(float, copy=False), *thin)


def _times(dtype: np.dtype[Any], label: str, vectors: Array, bands: Iterable[Band]) -> Array:
    parts = [
        _guarded(own_product, dtype, values[rows], vectors)
        for values in map(partial(_complete, label), bands)
        for rows in _slabs(values)
    ]
    return np.concatenate(parts, dtype=float)


def _run_sum(
    term: _Term, dtype: np.dtype[Any], label: str, vectors: Any, bands: Iterable[Band]
) -> Any:
    total = np.float64(0)
    for values in map(partial(_complete, label), bands):
        total = _added(total, term, dtype, values, None, vectors)
    return total


def _band_sum(
    term: _Term, dtype: np.dtype[Any], values: Array, per_row: Array, vectors: Any
) -> Array:
    box = np.empty((1, 1), object)
    with tuned_process():
        box[0, 0] = _added(np.float64(0), term, dtype, values, per_row, vectors)
    return box


def _added(
    total: Any, term: _Term, dtype: np.dtype[Any], values: Array, per_row: Any, vectors: Any
) -> Any:
    for rows in _slabs(values):
        thin = None if per_row is None else per_row[rows]
        total += _guarded(term, dtype, values[rows], thin, vectors)
    return total


def _transposed_times(slab: Array, per_row: Array, _: None) -> Array:
    return own_product(slab.T, per_row)


def _gram_times(slab: Array, weights: Array | None, vectors: Array) -> Array:
    image = own_product(slab, vectors)
    return own_product(slab.T, image if weights is None else weights * image)


def _gram(slab: Array, weights: Array | None, _: None) -> Array:
    # With the same array on both sides, NumPy computes only half of the product.
    scaled = slab if weights is None else slab * np.sqrt(weights).astype(slab.dtype)
    return np.asarray(scaled.T @ scaled)
