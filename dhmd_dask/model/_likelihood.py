"""How the noise of an entry depends on its signal."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from dhmd_dask.arrays import Array

_LEAST_RATE = 0.25
"""Of the baseline. A linear model can predict a rate of zero or less."""


class Likelihood(Protocol):
    """The variance of entry (i, j) is row level × column level × `variance`."""

    name: ClassVar[str]
    follows_signal: ClassVar[bool]

    @property
    def gain(self) -> float:
        """The step between the values that an entry can take."""

    @property
    def by_entry(self) -> bool:
        """Whether `variance` is to be used. Otherwise the baseline stands for it."""

    def baseline(self, values: Array, exposure: Array) -> Array:
        """Each row's factor in the variance before any fit, given its summed column factors."""

    def variance(self, relative_mean: Array) -> Array:
        """Over the baseline, for entries whose mean is this multiple of it."""

    def excess_kurtosis(self, inverse_baseline: Array) -> Array:
        """Of lines whose entries have this mean of 1 / baseline."""

    def surprise(self, squares: Array, relative_residual: Array) -> Array:
        """The squared normal deviate as surprising as each squared standardised residual."""

    def deviance(self, relative_mean: Array, relative_residual: Array) -> Array:
        """Twice the log likelihood that each entry loses, at a level and baseline of 1."""

    def log_density(self, values: Array, mean: Array, variance: Array) -> Array:
        """Comparable between likelihoods."""


@dataclass(frozen=True)
class Normal:
    name: ClassVar[str] = "normal"
    follows_signal: ClassVar[bool] = False
    gain: float = 0.0
    by_entry: bool = False

    def baseline(self, values: Array, exposure: Array) -> Array:
        return np.ones(len(values))

    def variance(self, relative_mean: Array) -> Array:
        return np.ones_like(relative_mean)

    def excess_kurtosis(self, inverse_baseline: Array) -> Array:
        return np.zeros_like(inverse_baseline)

    def surprise(self, squares: Array, relative_residual: Array) -> Array:
        return squares

    def deviance(self, relative_mean: Array, relative_residual: Array) -> Array:
        return relative_residual**2

    def log_density(self, values: Array, mean: Array, variance: Array) -> Array:
        return np.asarray(-((values - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2)


@dataclass(frozen=True)
class Poisson:
    """Quasi-Poisson: the levels of the lines take up any gain and overdispersion."""

    name: ClassVar[str] = "poisson"
    follows_signal: ClassVar[bool] = True
    gain: float = 1.0
    """The size of one count in a typical line."""
    by_entry: bool = False
    """Whether the variance follows each entry's fitted mean, and not only the totals' product."""

    def baseline(self, values: Array, exposure: Array) -> Array:
        # One more count keeps the variance of an empty row above zero.
        return np.asarray(
            (np.abs(values @ np.ones(values.shape[1], values.dtype), dtype=float) + self.gain)
            / exposure
        )

    def variance(self, relative_mean: Array) -> Array:
        return np.maximum(relative_mean, _LEAST_RATE, out=relative_mean)

    def excess_kurtosis(self, inverse_baseline: Array) -> Array:
        return self.gain * inverse_baseline

    def surprise(self, squares: Array, relative_residual: Array) -> Array:
        """The upper tail is the gamma's, as it is for overdispersed counts."""
        excess = np.maximum(relative_residual, 0.01)
        return np.asarray(squares * 2 * (excess - np.log1p(excess)) / excess**2)

    def deviance(self, relative_mean: Array, relative_residual: Array) -> Array:
        rate = self.variance(relative_mean)
        count = np.maximum(rate + relative_residual, 1e-10)
        return np.asarray(2 * (count * np.log(count / rate) - relative_residual))

    def log_density(self, values: Array, mean: Array, variance: Array) -> Array:
        """Nelder and Pregibon's extended quasi-likelihood."""
        gain, values = variance / mean, np.maximum(values, 1e-30 * mean)
        deviance = 2 * (values * np.log(values / mean) - values + mean)
        return np.asarray(-(deviance / gain + np.log(2 * np.pi * gain * (values + gain / 6))) / 2)


LIKELIHOODS: dict[str, type[Likelihood]] = {kind.name: kind for kind in (Normal, Poisson)}
