"""A line's posterior, given what the other side says about it. Rows and columns share this.

    C = (Π/p + r S)⁻¹        mean = (Π/p + r (S + R))⁻¹ r y

S sums the other side's squared means, R its covariances, and y the data along its means. R enters
the mean alone: it takes out the echo of this line in the other side's fit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.noise import Covariance
from dhmd_dask.solve._model import Model, Population, Side
from dhmd_dask.solve._scales import Scores
from dhmd_dask.solve._spread import Spread
from dhmd_dask.solve._stacks import diagonals
from dhmd_dask.solve._systems import Systems, systems


@dataclass
class Evidence:
    model: Model
    side: Side
    signal: Array
    """The stack S, over all slots."""
    reaction: Array
    """The stack R."""
    field: Array
    """y."""
    typical: float
    """The usual r."""
    covariance: Covariance | None = None
    """Of these lines' noise, if it is correlated: r is then its inverse, up to a factor."""

    def mean(self, precision: Array, scale: Array) -> Array:
        free = self._free
        field = self.field[:, free] - self.reaction[free, : free.start].sum(1).T.astype(
            self.field.dtype
        )
        return self._padded(self._for_mean.solve(precision, scale, field), pinned=1)

    def spread(self, precision: Array, scale: Array) -> Spread:
        spread = self._for_spread.inverse(precision, scale)
        return spread.mapped(np.eye(self.model.slots)[:, self._free])

    def least_squares(self, n_lines: int, scale: float) -> Array:
        """The mean under a prior so wide that it only settles what the data leave open."""
        precision, wide = np.full(n_lines, self.typical), np.full(n_lines, 1e8 * scale)
        return self._padded(self._for_spread.solve(precision, wide, self.field[:, self._free]), 1)

    def response(self, precision: Array, scale: Array, force: Array) -> Array:
        """C r force."""
        return self._padded(self._for_spread.solve(precision, scale, force[:, self._free]), 0)

    def scores(self, mean: Array, precision: Array, scale: Array) -> Scores:
        parts, variance = self.model.components, np.diag(self._population.covariance)
        values = np.ascontiguousarray(mean[:, parts].T)
        return Scores(
            energy=column_dots(self._prior[parts, parts] @ values, values),
            squares=values**2 / variance[:, None],
            ratio=diagonals(self.signal).T[parts] * variance[:, None] * (precision * scale),
        )

    @property
    def _free(self) -> slice:
        return self.model.free(self.side)

    @property
    def _population(self) -> Population:
        return self.model.row_population if self.side == "row" else self.model.column_population

    @cached_property
    def _prior(self) -> Array:
        """Π, which is zero for the offset."""
        covariance = self._population.covariance
        root = np.sqrt(np.diag(covariance))
        balance = np.outer(root, root)
        inverse = np.linalg.inv(covariance / balance + 1e-12 * np.eye(len(root))) / balance
        return np.pad(inverse, (self.model.components.start, 0))

    @cached_property
    def _for_mean(self) -> Systems:
        return self._systems(np.add(self.signal, self.reaction, dtype=self.signal.dtype))

    @cached_property
    def _for_spread(self) -> Systems:
        return self._systems(self.signal)

    def _systems(self, stack: Array) -> Systems:
        free = self._free
        return systems(self._prior[free, free], stack[free, free], self.typical, self.covariance)

    def _padded(self, values: Array, pinned: float) -> Array:
        padded = np.full((len(values), self.model.slots), float(pinned))
        padded[:, self._free] = values
        return padded
