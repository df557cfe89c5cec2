"""Products of neighbouring residuals, from which correlated noise is recognised."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import LAGS, Additive, Correlation, Model, Population
from dhmd_dask.solve._rows import SolvedRows
from dhmd_dask.solve._slab import Slab, row_totals

_ENOUGH = 2**19
"""Entries of a band from which to measure."""
_NORMAL_KURTOSIS = 4.0


@dataclass(frozen=True)
class Lags(Additive):
    """One side's sums, by axis and by lag from 0."""

    products: Array
    pairs: Array
    slot_products: Array
    """The same for each slot of the side's own factor."""
    slot_weights: Array
    """How many lines' worth of white noise the fit absorbs along each slot."""

    @property
    def correlation(self) -> Correlation:
        """The fit absorbs more than its share of noise that is as smooth as the signal."""
        own = self._own(np.eye(len(self.slot_weights)))
        correlation = Correlation.measured(self.products, self.pairs)
        for _ in range(3 * correlation.lags.any()):
            blurred = correlation.blurred(own)
            absorbed = (2 * blurred - blurred[:, :1] * own - own) @ self.slot_weights
            correlation = Correlation.measured(self.products + absorbed, self.pairs)
        return correlation

    def widening(self, correlation: Correlation, slot_map: Array) -> Array:
        """The noise variance along each slot, over that of independent noise."""
        if not correlation.lags.any():
            return np.ones(len(slot_map))
        return np.asarray(correlation.blurred(self._own(slot_map))[:, 0].clip(0.01).prod(0))

    def _own(self, slot_map: Array) -> Array:
        means = (self.slot_products / np.maximum(self.pairs, 1)[:, :, None]) @ (slot_map**2).T
        return np.asarray((means / np.maximum(means[:, :1], 1e-300)).clip(-1, 1))


@dataclass(frozen=True)
class Autocorrelation(Additive):
    rows: Lags
    columns: Lags
    moments: Array
    """The count of the standardised residuals, and the sums of their squares and fourth powers."""

    @classmethod
    def of(cls, slab: Slab, solved: SolvedRows) -> Autocorrelation:
        band, residual, model = slab.band, slab.values, slab.design.model
        n, d = residual.shape
        few_rows, few_columns = slice(max(_ENOUGH // d, 2)), slice(max(_ENOUGH // n, 2))
        weights, lines = solved.weights, solved.lines
        fill = np.maximum(weights.total / weights.width, 1e-30)
        precision = slab.design.precision

        def standardised(rows: slice, columns: slice) -> tuple[Array, Array | None]:
            """Residuals over their own noise, and the sizes that their weights give them."""
            values = residual[rows, columns] * np.sqrt(solved.precision[rows, None]).astype(
                residual.dtype
            )
            if weights.entry is None:
                return values, None
            root = np.sqrt(weights.entry[rows, columns])
            return values * root, root / np.sqrt(fill[rows, None]).astype(root.dtype)

        row_precision = solved.precision * fill
        absorbed = model.columns.spread.total(_only(precision, few_columns))
        scores = np.sqrt(row_precision)[:, None] * lines.mean
        along_rows = _side(
            *standardised(slice(None), few_columns), scores, absorbed, (-1, *band.row_shape[1:])
        )

        values, sizes = standardised(few_rows, slice(None))
        absorbed = lines.spread.total(_only(row_precision, few_rows))
        loadings = np.sqrt(precision)[:, None] * model.columns.mean
        turned = None if sizes is None else sizes.T
        along_columns = _side(values.T, turned, loadings, absorbed, band.column_shape or (-1,))
        squares = np.square(values)
        moments = [
            lines.count[few_rows].sum(),
            row_totals(squares).sum(),
            np.vdot(squares, squares),
        ]
        return cls(along_rows, along_columns, np.array(moments))

    @property
    def kurtosis(self) -> float:
        count, second, fourth = self.moments
        return float(count * fourth / max(second**2, 1e-300))

    def noted_in(self, model: Model, row_map: Array, *, stated: bool) -> Model:
        """Note the correlation that the fit ignores, and how much it widens the variances.

        Noise that is correlated along one side adds up along that side's factor, and so makes the
        other side's lines less sure.
        """
        rows, columns = model.row_population, model.column_population
        alive = model.columns.count > 0
        level = model.histograms.noise.quantile(0.5) * np.median(model.columns.noise[alive])
        along_rows, along_columns = self.rows.correlation, self.columns.correlation
        stronger = max(along_rows, along_columns, key=lambda side: side.nearest)
        heavy = self.kurtosis > _NORMAL_KURTOSIS
        is_noise = stronger.is_short and not heavy
        if stated:  # The stated errors are nearer to the whole residual than to its white part.
            is_noise = bool(level * (1 - stronger.nearest / 2) < 1)
        if (verdict := model.correlation_is) != "signal":
            verdict = "noise" if is_noise else "doubtful"
        precision = model.column_precision * alive
        energy = precision @ model.columns.mean**2
        error = np.diag(model.columns.spread.total(precision))
        row_overlap = 1 - 1 / (
            1 + energy * model.histograms.signal.sums.sum() / model.histograms.signal.size
        )
        column_overlap = energy / np.maximum(energy + error, 1e-300)
        row_overlap[: model.components.start] = column_overlap[: model.components.start] = 1
        if model.row_spectrum is None:
            rows = replace(rows, correlation=Correlation() if verdict == "signal" else along_rows)
            widening = self.rows.widening(along_rows, row_map)
            columns = _across(columns, along_rows, widening, column_overlap)
        if model.column_covariance is None:
            columns = replace(
                columns, correlation=Correlation() if verdict == "signal" else along_columns
            )
            widening = self.columns.widening(along_columns, np.linalg.pinv(row_map).T)
            rows = _across(rows, along_columns, widening, row_overlap)
        return replace(
            model,
            row_population=rows,
            column_population=columns,
            correlation_is=verdict,
            heavy_tailed=heavy,
        )


def _only(values: Array, part: slice) -> Array:
    kept = np.zeros_like(values)
    kept[part] = values[part]
    return kept


def _across(lines: Population, along: Correlation, widening: Array, overlap: Array) -> Population:
    """Lines within each of which the noise has this correlation."""
    noise = replace(lines.noise, redundancy=along.redundancy)
    return replace(lines, noise=noise, widening=1 + overlap * (widening - 1).clip(0))


def _side(
    residual: Array, sizes: Array | None, factor: Array, absorbed: Array, shape: tuple[int, ...]
) -> Lags:
    """The fit has absorbed the noise along `factor`, so its share of each product is put back."""
    n, residual = len(residual), residual if sizes is None else residual * sizes
    products, pairs = np.zeros((2, len(shape), LAGS + 1))
    slot_products = np.zeros((len(shape), LAGS + 1, factor.shape[1]))
    # With each slot's values together in memory, the sums below are plain inner products.
    factor = np.ascontiguousarray(factor.T, residual.dtype)
    turned = absorbed.astype(factor.dtype) @ factor
    for axis in range(len(shape)):
        stride = math.prod(shape[axis + 1 :])
        length = n // stride if axis == 0 else min(shape[axis], n // stride)
        for lag in range(LAGS + 1 if length > 2 * LAGS else 0):
            shift = lag * stride
            early, late = slice(n - shift), slice(shift, None)
            put_back = np.vecdot(turned[:, early], factor[:, late]).sum()
            products[axis, lag] = _lagged(residual, shift) + put_back
            terms = residual.size - shift * _step(residual)
            share = 1.0 if sizes is None else _lagged(sizes, shift) / terms
            pairs[axis, lag] = residual.size * (1 - lag / length) * share
            slot_products[axis, lag] = np.vecdot(factor[:, early], factor[:, late])
    return Lags(products, pairs, slot_products, np.vecdot(turned, factor).clip(0).astype(float))


def _lagged(lines: Array, shift: int) -> float:
    """In memory order neighbours are a fixed step apart. The few pairs that wrap do no harm."""
    flat, step = lines.ravel("K"), shift * _step(lines)
    return float(flat[: len(flat) - step] @ flat[step:])


def _step(lines: Array) -> int:
    return int(lines.strides[0] // lines.itemsize)
