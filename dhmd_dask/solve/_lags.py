"""Products of neighbouring residuals, from which correlated noise is recognised."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise._neighbours import LAGS, Correlation
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._census import Additive
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._rows import SolvedRows


@dataclass(frozen=True)
class Lags(Additive):
    """One side's sums, by axis and by lag from 0."""

    products: Array
    pairs: Array
    slot_products: Array
    """The same for each slot of the side's own factor."""

    @classmethod
    def none(cls) -> "Lags":
        """For a band with no data; it adds to any other."""
        return cls(np.zeros((1, LAGS + 1)), np.zeros((1, LAGS + 1)), np.zeros((1, LAGS + 1, 1)))

    @property
    def correlation(self) -> Correlation:
        return Correlation.measured(self.products, self.pairs)

    def widening(self, slot_map: Array) -> Array:
        """The noise variance along each slot, over that of independent noise."""
        means = (self.slot_products / np.maximum(self.pairs, 1)[:, :, None]) @ (slot_map**2).T
        return self.correlation.widening(means / np.maximum(means[:, :1], 1e-300))


def lags(band: Band, residual: Array, solved: SolvedRows, model: Model) -> tuple[Lags, Lags]:
    """Along the row axes and along the column axes."""
    weights, lines = solved.weights, solved.lines
    fill = weights.total / weights.width
    root = np.sqrt(solved.precision * fill)
    unit = (
        weights.times(residual) * (root / np.maximum(fill, 1e-30)).astype(residual.dtype)[:, None]
    )
    precision = model.column_precision * (model.columns.count > 0)
    scores, loadings = root[:, None] * lines.mean, np.sqrt(precision)[:, None] * model.columns.mean
    row_shape = (-1, *band.row_shape[1:]) if band.row_shape else (-1,)
    return (
        _side(unit, scores, model.columns.spread.total(precision), row_shape),
        _side(unit.T, loadings, lines.spread.total(root**2), band.column_shape or (-1,)),
    )


def _side(residual: Array, factor: Array, absorbed: Array, shape: tuple[int, ...]) -> Lags:
    """The fit has absorbed the noise along `factor`, so its share of each product is put back."""
    n, width = residual.shape
    products, pairs = np.zeros((2, len(shape), LAGS + 1))
    slot_products = np.zeros((len(shape), LAGS + 1, factor.shape[1]))
    # In memory order neighbours are a fixed stride apart; the few pairs that wrap do no harm.
    flat, step = residual.ravel("K"), residual.strides[0] // residual.itemsize
    turned = factor @ absorbed
    for axis in range(len(shape)):
        stride = math.prod(shape[axis + 1 :])
        length = n // stride if axis == 0 else shape[axis]
        for lag in range(LAGS + 1 if length > 2 * LAGS else 0):
            shift = lag * stride
            early, late = slice(n - shift), slice(shift, None)
            product = flat[: len(flat) - shift * step] @ flat[shift * step :]
            products[axis, lag] = product + np.vdot(turned[early], factor[late])
            pairs[axis, lag] = n * width * (1 - lag / length)
            slot_products[axis, lag] = np.vecdot(factor[early], factor[late], axis=0)
    return Lags(products, pairs, slot_products)


def with_correlation(model: Model, measured: tuple[Lags, ...], row_map: Array) -> Model:
    """Note the correlation that the fit ignores, and how much it widens the variances.

    Noise that is correlated along one side adds up along that side's factor, and so makes the other
    side's lines less sure.
    """
    along_rows, along_columns = measured
    rows, columns = model.row_population, model.column_population
    precision = model.column_precision * (model.columns.count > 0)
    energy = precision @ model.columns.mean**2
    signal = model.census.signal
    row_overlap = 1 - 1 / (1 + energy * signal.sums.sum() / signal.size)
    column_overlap = energy / np.maximum(
        energy + np.diag(model.columns.spread.total(precision)), 1e-300
    )
    row_overlap[: model.components.start] = column_overlap[: model.components.start] = 1
    if model.row_spectrum is None:
        rows = replace(rows, correlation=along_rows.correlation)
        widening = 1 + column_overlap * (along_rows.widening(row_map) - 1).clip(0)
        columns = replace(columns, widening=widening)
    if model.column_covariance is None:
        columns = replace(columns, correlation=along_columns.correlation)
        widening = along_columns.widening(np.linalg.pinv(row_map).T)
        rows = replace(rows, widening=1 + row_overlap * (widening - 1).clip(0))
    return replace(model, row_population=rows, column_population=columns)
