"""A run of whole rows as the solver receives it, and the same rows in units of the noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._model import Model

_SLAB_ENTRIES = 2**20
_SINGLE_PRECISION_RANGE = 1e4


@dataclass(frozen=True)
class Band:
    """Finite values, and factors whose product is each entry's stated precision (0 in a gap)."""

    values: Array
    ivar: tuple[Array, ...] = ()
    """Each has the shape of `values`, or size 1 along an axis. A boolean one only marks gaps."""

    def rows(self, part: slice | Array) -> "Band":
        factors = tuple(factor if len(factor) == 1 else factor[part] for factor in self.ivar)
        return replace(self, values=self.values[part], ivar=factors)

    @classmethod
    def stacked(cls, bands: Sequence["Band"]) -> "Band":
        """Bands of one matrix, one below the other."""

        def stack(*factors: Array) -> Array:
            if all(len(f) == 1 and np.array_equal(f, factors[0]) for f in factors):
                return factors[0]
            width = max(factor.shape[1] for factor in factors)
            shapes = [(len(band.values), width) for band in bands]
            return np.concatenate(list(map(np.broadcast_to, factors, shapes)))

        ivar = tuple(map(stack, *(band.ivar for band in bands)))
        return cls(np.concatenate([band.values for band in bands]), ivar)

    def observed(self) -> Array:
        """Which entries have weight, in a shape that broadcasts against `values`."""
        return reduce(np.logical_and, self.ivar, np.ones((1, 1), bool))

    def live_rows(self) -> Array:
        return np.flatnonzero(np.broadcast_to(self.observed().any(1), len(self.values)))

    def slabs(self, slots: int) -> Iterator["Band"]:
        """Pieces that stay in the processor's cache, yet outweigh the sums that they add to."""
        n, d = self.values.shape
        height = max(_SLAB_ENTRIES // max(d, slots**2 // 2), min(4 * slots + 16, 2**24 // d), 1)
        for part in np.array_split(np.arange(n), -(-n // height)):
            yield self.rows(slice(part[0], part[-1] + 1))

    def stated(self) -> Array:
        """Each entry's stated precision, as a full matrix."""
        return reduce(np.multiply, self.ivar, np.ones(self.values.shape))


@dataclass(frozen=True)
class Weights:
    """A slab's stated precision over its columns' typical one: `row` times `entry`, if any."""

    row: Array
    entry: Array | None
    width: int
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, band: Band, model: Model) -> "Weights":
        (n, d), dtype = band.values.shape, np.dtype(model.dtype)
        row, column, entries = np.ones(n), 1 / model.stated, []
        for factor in band.ivar:
            if factor.dtype == bool and factor.all():
                continue
            if factor.shape[1] == 1 and factor.all():
                row = row * factor[:, 0]
            elif len(factor) == 1:
                column = column * factor[0]
            else:
                entries.append(factor)
        typical = np.exp(np.log(row).mean())
        row, column = row / typical, column * typical
        if not entries and 0 < column.max() <= column.min() * (1 + 1e-6):
            return cls(row * column[0], None, d, dtype)
        entry = np.empty((n, d), dtype)
        # Units can put the factors, though not their product, beyond the range of float32.
        np.multiply(reduce(np.multiply, entries) if entries else 1, column, out=entry)
        if entry.max() > _SINGLE_PRECISION_RANGE and dtype == np.float32:
            return cls.of(band, replace(model, dtype="float64"))
        return cls(row, entry, d, dtype)

    @cached_property
    def seen(self) -> Array | None:
        return None if self.entry is None else (self.entry > 0).astype(self.dtype)

    @cached_property
    def count(self) -> Array:
        """The number of observed entries in each row."""
        if self.seen is None:
            return np.full(len(self.row), float(self.width))
        return row_totals(self.seen)

    @cached_property
    def total(self) -> Array:
        """The sum of `entry` over each row."""
        return self.count if self.entry is None else row_totals(self.entry)

    def times(self, values: Array, out: Array | None = None) -> Array:
        return values if self.entry is None else np.multiply(values, self.entry, out=out)

    def down_columns(self, per_row: Array) -> Array:
        """Σ_i entry_ij per_row_i, for each column j."""
        if self.entry is None:
            return np.full(self.width, per_row.sum())
        return column_totals(per_row, self.entry)

    def of_rows(self, index: Array) -> Array:
        if self.entry is None:
            return np.ones((len(index), self.width))
        return self.entry[index].astype(float)


def standardised(band: Band, weights: Weights, model: Model) -> tuple[Array, Array, Array]:
    """Values less a rough mean over their column's noise; the same design; each row's rough mean.

    The rough mean comes off in the data's own precision, which is exact where it matters: for
    small variations about a large offset.
    """
    values, factors = band.values, model.columns.mean.copy()
    row_anchor = np.zeros(len(values))
    anchor: Array = np.zeros((), values.dtype)
    if model.offset == "column":
        anchor = factors[:, 0].astype(values.dtype)
        factors[:, 0] -= anchor
    elif model.offset == "row":
        observed = values if weights.seen is None else values * weights.seen
        rough = observed.sum(1, dtype=float) / np.maximum(weights.count, 1)
        anchor = rough.astype(values.dtype)[:, None]
        row_anchor = anchor[:, 0].astype(float)
    root = np.sqrt(model.column_precision)
    scaled = np.subtract(values, anchor, dtype=np.result_type(values, weights.dtype), order="C")
    scaled *= root.astype(scaled.dtype)
    return scaled.astype(weights.dtype, copy=False), factors * root[:, None], row_anchor


def product(matrix: Array, thin: Array) -> Array:
    """matrix @ thin, worked in the matrix's precision and returned in double."""
    return (matrix @ thin.astype(matrix.dtype, copy=False)).astype(float, copy=False)


def row_totals(matrix: Array) -> Array:
    return product(matrix, np.ones(matrix.shape[1]))


def column_totals(per_row: Array, matrix: Array) -> Array:
    return product(matrix.T, per_row)
