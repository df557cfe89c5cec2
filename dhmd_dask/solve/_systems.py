"""The small linear system of each line: (Π / scale_i + precision_i M_i) x_i = b_i."""

from typing import Protocol

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.solve._spread import Spread


class Systems(Protocol):
    def solve(self, precision: Array, scale: Array, right: Array) -> Array: ...

    def inverse(self, precision: Array, scale: Array) -> Spread: ...


def systems(prior: Array, matrices: Array, typical: float, rounding: float) -> Systems:
    """`typical` is the usual precision times scale; `rounding` is that of the matrices."""
    if len(matrices) == 1:
        return SharedSystems(prior, matrices[0], typical)
    return _SeparateSystems(prior, matrices, rounding)


class SharedSystems:
    """All lines have one M, so one change of basis makes every system diagonal."""

    def __init__(self, prior: Array, matrix: Array, typical: float) -> None:
        # The sum is the metric because the prior of an offset is flat, and M may be singular.
        metric = prior + typical * matrix
        unit = 1 / np.sqrt(np.maximum(np.diag(metric), 1e-300))
        balance = np.outer(unit, unit)
        ridge = 1e-14 * len(unit) * np.eye(len(unit))
        self.basis = unit[:, None] * _axes(prior * balance, metric * balance + ridge)
        self.prior = np.maximum(np.vecdot(self.basis, prior @ self.basis, axis=0), 0)
        self.data = np.vecdot(self.basis, matrix @ self.basis, axis=0).clip(1e-30 / typical)

    def solve(self, precision: Array, scale: Array, right: Array) -> Array:
        return (right @ self.basis * self._inverses(precision, scale)) @ self.basis.T

    def inverse(self, precision: Array, scale: Array) -> Spread:
        return Spread(self.basis, self._inverses(precision, scale))

    def _inverses(self, precision: Array, scale: Array) -> Array:
        return 1 / (self.prior / scale[:, None] + precision[:, None] * self.data)


class _SeparateSystems:
    def __init__(self, prior: Array, matrices: Array, rounding: float) -> None:
        self._prior, self._matrices = prior, matrices
        diagonal = np.diagonal(matrices, axis1=1, axis2=2)
        # Rounding can make M indefinite where a line has fewer entries than slots, or none.
        self._ridge = 4 * rounding * diagonal + 1e-12 * (diagonal == 0) * diagonal.mean(0) + 1e-300

    def solve(self, precision: Array, scale: Array, right: Array) -> Array:
        matrices = self._assembled(precision, scale)
        return np.linalg.solve(matrices, (right / precision[:, None])[:, :, None])[:, :, 0]

    def inverse(self, precision: Array, scale: Array) -> Spread:
        inverses = np.linalg.inv(self._assembled(precision, scale))
        inverses /= precision[:, None, None]
        return Spread(np.eye(len(self._prior)), inverses)

    def _assembled(self, precision: Array, scale: Array) -> Array:
        matrices = self._prior / (scale * precision)[:, None, None]
        matrices += self._matrices
        np.einsum("iaa->ia", matrices)[...] += self._ridge
        return matrices


def _axes(matrix: Array, metric: Array) -> Array:
    return scipy.linalg.eigh(matrix, metric, check_finite=False)[1] if len(matrix) else matrix
