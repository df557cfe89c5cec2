"""Scalings of the residual in which to look for further components, and their sums over a band.

The matched view is G1(Ξ) R F1(Σ) at the critical strength, which is best for signal that follows
the prior. The others are whitened: they find signal that was taken for the noise of its own rows
or columns, and that the matched view therefore ignores.
"""

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg.blas import ssyrk

from dhmd_dask.arrays import Array
from dhmd_dask.solve._census import Additive, Histogram
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._outliers import THRESHOLD
from dhmd_dask.solve._rows import SolvedRows
from dhmd_dask.solve._slab import Slab, column_totals, product

_GRAM_BATCH = 512
_LEAD_LINES = 4
_KEPT_INFORMATION = 0.95
_LOUD_SHARE, _LOUD_LEAST = 0.03, 40


@dataclass(frozen=True)
class View:
    matched: bool = False
    row_shift: float = 0.0
    most_signal: float = np.inf
    least_signal: float = 0.0
    least_noise: float = 0.0

    def row_signal(self, signal: Array) -> Array:
        return np.minimum(signal, self.most_signal) if self.matched else np.ones_like(signal)

    def row_weight(self, signal: Array) -> Array:
        """G1² for rows of unit variance."""
        return saturated(self.row_signal(signal), self.row_shift)


def saturated(signal: Array, shift: float) -> Array:
    return signal / (1 + shift * signal)


def capped(signal: Array) -> Array:
    """A few very quiet lines would set the edge alone, so they count like the next quietest."""
    lead = min(_LEAD_LINES, 1 + len(signal) // 4)
    return np.minimum(signal, np.partition(signal, -lead)[-lead])


def critical_shifts(
    rows: Array, row_count: Array, columns: Array, column_count: Array
) -> tuple[float, float]:
    """α and β at the critical strength, from each side's signal-to-noise ratios."""
    critical = 1 / np.sqrt((row_count @ rows**2) * (column_count @ columns**2))
    return critical * (column_count @ columns), critical * (row_count @ rows)


def matched_view(model: Model, *, thrifty: bool) -> View:
    """A thrifty view leaves out the noisy rows, which cost as much as any and tell little."""
    histogram, independent = model.census.signal, model.row_spectrum is None
    most = histogram.quantile(1 - np.clip(_LEAD_LINES / histogram.size, 1e-4, 0.25))
    most = most if independent else np.inf
    signal, count = histogram.classes()
    signal = np.minimum(signal, most)
    columns, column_count = model.column_signal
    columns = columns if model.column_covariance else capped(columns)
    row_shift = critical_shifts(signal, count, columns, column_count)[0]
    information = np.cumsum(count * saturated(signal, row_shift) ** 2)
    first = np.searchsorted(information, (1 - _KEPT_INFORMATION) * information[-1])
    return View(True, row_shift, most, 0.95 * signal[first] if thrifty and independent else 0.0)


def loud_view(model: Model) -> View:
    """The rows that seem noisiest, among which a rare class of objects is no longer rare."""
    noise = model.census.noise
    return View(least_noise=noise.quantile(1 - max(_LOUD_SHARE, _LOUD_LEAST / noise.size)))


@dataclass(frozen=True)
class Sketch(Additive):
    """Sums over the scaled residual M, whose columns are not yet scaled."""

    product: Array
    """MᵀM times the probe; without one, MᵀM itself, of which only the upper half counts."""
    diagonal: Array
    expected: Array
    """The diagonal that noise would give."""
    cross: Array
    """Mᵀ times the scaled scores."""
    inner: Array
    """The Gram matrix of the scaled scores."""
    signal: Histogram


class ViewedRows:
    """Adds up the sketch of a band, slab by slab."""

    def __init__(self, view: View, probe: Array | None, model: Model) -> None:
        self._view, self._probe, self._model = view, probe, model
        self._rows: list[Array] = []
        self._gram: Array | None = None
        self._parts: list[Sketch] = []

    def add(self, slab: Slab, solved: SolvedRows) -> None:
        scores = solved.lines.mean[:, int(self._model.offset == "row") :]
        make = self._correlated if slab.covariance else self._independent
        self._parts.append(make(slab, solved, scores))

    def sketch(self) -> Sketch:
        total = reduce(operator.add, self._parts)
        self._flush()
        return total if self._gram is None else replace(total, product=self._gram)

    def _flush(self) -> None:
        if self._rows:
            rows = np.concatenate(self._rows, dtype=np.float32)
            if self._gram is None:
                self._gram = np.zeros((rows.shape[1],) * 2, np.float32, order="F")
            if len(rows):
                ssyrk(1, rows.T, 1, self._gram, overwrite_c=True)
            self._rows.clear()

    def _independent(self, slab: Slab, solved: SolvedRows, scores: Array) -> Sketch:
        view, weights, lines = self._view, solved.weights, solved.lines
        chosen = (lines.count > 0) & (solved.signal >= view.least_signal)
        index = np.flatnonzero(chosen & (lines.noise >= view.least_noise))
        fill = weights.total[index] / weights.width
        weight = np.zeros(len(chosen))
        weight[index] = view.row_weight(solved.signal[index]) / fill
        gain = np.sqrt(weight * solved.precision / np.maximum(solved.misfit, 0.5))[index]

        rows = _with_outliers_at_threshold(slab, solved, index)
        if weights.entry is not None:
            rows *= weights.entry[index]
        rows *= gain.astype(rows.dtype)[:, None]
        scores = (gain * fill)[:, None] * scores[index]
        image = np.zeros(())
        if self._probe is None:
            self._rows.append(rows)
            if sum(map(len, self._rows)) > _GRAM_BATCH:
                self._flush()
        else:
            image = product(rows.T, product(rows, self._probe))
        return Sketch(
            product=image,
            diagonal=column_totals(np.ones(len(rows)), np.square(rows)),
            expected=weights.down_columns(weight),
            cross=product(rows.T, scores),
            inner=scores.T @ scores,
            signal=Histogram.of(solved.signal[index]),
        )

    def _correlated(self, slab: Slab, solved: SolvedRows, scores: Array) -> Sketch:
        covariance, shift, rows = slab.covariance, self._view.row_shift, slab.values
        assert covariance is not None
        level = float(1 / np.median(solved.precision * covariance.diagonal()))

        def weighted(thin: Array) -> Array:
            """G1² = (Ξ (α + Ξ))⁻¹."""
            return covariance.solve(covariance.solve(thin, shift / level)) / level**2

        width = rows.shape[1]
        if self._probe is None:
            parts = np.array_split(rows, -(-rows.size // 2**21), axis=1)
            image = np.hstack([product(rows.T, weighted(part)) for part in parts])
        else:
            image = product(rows.T, weighted(product(rows, self._probe)))
        signal = correlated_signal(self._model, len(rows), level)
        expected = np.full(width, signal.counts @ self._view.row_weight(signal.means))
        filtered = weighted(scores)
        return Sketch(
            image, expected, expected, product(rows.T, filtered), scores.T @ filtered, signal
        )


def correlated_signal(model: Model, n_rows: int, level: float) -> Histogram:
    """For correlated rows, the eigenvalues of the precision stand for the rows' own."""
    assert model.row_spectrum is not None
    return Histogram.of(
        1 / (level * model.row_spectrum.values), n_rows * model.row_spectrum.weights
    )


def _with_outliers_at_threshold(slab: Slab, solved: SolvedRows, index: Array) -> Array:
    """A lone outlier this size is harmless, and many in the same columns make a component."""
    rows, outliers = slab.values[index], solved.outliers
    among = np.isin(outliers.row, index)
    row, column = outliers.row[among], outliers.column[among]
    precision = solved.precision[row]
    if solved.weights.entry is not None:
        precision = precision * solved.weights.entry[row, column]
    size = THRESHOLD * outliers.sign[among] / np.sqrt(precision)
    rows[np.searchsorted(index, row), column] = size
    return rows
