"""The small linear system of each line: (Π / scale_i + precision_i M_i) x_i = precision_i y_i."""

from typing import Protocol

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.noise import Covariance
from dhmd_dask.solve._spread import Spread
from dhmd_dask.solve._stacks import Cholesky, diagonals

_SOLVED_AT_ONCE = 2**20


class Systems(Protocol):
    def solve(self, precision: Array, scale: Array, field: Array) -> Array: ...

    def inverse(self, precision: Array, scale: Array) -> Spread: ...


def systems(prior: Array, stack: Array, typical: float, covariance: Covariance | None) -> Systems:
    """`typical` is the usual precision."""
    if stack.shape[2] > 1:
        return _Separate(prior, stack)
    shared = _Shared(prior, stack[:, :, 0].astype(float), typical)
    return shared if covariance is None else _Correlated(shared, covariance)


def covariance_level(covariance: Covariance, precision: Array) -> float:
    """The noise covariance of lines with this precision, over the covariance as given."""
    return float(1 / np.median(precision * covariance.diagonal()))


class _Shared:
    """All lines have one M, so one change of basis makes every system diagonal."""

    def __init__(self, prior: Array, matrix: Array, typical: float) -> None:
        # The sum is the metric because the prior of an offset is flat, and M may be singular.
        metric = prior + typical * matrix
        unit = 1 / np.sqrt(np.maximum(np.diag(metric), 1e-300))
        balance = np.outer(unit, unit)
        metric = metric * balance + 1e-14 * len(unit) * np.eye(len(unit))
        axes = scipy.linalg.eigh(prior * balance, metric)[1] if len(unit) else metric
        self.basis = unit[:, None] * axes
        self.prior = column_dots(self.basis, prior @ self.basis).clip(0)
        self.data = column_dots(self.basis, matrix @ self.basis).clip(1e-30 / typical)

    def solve(self, precision: Array, scale: Array, field: Array) -> Array:
        turned = self.basis.T @ field.T
        turned /= self.prior[:, None] / (scale * precision) + self.data[:, None]
        return np.asarray(turned.T @ self.basis.T)

    def inverse(self, precision: Array, scale: Array) -> Spread:
        return Spread(
            self.basis, 1 / (self.prior[:, None] / scale + self.data[:, None] * precision)
        )


class _Correlated:
    """Along each shared axis x = (π Ξ + m)⁻¹ y: one shifted solve, and no square root of Ξ."""

    def __init__(self, shared: _Shared, covariance: Covariance) -> None:
        self._shared, self._covariance = shared, covariance

    def solve(self, precision: Array, scale: Array, field: Array) -> Array:
        basis, stiffness = self._shared.basis, self._stiffness(precision, scale)
        turned, shifts = field @ (basis / stiffness), self._shared.data / stiffness
        step = max(_SOLVED_AT_ONCE // len(field), 1)
        for part in (slice(start, start + step) for start in range(0, len(shifts), step)):
            turned[:, part] = self._covariance.solve(turned[:, part], shifts[part])
        return np.asarray(turned @ basis.T)

    def inverse(self, precision: Array, scale: Array) -> Spread:
        """Sums over the lines are exact. They are shared out as if the lines were independent."""
        spectrum, level = self._covariance.spectrum(), covariance_level(self._covariance, precision)
        stiffness = self._stiffness(precision, scale)
        resolvent = 1 / (np.outer(stiffness, spectrum.values) + self._shared.data[:, None])
        core = self._shared.inverse(precision, scale).core
        core *= (level * resolvent @ (spectrum.weights * spectrum.values) / core.mean(1))[:, None]
        boost = len(precision) * (resolvent @ spectrum.weights) / (core @ precision)
        return Spread(self._shared.basis, core, boost)

    def _stiffness(self, precision: Array, scale: Array) -> Array:
        flattest = 1e-14 * self._shared.data / self._covariance.spectrum().mean()
        return np.asarray(
            np.maximum(
                self._shared.prior * covariance_level(self._covariance, precision) / scale[0],
                flattest,
            )
        )


class _Separate:
    def __init__(self, prior: Array, stack: Array) -> None:
        self._prior, self._stack = prior.astype(stack.dtype), stack
        diagonal = diagonals(stack)
        # The offset of a line with no data has neither evidence nor a prior.
        self._ridge = (diagonal == 0) * (np.diag(prior) == 0) * (1e-6 * diagonal.mean(0) + 1e-30)

    def solve(self, precision: Array, scale: Array, field: Array) -> Array:
        return self._factored(precision, scale).solve(field)

    def inverse(self, precision: Array, scale: Array) -> Spread:
        inverses = self._factored(precision, scale).inverse()
        inverses /= precision.astype(inverses.dtype)
        return Spread(np.eye(len(self._prior)), inverses)

    def _factored(self, precision: Array, scale: Array) -> Cholesky:
        stack, weight = self._stack.copy(), 1 / (scale * precision).astype(self._stack.dtype)
        # The rows' prior is diagonal, and they are many.
        first, second = np.nonzero(self._prior)
        stack[first, second] += np.outer(self._prior[first, second], weight)
        diagonals(stack)[...] += self._ridge
        return Cholesky(stack)
