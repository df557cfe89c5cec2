"""A correlation with its own variance for each line."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._checks import positive_vector
from dhmd_dask.noise._covariance import Covariance, Solver
from dhmd_dask.noise._dense import Dense
from dhmd_dask.noise._sections import spectrum_from_sections
from dhmd_dask.theory import Spectrum


class Scaled(Covariance):
    """C = S correlation S, where S = diag(√variances). `correlation` may be a matrix."""

    def __init__(self, correlation: Covariance | ArrayLike, variances: ArrayLike) -> None:
        self.correlation = (
            correlation if isinstance(correlation, Covariance) else Dense(correlation)
        )
        self.variances = positive_vector(variances, "variances")
        self.size = self.correlation.size
        if self.variances.size != self.size:
            raise InputError(
                f"variances has {self.variances.size} lines but the correlation has {self.size}"
            )

    def diagonal(self) -> Array:
        return np.asarray(self.variances * self.correlation.diagonal())

    def dense(self) -> Array:
        return np.asarray(self._scale * self.correlation.dense() * self._scale.T)

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        return np.asarray(self._scale * self.correlation.sample(rng, k))

    def _matvec(self, x: Array) -> Array:
        return np.asarray(self._scale * self.correlation._matvec(self._scale * x))

    def _solve(self, x: Array, shifts: Array) -> Array:
        if shifts.any():
            return self._shifted_solver(x, shifts)
        return np.asarray(self.correlation._solve(x / self._scale, shifts) / self._scale)

    def _scaled_solver(self, deviations: Array) -> Solver:
        return self.correlation._scaled_solver(deviations * self._scale[:, 0])

    def _restricted(self, start: int, stop: int) -> Covariance:
        return Scaled(self.correlation.restricted(start, stop), self.variances[start:stop])

    def _arguments(self) -> dict[str, Any]:
        return {"correlation": self.correlation, "variances": self.variances}

    def _long_spectrum(self) -> Spectrum:
        return spectrum_from_sections(self)

    @cached_property
    def _scale(self) -> Array:
        return np.sqrt(self.variances)[:, None]

    @cached_property
    def _shifted_solver(self) -> Solver:
        return self.correlation._scaled_solver(self._scale[:, 0])
