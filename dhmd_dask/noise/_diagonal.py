"""Independent lines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.noise._checks import positive_vector
from dhmd_dask.noise._covariance import Covariance, Solver
from dhmd_dask.theory import Spectrum


class Diagonal(Covariance):
    """C = diag(variances)."""

    def __init__(self, variances: ArrayLike) -> None:
        self.variances = positive_vector(variances, "variances")
        self.size = self.variances.size

    def diagonal(self) -> Array:
        return self.variances.copy()

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        draws = rng.standard_normal((self.size, k))
        draws *= np.sqrt(self.variances)[:, None]
        return draws

    def _matvec(self, x: Array) -> Array:
        return np.asarray(self.variances[:, None] * x)

    def _solve(self, x: Array, shifts: Array) -> Array:
        shifted: Array = self.variances[:, None] + shifts
        np.divide(x, shifted, out=shifted)
        return shifted

    def _scaled_solver(self, deviations: Array) -> Solver:
        return Diagonal(self.variances * deviations**2)._solve

    def _restricted(self, start: int, stop: int) -> Covariance:
        return Diagonal(self.variances[start:stop])

    def _arguments(self) -> dict[str, Any]:
        return {"variances": self.variances}

    def _long_spectrum(self) -> Spectrum:
        return Spectrum(self.variances)

    _spectrum = _long_spectrum
