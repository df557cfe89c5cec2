"""Find components in the scaled residual, and give each the posterior that theory predicts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.solve._census import Histogram
from dhmd_dask.solve._krylov import Eigenpairs, leading_eigenpairs
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._views import Sketch, View, capped, saturated
from dhmd_dask.theory import Spectrum, fixed_point
from dhmd_dask.theory._spikes import Bulk, Scaling, Spike

_MATCHED_MARGIN, _WHITENED_MARGIN = 2.5, 4.0
"""In Tracy-Widom units. Noise passes them once in 250 and once in 5000 searches."""
_BLOCK = 24
_MOST_PRODUCTS = 25
_DYNAMIC_RANGE = 64
_LEAST_LEVEL = 0.5


@dataclass(frozen=True)
class Found:
    """New columns of v, for rows whose prior variance is 1."""

    mean: Array
    variance: Array
    shortfall: float
    """How far the worst of them is from the best overlap; 1 where theory does not say."""

    @property
    def rank(self) -> int:
        return self.mean.shape[1]

    def added_to(self, model: Model) -> Model:
        columns, alive = model.columns, model.columns.count > 0
        prior = ((self.mean**2 + self.variance) / columns.scale[:, None])[alive].mean(0)
        variance = np.where(alive[:, None], self.variance, columns.scale[:, None] * prior)
        covariance = scipy.linalg.block_diag(model.column_population.covariance, np.diag(prior))
        mean = np.hstack([columns.mean, self.mean])
        return replace(
            model,
            columns=replace(columns, mean=mean, spread=columns.spread.extended(variance)),
            row_population=replace(model.row_population, covariance=np.eye(len(covariance))),
            column_population=replace(model.column_population, covariance=covariance),
        )


class Search:
    """The residual of one pass in one view, with the known components taken out on both sides."""

    def __init__(
        self, view: View, sketch: Sketch, gram: Callable[[Array], Array], read: Model, now: Model
    ) -> None:
        """`read` is the model that the pass used, and `now` the one that it led to."""
        self._view, self._gram, self._model = view, gram, now
        signal, count = sketch.signal.classes()
        self._signal = signal
        weight = view.row_weight(signal)
        fill = sketch.expected / (count @ weight)
        self._seen = fill > 0
        self._unit = self._seen / np.sqrt(np.where(self._seen, fill, 1))
        self._precision = read.column_precision * fill
        self._explained = self._unit[:, None] * sketch.cross @ _inverse_root(sketch.inner)
        left = max(1 - self._explained.shape[1] / count.sum(), 0)
        self._rows = Scaling(weight, view.row_signal(signal), count * left)
        self._known = self._known_directions(read, now, count.sum())
        self.room = int(min(count.sum() * left, self._seen.sum() - self._known.shape[1]) - 1)
        self._diagonal = self._unit**2 * sketch.diagonal - (self._explained**2).sum(1)

    def find(self, most: int, rng: np.random.Generator, *, exact: bool) -> Found | None:
        """`exact` says that products are free, as they are with the Gram matrix at hand."""
        most = min(most, self.room)
        if most < 1:
            return None
        level = self._levels()
        found, share, vectors = self._solve(level, most, rng, None, exact)
        if found is not None and exact and self._view.matched:
            # The levels counted these components' own variance as noise.
            level = level * (1 - share.clip(max=0.5))
            found = self._solve(level, found.rank, rng, vectors, exact)[0] or found
        return found

    def _known_directions(self, read: Model, now: Model, rows: float) -> Array:
        root = np.sqrt(self._precision)[:, None]
        new, old = (np.linalg.qr(root * m.columns.mean[:, m.free("row")])[0] for m in (now, read))
        # Where a component moved, the residual holds it along the move.
        moved, sines, _ = np.linalg.svd(old - new @ (new.T @ old), full_matrices=False)
        return np.hstack([new, moved[:, sines**2 > 0.1 * min(1, np.sqrt(len(root) / rows))]])

    def _product(self, filters: Array) -> Array:
        unit = self._unit[:, None]
        return unit * self._gram(unit * filters) - self._explained @ (self._explained.T @ filters)

    def _levels(self) -> Array:
        """Each column's variance in this view, so that no column stands out by its noise alone."""
        known = self._known
        image = self._product(known) if known.size else known
        diagonal = self._diagonal + np.vecdot(known @ (known.T @ image) - 2 * image, known)
        left = 1 - (known**2).sum(1)
        level = diagonal / (self._rows.total(self._rows.weight) * np.maximum(left, 0.05))
        return np.maximum(level, _LEAST_LEVEL)

    def _solve(
        self, level: Array, most: int, rng: np.random.Generator, warm: Array | None, exact: bool
    ) -> tuple[Found | None, Array, Array]:
        view, seen = self._view, self._seen
        signal = 1.0 * seen
        if view.matched:
            signal = capped(self._precision * self._model.columns.scale / level)
        weight = saturated(signal, view.column_shift)
        gain = np.sqrt(weight / level)[:, None]
        known = np.linalg.qr(gain * self._known)[0]
        count = (1 - (known**2).sum(1)).clip(1e-9)
        bulk = Bulk(self._rows, _classes(weight[seen], signal[seen], count[seen]))
        margin = _MATCHED_MARGIN if view.matched else _WHITENED_MARGIN
        threshold = bulk.edge + margin * bulk.fluctuation

        def apply(vectors: Array) -> Array:
            image = gain * self._product(gain * (vectors - known @ (known.T @ vectors)))
            return image - known @ (known.T @ image)

        width = min(max(_BLOCK, self._model.rank), len(gain))
        start = gain * rng.standard_normal((len(gain), width))
        if warm is not None:
            start = warm
        pairs = leading_eigenpairs(
            apply, start, lambda pairs: _resolved(pairs, threshold, bulk, exact), _MOST_PRODUCTS
        )
        lead = pairs.values > max(threshold, pairs.values[0] / _DYNAMIC_RANGE)
        values = pairs.values[lead][:most]
        if not len(values):
            return None, level, pairs.vectors

        spikes = [bulk.spike(value) for value in values]
        posteriors = [
            _posterior(spike, vector, weight, signal)
            for spike, vector in zip(spikes, pairs.vectors.T, strict=False)
        ]
        mean, variance = (np.column_stack(part) for part in zip(*posteriors, strict=True))
        rows = self._rows
        energy = (mean**2).sum(1) * rows.total(rows.weight * rows.signal) / rows.total(rows.weight)
        to_data = (seen * level / np.where(seen, self._precision, 1))[:, None] * self._row_scale()
        shortfall = self._shortfall(spikes, signal[seen], len(values) == width)
        found = Found(mean * np.sqrt(to_data), variance * to_data, shortfall)
        return found, energy / (1 + energy), pairs.vectors

    def _row_scale(self) -> float:
        """The mean square of the new scores under the rows' prior, if the view has another."""
        if self._view.matched:
            return 1.0
        return self._rows.total(1 / self._signal) / self._model.census.signal.size

    def _shortfall(self, spikes: list[Spike], signal: Array, crowded: bool) -> float:
        if crowded or not self._view.matched:
            return 1.0
        row_signal, count = self._model.census.signal.classes()
        rows, columns = Spectrum(1 / row_signal, count), Spectrum(1 / signal).compressed(256)
        aspect = count.sum() / len(signal)
        return max(
            fixed_point(np.sqrt(spike.energy * count.sum()), rows, columns, aspect).column_overlap
            - float(np.mean(signal / (signal + spike.field_noise)))
            for spike in spikes
        )


def _posterior(spike: Spike, vector: Array, weight: Array, signal: Array) -> tuple[Array, Array]:
    """The mean and variance of t √b v, from an eigenvector."""
    gain = weight / (1 - spike.feedback * weight)
    field = np.sqrt(weight) * vector / np.where(weight > 0, gain, 1)
    total = signal + spike.field_noise
    field *= np.sqrt((gain**2 @ total) / (gain**2 @ field**2))
    shrink = signal / total
    return np.sqrt(spike.energy) * shrink * field, spike.energy * shrink * spike.field_noise


def _resolved(pairs: Eigenpairs, threshold: float, bulk: Bulk, exact: bool) -> bool:
    """Whether the pairs above the threshold are accurate, and the next will stay below it."""
    values, residuals = pairs.values, pairs.residuals
    bar = max(threshold, values[0] / _DYNAMIC_RANGE)
    above = values > bar
    gap = values[above] - bulk.edge
    accurate = (residuals[above] < (0.02 if exact else 0.1) * gap).all()
    below = values[~above][:1] + (2 if exact else 1) * residuals[~above][:1]
    return bool(pairs.n_products > 2 and accurate and (below < bar).all())


def _classes(weight: Array, signal: Array, count: Array) -> Scaling:
    if len(weight) <= 512:
        return Scaling(weight, signal, count)
    bins = Histogram.bins(signal / signal.max())
    total = Histogram.binned(bins, count)
    used = total > 0
    weight, signal = (
        Histogram.binned(bins, count * x)[used] / total[used] for x in (weight, signal)
    )
    return Scaling(weight, signal, total[used])


def _inverse_root(matrix: Array) -> Array:
    unit = 1 / np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    values, vectors = np.linalg.eigh(matrix * np.outer(unit, unit))
    return unit[:, None] * vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6])
