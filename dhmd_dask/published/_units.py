"""The factor between a matrix as given and the paper's A, checked against the data."""

import math
from typing import Literal

import dask.array as da
import numpy as np

from dhmd_dask.errors import InputError
from dhmd_dask.published._functions import Side

type Units = Literal["paper", "data"]

_SAMPLE_ENTRIES = 2**18
_CLOSE = 3.0
"""The factor within which a sample's mean square counts as the one that the model predicts."""


def paper_scale(matrix: da.Array, units: Units, rows: Side, columns: Side) -> float:
    """What to multiply `matrix` by to get A. Refuses data that fit only the other units."""
    n = matrix.shape[0]
    scales = {"paper": 1.0, "data": 1 / math.sqrt(n)}
    if units not in scales:
        raise InputError(
            f"units is {units!r}; give 'data' if the noise covariance is row_cov ⊗ column_cov, "
            "or 'paper' if it is that over the number of rows"
        )
    width = min(matrix.chunks[1][0], math.isqrt(_SAMPLE_ENTRIES))
    height = min(matrix.chunks[0][0], _SAMPLE_ENTRIES // width)
    noise = np.outer(rows.covariance.diagonal()[:height], columns.covariance.diagonal()[:width])
    expected = (noise + rows.strength**2 / n) / n
    excess = np.mean(np.square(matrix[:height, :width].compute(), dtype=float) / expected)
    fitting = [name for name, scale in scales.items() if 1 / _CLOSE < excess * scale**2 < _CLOSE]
    # With few rows, chance could move a sample from one of the two to the other.
    if fitting and units not in fitting and n > _CLOSE**3:
        raise InputError(
            f"the data's mean square is {excess * scales[units] ** 2:.3g} times what "
            f"units={units!r} implies, but agrees with units={fitting[0]!r}; "
            "the paper's matrix is the data over √n"
        )
    return scales[units]
