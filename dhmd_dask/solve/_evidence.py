"""A line's posterior, given what the other side says about it. Rows and columns share this.

    C = (Π/p + r S)⁻¹        mean = (Π/p + r (S + R))⁻¹ r y

S sums the other side's squared means, R its covariances, and y the data along its means. R enters
the mean alone: it takes out the echo of this line in the other side's fit.
"""

from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._model import Model, Side
from dhmd_dask.solve._scales import Scores
from dhmd_dask.solve._spread import Spread
from dhmd_dask.solve._systems import Systems, systems


class Evidence:
    def __init__(
        self, model: Model, side: Side, signal: Array, reaction: Array, field: Array, typical: float
    ) -> None:
        """The matrices are over all slots, one for all lines or one each; `field` is y."""
        self._free = free = model.free(side)
        population = model.row_population if side == "row" else model.column_population
        self._components, self._slots = model.components, model.slots
        self._prior_variance = np.diag(population.covariance)
        self._component_precision = _balanced_inverse(population.covariance)
        prior = np.zeros((model.slots, model.slots))
        prior[model.components, model.components] = self._component_precision
        self._prior, self._typical = prior[free, free], typical
        self._rounding = float(np.finfo(model.dtype).eps)
        self.signal, self.reaction, self.field = signal, reaction, field
        self._corrected_field = field[:, free] - reaction[:, free, : free.start].sum(2)

    def mean(self, precision: Array, scale: Array) -> Array:
        right = precision[:, None] * self._corrected_field
        return self._padded(self._for_mean.solve(precision, scale, right), pinned=1)

    def spread(self, precision: Array, scale: Array) -> Spread:
        spread = self._for_spread.inverse(precision, scale)
        return spread.mapped(np.eye(self._slots)[:, self._free])

    def least_squares(self, precision: Array, scale: Array) -> Array:
        """The mean under a prior so wide that it only settles what the data leave open."""
        right = precision[:, None] * self.field[:, self._free]
        return self._padded(self._for_spread.solve(precision, 1e8 * scale, right), pinned=1)

    def response(self, precision: Array, scale: Array, force: Array) -> Array:
        """C r force."""
        right = precision[:, None] * force[:, self._free]
        return self._padded(self._for_spread.solve(precision, scale, right), pinned=0)

    def scores(self, mean: Array, precision: Array, scale: Array) -> Scores:
        values = mean[:, self._components]
        signal = np.diagonal(self.signal, axis1=1, axis2=2)[:, self._components]
        return Scores(
            energy=np.vecdot(values @ self._component_precision, values),
            squares=values**2 / self._prior_variance,
            ratio=(precision * scale)[:, None] * (signal * self._prior_variance),
        )

    @cached_property
    def _for_mean(self) -> Systems:
        return self._systems(self.signal + self.reaction)

    @cached_property
    def _for_spread(self) -> Systems:
        return self._systems(self.signal)

    def _systems(self, matrices: Array) -> Systems:
        free = matrices[:, self._free, self._free]
        return systems(self._prior, free, self._typical, self._rounding)

    def _padded(self, values: Array, pinned: float) -> Array:
        padded = np.full((len(values), self._slots), float(pinned))
        padded[:, self._free] = values
        return padded


def _balanced_inverse(covariance: Array) -> Array:
    root = np.sqrt(np.diag(covariance))
    balance = np.outer(root, root)
    return np.linalg.inv(covariance / balance + 1e-12 * np.eye(len(root))) / balance
