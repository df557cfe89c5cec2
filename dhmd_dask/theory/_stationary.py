"""The limit for a component that is smooth or periodic along either side.

A prior N(0, K) under noise Ξ is a white prior under noise K^-½ Ξ K^-½. That gives the fixed point,
but its errors are those of K^-½ u, so each eigenvector is weighed by its share of K again.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.theory._fixed_point import critical_strength, fixed_point
from dhmd_dask.theory._spectrum import Spectrum, SpectrumLike, as_spectrum

_NEGLIGIBLE = 1e-40
"""Of the mean power. It stands in for zero, at which the equivalent noise would be infinite."""


@dataclass(frozen=True)
class StationaryLimit:
    """The limits for one component, in the data's own metric."""

    critical_strength: float
    """No method recovers anything of a weaker component with these priors."""
    row_overlap: float
    column_overlap: float
    least_error: float
    """The least squared error for u vᵀ, as a share of its energy."""


def stationary_limit(
    strength: float,
    rows: SpectrumLike,
    columns: SpectrumLike,
    aspect: float,
    *,
    row_power: ArrayLike = 1.0,
    column_power: ArrayLike = 1.0,
) -> StationaryLimit:
    """The limits when u and v have these power spectra, in any units. A constant is white.

    The prior and the noise of a side must share eigenvectors, as stationary ones do. So the noise
    is one variance, or one for each frequency of the power spectrum.
    """
    (xi, row_energy), (sigma, column_energy) = (
        _as_white(as_spectrum(noise), power)
        for noise, power in ((rows, row_power), (columns, column_power))
    )
    point = fixed_point(strength, xi, sigma, aspect)
    row_miss = row_energy.mean(lambda x: x / (point.row_signal + x))
    column_miss = column_energy.mean(lambda x: x / (point.column_signal + x))
    return StationaryLimit(
        critical_strength=critical_strength(xi, sigma, aspect),
        row_overlap=row_energy.mean(lambda x: point.row_signal / (point.row_signal + x)),
        column_overlap=column_energy.mean(
            lambda x: point.column_signal / (point.column_signal + x)
        ),
        least_error=row_miss + column_miss - row_miss * column_miss,
    )


def _as_white(noise: Spectrum, spectrum: ArrayLike) -> tuple[Spectrum, Spectrum]:
    """The equivalent noise, weighted by the number of eigenvectors and by the signal in them."""
    power: Array = np.array(spectrum, float, ndmin=1)
    if not (power.ndim == 1 and np.isfinite(power).all() and power.any() and power.min() >= 0):
        raise InputError("a power spectrum needs a vector of finite values, >= 0 and not all zero")
    if 1 not in (power.size, noise.values.size) and power.size != noise.values.size:
        raise InputError(
            f"the power spectrum has {power.size} values and the noise {noise.values.size}; "
            "give one noise variance, or one for each frequency"
        )
    power, variance, weights = np.broadcast_arrays(power / power.max(), noise.values, noise.weights)
    power = np.maximum(power / np.average(power, weights=weights), _NEGLIGIBLE)
    return Spectrum(variance / power, weights), Spectrum(variance / power, weights * power)
