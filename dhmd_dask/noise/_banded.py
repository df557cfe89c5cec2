"""Correlation that ends after a few lines and may vary along the axis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.noise import _bands
from dhmd_dask.noise._checks import finite_array, line_count, not_positive_definite
from dhmd_dask.noise._covariance import Covariance, Solver, solver_by_shift
from dhmd_dask.noise._sections import spectrum_from_sections
from dhmd_dask.theory import Spectrum


class Banded(Covariance):
    """C[j + h, j] = bands[h, j], as in `scipy.linalg.solveh_banded` with `lower=True`.

    The last h entries of band h are not used. `check=False` trusts that C is positive definite.
    """

    def __init__(self, bands: ArrayLike, *, check: bool = True) -> None:
        array = finite_array(bands, "bands", 2) if check else np.asarray(bands)
        self.size = line_count(array.shape[1])
        self.bands = array[: self.size]
        if check:
            try:
                _bands.inverse(self.bands)
            except np.linalg.LinAlgError:
                raise not_positive_definite("the banded matrix") from None

    def diagonal(self) -> Array:
        return np.array(self.bands[0])

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        white, draws = rng.standard_normal((self.size, k)), np.zeros((self.size, k))
        for lag, band in enumerate(_bands.cholesky(self.bands)):
            draws[lag:] += band[: self.size - lag, None] * white[: self.size - lag]
        return draws

    def _matvec(self, x: Array) -> Array:
        return _bands.multiply(self.bands, x)

    def _solve(self, x: Array, shifts: Array) -> Array:
        return _solver(self.bands)(x, shifts)

    def _scaled_solver(self, deviations: Array) -> Solver:
        return _solver(_bands.scaled(self.bands, deviations))

    def _restricted(self, start: int, stop: int) -> Covariance:
        return Banded(self.bands[:, start:stop], check=False)

    def _arguments(self) -> dict[str, Any]:
        return {"bands": self.bands}

    def _long_spectrum(self) -> Spectrum:
        return spectrum_from_sections(self)


def _solver(bands: Array) -> Solver:
    return solver_by_shift(lambda x, shift: _bands.inverse(bands, plus=shift)(x))
