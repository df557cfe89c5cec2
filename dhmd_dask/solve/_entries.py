"""Each entry of a solved slab: its noise, its residual, and how far it drew the fit to itself."""

from dataclasses import dataclass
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

    @cached_property
    def noise_variance(self) -> Array:
        """In a gap, that of a typical measurement in the same row and column."""
        weights = self.solved.weights
        precision = np.outer(self.solved.precision, self.model.column_precision)
        if weights.entry is not None:
            precision *= np.where(weights.entry > 0, weights.entry, weights.usual[:, None])
        return np.asarray(1 / precision)

    @cached_property
    def seen(self) -> Array:
        return self.slab.weights.masked(np.ones(self.slab.values.shape, bool)) > 0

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
        if series == "row":
            widened = self.model.widened_columns.spread.along(self.scores).T
            return np.asarray(np.maximum(widened - self.variance("column"), 0))
        spread = self.solved.lines.spread.widened(self.model.row_population.widening)
        return np.asarray(
            np.maximum(spread.along(self.model.columns.mean) - self.variance("row"), 0)
        )

    def variance(self, side: Side) -> Array:
        """What the estimate owes to this side's line, if the noise is independent."""
        if side == "row":
            return self.solved.lines.spread.along(self.model.columns.mean)
        return self.model.columns.spread.along(self.scores).T

    def freedom(self, side: Side) -> Array:
        """1 less the leverage: the residual over what it would be, had this side not seen it."""
        if side == "column" and not self.model.in_sample:
            return np.ones((1, 1))
        leverage = (self.seen & ~self.outlier) * self.variance(side) / self.noise_variance
        return np.asarray(np.maximum(1 - leverage, _LEAST_FREEDOM))
