"""What stands above the noise edge of a view, and the posterior that theory gives it."""

from collections.abc import Callable

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise import Diagonal
from dhmd_dask.solve._column_scaling import ColumnScaling
from dhmd_dask.solve._found import Found
from dhmd_dask.solve._krylov import Eigenpairs, leading_eigenpairs, orthonormal
from dhmd_dask.solve._residual import Residual
from dhmd_dask.solve._views import capped, critical_shifts
from dhmd_dask.theory import Spectrum, fixed_point
from dhmd_dask.theory._spikes import Bulk, Scaling, Spike

_MATCHED_MARGIN, _WHITENED_MARGIN = 2.5, 4.0
"""In Tracy-Widom units, which noise passes about once in 250 and once in 5000 searches."""
_CROWDED_MARGIN = 1.0
_LEAST_WHITENED = 1.15
"""Over the mean eigenvalue. Signal that passed for the noise of its lines gives far more."""
MANY_COMPONENTS = 11
VERY_MANY = 28
_MOST_PRODUCTS = 25
_DYNAMIC_RANGE, _BLURRED_RANGE = 64, 2.5
_DOMINANCE = 0.5
_MOST_SHIFT = 9
CAUTION = 3.0
"""How far the threshold rises, for the share of the variance that strong components hold."""
_NEAR = 1.05


class Eigenproblem:
    """The SVD of G1 R F1, in units where the signal is white along the columns."""

    def __init__(
        self,
        residual: Residual,
        level: Array,
        least_excess: float = 1.0,
        energy: float = 0.0,
        caution: float = CAUTION,
    ) -> None:
        """F1 suits a component of this energy, or a critical one if that is more."""
        self.residual = residual
        self._scaling = scaling = _column_scaling(residual, level, energy)
        self._gain = np.sqrt(scaling.noise.diagonal() / level)[:, None]
        self._known, self._dual = orthonormal(self._gain * residual.known, scaling.metric)
        self._size = len(level) - self._known.shape[1]
        self._bulk = Bulk(residual.rows, scaling.classes(self._size))
        # Correlation that the scaling ignores widens the bulk.
        model = residual.model
        wide = Bulk(
            _coloured(self._bulk.rows, model.row_population.ignored_correlation),
            _coloured(self._bulk.columns, model.column_population.ignored_correlation),
        )
        margin = _MATCHED_MARGIN if residual.view.matched else _WHITENED_MARGIN
        # Beside many components a false one does little harm, and a true one is likely.
        # Beside very many, one more is seldom worth its time.
        margin = _CROWDED_MARGIN if MANY_COMPONENTS <= model.rank < VERY_MANY else margin
        # Strong signal in the residual blurs its correlation, so less is taken at once.
        sides = model.row_population, model.column_population
        blurred = any(np.abs(side.correlation.lags).max(initial=0) > 0.1 for side in sides)
        self._range = _BLURRED_RANGE if blurred else _DYNAMIC_RANGE
        self._edge, self._threshold = wide.edge, wide.edge + margin * wide.fluctuation
        if not residual.view.matched:
            # With very many rows the edge is so sharp that any trace of a known component shows.
            least = _LEAST_WHITENED * residual.rows.total(residual.rows.weight)
            self._threshold = max(self._threshold, least)
        self._least_excess, self._caution = least_excess, caution

    def solve(self, start: Array, enough: Callable[[Eigenpairs], bool] | None = None) -> Eigenpairs:
        return leading_eigenpairs(
            lambda filters: self._cleared(self._product(filters)),
            self._cleared(start),
            enough or self._resolved,
            min(_MOST_PRODUCTS * start.shape[1], self._size),
            self._scaling.metric,
        )

    def metric(self, vectors: Array) -> Array:
        return self._scaling.metric(vectors)

    def along_known(self, vectors: Array) -> Array:
        return np.asarray(self._dual.T @ vectors)

    def probe(self, vectors: Array) -> Array:
        """What a pass must multiply by the Gram matrix, for `probed` to be these vectors' image."""
        return self.residual.probe(self._gain * self.metric(vectors))

    def probed(self) -> Array:
        return self._cleared(self._gain * self.residual.probed())

    def count(self, pairs: Eigenpairs) -> int:
        return int(np.count_nonzero(pairs.values > self._bar(pairs)))

    def energy(self, pairs: Eigenpairs, index: int) -> float:
        value = max(pairs.values[index], self._threshold)
        return float(self._bulk.spike(value).energy)

    def accurate(self, pairs: Eigenpairs, tolerance: float) -> bool:
        """Whether all pairs that count are known to this share of their distance from the edge."""
        counted = slice(self.count(pairs))
        return bool((pairs.residuals < tolerance * (pairs.values - self._edge))[counted].all())

    def reaches_the_threshold(self, pairs: Eigenpairs) -> bool:
        return self._bar(pairs) < _NEAR * self._threshold

    def found(self, pairs: Eigenpairs, count: int) -> tuple[Found, Array]:
        """The leading components, and their share of each column's variance."""
        residual, scaling, rows = self.residual, self._scaling, self.residual.rows
        view, model = residual.view, residual.model
        values, vectors = pairs.values[:count], pairs.vectors[:, :count]
        images = self._product(scaling.metric(vectors)) / values if residual.exact else vectors
        spikes = [self._bulk.spike(value) for value in values]
        posteriors = map(scaling.posterior, spikes, vectors.T, images.T)
        mean, variance, boost = (np.array(part).T for part in zip(*posteriors, strict=True))
        energy = (mean**2).sum(1) / scaling.noise.diagonal()
        energy *= rows.total(rows.weight * rows.signal) / rows.total(rows.weight)

        to_data = 1 / (self._gain**2 * residual.precision[:, None])
        if not view.matched:
            # The view gave the scores another prior than the rows have.
            to_data *= rows.total(1 / residual.row_signal) / model.census.signal.size
        full = np.zeros((2, len(model.stated), count))
        full[:, residual.columns] = mean * np.sqrt(to_data), variance * to_data
        plain = view.matched and view.columns is None and self._edge == self._bulk.edge
        shortfall = self._shortfall(spikes) if plain and count < len(pairs.values) else 1.0
        excess = float(values[0] / self._threshold)
        share = energy / (1 + energy)
        blur = float(np.average(share, weights=scaling.noise.diagonal() ** -2))
        return Found(full[0], full[1], boost, shortfall, excess, blur, view.matched), share

    def _product(self, filters: Array) -> Array:
        return self._gain * self.residual.product(self._gain * filters)

    def _cleared(self, vectors: Array) -> Array:
        return np.asarray(vectors - self._known @ self.along_known(vectors))

    def _bar(self, pairs: Eigenpairs) -> float:
        """Faint components wait while strong ones distort the noise that they are judged by."""
        values, threshold = pairs.values, self._threshold
        if self._edge > self._bulk.edge:
            # The noise level includes the signal, and a widened edge could then hide all of it.
            trace = self._bulk.rows.total(self._bulk.rows.weight) * self._bulk.columns.total(
                self._bulk.columns.weight
            )
            left = (1 - np.cumsum(values) / trace).clip(0.01)
            dominant = (left < _DOMINANCE) & (
                values > np.maximum(threshold * left, 2 * self._bulk.edge)
            )
            if dominant.any() and values[0] < 2 * threshold:
                return float(0.999 * values[dominant.argmax()])
        share = values[values > 2 * threshold].sum() / (threshold * self._size)
        excess = max(1 + self._caution * min(share, 0.3), self._least_excess)
        return float(max(threshold * excess, values[0] / self._range))

    def _resolved(self, pairs: Eigenpairs) -> bool:
        """Whether the pairs above the bar are accurate, and the next will stay below it."""
        tolerance, caution = (0.02, 2) if self.residual.exact else (0.1, 1)
        highest_left = (pairs.values + caution * pairs.residuals)[self.count(pairs) :][:1]
        below = bool((highest_left < self._bar(pairs)).all())
        return pairs.n_products > 2 and self.accurate(pairs, tolerance) and below

    def _shortfall(self, spikes: list[Spike]) -> float:
        """The most that the best weights, on all rows, would add to an overlap."""
        columns = self._bulk.columns
        signal, count = self.residual.model.census.signal.classes()
        spectra = Spectrum(1 / signal, count), Spectrum(1 / columns.signal, columns.count)
        n, d = count.sum(), columns.count.sum()
        return float(
            max(
                fixed_point(np.sqrt(spike.energy * n), *spectra, n / d).column_overlap
                - columns.total(columns.signal / (columns.signal + spike.field_noise)) / d
                for spike in spikes
            )
        )


def _column_scaling(residual: Residual, level: Array, energy: float) -> ColumnScaling:
    model, rows = residual.model, residual.rows
    if not residual.view.matched:
        return ColumnScaling(Diagonal(np.ones(len(level))), 0.0)
    signal = capped(residual.precision * model.columns.scale[residual.columns] / level)
    noise = model.column_covariance or Diagonal(signal.mean() / signal)
    columns = ColumnScaling(noise, 0.0).classes(noise.size)
    critical = critical_shifts(rows.signal, rows.count, columns.signal, columns.count)[1]
    shift = np.clip(energy * rows.total(rows.signal), critical, _MOST_SHIFT * critical)
    return ColumnScaling(noise, float(shift))


def _coloured(side: Scaling, correlation: Spectrum | None) -> Scaling:
    if correlation is None:
        return side
    weight = np.outer(side.weight, correlation.values).ravel()
    merged = Spectrum(weight, np.outer(side.count, correlation.weights).ravel()).compressed(512)
    return Scaling(merged.values, merged.values, merged.weights * side.count.sum())
