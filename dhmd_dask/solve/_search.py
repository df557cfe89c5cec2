"""Find components in the scaled residual, and give each the posterior that theory predicts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.noise import Covariance, Diagonal
from dhmd_dask.solve._krylov import Eigenpairs, leading_eigenpairs, orthonormal
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._sketch import Sketch
from dhmd_dask.solve._views import View, capped, critical_shifts, saturated
from dhmd_dask.theory import Spectrum, fixed_point
from dhmd_dask.theory._spikes import Bulk, Scaling, Spike

_MATCHED_MARGIN, _WHITENED_MARGIN = 2.5, 4.0
"""In Tracy-Widom units. Noise passes them once in 250 and once in 5000 searches."""
_BLOCK = 24
_MOST_PRODUCTS = 25
_DYNAMIC_RANGE = 64
_LEAST_LEVEL = 0.5
_LEVEL_DOUBT = 0.85


@dataclass(frozen=True)
class Found:
    """New columns of v, for rows whose prior variance is 1."""

    mean: Array
    variance: Array
    boost: Array
    shortfall: float
    """How far the worst of them is from the best overlap; 1 where theory does not say."""
    excess: float
    """The largest eigenvalue over the threshold."""

    @property
    def rank(self) -> int:
        return self.mean.shape[1]

    def added_to(self, model: Model) -> Model:
        """Columns out of view get no variance yet, since they hold no echo of the rows."""
        columns, seen = model.columns, self.variance[:, 0] > 0
        prior = ((self.mean**2 + self.variance) / columns.scale[:, None])[seen].mean(0)
        covariance = scipy.linalg.block_diag(model.column_population.covariance, np.diag(prior))
        spread = columns.spread.extended(self.variance, self.boost)
        return replace(
            model,
            columns=replace(columns, mean=np.hstack([columns.mean, self.mean]), spread=spread),
            row_population=replace(model.row_population, covariance=np.eye(len(covariance))),
            column_population=replace(model.column_population, covariance=covariance),
        )


@dataclass(frozen=True)
class ColumnScaling:
    """F1 for columns whose signal is white and whose noise has this covariance, Σ."""

    noise: Covariance
    shift: float

    def metric(self, vectors: Array) -> Array:
        """F1² = (Σ (β + Σ))⁻¹, up to a factor."""
        return self.noise.solve(self.noise.solve(vectors, self.shift))

    def classes(self, lines: float) -> Scaling:
        spectrum = self.noise.spectrum().compressed(512)
        signal = 1 / spectrum.values
        return Scaling(saturated(signal, self.shift), signal, lines * spectrum.weights)

    def posterior(self, spike: Spike, vector: Array, image: Array) -> tuple[Array, Array, float]:
        """The mean and variance of t v from an eigenvector, and the boost of that variance.

        `image` is the eigenvector with its part along the known components put back.
        """
        noise, classes = self.noise, self.classes(self.noise.size)
        shrunk = noise.solve(vector, self.shift)
        total = classes.signal + spike.field_noise
        size = classes.total(classes.gain(spike.feedback) ** 2 * total)
        field = (image - spike.feedback * shrunk) * np.sqrt(size / (shrunk @ noise.solve(shrunk)))
        mean = noise.solve(field, 1 / spike.field_noise) / spike.field_noise
        variance = 1 / (1 / noise.diagonal() + spike.field_noise)
        variance *= classes.total(1 / total) / variance.sum()
        boost = classes.total(classes.signal / total) / np.sum(variance / noise.diagonal())
        return np.sqrt(spike.energy) * mean, spike.energy * spike.field_noise * variance, boost


class Search:
    """The residual of one pass in one view, with the known components taken out on both sides."""

    def __init__(
        self, view: View, sketch: Sketch, gram: Callable[[Array], Array], read: Model, now: Model
    ) -> None:
        """`read` is the model that the pass used, and `now` the one that it led to."""
        self._view, self._gram, self._read, self._model = view, gram, read, now
        self._signal, count = sketch.signal.classes()
        weight = view.row_weight(self._signal)
        fill = sketch.expected / (count @ weight)
        self._used = fill > 0
        self._seen = np.arange(len(now.stated)) if view.columns is None else view.columns
        self._seen, fill = self._seen[self._used], fill[self._used]
        self._exact = view.probe is None
        self._unit = fill[:, None] ** -0.5
        self._precision = read.column_precision[self._seen] * fill
        self._explained = self._unit * sketch.cross[self._used] @ _inverse_root(sketch.inner)
        left = max(1 - self._explained.shape[1] / count.sum(), 0)
        self._rows = Scaling(weight, view.row_signal(self._signal), count * left)
        self._diagonal = sketch.diagonal[self._used] / fill - (self._explained**2).sum(1)

    def find(self, most: int, rng: np.random.Generator) -> Found | None:
        room = min(self._rows.count.sum(), len(self._known) - self._known.shape[1]) - 1
        if min(most, room) < 1:
            return None
        level = self._levels(rng)
        width, most = _BLOCK, min(most, int(room))
        while True:
            start = rng.standard_normal((len(level), min(width, int(room) + 1)))
            found, share, vectors = self._solve(level, most, start)
            if not (found and self._exact and width == found.rank < most):
                break
            width *= 3
        if found and self._exact and self._view.matched and not self._model.has_covariance:
            # The levels counted these components' own variance as noise.
            level = level * (1 - share.clip(max=0.5))
            again = self._solve(level, found.rank, vectors)[0]
            return found if again is None else replace(again, excess=found.excess)
        return found

    @cached_property
    def _known(self) -> Array:
        root = np.sqrt(self._precision)[:, None]
        new, old = (
            np.linalg.qr(root * model.columns.mean[self._seen, model.free("row")])[0]
            for model in (self._model, self._read)
        )
        # Where a component moved, the residual holds it along the move.
        moved, sines, _ = np.linalg.svd(old - new @ (new.T @ old), full_matrices=False)
        bulk_width = min(1, np.sqrt(len(root) / self._rows.count.sum().clip(1)))
        return np.hstack([new, moved[:, sines**2 > 0.1 * bulk_width]])

    def _product(self, filters: Array) -> Array:
        padded = np.zeros((len(self._used), filters.shape[1]))
        padded[self._used] = self._unit * filters
        image = self._unit * self._gram(padded)[self._used]
        return image - self._explained @ (self._explained.T @ filters)

    def _levels(self, rng: np.random.Generator) -> Array:
        """Each column's variance in this view, so that no column stands out by its noise alone."""
        known = self._known
        if self._model.has_covariance:
            level = (self._model.columns.noise / self._read.columns.noise)[self._seen]
            return level * self._quiet_share(level, rng)
        if not self._exact:
            return np.maximum(self._diagonal / self._rows.total(self._rows.weight), _LEAST_LEVEL)
        image = self._product(known) if known.size else known
        diagonal = self._diagonal + np.vecdot(known @ (known.T @ image) - 2 * image, known)
        left = 1 - (known**2).sum(1)
        level = diagonal / (self._rows.total(self._rows.weight) * np.maximum(left, 0.05))
        return np.maximum(level, _LEAST_LEVEL)

    def _quiet_share(self, level: Array, rng: np.random.Generator) -> float:
        """Signal where the noise is loud raises the fitted level, but not what the view sees."""
        white = rng.standard_normal((len(level), _BLOCK))
        white -= self._known @ (self._known.T @ white)
        filters = self._model.decorrelated(white)
        scaled = filters / np.sqrt(level)[:, None]
        expected = self._rows.total(self._rows.weight) * np.vdot(filters, white)
        share = float(np.vdot(scaled, self._product(scaled)) / expected)
        return float(np.clip(share / _LEVEL_DOUBT, 1e-6, 1))

    def _column_scaling(self, level: Array) -> ColumnScaling:
        model = self._model
        if not self._view.matched:
            return ColumnScaling(Diagonal(np.ones(len(level))), 0.0)
        signal = capped(self._precision * model.columns.scale[self._seen] / level)
        noise = model.column_covariance or Diagonal(signal.mean() / signal)
        rows, columns = self._rows, ColumnScaling(noise, 0.0).classes(noise.size)
        return ColumnScaling(
            noise, critical_shifts(rows.signal, rows.count, columns.signal, columns.count)[1]
        )

    def _solve(self, level: Array, most: int, start: Array) -> tuple[Found | None, Array, Array]:
        scaling = self._column_scaling(level)
        # From the view's units to those in which the signal is white.
        gain = np.sqrt(scaling.noise.diagonal() / level)[:, None]
        known, dual = orthonormal(gain * self._known, scaling.metric)
        bulk = Bulk(self._rows, scaling.classes(len(level) - known.shape[1]))
        edge, threshold = self._threshold(bulk)

        def clear(vectors: Array) -> Array:
            return vectors - known @ (dual.T @ vectors)

        pairs = leading_eigenpairs(
            lambda filters: clear(gain * self._product(gain * filters)),
            clear(start),
            lambda pairs: _resolved(pairs, edge, threshold, self._exact),
            min(_MOST_PRODUCTS * start.shape[1], len(level) - known.shape[1]),
            scaling.metric,
        )
        values = pairs.values[pairs.values > _bar(pairs, threshold)][:most]
        if not len(values):
            return None, level, start

        spikes = [bulk.spike(value) for value in values]
        images = vectors = pairs.vectors[:, : len(values)]
        if self._exact:
            images = gain * self._product(gain * scaling.metric(vectors)) / values
        posteriors = map(scaling.posterior, spikes, vectors.T, images.T)
        mean, variance, boost = (np.array(part).T for part in zip(*posteriors, strict=True))
        rows = self._rows
        energy = (mean**2).sum(1) / scaling.noise.diagonal()
        energy *= rows.total(rows.weight * rows.signal) / rows.total(rows.weight)
        to_data = self._row_scale() / (gain**2 * self._precision[:, None])
        full = np.zeros((2, len(self._model.stated), len(values)))
        full[:, self._seen] = mean * np.sqrt(to_data), variance * to_data
        trusted = self._view.matched and len(values) < start.shape[1] and edge == bulk.edge
        trusted &= self._view.columns is None
        shortfall = self._shortfall(spikes, bulk.columns) if trusted else 1.0
        found = Found(full[0], full[1], boost, shortfall, values[0] / threshold)
        return found, energy / (1 + energy), pairs.vectors

    def _threshold(self, bulk: Bulk) -> tuple[float, float]:
        """The noise edge, allowing for correlation that the scaling ignores, and a margin above."""
        rows = self._model.row_population.ignored_correlation
        columns = self._model.column_population.ignored_correlation
        if rows is not None or columns is not None:
            bulk = Bulk(_coloured(bulk.rows, rows), _coloured(bulk.columns, columns))
        if self._view.matched:
            return bulk.edge, bulk.edge + _MATCHED_MARGIN * bulk.fluctuation
        return bulk.edge, bulk.edge + _WHITENED_MARGIN * bulk.fluctuation

    def _row_scale(self) -> float:
        """The mean square of the new scores under the rows' prior, if the view has another."""
        if self._view.matched:
            return 1.0
        return self._rows.total(1 / self._signal) / self._model.census.signal.size

    def _shortfall(self, spikes: list[Spike], columns: Scaling) -> float:
        signal, count = self._model.census.signal.classes()
        spectra = Spectrum(1 / signal, count), Spectrum(1 / columns.signal, columns.count)
        n, d = count.sum(), columns.count.sum()
        return max(
            fixed_point(np.sqrt(spike.energy * n), *spectra, n / d).column_overlap
            - columns.total(columns.signal / (columns.signal + spike.field_noise)) / d
            for spike in spikes
        )


def _bar(pairs: Eigenpairs, threshold: float) -> float:
    """Far weaker components wait, since the strong ones distort the noise that they are judged by."""
    values = pairs.values
    share = values[values > 2 * threshold].sum() / (threshold * len(pairs.vectors))
    return float(max(threshold * (1 + 3 * min(share, 0.3)), values[0] / _DYNAMIC_RANGE))


def _resolved(pairs: Eigenpairs, edge: float, threshold: float, exact: bool) -> bool:
    """Whether the pairs above the threshold are accurate, and the next will stay below it."""
    values, residuals, bar = pairs.values, pairs.residuals, _bar(pairs, threshold)
    above = values > bar
    accurate = (residuals[above] < (0.02 if exact else 0.1) * (values[above] - edge)).all()
    below = values[~above][:1] + (2 if exact else 1) * residuals[~above][:1]
    return bool(pairs.n_products > 2 and accurate and (below < bar).all())


def _coloured(side: Scaling, correlation: Spectrum | None) -> Scaling:
    if correlation is None:
        return side
    weight = np.outer(side.weight, correlation.values).ravel()
    merged = Spectrum(weight, np.outer(side.count, correlation.weights).ravel()).compressed(512)
    return Scaling(merged.values, merged.values, merged.weights * side.count.sum())


def _inverse_root(matrix: Array) -> Array:
    unit = 1 / np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    values, vectors = np.linalg.eigh(matrix * np.outer(unit, unit))
    return unit[:, None] * vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6])
