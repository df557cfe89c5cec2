"""A share of the entries are not measurements at all. Those come one at a time."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from dhmd_dask.arrays import Array

_RARE, _COMMON, _LEAST_THRESHOLD = 0.005, 0.05, 5.0
_HIGH, _CHANCE = 3.0, 1e-5
"""A run of entries this high is a feature, if outliers and noise make it less often than this."""


@dataclass(frozen=True)
class Outliers:
    threshold: ClassVar[float] = 8.0
    """In standard deviations. Anything less does little harm, and in real data is often signal."""
    rate: Array
    """The share of each column's entries that are outliers."""

    @classmethod
    def learned(cls, outliers: Array, count: Array) -> Outliers:
        """No column is taken to be cleaner than all are together."""
        pooled = (outliers.sum() + 1) / (count.sum() + 2)
        return cls(np.maximum(outliers / np.maximum(count, 1), pooled))

    @property
    def limit(self) -> float:
        """The threshold at this rate. Where outliers are common, a milder entry is likely one."""
        excess = np.log(max(self.rate.min() / _RARE, 1)) / np.log(_COMMON / _RARE)
        return float(np.sqrt(np.interp(excess, [0, 1], [self.threshold**2, _LEAST_THRESHOLD**2])))

    def isolated(self, column: Array, neighbours: Array) -> Array:
        """Which extreme entries are in no improbable run of high ones, along either axis.

        `neighbours` has shape (entries, axis, direction, distance): standardised residuals, signed
        so that the entry's own is positive, and NaN where there is no other measurement.
        """
        run = np.logical_and.accumulate(~(neighbours < _HIGH), axis=-1) & ~np.isnan(neighbours)
        rates = np.column_stack([self.rate[column], np.full(len(column), self.rate.mean())])
        lengths = run.sum((2, 3))
        # Features that have passed for outliers must not make the rate that excuses them.
        rates *= min(2 * (np.count_nonzero(~lengths.any(1)) + 1) / (len(lengths) + 1), 1)
        return np.asarray(((rates + ndtr(-_HIGH)) ** lengths).min(1) > _CHANCE)

    @staticmethod
    def cost(squares: Array, limit: float = threshold) -> Array:
        """Minus the log density of standardised residuals: normal, with tails that fall as 1/z."""
        beyond = np.log(np.maximum(squares / limit**2, 1))
        return np.asarray((np.minimum(squares, limit**2) + beyond) / 2)
