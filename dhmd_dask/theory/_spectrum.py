"""A distribution of eigenvalues."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError


@dataclass(frozen=True, eq=False, init=False)
class Spectrum:
    """Positive eigenvalues with weights that sum to 1. Weights are equal unless given."""

    values: Array
    weights: Array

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        atoms = np.array(values, dtype=float, ndmin=1)
        if atoms.ndim != 1 or atoms.size == 0:
            raise InputError(f"a spectrum needs a vector of variances, not shape {atoms.shape}")
        if not (np.isfinite(atoms).all() and atoms.min() > 0):
            raise InputError("a spectrum needs finite, positive variances; leave out dead lines")
        shares = np.ones(atoms.size) if weights is None else np.array(weights, float, ndmin=1)
        if shares.shape != atoms.shape or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
            raise InputError("a spectrum needs one weight a value, finite, >= 0 and not all zero")
        shares /= shares.sum()
        for field, array in (("values", atoms), ("weights", shares)):
            array.flags.writeable = False
            object.__setattr__(self, field, array)

    def mean(self, f: Callable[[Array], Array] | None = None) -> float:
        """E[f(x)] over the eigenvalues x, or E[x] without f."""
        return float(self.weights @ (self.values if f is None else f(self.values)))

    def scaled(self, factor: float) -> Spectrum:
        """The spectrum of the covariance multiplied by `factor`."""
        return Spectrum(self.values * factor, self.weights)

    def compressed(self, max_atoms: int = 4096) -> Spectrum:
        """Merge values that are close in ratio, keeping E[x], until `max_atoms` or fewer remain."""
        if self.values.size <= max_atoms:
            return self
        logs = np.log(self.values)
        logs -= logs.min()
        logs *= (max_atoms - 1) / max(logs.max(), 1e-12)
        bins = logs.astype(np.intp)
        mass = np.bincount(bins, self.weights)
        used = mass > 0
        totals = np.bincount(bins, self.weights * self.values)
        return Spectrum(totals[used] / mass[used], mass[used])


type SpectrumLike = Spectrum | ArrayLike


def as_spectrum(value: SpectrumLike) -> Spectrum:
    """A Spectrum as it is, or the spectrum of independent lines with these variances."""
    return value if isinstance(value, Spectrum) else Spectrum(value)
