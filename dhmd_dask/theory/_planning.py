"""A survey planner's questions, in the data's units.

The noise covariance is the Kronecker product of the row and column covariances, and a component's
amplitude is its rms per entry.
"""

import math
from typing import Literal

from dhmd_dask.errors import InputError
from dhmd_dask.theory._fixed_point import critical_strength, fixed_point
from dhmd_dask.theory._roots import decreasing_root
from dhmd_dask.theory._spectrum import SpectrumLike, as_spectrum


def faintest_amplitude(
    rows: SpectrumLike, columns: SpectrumLike, n_rows: float, n_columns: float
) -> float:
    """λ_c / √n: the amplitude at and below which nothing of a component can be recovered."""
    if not (n_rows > 0 and n_columns > 0):
        raise InputError(f"the shape is {n_rows} x {n_columns}; both sizes must be positive")
    return critical_strength(rows, columns, n_rows / n_columns) / math.sqrt(n_rows)


def amplitude_for_overlap(
    overlap: float,
    rows: SpectrumLike,
    columns: SpectrumLike,
    n_rows: float,
    n_columns: float,
    *,
    side: Literal["row", "column"] = "column",
) -> float:
    """The amplitude at which the best overlap with v (or u, for side="row") is `overlap`."""
    _check_overlap(overlap)
    if side not in ("row", "column"):
        raise InputError(f"side is {side!r}; give 'row' or 'column'")
    xi, sigma = as_spectrum(rows), as_spectrum(columns)
    faintest = faintest_amplitude(xi, sigma, n_rows, n_columns)

    def shortfall(amplitude: float) -> float:
        limit = fixed_point(amplitude * math.sqrt(n_rows), xi, sigma, n_rows / n_columns)
        return overlap - (limit.row_overlap if side == "row" else limit.column_overlap)

    return decreasing_root(shortfall, guess=faintest) if overlap else faintest


def rows_needed(
    amplitude: float, overlap: float, rows: SpectrumLike, columns: SpectrumLike, n_columns: float
) -> int:
    """How many rows like these bring the best overlap with v to `overlap`.

    An overlap of 0 asks where recovery begins. More rows sharpen v without bound, but not u, of
    which each entry is seen through `n_columns` values only.
    """
    _check_overlap(overlap)
    if not 0 < amplitude < math.inf:
        raise InputError(f"amplitude is {amplitude}; give a positive rms per entry")
    xi, sigma = as_spectrum(rows), as_spectrum(columns)
    # The faintest amplitude falls as the fourth root of the number of rows.
    onset = (faintest_amplitude(xi, sigma, 1, n_columns) / amplitude) ** 4

    def shortfall(n_rows: float) -> float:
        limit = fixed_point(amplitude * math.sqrt(n_rows), xi, sigma, n_rows / n_columns)
        return overlap - limit.column_overlap

    return math.floor(decreasing_root(shortfall, guess=onset) if overlap else onset) + 1


def _check_overlap(overlap: float) -> None:
    if not 0 <= overlap <= 1 - 1e-12:
        raise InputError(f"overlap is {overlap}; give a squared cosine, at least 0 and below 1")
