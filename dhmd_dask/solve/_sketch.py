"""The Gram matrix of the residual with its rows scaled by G1, gathered during a pass."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.linalg import WIDEST, Gram, filtered, own_product, product, squared_weight
from dhmd_dask.model import Additive, Histogram, Model
from dhmd_dask.noise import Covariance, Diagonal
from dhmd_dask.solve._axes import covariance_level
from dhmd_dask.solve._rows import SolvedRows
from dhmd_dask.solve._slab import Slab
from dhmd_dask.theory.spikes import Scaling, critical_shifts

_LEAD_LINES = 4
_KEPT_INFORMATION = 0.95
"""Leaving out the noisiest rows, which hold the rest, raises the threshold by 1%."""
_KEPT_ENTRIES, _MOST_COLUMNS = 2**24, 12_000


@dataclass(frozen=True, eq=False)
class RowScaling:
    """G1 at the critical strength, and the part of the matrix that it is applied to."""

    shift: float
    least_signal: float
    most_signal: float
    correlated: bool
    aim: float
    """The multiple of the critical strength that the weights are for."""
    columns: Array | None = None
    """The only columns that are kept, where all are too many."""
    information: float = 1.0
    """The share that those hold of what all columns tell about a faint component."""
    probe: Array | None = None
    """Vectors to multiply by the Gram matrix. Without them the matrix itself is gathered."""

    @classmethod
    def of(cls, model: Model, *, all_columns: bool = False, aim: float = 1.0) -> RowScaling:
        histogram, correlated = model.histograms.signal, model.row_spectrum is not None
        most = histogram.quantile(1 - np.clip(_LEAD_LINES / histogram.size, 1e-4, 0.25))
        most = np.inf if correlated else most
        signal, count = histogram.classes()
        signal = np.minimum(signal, most)
        columns, column_count = model.column_signal
        kept, information = None, 1.0
        if model.column_covariance is None:
            columns, alive = capped(columns), np.flatnonzero(model.columns.count)
            room = int(np.clip(_KEPT_ENTRIES / histogram.size, WIDEST, _MOST_COLUMNS))
            if len(model.stated) > room and not all_columns:
                best = np.sort(np.argsort(columns)[-room:])
                information = np.sum(columns[best] ** 2) / np.sum(columns**2)
                kept, columns, column_count = alive[best], columns[best], column_count[best]
        shift = critical_shifts(signal, count, columns, column_count)[0] * aim**2
        shares = np.cumsum(count * signal * gains(signal, shift))
        first = np.searchsorted(shares, (1 - _KEPT_INFORMATION) * shares[-1]) * (not correlated)
        least = np.sqrt(signal[first - 1] * signal[first]) if first else 0.0
        return cls(shift, least, most, correlated, aim, kept, information)

    def classes(self, histogram: Histogram) -> Scaling:
        signal, count = histogram.classes()
        signal = np.minimum(signal, self.most_signal)
        return Scaling(self.weight(signal), signal, count)

    def weight(self, signal: Array) -> Array:
        """G1² for rows of unit variance."""
        if self.correlated:
            # (α/2 + Ξ)⁻² is close to G1², and its root is one shifted solve.
            return np.asarray(signal / (1 + self.shift / 2 * signal) ** 2)
        return gains(np.minimum(signal, self.most_signal), self.shift)


def gains(signal: Array, shift: float) -> Array:
    """G1² or F1² for independent lines of unit variance and these signal-to-noise ratios."""
    return squared_weight(Diagonal(1 / signal), shift, 1 / signal) if len(signal) else signal


def capped(signal: Array) -> Array:
    """A few very quiet lines would set the edge alone, so they count like the next quietest."""
    lead = min(_LEAD_LINES, 1 + len(signal) // 4)
    return np.asarray(np.minimum(signal, np.partition(signal, -lead)[-lead]))


@dataclass(frozen=True)
class Sketch(Additive):
    """Of the scaled residual M, whose columns are not yet scaled."""

    image: Array
    """MᵀM times the probe, if there is one."""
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
    """Adds up a sketch, slab by slab."""

    def __init__(self, scaling: RowScaling, model: Model) -> None:
        self._scaling, self._model = scaling, model
        self._gram = Gram()
        self._total: Sketch | None = None

    def add(self, slab: Slab, solved: SolvedRows) -> None:
        scores = solved.lines.mean[:, int(self._model.offset == "row") :]
        if covariance := slab.band.covariance:
            part = self._correlated(slab, solved, scores, covariance)
        else:
            part = self._independent(slab, solved, scores)
        self._total = part if self._total is None else self._total + part

    def sketch(self) -> Sketch:
        assert self._total is not None
        return replace(self._total, gram=self._gram)

    def _independent(self, slab: Slab, solved: SolvedRows, scores: Array) -> Sketch:
        scaling, weights = self._scaling, solved.weights
        index = np.flatnonzero((solved.lines.count > 0) & (solved.signal >= scaling.least_signal))
        fill = weights.total[index] / weights.width
        weight = scaling.weight(solved.signal[index]) / fill
        gain = np.sqrt(weight * solved.precision[index])

        rows = self._part(slab.values, index)
        expected = np.full(rows.shape[1], weight.sum())
        if weights.entry is not None:
            entry = self._part(weights.entry, index)
            rows *= entry
            expected = product(entry.T, weight)
        rows *= gain.astype(rows.dtype)[:, None]
        signal = Histogram.of(solved.signal[index])
        if scaling.probe is not None:
            return _probed(own_product(rows.T, own_product(rows, scaling.probe)), signal)
        self._gram.extend(rows)
        scores = (gain * fill)[:, None] * scores[index]
        diagonal, cross = column_dots(rows, rows).astype(float), product(rows.T, scores)
        return Sketch(np.zeros(()), diagonal, expected, cross, scores.T @ scores, signal, Gram())

    def _part(self, matrix: Array, index: Array) -> Array:
        columns = self._scaling.columns
        if columns is None:
            return matrix[index]
        if len(columns) * len(matrix) < len(index) * matrix.shape[1]:
            return matrix.take(columns, axis=1, mode="clip")[index]
        return matrix[index].take(columns, axis=1, mode="clip")

    def _correlated(
        self, slab: Slab, solved: SolvedRows, scores: Array, covariance: Covariance
    ) -> Sketch:
        scaling, level = self._scaling, covariance_level(covariance, solved.precision)
        rows = slab.values if scaling.columns is None else slab.values[:, scaling.columns]

        def scaled(thin: Array) -> Array:
            return covariance.solve(thin, scaling.shift / level / 2) / level

        signal = correlated_signal(self._model, len(rows), level)
        if scaling.probe is not None:
            return _probed(product(rows.T, scaled(scaled(product(rows, scaling.probe)))), signal)
        self._gram.extend(whole := filtered(scaled, rows))
        classes, weighted = scaling.classes(signal), scaled(scaled(scores))
        expected = np.full(rows.shape[1], classes.total(classes.weight))
        diagonal, cross = column_dots(whole, whole).astype(float), product(rows.T, weighted)
        return Sketch(np.zeros(()), diagonal, expected, cross, scores.T @ weighted, signal, Gram())


def _probed(image: Array, signal: Histogram) -> Sketch:
    nothing = np.zeros(())
    return Sketch(image, nothing, nothing, nothing, nothing, signal, Gram())


def correlated_signal(model: Model, n_rows: int, level: float) -> Histogram:
    """For correlated rows, the eigenvalues of the precision stand for the rows' own."""
    spectrum = model.row_spectrum
    assert spectrum is not None
    return Histogram.of(1 / (level * spectrum.values), n_rows * spectrum.weights)
