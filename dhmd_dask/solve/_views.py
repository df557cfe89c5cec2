"""Scalings of the residual in which to look for further components, and their sums over a band.

The matched view is G1(Ξ) R F1(Σ) at the critical strength, which is best for signal that follows
the prior. The others are whitened: they find signal that was taken for the noise of its own rows
or columns, and that the matched view therefore ignores.
"""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._band import column_totals, product
from dhmd_dask.solve._census import Additive, Histogram
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._outliers import THRESHOLD
from dhmd_dask.solve._rows import Slab, SolvedRows

_LEAD_LINES = 4
_KEPT_INFORMATION = 0.96
_LOUD_SHARE, _LOUD_LEAST = 0.03, 40


@dataclass(frozen=True)
class View:
    matched: bool = False
    row_shift: float = 0.0
    column_shift: float = 0.0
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
    lead = min(_LEAD_LINES, 1 + np.count_nonzero(signal) // 4)
    return np.minimum(signal, np.partition(signal, -lead)[-lead])


def matched_view(model: Model, column_signal: Array, *, thrifty: bool) -> View:
    """A thrifty view leaves out the noisy rows, which cost as much as any and tell little."""
    histogram = model.census.signal
    most = histogram.quantile(1 - min(_LEAD_LINES / histogram.size, 0.25))
    signal, count = histogram.classes()
    signal, column_signal = np.minimum(signal, most), capped(column_signal)
    critical = 1 / np.sqrt((count @ signal**2) * (column_signal @ column_signal))
    row_shift = critical * column_signal.sum()
    information = np.cumsum(count * saturated(signal, row_shift) ** 2)
    first = np.searchsorted(information, (1 - _KEPT_INFORMATION) * information[-1])
    least = 0.95 * signal[first] if thrifty else 0.0
    return View(True, row_shift, critical * (count @ signal), most, least)


def loud_view(model: Model) -> View:
    """The rows that seem noisiest, among which a rare class of objects is no longer rare."""
    noise = model.census.noise
    return View(least_noise=noise.quantile(1 - max(_LOUD_SHARE, _LOUD_LEAST / noise.size)))


@dataclass(frozen=True)
class Sketch(Additive):
    """Sums over the scaled residual M, whose columns are not yet scaled."""

    product: Array
    """MᵀM, or that times the probe."""
    diagonal: Array
    expected: Array
    """The diagonal that noise would give."""
    cross: Array
    """Mᵀ times the scaled scores."""
    inner: Array
    """The Gram matrix of the scaled scores."""
    signal: Histogram


class ViewedRows:
    """Gathers the scaled rows of a band, so that its Gram matrix is one large product."""

    def __init__(self, view: View, probe: Array | None) -> None:
        self._view, self._probe = view, probe
        self._rows: list[Array] = []
        self._parts: list[Sketch] = []

    def add(self, slab: Slab, solved: SolvedRows, model: Model) -> None:
        view, weights, lines = self._view, slab.weights, solved.lines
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
        scores = (gain * fill)[:, None] * lines.mean[index, int(model.offset == "row") :]
        if self._probe is None:
            self._rows.append(rows)
        self._parts.append(
            Sketch(
                product=np.zeros(()) if self._probe is None else _times_gram(rows, self._probe),
                diagonal=column_totals(np.ones(len(rows)), np.square(rows)),
                expected=weights.down_columns(weight),
                cross=product(rows.T, scores),
                inner=scores.T @ scores,
                signal=Histogram.of(solved.signal[index]),
            )
        )

    def sketch(self) -> Sketch:
        total = reduce(operator.add, self._parts)
        if self._probe is not None:
            return total
        rows = np.concatenate(self._rows, dtype=np.float32)
        return Sketch(rows.T @ rows, *list(vars(total).values())[1:])


def _times_gram(rows: Array, probe: Array) -> Array:
    return product(rows.T, product(rows, probe))


def _with_outliers_at_threshold(slab: Slab, solved: SolvedRows, index: Array) -> Array:
    """A lone outlier this size is harmless, and many in the same columns make a component."""
    rows, outliers = slab.values[index], solved.outliers
    among = np.isin(outliers.row, index)
    row, column = outliers.row[among], outliers.column[among]
    precision = solved.precision[row]
    if slab.weights.entry is not None:
        precision = precision * slab.weights.entry[row, column]
    rows[np.searchsorted(index, row), column] = (
        THRESHOLD * outliers.sign[among] / np.sqrt(precision)
    )
    return rows
