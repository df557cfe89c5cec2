"""The design matrix of the rows' regressions, which all slabs of a task share."""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.linalg.blas import get_blas_funcs

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model
from dhmd_dask.solve._axes import Axes


class Design:
    """The columns' means in units of their noise, along the rows' axes."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.root = np.sqrt(model.column_precision)
        self.precision = model.column_precision * (model.columns.count > 0)
        self.floor = float(np.mean(model.floor * model.column_precision))
        whitened = model.columns.mean * self.root[:, None]
        whitened[:, : model.free("row").start] = 0
        signal = whitened.T @ model.decorrelated(whitened)
        # The mean over rows, since a column's variance is large where few rows see it.
        self._fill = fill = model.column_fill
        onsager = model.in_sample * model.columns.spread.onsager(self.precision * fill)
        self.axes = Axes.of(model, "row", signal, onsager)
        matrix = (whitened @ self.axes.basis).astype(model.dtype)
        self._matrices: dict[np.dtype, Array] = {matrix.dtype: matrix}

    def matrix(self, dtype: Any = float) -> Array:
        """Of shape (columns, axes)."""
        if (dtype := np.dtype(dtype)) not in self._matrices:
            mean, free = self.model.columns.mean, self.model.free("row")
            exact = mean[:, free] @ self.axes.basis[free] * self.root[:, None]
            self._matrices[dtype] = exact.astype(dtype, copy=False)
        return self._matrices[dtype]

    @cached_property
    def independent(self) -> Design:
        """As it would be if the columns' noise were not correlated."""
        if (model := self.model).column_covariance is None:
            return self
        columns = replace(model.columns, spread=replace(model.columns.spread, boost=1.0))
        return Design(replace(model, columns=columns, column_covariance=None))

    @cached_property
    def filters(self) -> Array:
        """The matrix under the inverse of the columns' correlation."""
        return self.model.decorrelated(self.matrix())

    @cached_property
    def shares(self) -> Array:
        """Each column's share of S on each axis, and last its share of R."""
        basis, squares = self.axes.basis, self.matrix(self.model.dtype) ** 2
        onsager = self.precision * self.model.columns.spread.traces(basis @ basis.T)
        shares = np.column_stack([squares, onsager.astype(squares.dtype)])
        totals = np.append(squares.sum(0, dtype=float), onsager @ self._fill)
        shares /= np.maximum(totals, np.finfo(shares.dtype).tiny).astype(shares.dtype)
        return shares

    def subtract(self, values: Array, coordinates: Array) -> None:
        """Take the signal of these rows from `values`, in place."""
        if coordinates.size:
            gemm, matrix = get_blas_funcs("gemm", [values]), self.matrix(values.dtype)
            gemm(-1, matrix.T, coordinates.T, 1, values.T, trans_a=True, overwrite_c=True)

    def slots(self, coordinates: Array) -> Array:
        """The rows' means from their coordinates."""
        mean = coordinates @ self.axes.basis.T
        mean[:, : self.model.free("row").start] = 1
        return np.asarray(mean)


def pair_products(vectors: Array) -> Array:
    """The upper triangle of x xᵀ for each row x."""
    first, second, _ = triangle(vectors.shape[1])
    return np.asarray(vectors[:, first] * vectors[:, second])


@cache
def triangle(size: int) -> tuple[Array, Array, Array]:
    """The places of an upper triangle's entries, and the entry at each place of the matrix."""
    first, second = np.triu_indices(size)
    entry = np.empty((size, size), np.intp)
    entry[first, second] = entry[second, first] = np.arange(len(first))
    return first, second, entry
