"""A basis in which one side's prior and its mean Hessian are both diagonal.

Along these axes a line with precision r and brightness p has

    variance = 1 / (π/p + r S)        mean = r field / (π/p + r (S + R))

S sums the other side's squared means, and R its variances. R is the Onsager correction: it takes
out what the line's own noise put into the other side's fit.
"""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.model import Model, Side, Spread
from dhmd_dask.noise import Covariance

_SOLVED_AT_ONCE = 2**20


@dataclass(frozen=True)
class Axes:
    basis: Array
    """Of shape (slots, axes), and zero in a pinned slot. An offset is the first axis."""
    prior: Array
    """π: 1, or 0 for an offset."""
    signal: Array
    """S."""
    onsager: Array
    """The diagonal of R."""
    coupling: Array
    """The rest of R."""
    pinned: Array
    """R times a pinned slot. The other side's offsets took up the weighted mean of the lines."""

    @classmethod
    def of(cls, model: Model, side: Side, signal: Array, onsager: Array) -> Axes:
        """`signal` and `onsager` are matrices over all slots."""
        parts, flat = model.components, int(model.offset == side)
        lift = np.eye(model.slots)[:, parts] @ _root(model.population(side).covariance)
        if flat:
            # The offset has no prior, so it may take up any part of each component.
            lift[0] = -signal[0] @ lift / signal[0, 0]
        graded = lift.T @ signal @ lift
        basis = np.hstack([np.eye(model.slots, flat), lift @ np.linalg.eigh(graded)[1][:, ::-1]])
        pinned = onsager[: model.free(side).start].sum(0) @ basis
        signal, onsager = column_dots(basis, signal @ basis), basis.T @ onsager @ basis
        prior, diagonal = np.r_[np.zeros(flat), np.ones(model.rank)], np.diag(onsager).clip(0)
        coupling = onsager - np.diag(diagonal)
        return cls(basis, prior, np.maximum(signal, 1e-100), diagonal, coupling, pinned)

    @property
    def components(self) -> slice:
        return slice(np.count_nonzero(self.prior == 0), None)

    def coordinates(self, mean: Array) -> Array:
        """Of lines' means, whose pinned slot is ignored."""
        free = slice(len(self.basis) - len(self.prior), None)
        return np.asarray(mean[:, free] @ np.linalg.inv(self.basis[free]).T)

    def correlated_solve(self, field: Array, noise: Covariance, level: float, data: Array) -> Array:
        """(π C + data)⁻¹ field, for lines whose noise covariance C is `level` times `noise`."""
        solved, first = field / data, self.components.start
        step = max(_SOLVED_AT_ONCE // len(field), 1)
        for part in (slice(start, start + step) for start in range(first, len(data), step)):
            solved[:, part] = noise.solve(field[:, part], data[part] / level) / level
        return np.asarray(solved)

    def correlated_spread(self, noise: Covariance, level: float) -> Spread:
        """The posterior spread of such lines.

        Sums over the lines are exact. They are shared out as if the lines were independent.
        """
        spectrum, precision = noise.spectrum(), 1 / (level * noise.diagonal())
        variance = level * spectrum.values
        resolvent = 1 / (np.outer(variance, self.prior) + self.signal)
        core = 1 / (self.prior + np.outer(precision, self.signal))
        core *= (spectrum.weights * variance) @ resolvent / core.mean(0)
        boost = noise.size * (spectrum.weights @ resolvent) / (precision @ core)
        volume = noise.size * spectrum.weights @ np.log(resolvent * variance[:, None]).sum(1)
        return Spread(self.basis, core, boost, float(volume - np.log(core).sum()))


def usable_share(ratio: Array, count: Array, fill: Array) -> Array:
    """The factor on S that gives the mean variance of lines with gaps, where the diagonal cannot.

    Such a line sees the axes no longer orthogonal. For entries drawn at random, a share `fill` of
    all, the factor is (1 - h) / (1 - h fill), where h is the leverage that it leads to. `ratio` is
    r S over the prior precision, of shape (lines, axes).
    """
    share, count = np.ones(len(count)), np.maximum(count, 1)
    rows = np.flatnonzero((fill < 1) & (ratio.shape[1] * (1 - fill) > count / 100))
    ratio, count, fill = ratio[rows], count[rows], fill[rows]
    low, high = np.full(len(rows), -12.0), np.zeros(len(rows))
    for _ in range(12 * bool(len(rows))):
        factor = np.exp(middle := (low + high) / 2)
        leverage = (1 - 1 / (1 + factor[:, None] * ratio)).sum(1) / count
        above = factor * (1 - leverage.clip(max=1) * fill) > 1 - leverage
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    share[rows] = np.exp(high)
    return share


def covariance_level(covariance: Covariance, precision: Array) -> float:
    """The noise covariance of lines with this precision, over the covariance as given."""
    return float(1 / np.median(precision * covariance.diagonal()))


def _root(covariance: Array) -> Array:
    size = np.sqrt(np.diag(covariance))
    balanced = covariance / np.outer(size, size) + 1e-12 * np.eye(len(size))
    return np.asarray(size[:, None] * np.linalg.cholesky(balanced))
