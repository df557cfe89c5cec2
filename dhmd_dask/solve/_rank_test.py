"""The rank test: which singular values of the scaled residual, G1 R F1, pass the noise edge."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.linalg import Eigenpairs, ScaledOperator, squared_weight
from dhmd_dask.noise import Covariance, Diagonal
from dhmd_dask.solve._candidates import Candidates
from dhmd_dask.solve._residual import Residual, between
from dhmd_dask.solve._sketch import capped, gains
from dhmd_dask.theory import Spectrum
from dhmd_dask.theory.spikes import Bulk, Scaling, Spike, critical_shifts

_MARGIN = 2.5
"""In Tracy-Widom units, which noise passes about once in 250 searches."""
_SELF_SCALING = 0.7
"""Measured on pure noise with half and with nine tenths of its entries missing."""
_DYNAMIC_RANGE, _UNDILUTED = 2, 0.9
_WIDEST_BULK = 30
"""Correlation that is yet unseen may raise the edge of what is left by this factor."""
_MOST_SIGNAL = 0.75
"""The share of the dimensions that one search may take. The rest measure the noise."""
_ALL_AT_ONCE, _BLOCK, _MOST_PRODUCTS = 400, 32, 25
_PROBES, _MOST_PASSES, _SKEW = 16, 12, 1.3


class RankTest:
    """Works in units where the signal is white along the columns."""

    def __init__(self, residual: Residual, aim: float = 1.0) -> None:
        self._residual, model, rows = residual, residual.model, residual.rows
        signal = capped(residual.precision * model.further_column_scale[residual.columns])
        self._noise: Covariance = model.column_covariance or Diagonal(signal.mean() / signal)
        self._gain = np.sqrt(self._noise.diagonal())
        root = (self._gain * np.sqrt(residual.precision))[:, None]
        known = root * model.columns.mean[residual.columns, model.free("row")]
        self._size = len(known) - known.shape[1]
        self._most = min(self._size - 1, int(rows.count.sum()) - 1)
        spectrum = self._noise.spectrum().compressed(512)
        signal, count = 1 / spectrum.values, max(self._size, 1) * spectrum.weights
        self._shift = critical_shifts(rows.signal, rows.count, signal, count)[1] * aim**2
        self._bulk = Bulk(rows, Scaling(gains(signal, self._shift), signal, count))
        self._operator = ScaledOperator(
            between(residual.gram, self._gain),
            partial(squared_weight, self._noise, self._shift),
            known,
        )
        self.leads = np.zeros((len(model.stated), 0))
        """The directions just under the edge, in the data's units."""

    def candidates(self, rng: np.random.Generator, most: int) -> Candidates | None:
        """Where products are cheap."""
        if (most := min(most, self._most)) < 1:
            return None
        width = self._size if self._size <= _ALL_AT_ONCE else _BLOCK
        while True:
            start = rng.standard_normal((len(self._gain), min(width, self._size)))
            pairs = self._operator.leading(start, self._resolved, _MOST_PRODUCTS * width)
            if (count := self._count(pairs)) < width or width >= most:
                break
            width *= 3
        vectors = pairs.vectors[:, count : count + _PROBES]
        self.leads = np.zeros((len(self.leads), vectors.shape[1]))
        self.leads[self._residual.columns] = vectors / self._units[:, None]
        return self._proposed(pairs, most, exact=True)

    def streamed_candidates(
        self, rng: np.random.Generator, most: int, leads: Array
    ) -> Candidates | None:
        """Where each product is a pass.

        Noise lengthens all vectors of a block alike, so a component shows as one that grows faster,
        long before it passes the edge. A false alarm costs only another pass.
        """
        if (most := min(most, self._most)) < 1:
            return None

        def decided(pairs: Eigenpairs) -> bool:
            count = self._count(pairs)
            logs = np.log(pairs.values[count:].clip(1e-300))
            middle = np.median(logs) if len(logs) else 0
            rising = len(logs) > 2 and logs[0] - middle > _SKEW * (middle - logs[-1])
            measured = (pairs.residuals < (pairs.values - self._wide.edge) / 2)[:count].all()
            return pairs.n_products > 1 and bool(measured) and not rising

        start = leads[self._residual.columns] * self._units[:, None]
        start = np.hstack([start, rng.standard_normal((len(start), _PROBES))])[:, :_PROBES]
        pairs = self._operator.leading(start, decided, _MOST_PASSES * _PROBES)
        return self._proposed(pairs, most, exact=False)

    @cached_property
    def _units(self) -> Array:
        return np.asarray(self._gain * np.sqrt(self._residual.precision))

    @cached_property
    def _wide(self) -> Bulk:
        """Correlation that the scaling ignores widens the bulk."""
        model = self._residual.model
        return Bulk(
            _coloured(self._bulk.rows, model.row_population.ignored_correlation),
            _coloured(self._bulk.columns, model.column_population.ignored_correlation),
        )

    @property
    def _threshold(self) -> float:
        """A line that is scaled by its own few entries cannot stand out, which lowers the edge."""
        (n, d), count = self._residual.model.shape, self._residual.model.columns.count.sum()
        lowered = 1 - _SELF_SCALING * max(min(n / count, 0.2) - 1 / d, 0)
        return float(lowered * self._wide.edge + _MARGIN * self._wide.fluctuation)

    def _levels(self, values: Array) -> tuple[Array, Array]:
        """For each count of components from 1: the noise level that is left, and its threshold.

        The level is approached from below. It is what the smaller eigenvalues show, and not the
        total variance, which the components themselves have raised.
        """
        wide, count = self._wide, np.arange(1, len(values) + 1)
        sides = wide.rows, wide.columns
        sizes = np.array([[s.total(s.weight) ** 2 / s.total(s.weight**2)] for s in sides])
        left = np.maximum(sizes - count, (1 - _MOST_SIGNAL) * sizes)
        trace = np.prod([side.total(side.weight) for side in (self._bulk.rows, self._bulk.columns)])
        level = np.maximum(1 - np.cumsum(values) / trace, 0) * (sizes / left).prod(0)
        measured = int(_MOST_SIGNAL * sizes.min())
        level = np.r_[1, level.clip(1e-6, 1)][np.minimum(count, measured)]
        smaller = (left / sizes).min(0)
        edge = wide.edge * (np.sqrt(left + 1).sum(0) / np.sqrt(sizes).sum()).clip(max=1) ** 2
        return level, level * (edge + _MARGIN * wide.fluctuation * smaller ** (-1 / 6))

    def _count(self, pairs: Eigenpairs) -> int:
        """Those above the edge of the total variance. If there are none, that may be signal too."""
        if clear := np.count_nonzero(pairs.values > self._threshold):
            return int(clear)
        above = np.flatnonzero(pairs.values > self._levels(pairs.values)[1])
        return int(above[-1] + 1) if len(above) else 0

    def _resolved(self, pairs: Eigenpairs) -> bool:
        """Whether the pairs that count are accurate, and the next will stay under its threshold."""
        count, thresholds = self._count(pairs), self._levels(pairs.values)[1]
        if pairs.values[0] > self._threshold:
            thresholds = np.full(len(thresholds), self._threshold)
        accurate = pairs.residuals < 0.02 * np.maximum(
            pairs.values - thresholds, self._wide.fluctuation
        )
        stays = (pairs.values + 2 * pairs.residuals < thresholds)[count : count + 1]
        return pairs.n_products > 2 and bool(accurate[:count].all() and stays.all())

    def _proposed(self, pairs: Eigenpairs, most: int, *, exact: bool) -> Candidates | None:
        if not (passing := self._count(pairs)):
            return None
        residual, values = self._residual, pairs.values
        # Signal dilutes the correlation and hides the outliers that the threshold allows for. So
        # where it is much of the variance, only the stronger part is taken until they are known.
        levels = self._levels(values)[0]
        bar = min(self._threshold / levels[passing - 1], values[0] / _DYNAMIC_RANGE)
        bar = min(bar, _WIDEST_BULK * levels[passing - 1] * self._threshold)
        bar = bar if levels[passing - 1] < _UNDILUTED else 0
        count = min(passing, most, int(np.sum(values > bar)))
        level = levels[count - 1]
        values, vectors = values[:count], pairs.vectors[:, :count]
        operator, rows = self._operator, self._bulk.rows
        images = operator.gram(operator.metric(vectors)) / values if exact else vectors
        least = self._bulk.edge + self._bulk.fluctuation
        spikes = [self._bulk.spike(max(value / level, least)) for value in values]
        posteriors = map(self._posterior, spikes, vectors.T, images.T, strict=False)
        mean, variance, boost = (np.array(part).T for part in zip(*posteriors, strict=True))
        to_data = level / self._units[:, None] ** 2
        full = np.zeros((2, len(residual.model.stated), count))
        full[:, residual.columns] = mean * np.sqrt(to_data), variance * to_data
        share = np.zeros(len(full[0]))
        share[residual.columns] = level * (mean**2).sum(1) / self._noise.diagonal()
        share *= rows.total(rows.weight * rows.signal) / rows.total(rows.weight)
        return Candidates(full[0], full[1], boost, share, passing == count < len(pairs.values))

    def _posterior(self, spike: Spike, vector: Array, image: Array) -> tuple[Array, Array, float]:
        """The mean and variance of t v from an eigenvector, and the boost of that variance.

        `image` is the eigenvector with its part along the known components put back.
        """
        noise, classes = self._noise, self._bulk.columns
        classes = replace(classes, count=classes.count * noise.size / classes.count.sum())
        shrunk = noise.solve(vector, self._shift)
        total = classes.signal + spike.field_noise
        size = classes.total(classes.gain(spike.feedback) ** 2 * total)
        field = (image - spike.feedback * shrunk) * np.sqrt(size / (shrunk @ noise.solve(shrunk)))
        mean = noise.solve(field, 1 / spike.field_noise) / spike.field_noise
        variance = 1 / (1 / noise.diagonal() + spike.field_noise)
        variance *= classes.total(1 / total) / variance.sum()
        boost = classes.total(classes.signal / total) / np.sum(variance / noise.diagonal())
        return np.sqrt(spike.energy) * mean, spike.energy * spike.field_noise * variance, boost


def _coloured(side: Scaling, correlation: Spectrum | None) -> Scaling:
    if correlation is None:
        return side
    weight = np.outer(side.weight, correlation.values).ravel()
    merged = Spectrum(weight, np.outer(side.count, correlation.weights).ravel()).compressed(512)
    return Scaling(merged.values, merged.values, merged.weights * side.count.sum())
