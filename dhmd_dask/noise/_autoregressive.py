"""Stationary autoregressive noise, whose inverse covariance is banded."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise import _bands
from dhmd_dask.noise._checks import finite_array, line_count, positive_vector
from dhmd_dask.noise._covariance import Covariance, Solver, solver_by_shift
from dhmd_dask.theory import Spectrum


class AR(Covariance):
    """x[t] = Σ_h coefficients[h - 1] x[t - h] + white noise, each x[t] having this `variance`."""

    def __init__(self, coefficients: ArrayLike, size: int, variance: float = 1.0) -> None:
        self.coefficients = finite_array(np.atleast_1d(coefficients), "coefficients", 1)
        self.size = line_count(size)
        self.variance = float(positive_vector([variance], "variance")[0])
        self._filters = _whitening_filters(self.coefficients, self.variance)

    @property
    def memory(self) -> int:
        """The number of lines over which the correlation dies away to float32 rounding."""
        decay = np.abs(np.roots(self._filters[-1])).max()
        order = self.coefficients.size
        return order + (math.ceil(-20 / math.log(decay)) if decay else 0)

    def colour(self, white: Array) -> Array:
        """Give white noise this covariance. A line depends on itself and `memory` later lines."""
        factor = _bands.cholesky(self._precision)
        return np.asarray(scipy.linalg.lapack.dtbtrs(factor, white, uplo="L", trans="T")[0])

    def diagonal(self) -> Array:
        return np.full(self.size, self.variance)

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        return self.colour(rng.standard_normal((k, self.size)).T)

    def _matvec(self, x: Array) -> Array:
        return _bands.inverse(self._precision)(x)

    def _solve(self, x: Array, shifts: Array) -> Array:
        return _solver(self._precision)(x, shifts)

    def _scaled_solver(self, deviations: Array) -> Solver:
        return _solver(self.scaled_precision(deviations))

    def scaled_precision(self, deviations: Array) -> Array:
        """The bands of (S C S)⁻¹, where S has `deviations` on its diagonal."""
        return _bands.scaled(self._precision, 1 / deviations)

    def _restricted(self, start: int, stop: int) -> Covariance:
        return AR(self.coefficients, stop - start, self.variance)

    def _arguments(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients, "size": self.size, "variance": self.variance}

    def _long_spectrum(self) -> Spectrum:
        # The eigenvalues follow the spectral density, whose peaks narrow as the memory grows.
        points = 2 ** int(np.clip(math.log2(self.memory), 14, 21))
        response = np.fft.rfft(self._filters[-1], 4 * points)[1::2]
        return Spectrum(np.abs(response) ** -2)

    @cached_property
    def _precision(self) -> Array:
        """The bands of C⁻¹, the sum of the outer products of each line's whitening filter."""
        order = self.coefficients.size
        short = min(self.size, 2 * order + 1)
        bands = np.zeros((min(order + 1, short), short))
        for line in range(short):
            taps = self._filters[min(line, order)][::-1]
            for lag in range(taps.size):
                bands[lag, line + 1 - taps.size : line + 1 - lag] += (
                    taps[lag:] * taps[: taps.size - lag]
                )
        # Away from the two ends every column is the same.
        repeats = np.ones(short, int)
        repeats[short // 2] += self.size - short
        return np.repeat(bands, repeats, axis=1)


def shifted_inverse(precision: Array, shift: float) -> Callable[[Array], Array]:
    """(C + shift I)⁻¹ = (I + shift Q)⁻¹ Q, where Q = C⁻¹ has the bands `precision`."""
    if shift == 0:
        return lambda x: _bands.multiply(precision, x)
    inverse = _bands.inverse(precision, times=shift, plus=1.0)
    return lambda x: inverse(_bands.multiply(precision, x))


def yule_walker(autocovariance: Array) -> list[tuple[Array, float]]:
    """Coefficients of the best predictor of each order from 0, with the share of variance left.

    The list ends early at a lag that no stationary process could have.
    """
    correlation = autocovariance / autocovariance[0]
    fits = [(np.zeros(0), 1.0)]
    for order in range(1, correlation.size):
        previous, left = fits[-1]
        partial = (correlation[order] - previous @ correlation[order - 1 : 0 : -1]) / left
        if not left * (1 - partial**2) > 1e-12:
            break
        fits.append(
            (np.append(previous - partial * previous[::-1], partial), left * (1 - partial**2))
        )
    return fits


def _solver(precision: Array) -> Solver:
    return solver_by_shift(lambda x, shift: shifted_inverse(precision, shift)(x))


def _whitening_filters(coefficients: Array, variance: float) -> list[Array]:
    """For each order from 0, the taps on x[t], x[t - 1], ... that give unit white noise."""
    predictors = [coefficients]
    while (last := predictors[-1]).size:
        if abs(last[-1]) >= 1:
            raise InputError(
                f"the AR coefficients {coefficients.tolist()} are not stationary; shrink them"
            )
        predictors.append((last[:-1] + last[-1] * last[-2::-1]) / (1 - last[-1] ** 2))
    filters = []
    for predictor in reversed(predictors):
        variance *= 1 - predictor[-1] ** 2 if predictor.size else 1
        filters.append(np.append(1, -predictor) / math.sqrt(variance))
    return filters
