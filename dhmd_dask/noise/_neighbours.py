"""Short-range correlation of the noise along ordered axes, from the residual's own.

A smooth signal that is not yet fitted also correlates neighbours. It is told from noise by shape:
the correlation of noise falls fastest at short lags, and that of a smooth signal at long ones.
"""

from dataclasses import dataclass, field

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.theory import Spectrum

LAGS = 8
_REACH = 128
_SIGNIFICANCE = 5.0
_SLOWEST_DECAY = 0.96
_CLEAR = 0.05


@dataclass(frozen=True)
class Correlation:
    """One side's noise correlation, as a product over its axes."""

    lags: Array = field(default_factory=lambda: np.zeros((0, _REACH)))
    """For each axis, the correlation at lags 1, 2, ...; zero where none is clearly there."""
    uncertainty: float = 0.0
    """The relative standard error of its largest eigenvalue."""

    @classmethod
    def measured(cls, products: Array, pairs: Array) -> "Correlation":
        """From sums of residual products, and their numbers of terms, by axis and lag from 0."""
        lags, variance = np.zeros((len(pairs), _REACH)), 0.0
        for axis in np.flatnonzero((pairs.min(1) > 0.1 * pairs[:, 0]) & (products[:, 0] > 0)):
            covariance = products[axis] / pairs[axis]
            error = pairs[axis].min() ** -0.5
            noise = _noise_part(covariance / covariance[0], error)
            if np.abs(noise).max() > _SIGNIFICANCE * error:
                lags[axis], variance = noise, variance + 4 * LAGS * error**2
        return cls(lags, float(np.sqrt(variance)))

    @property
    def clear(self) -> bool:
        return bool(np.abs(self.lags).max(initial=0) > _CLEAR)

    def spectrum(self) -> Spectrum:
        """The eigenvalues, on the safe side of their uncertainty."""
        values, weights = np.array([1 + 2 * self.uncertainty]), np.ones(1)
        for lags in self.lags[self.lags.any(1)]:
            density = (2 * np.fft.rfft(np.r_[0.5, lags], 4 * _REACH).real).clip(0.01)
            axis = Spectrum(density).compressed(24)
            values, weights = np.outer(values, axis.values), np.outer(weights, axis.weights)
        return Spectrum(values.ravel(), weights.ravel()).compressed(24)

    def widening(self, smoothness: Array) -> Array:
        """The noise variance along vectors whose own correlations, by axis and lag, are given."""
        decay = (smoothness[:, -1] / np.maximum(smoothness[:, -2], 1e-9)).clip(0, 1)
        beyond = np.arange(1, _REACH - LAGS + 1)[:, None]
        tail = smoothness[:, -1:] * decay[:, None] ** beyond
        own = np.concatenate([smoothness[:, 1:], tail], axis=1)
        return np.maximum(1 + 2 * np.einsum("al,als->as", self.lags, own), 0.01).prod(0)


def _noise_part(correlation: Array, error: float) -> Array:
    """The correlation at lags 1 to `_REACH`, less any part that a smooth signal explains."""
    falls = -np.diff(correlation)
    middle, end = falls[-4:-2].mean(), falls[-2:].mean()
    beyond, decay = 0.0, 0.0
    if end > _SLOWEST_DECAY**2 * middle > 0:
        ramp = np.arange(LAGS) + 0.5
        falls = falls - ramp * (middle + end) / 2 / ramp[-4:].mean()
        falls[1:4], falls[4:] = falls[1:4].clip(0), 0
    elif end > error and middle > end:
        decay = np.sqrt(end / middle)
        beyond = np.clip(1.5 * end * decay**1.5 / (1 - decay), 0, max(correlation[-1], 0))
        decay = beyond / (beyond + end * decay**0.5)
    near = np.cumsum(falls[::-1])[::-1][1:] + beyond
    return np.r_[near, beyond * decay ** np.arange(_REACH - LAGS + 1)]
