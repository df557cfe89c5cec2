"""Rows of a band in units of their columns' noise, with the weight of each entry."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array, column_medians
from dhmd_dask.linalg import product
from dhmd_dask.model import Model
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._design import Design

_SINGLE_PRECISION_RANGE = 1e4
_TAME, _WILDEST = 1e5, 1e11
"""In standard deviations."""
_STRIP_ENTRIES = 2**16


@dataclass(frozen=True)
class Weights:
    """The stated precision over the columns' typical one: `row` times `entry`, if there is one."""

    row: Array
    entry: Array | None
    width: int
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, band: Band, model: Model, dtype: np.dtype[Any]) -> Weights:
        n, d = band.values.shape
        row, column, entries = np.ones(n), 1 / model.stated, []
        if model.likelihood.follows_signal:
            seen = band.observed()
            exposure = (seen * column).sum(1) if min(seen.shape) == 1 else seen @ column
            exposure = np.where(exposure > 0, exposure, column.sum())
            row, column = 1 / model.likelihood.baseline(band.values, exposure), np.ones(d)
        for factor in band.ivar:
            if factor.dtype == bool and factor.all():
                continue
            if factor.shape[1] == 1 and factor.all():
                row = row * factor[:, 0]
            elif len(factor) == 1:
                column = column * factor[0]
            else:
                entries.append(factor)
        if 0 < column.max() <= column.min() * (1 + 1e-6) and not entries:
            return cls(row * column[0], None, d, dtype)
        # Only the product is sure to be within the range of float32.
        typical = 1.0 if model.likelihood.follows_signal else np.exp(np.log(row).mean())
        entry = np.empty((n, d), dtype)
        column = column * typical
        if 1e-30 < column.max() < 1e30:
            column = column.astype(dtype)
        np.multiply(reduce(np.multiply, entries or [np.ones((1, 1))]), column, out=entry)
        if entry.max() > _SINGLE_PRECISION_RANGE:
            entry = entry.astype(float, copy=False)
        return cls(row / typical, entry, d, entry.dtype)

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

    @cached_property
    def usual(self) -> Array:
        """The mean of `entry` over each row's observed entries."""
        return np.asarray(np.where(self.count > 0, self.total / np.maximum(self.count, 1), 1))

    def times(self, values: Array) -> Array:
        return values if self.entry is None else np.asarray(values * self.entry)

    def masked(self, values: Array, out: Array | None = None) -> Array:
        return values if self.seen is None else np.multiply(values, self.seen, out=out)

    def down_columns(self, per_row: Array) -> Array:
        """Σ_i entry_ij per_row_i, for each column j."""
        if self.entry is None:
            return np.full(self.width, per_row.sum())
        return product(self.entry.T, per_row)

    def reweighted(self, factor: Array) -> Weights:
        """Times a positive factor on each entry, which this takes over."""
        entry = factor if self.entry is None else np.multiply(factor, self.entry, out=factor)
        weights = replace(self, entry=entry)
        vars(weights).update(seen=self.seen, count=self.count)
        return weights

    def of_rows(self, index: Array) -> Weights:
        """Always with an `entry`."""
        shape = len(index), self.width
        entry = np.ones(shape, self.dtype) if self.entry is None else self.entry[index]
        return replace(self, row=self.row[index], entry=entry)


@dataclass(frozen=True)
class Slab:
    values: Array
    """The data less a rough mean. Solving turns them into the residual, in place."""
    design: Design
    anchor: Array
    """Each row's rough mean, where rows have one."""
    weights: Weights
    band: Band
    """The rows as they came."""

    @classmethod
    def each_of(cls, bands: Iterable[Band], model: Model) -> Iterator[Slab]:
        design = Design(model)
        for band in bands:
            yield from (cls._tamed(rows, design) for rows in band.slabs(model))
            del band  # So that it is gone before the next is read.

    @classmethod
    def _tamed(cls, band: Band, design: Design) -> Slab:
        slab = cls._of(band, design, wild=False)
        values = slab.values
        with np.errstate(over="ignore", invalid="ignore"):
            if np.vdot(values, values) < _TAME**2 or -_TAME < values.min() <= values.max() < _TAME:
                return slab
        # An unmarked fill value must not round away the rest of its row before it is set aside.
        slab = cls._of(band, design, wild=True)
        slab.values.clip(-_WILDEST, _WILDEST, out=slab.values)
        return slab

    @classmethod
    def _of(cls, band: Band, design: Design, *, wild: bool) -> Slab:
        values, model = band.values, design.model
        weights = Weights.of(band, model, np.dtype("float64" if wild else model.dtype))
        anchor = np.zeros((1, 1), values.dtype)
        if model.offset == "column":
            anchor = model.columns.mean[None, :, 0].astype(values.dtype)
        elif model.offset == "row" and wild:
            seen = np.broadcast_to(band.observed(), values.shape)
            anchor = column_medians(values.T, seen.T).astype(values.dtype)[:, None]
        elif model.offset == "row":
            rough = row_totals(values) / np.maximum(weights.count, 1)
            anchor = rough.astype(values.dtype)[:, None]
        # In the data's own precision this is exact for small variations about a large offset.
        scaled = np.empty(values.shape, np.result_type(values, weights.dtype))
        anchors, root = np.broadcast_to(anchor, values.shape), design.root.astype(scaled.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in strips(values):
                np.subtract(values[rows], anchors[rows], out=scaled[rows], dtype=scaled.dtype)
                scaled[rows] *= root
            if model.offset == "column":
                rounding = (model.columns.mean[:, 0] - anchor[0]) * design.root
                if np.abs(rounding).max() > 1 / _TAME:
                    scaled -= rounding.astype(scaled.dtype)
            scaled = scaled.astype(weights.dtype, copy=False)
        row_anchor = anchor[:, 0].astype(float) * (model.offset == "row")
        return cls(scaled, design, row_anchor, weights, band)


def strips(matrix: Array) -> list[slice]:
    """Runs of rows so short that a temporary stays in the processor's own cache."""
    height = max(_STRIP_ENTRIES // matrix.shape[1], 1)
    return [slice(start, start + height) for start in range(0, len(matrix), height)]


def row_totals(matrix: Array) -> Array:
    return product(matrix, np.ones(matrix.shape[1], matrix.dtype))
