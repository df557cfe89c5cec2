"""The fixed point that sets the best overlaps, the least error and the estimator's weights."""

import math
from dataclasses import dataclass

import numpy as np

from dhmd_dask.errors import InputError
from dhmd_dask.theory._roots import decreasing_root
from dhmd_dask.theory._spectrum import Spectrum, SpectrumLike, as_spectrum


@dataclass(frozen=True)
class FixedPoint:
    """The limits for one component. Overlaps are squared cosines."""

    row_alignment: float
    """q_u = E[a / (Ξ (a + Ξ))]."""
    column_alignment: float
    """q_v = E[b / (Σ (b + Σ))]."""
    row_signal: float
    """a = λ² q_v / δ: a row with this noise variance is half recovered."""
    column_signal: float
    """b = λ² q_u."""
    row_shift: float
    """α = a + λ² E[1/(b + Σ)] / δ, the shift in the row weights G1."""
    column_shift: float
    """β = b + λ² E[1/(a + Ξ)], the shift in the column weights F1."""
    row_overlap: float
    """The best overlap with u, which the posterior mean reaches."""
    column_overlap: float
    """The best overlap with v."""
    whitened_row_overlap: float
    """The best overlap with Ξ^-½ u."""
    whitened_column_overlap: float
    """The best overlap with Σ^-½ v."""
    unbiased_row_overlap: float
    """The overlap of the unbiased read-out with u."""
    unbiased_column_overlap: float
    """The overlap of the unbiased read-out with v."""
    least_error: float
    """The least squared error for u vᵀ, as a share of its energy."""


def critical_strength(rows: SpectrumLike, columns: SpectrumLike, aspect: float) -> float:
    """λ_c = (δ / (E[Ξ⁻²] E[Σ⁻²]))^¼. No method recovers anything of a weaker component."""
    if not 0 < aspect < math.inf:
        raise InputError(f"aspect is {aspect}; give the number of rows over the number of columns")
    row_level, column_level = _quiet_level(as_spectrum(rows)), _quiet_level(as_spectrum(columns))
    return math.sqrt(math.sqrt(aspect) * row_level) * math.sqrt(column_level)


def fixed_point(
    strength: float, rows: SpectrumLike, columns: SpectrumLike, aspect: float
) -> FixedPoint:
    """The largest solution of q_u = E[a / (Ξ (a + Ξ))], q_v = E[b / (Σ (b + Σ))].

    Here a = λ² q_v / δ and b = λ² q_u. At and below the critical strength it is zero.
    """
    if not 0 <= strength < math.inf:
        raise InputError(f"strength is {strength}; give a finite number, zero or more")
    xi, sigma = as_spectrum(rows), as_spectrum(columns)
    a, b = _signals(strength / critical_strength(xi, sigma, aspect), xi, sigma, aspect)
    q_u, q_v = _alignment(xi, a), _alignment(sigma, b)
    row_miss, column_miss = xi.mean(lambda x: x / (a + x)), sigma.mean(lambda x: x / (b + x))
    return FixedPoint(
        row_alignment=q_u,
        column_alignment=q_v,
        row_signal=a,
        column_signal=b,
        row_shift=a + strength * (strength * sigma.mean(lambda x: 1 / (b + x))) / aspect,
        column_shift=b + strength * (strength * xi.mean(lambda x: 1 / (a + x))),
        row_overlap=xi.mean(lambda x: a / (a + x)),
        column_overlap=sigma.mean(lambda x: b / (b + x)),
        whitened_row_overlap=q_u / xi.mean(np.reciprocal),
        whitened_column_overlap=q_v / sigma.mean(np.reciprocal),
        unbiased_row_overlap=a / (a + xi.mean()),
        unbiased_column_overlap=b / (b + sigma.mean()),
        # One minus the product of the overlaps would cancel for a strong component.
        least_error=row_miss + column_miss - row_miss * column_miss,
    )


def _quiet_level(spectrum: Spectrum) -> float:
    """E[x⁻²]^-½, without overflow in any units."""
    least = float(spectrum.values.min())
    return least / math.sqrt(spectrum.mean(lambda x: (least / x) ** 2))


def _alignment(spectrum: Spectrum, signal: float) -> float:
    return spectrum.mean(lambda x: signal / (signal + x) / x)


def _signals(multiple: float, xi: Spectrum, sigma: Spectrum, aspect: float) -> tuple[float, float]:
    """a and b at `multiple` times the critical strength."""
    row_level, column_level = _quiet_level(xi), _quiet_level(sigma)
    # In these units E[Ξ⁻²] = E[Σ⁻²] = 1 and λ² = multiple² √δ.
    xi, sigma = xi.scaled(1 / row_level), sigma.scaled(1 / column_level)
    squared_strength = multiple**2 * math.sqrt(aspect)

    def column_signal(a: float) -> float:
        return squared_strength * _alignment(xi, a)

    def log_gain(a: float) -> float:
        # Dividing the composed map by a removes the root at zero and leaves a decreasing function.
        return math.log(squared_strength / aspect * _alignment(sigma, column_signal(a)) / a)

    # Within rounding of the threshold the gain may never exceed 1.
    if multiple <= 1 or log_gain(1e-30) <= 0:
        return 0.0, 0.0
    a = decreasing_root(log_gain, guess=squared_strength / aspect * sigma.mean(np.reciprocal))
    return a * row_level, column_signal(a) * column_level
