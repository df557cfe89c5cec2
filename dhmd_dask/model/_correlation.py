"""Short-range correlation of the noise along ordered axes, from that of the residual.

Signal that is not yet fitted also correlates neighbours, and to call it noise would erase it. It is
told apart by shape: its correlation falls fastest at long lags, and that of noise at short ones.
"""

from dataclasses import dataclass, field

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise._autoregressive import AR, yule_walker
from dhmd_dask.theory import Spectrum

LAGS = 8
_REACH = 128
_SIGNIFICANCE = 5.0
_SLOWEST_DECAY = 0.96
_CLEAR = 0.2
_PARTIAL, _SHORT, _LONGEST = 0.06, 0.35, 0.92
_WHITE_FLOOR = 0.003


@dataclass(frozen=True)
class Correlation:
    """One side's noise correlation, as a product over its axes."""

    lags: Array = field(default_factory=lambda: np.zeros((0, _REACH)))
    """For each axis, the correlation at lags 1, 2, ...; zero where none is clearly there."""
    error: float = 0.0
    """The standard error of each."""
    dilution: float = 1.0
    """The factor by which gaps lower the correlation along the first axis."""
    nearest: float = 0.0
    """The largest correlation of next neighbours, with any that signal explains."""
    is_short: bool = True
    """Whether it has the shape of noise along that axis."""

    @classmethod
    def measured(cls, products: Array, pairs: Array) -> Correlation:
        """From sums of residual products, and of the weights of their terms, by axis and lag.

        Gaps and uneven weights dilute the correlation. Its shape is judged without that dilution.
        """
        lags, largest_error = np.zeros((len(pairs), _REACH)), 0.0
        nearest, is_short = 0.0, True
        for axis in np.flatnonzero((pairs.min(1) > 0.02 * pairs[:, 0]) & (products[:, 0] > 0)):
            covariance = products[axis] / pairs[axis]
            dilution = min(pairs[axis, 1] / pairs[axis, 0], 1)
            error = (pairs[axis].min() * dilution) ** -0.5
            noise = _noise_part(covariance / covariance[0], error)
            first, second = covariance[1:3] / covariance[0]
            if first > nearest:
                nearest, is_short = first, _is_short(first, second, error)
            if np.abs(noise).max() > _SIGNIFICANCE * error:
                lags[axis], largest_error = noise * dilution, max(error * dilution, largest_error)
        dilution = float(np.clip(pairs[0, 1] / max(pairs[0, 0], 1e-300), 0.5, 1))
        return cls(lags, largest_error, dilution, float(nearest), is_short)

    @property
    def clear(self) -> bool:
        """Whether it is large enough to be worth a noise model of its own."""
        return bool(np.abs(self.lags).max(initial=0) > _CLEAR)

    @property
    def redundancy(self) -> float:
        """How many lines tell as much about a noise level as one independent line."""
        return float(np.prod(1 + 2 * (self.lags**2).sum(1)))

    def spectrum(self) -> Spectrum:
        """The eigenvalues, on the safe side of their uncertainty."""
        values: Array = np.array([1 + 4 * np.sqrt(LAGS) * self.error])
        weights: Array = np.ones(1)
        for lags in self.lags[self.lags.any(1)]:
            density = (2 * np.fft.rfft(np.r_[0.5, lags], 4 * _REACH).real).clip(0.01)
            axis = Spectrum(density).compressed(96)
            values, weights = np.kron(values, axis.values), np.kron(weights, axis.weights)
        return Spectrum(values, weights).compressed(96)

    def autoregression(self, size: int) -> AR | None:
        """The simplest process with this correlation along a single axis, if there is one."""
        fits = [
            fit
            for fit, _ in yule_walker(np.r_[1 + _WHITE_FLOOR, self.lags[0, :LAGS] / self.dilution])[
                1:
            ]
        ]
        needed = [fit for fit in fits if abs(fit[-1]) > max(3 * self.error, 0.005)]
        return AR(needed[-1], size) if needed and len(fits) == LAGS else None

    def blurred(self, own: Array) -> Array:
        """xᵀ K x at each lag from 0, for vectors with these correlations by axis and lag."""
        decay = (own[:, -1] / np.maximum(own[:, -2], 1e-9)).clip(0, 1)
        tail = own[:, -1:] * decay[:, None] ** np.arange(1, _REACH + 1)[:, None]
        distance = np.abs(np.arange(LAGS + 1)[:, None] - np.arange(-_REACH, _REACH + 1))
        kernel = np.hstack([self.lags[:, ::-1], np.ones((len(own), 1)), self.lags])
        return np.asarray(
            np.einsum("am,alms->als", kernel, np.concatenate([own, tail], axis=1)[:, distance])
        )


def _is_short(first: float, second: float, error: float) -> bool:
    """From the correlations at lags 1 and 2: a short kernel's, or a first-order autoregression's.

    A white floor under the correlated part makes the partial correlation positive, and that floor
    is then the noise. A smooth field makes it negative while the correlation reaches far.
    """
    partial, doubt = (
        (second - first**2) / max(1 - first**2, 1e-9),
        min(_PARTIAL, abs(first) / 5) + 3 * error,
    )
    return bool(partial < doubt and (second < _SHORT or (partial > -doubt and first < _LONGEST)))


def _noise_part(correlation: Array, error: float) -> Array:
    """The correlation at lags 1 to `_REACH`, less any part that signal explains."""
    falls, lag = -np.diff(correlation), np.arange(LAGS)
    middle, end = falls[-4:-2].mean(), falls[-2:].mean()
    beyond, decay = 0.0, 0.0
    if end > _SLOWEST_DECAY**2 * middle > 0:
        signal = (lag + 0.5) * (middle + end) / 2 / (LAGS - 2)
        falls = np.where(lag < LAGS // 2, falls - signal, 0).clip(0)
    elif middle > end > error:
        decay = np.sqrt(end / middle)
        beyond = np.clip(1.5 * end * decay**1.5 / (1 - decay), 0, max(correlation[-1], 0))
        decay = beyond / (beyond + end * decay**0.5)
    near = np.cumsum(falls[::-1])[::-1][1:] + beyond
    return np.asarray(np.r_[near, beyond * decay ** np.arange(_REACH - LAGS + 1)])
