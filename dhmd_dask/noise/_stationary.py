"""Covariances that depend only on the distance between lines, applied by FFT."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._autoregressive import AR, shifted_inverse, yule_walker
from dhmd_dask.noise._banded import Banded
from dhmd_dask.noise._calibration import calibrated, moments
from dhmd_dask.noise._checks import finite_array, line_count, not_positive_definite
from dhmd_dask.noise._conjugate_gradients import conjugate_gradients
from dhmd_dask.noise._covariance import Covariance, Solver, solver_by_shift
from dhmd_dask.noise._dense import Dense
from dhmd_dask.noise._eigen import EXACT_LINES, eigenvalues
from dhmd_dask.theory import Spectrum

# Below these sizes a direct method beats conjugate gradients.
_DENSE_LINES = 1024
_BANDED_LAGS = 16
_PRECONDITIONER_ORDER = 8
_CHOLESKY_LINES = 8192


class _Stationary(Covariance):
    """The leading `size` lines of a circulant matrix of `_period` lines."""

    autocovariance: Array
    _period: int

    def diagonal(self) -> Array:
        return np.full(self.size, self.autocovariance[0])

    def dense(self) -> Array:
        return np.asarray(scipy.linalg.toeplitz(self._first_column(self.size)))

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        white = rng.standard_normal((self._period, k))
        return _filtered(white, np.sqrt(self._symbol)[:, None], self._period)[: self.size]

    def _matvec(self, x: Array) -> Array:
        return _filtered(x, self._symbol[:, None], self._period)[: self.size]

    def _scaled_solver(self, deviations: Array) -> Solver:
        if self.size <= _DENSE_LINES:
            return Dense(self.dense(), check=False)._scaled_solver(deviations)
        # No circulant matrix follows unequal variances, but an autoregressive fit does.
        coefficients, _ = yule_walker(self._first_column(_PRECONDITIONER_ORDER + 1))[-1]
        fit = AR(coefficients if coefficients.size else 0.0, self.size, self.autocovariance[0])
        precision, scale = fit.scaled_precision(deviations), deviations[:, None]

        def solve(x: Array, shift: float) -> Array:
            return conjugate_gradients(
                lambda y: scale * self._matvec(scale * y) + shift * y,
                shifted_inverse(precision, shift),
                x,
            )

        return solver_by_shift(solve)

    def _restricted(self, start: int, stop: int) -> Covariance:
        return Toeplitz(self._first_column(stop - start), check=False)

    def _arguments(self) -> dict[str, Any]:
        return {"autocovariance": self.autocovariance, "size": self.size}

    def _first_column(self, length: int) -> Array:
        lags = np.arange(length)
        padded = np.append(self.autocovariance[:length], 0.0)
        return np.asarray(padded.take(np.minimum(lags, self._period - lags), mode="clip"))

    @cached_property
    def _symbol(self) -> Array:
        """The circulant matrix's eigenvalue at each frequency of a real FFT."""
        return np.fft.rfft(self._first_column(self._period)).real.copy()


class Circulant(_Stationary):
    """C[i, j] = autocovariance[distance from i to j around a ring of `size` lines].

    Give the whole first column, or the first lags and `size`; later lags are zero.
    """

    def __init__(self, autocovariance: ArrayLike, size: int | None = None) -> None:
        lags = finite_array(autocovariance, "autocovariance", 1)
        self.size = self._period = lags.size if size is None else line_count(size)
        self.autocovariance = _trimmed(lags[: self.size // 2 + 1])
        if lags.size > self.size or not np.allclose(
            self._first_column(lags.size), lags, rtol=0, atol=1e-6 * abs(lags[0])
        ):
            raise InputError(
                f"autocovariance is not symmetric on a ring of {self.size} lines; "
                f"give size and lags 0 to {self.size // 2} at most"
            )
        if self._symbol.min() <= 1e-14 * abs(self._symbol.max()):
            raise not_positive_definite("the circulant matrix")

    def _solve(self, x: Array, shifts: Array) -> Array:
        return _filtered(x, 1 / (self._symbol[:, None] + shifts), self.size)

    def _long_spectrum(self) -> Spectrum:
        frequencies = np.arange(self._symbol.size)
        return Spectrum(self._symbol, np.where(2 * frequencies % self.size == 0, 1, 2))

    _spectrum = _long_spectrum


class Toeplitz(_Stationary):
    """C[i, j] = autocovariance[|i - j|], and zero beyond the lags given.

    `size` defaults to the number of lags. `check=False` trusts that C is positive definite.
    """

    def __init__(
        self, autocovariance: ArrayLike, size: int | None = None, *, check: bool = True
    ) -> None:
        lags = finite_array(autocovariance, "autocovariance", 1)
        self.size = lags.size if size is None else line_count(size)
        self.autocovariance = _trimmed(lags[: self.size])
        self._period = scipy.fft.next_fast_len(self.size + self.autocovariance.size, real=True)
        if check and not self._seems_positive_definite():
            raise not_positive_definite("the Toeplitz matrix")

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        if self._direct is not None:
            return self._direct.sample(rng, k)
        if self._symbol.min() >= 0:
            return super().sample(rng, k)
        if self.size > _CHOLESKY_LINES:
            raise InputError("autocovariance ends too abruptly to draw from; taper it to zero")
        return Dense(self.dense(), check=False).sample(rng, k)

    def _solve(self, x: Array, shifts: Array) -> Array:
        if self._direct is not None:
            return self._direct._solve(x, shifts)
        return solver_by_shift(self._iterate)(x, shifts)

    def _scaled_solver(self, deviations: Array) -> Solver:
        if self._direct is not None:
            return self._direct._scaled_solver(deviations)
        return super()._scaled_solver(deviations)

    def _long_spectrum(self) -> Spectrum:
        if not self._dies_out:
            return self.restricted(0, EXACT_LINES).spectrum()
        unit = self.autocovariance[0]
        rough, short = (Spectrum(self._density(n) / unit) for n in (self.size, _DENSE_LINES))
        # What the two ends add to a trace does not depend on the length, so a section shows it.
        section = Spectrum(eigenvalues(self.restricted(0, _DENSE_LINES).dense()) / unit)
        ends = (moments(section) - moments(short)) * _DENSE_LINES / self.size
        return calibrated(rough, moments(rough) + ends).scaled(unit)

    def _iterate(self, x: Array, shift: float) -> Array:
        gain = 1 / (self._nearest_symbol[:, None] + shift)
        return conjugate_gradients(
            lambda y: self._matvec(y) + shift * y,
            lambda y: _filtered(y, gain, self._nearest_period)[: self.size],
            x,
        )

    @cached_property
    def _direct(self) -> Covariance | None:
        """The same matrix in a form with a direct solver, where that is cheap."""
        lags = self.autocovariance
        if lags.size <= _BANDED_LAGS:
            return Banded(np.broadcast_to(lags[:, None], (lags.size, self.size)), check=False)
        return Dense(self.dense(), check=False) if self.size <= _DENSE_LINES else None

    @property
    def _nearest_period(self) -> int:
        return int(scipy.fft.next_fast_len(self.size, real=True))

    @cached_property
    def _nearest_symbol(self) -> Array:
        """The Rayleigh quotients of C at each frequency: positive whenever C is."""
        lags = self.autocovariance
        tapered = lags * (1 - np.arange(lags.size) / self.size)
        return np.asarray(2 * np.fft.rfft(tapered, self._nearest_period).real - lags[0])

    @property
    def _dies_out(self) -> bool:
        """Whether the correlation ends so early that the eigenvalues follow `_density`."""
        return 4 * self.autocovariance.size <= self.size

    def _density(self, size: int) -> Array:
        """The spectral density on the grid that gives a tridiagonal matrix's eigenvalues."""
        lags = self.autocovariance
        period = 2 * min(size + 1, max(2**17, 4 * lags.size))
        wrapped = np.bincount(np.arange(lags.size) % period, lags, period)
        return np.asarray(2 * np.fft.rfft(wrapped).real[1:-1] - lags[0])

    def _seems_positive_definite(self) -> bool:
        """Exact for a short axis. On a long one, a solve reports what these tests miss."""
        if self.size > EXACT_LINES:
            if self._dies_out:
                return all(self._density(n).min() > 0 for n in (self.size, _DENSE_LINES))
            if self._nearest_symbol.min() <= 0:
                return False
        section = self._first_column(min(self.size, EXACT_LINES))
        return bool(section[0] > 0) and len(yule_walker(section)) == section.size


def _trimmed(lags: Array) -> Array:
    """Drop the trailing lags that are lost in rounding."""
    kept = np.abs(lags) >= 1e-17 * abs(lags[0])
    return lags[: lags.size - kept[::-1].argmax()].copy()


def _filtered(x: Array, gain: Array, period: int) -> Array:
    """Multiply each frequency of x, padded with zeros to `period` lines, by its gain."""
    transform = scipy.fft.rfft(x, period, axis=0)
    transform *= gain
    return np.asarray(scipy.fft.irfft(transform, period, axis=0, overwrite_x=True))
