"""Sums over a band of its residual in one view."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask._thin import own_product, product
from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.noise import Covariance
from dhmd_dask.solve._census import Additive, Histogram
from dhmd_dask.solve._gram import Gram
from dhmd_dask.solve._local_filter import filtered
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._outliers import THRESHOLD
from dhmd_dask.solve._rows import SolvedRows
from dhmd_dask.solve._slab import Slab
from dhmd_dask.solve._systems import covariance_level
from dhmd_dask.solve._views import View

_ORDINARY_STEP = 32


@dataclass(frozen=True)
class Sketch(Additive):
    """Of the scaled residual M, whose columns are not yet scaled."""

    image: Array
    """MᵀM times the probe, if the view has one."""
    diagonal: Array
    expected: Array
    """The diagonal that noise would give."""
    cross: Array
    """Mᵀ times the scaled scores."""
    inner: Array
    """The Gram matrix of the scaled scores."""
    signal: Histogram
    gram: Gram


class Sketcher:
    """Adds up the sketch of a band, slab by slab."""

    def __init__(self, view: View, model: Model) -> None:
        self._view, self._model = view, model
        self._columns = slice(None) if view.columns is None else view.columns
        self._gram = Gram()
        self._total: Sketch | None = None

    def add(self, slab: Slab, solved: SolvedRows) -> None:
        scores = solved.lines.mean[:, int(self._model.offset == "row") :]
        if slab.covariance:
            part = self._correlated(slab, solved, scores, slab.covariance)
        else:
            part = self._independent(slab, solved, scores)
        self._total = part if self._total is None else self._total + part

    def sketch(self) -> Sketch:
        assert self._total is not None
        return replace(self._total, gram=self._gram)

    def _independent(self, slab: Slab, solved: SolvedRows, scores: Array) -> Sketch:
        view, weights, lines = self._view, solved.weights, solved.lines
        chosen = (lines.count > 0) & (solved.signal >= view.least_signal)
        # Alone in view, a rare class would pass for the mean, so some ordinary rows join it.
        ordinary = np.arange(len(chosen)) % _ORDINARY_STEP == 0
        index = np.flatnonzero(chosen & (ordinary | (lines.noise >= view.least_noise)))
        fill = weights.total[index] / weights.width
        weight = view.row_weight(solved.signal[index]) / fill
        gain = np.sqrt(weight * (solved.precision / np.maximum(solved.misfit, 0.5))[index])

        rows = self._part(slab.values, index)
        self._put_outliers(rows, solved, index)
        expected = np.full(rows.shape[1], weight.sum())
        if weights.entry is not None:
            entry = self._part(weights.entry, index)
            rows *= entry
            expected = product(entry.T, weight)
        rows *= gain.astype(rows.dtype)[:, None]
        scores = (gain * fill)[:, None] * scores[index]
        diagonal = column_dots(rows, rows).astype(float)
        if view.probe is None:
            self._gram.extend(rows)
            image, cross = np.zeros(()), own_product(rows.T, scores)
        else:
            both = own_product(rows.T, np.hstack([own_product(rows, view.probe), scores]))
            image, cross = np.hsplit(both, [view.probe.shape[1]])
        signal = Histogram.of(solved.signal[index])
        return Sketch(image, diagonal, expected, cross, scores.T @ scores, signal, Gram())

    def _part(self, matrix: Array, index: Array) -> Array:
        columns = self._view.columns
        if columns is None:
            return matrix[index]
        if len(columns) * len(matrix) < len(index) * matrix.shape[1]:
            return matrix.take(columns, axis=1, mode="clip")[index]
        return matrix[index].take(columns, axis=1, mode="clip")

    def _put_outliers(self, rows: Array, solved: SolvedRows, index: Array) -> None:
        """At the threshold a lone outlier is harmless, and many in one column make a component."""
        outliers, entry = solved.outliers, solved.weights.entry
        if not len(outliers.row):
            return
        columns = np.arange(solved.weights.width)[self._columns]
        among = np.isin(outliers.row, index) & np.isin(outliers.column, columns)
        row, column = outliers.row[among], outliers.column[among]
        precision = solved.precision[row] * (1 if entry is None else entry[row, column])
        size = THRESHOLD * outliers.sign[among] / np.sqrt(precision)
        rows[np.searchsorted(index, row), np.searchsorted(columns, column)] = size

    def _correlated(
        self, slab: Slab, solved: SolvedRows, scores: Array, covariance: Covariance
    ) -> Sketch:
        view, rows = self._view, slab.values[:, self._columns]
        level = covariance_level(covariance, solved.precision)

        def scaled(thin: Array) -> Array:
            return covariance.solve(thin, view.row_shift / level / 2) / level

        image = np.zeros(())
        if view.probe is None:
            self._gram.extend(filtered(scaled, rows))
        else:
            image = product(rows.T, scaled(scaled(product(rows, view.probe))))
        signal = correlated_signal(self._model, len(rows), level)
        expected = np.full(rows.shape[1], signal.counts @ view.row_weight(signal.means))
        weighted = scaled(scaled(scores))
        cross = product(rows.T, weighted)
        return Sketch(image, expected, expected, cross, scores.T @ weighted, signal, Gram())


def correlated_signal(model: Model, n_rows: int, level: float) -> Histogram:
    """For correlated rows, the eigenvalues of the precision stand for the rows' own."""
    spectrum = model.row_spectrum
    assert spectrum is not None
    return Histogram.of(1 / (level * spectrum.values), n_rows * spectrum.weights)
