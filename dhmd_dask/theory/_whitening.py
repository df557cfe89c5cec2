"""What whitening followed by an SVD reaches, for comparison with the limit."""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.theory._fixed_point import critical_strength, fixed_point
from dhmd_dask.theory._spectrum import SpectrumLike, as_spectrum


@dataclass(frozen=True)
class WhiteningLimit:
    """The top singular pair of Ξ^-½ A Σ^-½, multiplied back by Ξ^½ and Σ^½."""

    row_overlap: float
    column_overlap: float
    whitened_row_overlap: float
    whitened_column_overlap: float
    error: float
    """Relative squared error with the shrinkage that is optimal for the whitened matrix.

    It can exceed 1, since undoing the whitening magnifies the error in the noisy lines.
    """
    rescaled_error: float
    """Relative squared error with the singular value that is best in the data's own units."""


def whitening_threshold(rows: SpectrumLike, columns: SpectrumLike, aspect: float) -> float:
    """λ_w = (δ / (E[1/Ξ]² E[1/Σ]²))^¼. Whitening followed by an SVD sees nothing weaker."""
    row_level, column_level = (1 / as_spectrum(s).mean(np.reciprocal) for s in (rows, columns))
    return critical_strength(row_level, column_level, aspect)


def whitening_limit(
    strength: float, rows: SpectrumLike, columns: SpectrumLike, aspect: float
) -> WhiteningLimit:
    """Overlaps and error of whitening with optimal shrinkage, for one component."""
    xi, sigma = as_spectrum(rows), as_spectrum(columns)
    row_precision, column_precision = xi.mean(np.reciprocal), sigma.mean(np.reciprocal)
    # In white noise the SVD is optimal, so the fixed point gives its overlaps.
    white = fixed_point(strength, 1 / row_precision, 1 / column_precision, aspect)
    # Each side's squared norm after unwhitening, over what an exact vector would have, less 1.
    row_excess = (xi.mean() * row_precision - 1) / (1 + white.row_signal * row_precision)
    column_excess = (sigma.mean() * column_precision - 1) / (
        1 + white.column_signal * column_precision
    )
    excess = row_excess + column_excess + row_excess * column_excess
    return WhiteningLimit(
        row_overlap=white.row_overlap / (1 + row_excess),
        column_overlap=white.column_overlap / (1 + column_excess),
        whitened_row_overlap=white.row_overlap,
        whitened_column_overlap=white.column_overlap,
        error=white.least_error + white.row_overlap * white.column_overlap * excess,
        rescaled_error=(white.least_error + excess) / (1 + excess),
    )
