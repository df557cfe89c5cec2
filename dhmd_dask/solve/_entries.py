"""Each entry of a solved slab: its noise, its residual, and how far it drew the fit to itself."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._model import Model, Side
from dhmd_dask.solve._rows import SolvedRows
from dhmd_dask.solve._slab import Slab

_LEAST_FREEDOM = 0.02


@dataclass(frozen=True)
class Entries:
    """All in the data's units, and with every component of the model."""

    model: Model
    slab: Slab
    solved: SolvedRows
    _variances: dict[Side, Array] = field(default_factory=dict)

    @cached_property
    def noise_variance(self) -> Array:
        """In a gap, that of a typical measurement in the same row and column."""
        weights = self.solved.weights
        variance = np.outer(1 / self.solved.precision, 1 / self.model.column_precision)
        if weights.entry is not None:
            variance /= weights.entry + ~self.seen * weights.usual[:, None].astype(weights.dtype)
        return variance

    @cached_property
    def seen(self) -> Array:
        entry = self.slab.weights.entry
        return np.ones(self.slab.values.shape, bool) if entry is None else entry > 0

    @cached_property
    def used(self) -> Array:
        return np.asarray(self.seen & ~self.outlier)

    @cached_property
    def outlier(self) -> Array:
        outlier = np.zeros(self.slab.values.shape, bool)
        outlier[self.solved.outliers.row, self.solved.outliers.column] = True
        return outlier

    @cached_property
    def scores(self) -> Array:
        mean = self.solved.lines.mean.copy()
        mean[:, :1] += self.slab.anchor[:, None]
        return mean

    @cached_property
    def estimate(self) -> Array:
        return self.scores @ self.model.columns.mean.T

    def shared_variance(self, series: Side) -> Array:
        """Neighbouring series with correlated residuals lend an entry its own, but not a gap."""
        model = self.model
        other: Side = "column" if series == "row" else "row"
        widening = (model.column_population if series == "row" else model.row_population).widening
        if (widening == 1).all():
            return np.zeros((1, 1))
        return np.asarray(np.maximum(self._variance(other, widening) - self.variance(other), 0))

    def variance(self, side: Side) -> Array:
        """What the estimate owes to this side's line, if the noise is independent."""
        if side not in self._variances:
            self._variances[side] = self._variance(side, np.ones(0))
        return self._variances[side]

    def freedom(self, side: Side) -> Array:
        """1 less the leverage: the residual over what it would be, had this side not seen it."""
        if side == "column" and not self.model.in_sample:
            return np.ones((1, 1))
        freedom = self.variance(side) * self._used_precision
        np.subtract(1, freedom, out=freedom)
        return np.asarray(np.maximum(freedom, _LEAST_FREEDOM, out=freedom))

    @cached_property
    def _used_precision(self) -> Array:
        return np.asarray(self.used / self.noise_variance)

    def _variance(self, side: Side, widening: Array) -> Array:
        if side == "row":
            return self.solved.lines.spread.widened(widening).along(self.model.columns.mean)
        columns, rows = self.model.columns.spread.widened(widening).factors(self.scores)
        return np.asarray(rows @ columns.T)
