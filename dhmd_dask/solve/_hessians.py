"""The columns' Hessians: one for all, a diagonal for each, or where they are few a matrix each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.model import Model
from dhmd_dask.solve._axes import Axes
from dhmd_dask.solve._design import pair_products, triangle
from dhmd_dask.solve._sums import ColumnSums, RowSums, whole_hessians


@dataclass(frozen=True)
class Hessians:
    """S_j = Σ_i w_ij û ûᵀ for each column, over its own precision."""

    model: Model
    columns: ColumnSums
    rows: RowSums

    @cached_property
    def axes(self) -> Axes:
        return Axes.of(self.model, "column", self.rows.signal, self.rows.onsager)

    def along(self, basis: Array) -> Array:
        """The diagonal of each in this basis, or of their one matrix."""
        hessian = self.columns.hessian
        if not hessian.ndim:
            return column_dots(basis, self.rows.signal @ basis)[None]
        shared = column_dots(basis, self.rows.product_signal @ basis)
        if whole_hessians(self.model):
            first, second, _ = triangle(len(basis))
            return np.asarray(
                shared + hessian @ (pair_products(basis.T) * (1 + (first != second))).T
            )
        # Each new axis has the columns' shares of the old axes that it is made of.
        old, uneven = self.model.columns.spread.basis, self.rows.signal - self.rows.product_signal
        mixture = np.linalg.lstsq(old, basis)[0] ** 2
        mixture *= column_dots(basis, uneven @ basis) / (hessian.mean(0) @ mixture + 1e-300)
        return np.asarray(shared + hessian @ mixture.astype(hessian.dtype))

    def solve(self, diagonal: Array, penalty: Array, descent: Array) -> Array:
        """(S_j + diag(penalty_j))⁻¹ descent_j along `axes`, given S's `diagonal` there."""
        if not (self.columns.hessian.ndim and whole_hessians(self.model)):
            return np.asarray(descent / (diagonal + penalty))
        systems = self._whole.copy()
        np.einsum("jaa->ja", systems)[...] += penalty + 1e-5 * diagonal
        return np.asarray(np.linalg.solve(systems, descent[:, :, None])[:, :, 0])

    def quadratic(self, diagonal: Array, step: Array) -> Array:
        if not (self.columns.hessian.ndim and whole_hessians(self.model)):
            return np.asarray(np.vecdot(diagonal * step, step))
        return np.asarray(np.vecdot((self._whole @ step[:, :, None])[:, :, 0], step))

    @cached_property
    def _whole(self) -> Array:
        basis = self.axes.basis
        whole = self.columns.hessian[:, triangle(len(basis))[2]] + self.rows.product_signal
        return np.asarray(basis.T @ whole @ basis)
