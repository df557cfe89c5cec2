"""The interface that every covariance has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._eigen import EXACT_LINES, eigenvalues
from dhmd_dask.theory import Spectrum

# (x, shifts) -> (C + shift I)⁻¹ x, with one shift for each column of x.
type Solver = Callable[[Array, Array], Array]


class Covariance(ABC):
    """A symmetric positive definite matrix C over `size` lines, which is never formed.

    Arguments x have shape (size, k) or (size,), and results are float64. Arrays given to a
    constructor are not copied, and must not change afterwards.
    """

    size: int

    @abstractmethod
    def diagonal(self) -> Array:
        """Each line's variance."""

    def matvec(self, x: ArrayLike) -> Array:
        """C x."""
        return self._matvec(self._as_columns(x)).reshape(np.shape(x))

    def solve(self, x: ArrayLike, shift: ArrayLike = 0.0) -> Array:
        """(C + shift I)⁻¹ x. `shift` is a number or one for each column of x, zero or more."""
        columns, shifts = self._as_columns(x), np.asarray(shift, dtype=float)
        if shifts.shape not in ((), columns.shape[1:]):
            raise InputError(f"shift has shape {shifts.shape}; give one, or one for each column")
        if not np.all(np.isfinite(shifts) & (shifts >= 0)):
            raise InputError("shift must be finite and zero or more")
        if columns.size == 0:
            return columns.copy()
        return self._solve(columns, np.broadcast_to(shifts, columns.shape[1])).reshape(np.shape(x))

    def spectrum(self) -> Spectrum:
        """The eigenvalues, or for a long axis a quadrature of them."""
        return self._cached_spectrum

    def restricted(self, start: int, stop: int) -> Covariance:
        """The covariance of lines start to stop - 1."""
        if not 0 <= start < stop <= self.size:
            raise InputError(f"lines {start}:{stop} are not a run within 0:{self.size}")
        return self if stop - start == self.size else self._restricted(int(start), int(stop))

    @abstractmethod
    def sample(self, rng: np.random.Generator, k: int) -> Array:
        """k independent normal draws with this covariance, as columns."""

    def dense(self) -> Array:
        """C as a (size, size) array."""
        return self._matvec(np.eye(self.size))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} covariance of {self.size} lines>"

    def __getstate__(self) -> dict[str, Any]:
        # Cached factors can be far larger than the parameters, and are quick to rebuild.
        return {
            name: value
            for name, value in vars(self).items()
            if name == "_cached_spectrum"
            or not isinstance(getattr(type(self), name, None), cached_property)
        }

    @abstractmethod
    def _matvec(self, x: Array) -> Array: ...

    @abstractmethod
    def _solve(self, x: Array, shifts: Array) -> Array: ...

    @abstractmethod
    def _scaled_solver(self, deviations: Array) -> Solver:
        """The solver for S C S, where S has `deviations` on its diagonal."""

    @abstractmethod
    def _restricted(self, start: int, stop: int) -> Covariance: ...

    @abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """What the constructor needs to make this again: numbers, arrays and covariances."""

    @abstractmethod
    def _long_spectrum(self) -> Spectrum:
        """The spectrum by a route that does not form the matrix."""

    def _spectrum(self) -> Spectrum:
        if self.size > EXACT_LINES:
            return self._long_spectrum()
        return Spectrum(eigenvalues(self.dense()))

    @cached_property
    def _cached_spectrum(self) -> Spectrum:
        return self._spectrum().compressed()

    def _as_columns(self, x: ArrayLike) -> Array:
        array = np.asarray(x, dtype=float)
        if array.ndim not in (1, 2) or len(array) != self.size:
            raise InputError(f"x has shape {array.shape}; give ({self.size},) or ({self.size}, k)")
        return array if array.ndim == 2 else array[:, None]


def solver_by_shift(solve: Callable[[Array, float], Array]) -> Solver:
    """A solver from one that takes a single shift. Columns with equal shifts share a call."""

    def solver(x: Array, shifts: Array) -> Array:
        distinct = np.unique(shifts)
        if distinct.size == 1:
            return solve(x, distinct[0])
        solution = np.empty(x.shape, order="F")
        for shift in distinct:
            solution[:, shifts == shift] = solve(x[:, shifts == shift], shift)
        return solution

    return solver
