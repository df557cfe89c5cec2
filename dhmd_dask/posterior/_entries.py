"""Each entry of a solved slab: its noise, its residual, and how far it drew the fit to itself."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model, Side
from dhmd_dask.solve import Slab, SolvedRows

_LEAST_FREEDOM, _ROUGH_FREEDOM = 0.02, 0.2
"""With gaps or a weight for each entry the leverage is a mean-field one, and can pass 1."""
_STRIP_ENTRIES, _FEWEST_STRIP_ROWS = 2**16, 32
"""A strip's temporaries stay in the cache, yet it repays the reading of the columns' factors."""


@dataclass(frozen=True)
class Entries:
    """All in the data's units, and with every component of the model."""

    model: Model
    slab: Slab
    solved: SolvedRows
    rows: slice = field(default_factory=lambda: slice(None))
    _of_slab: dict[Hashable, Any] = field(default_factory=dict)
    _variances: dict[Side, Array] = field(default_factory=dict)

    def strips(self) -> Iterator[Entries]:
        """The slab's entries, a few rows at a time."""
        n, d = self.slab.values.shape
        height = max(_STRIP_ENTRIES // d, _FEWEST_STRIP_ROWS)
        for start in range(0, n, height):
            yield replace(self, rows=slice(start, start + height), _variances={})

    def once[T](self, name: Hashable, make: Callable[[], T]) -> T:
        """Something about the whole slab, made for the first strip that asks for it."""
        if name not in self._of_slab:
            self._of_slab[name] = make()
        made: T = self._of_slab[name]
        return made

    def product(self, name: Hashable, factors: Callable[[], tuple[Array, Array]]) -> Array:
        """The inner products of a factor for each row of the slab with one for each column."""
        rows, columns = self.once(name, factors)
        return np.asarray(rows[self.rows] @ columns.T)

    @cached_property
    def noise_variance(self) -> Array:
        """In a gap, that of a typical measurement in the same row and column."""
        weights, rows = self.solved.weights, self.rows
        column = self.once("column noise", lambda: 1 / self.model.column_precision)
        variance = np.outer(1 / self.solved.precision[rows], column)
        if weights.entry is not None:
            usual = weights.usual[rows, None].astype(weights.dtype)
            variance /= weights.entry[rows] + ~self.seen * usual
        return variance

    @cached_property
    def seen(self) -> Array:
        entry, shape = self.slab.weights.entry, self.slab.values[self.rows].shape
        return np.ones(shape, bool) if entry is None else entry[self.rows] > 0

    @cached_property
    def used(self) -> Array:
        return np.asarray(self.seen & ~self.outlier)

    @property
    def outlier(self) -> Array:
        return self.once("outlier", self._all_outliers)[self.rows]

    @property
    def scores(self) -> Array:
        return self._all_scores()[self.rows]

    @cached_property
    def estimate(self) -> Array:
        return self.product("estimate", lambda: (self._all_scores(), self.model.columns.mean))

    def variance(self, side: Side) -> Array:
        """What the estimate owes to this side's line, if the noise is independent."""
        if side not in self._variances:
            self._variances[side] = self.product(side, partial(self._factors, side))
        return self._variances[side]

    def freedom(self, side: Side) -> Array:
        """1 less the leverage: the residual over what it would be, had this side not seen it."""
        if side == "column" and not self.model.in_sample:
            return np.ones((1, 1))
        freedom = self.variance(side) * self._used_precision
        np.subtract(1, freedom, out=freedom)
        least = _LEAST_FREEDOM if self.solved.weights.entry is None else _ROUGH_FREEDOM
        return np.asarray(np.maximum(freedom, least, out=freedom))

    @cached_property
    def _used_precision(self) -> Array:
        return np.asarray(self.used / self.noise_variance)

    def _all_outliers(self) -> Array:
        outlier = np.zeros(self.slab.values.shape, bool)
        outlier[self.solved.outliers.row, self.solved.outliers.column] = True
        return outlier

    def _all_scores(self) -> Array:
        mean = self.solved.lines.mean.copy()
        mean[:, :1] += self.slab.anchor[:, None]
        return mean

    def _factors(self, side: Side) -> tuple[Array, Array]:
        if side == "row":
            return self.solved.lines.spread.factors(self.model.columns.mean)
        return self.model.columns.spread.factors(self._all_scores())[::-1]
