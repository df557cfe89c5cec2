"""A filter along the rows as a sparse matrix, which is far cheaper on many columns than a solve."""

import numpy as np
import scipy.sparse

from dhmd_dask.arrays import Array
from dhmd_dask.linalg._krylov import Operator

_REACH = 15
_NEGLIGIBLE, _TOLERANCE = 3e-4, 2e-3
_SOLVED_AT_ONCE = 2**19


def filtered(operator: Operator, rows: Array) -> Array:
    """`operator(rows)` in single precision, for a symmetric positive operator."""
    n, width = rows.shape
    if width > 8 * _REACH and (matrix := _near_diagonal(operator, n)) is not None:
        return np.asarray(matrix @ rows.astype(np.float32, copy=False))
    whole = np.empty(rows.shape, np.float32, order="F")
    step = max(_SOLVED_AT_ONCE // n, 1)
    for start in range(0, width, step):
        whole[:, start : start + step] = operator(rows[:, start : start + step])
    return whole


def _near_diagonal(operator: Operator, n: int) -> scipy.sparse.csr_array | None:
    """From its response to combs, whose teeth do not interact. None if it reaches further."""
    period, lines = 2 * _REACH + 1, np.arange(n)[:, None]
    trial = np.random.default_rng(0).standard_normal(n)
    response = operator(np.column_stack([lines % period == np.arange(period), trial]))
    neighbours = lines + np.arange(-_REACH, _REACH + 1)
    taps = np.take_along_axis(response, neighbours % period, axis=1)
    kept = (np.abs(taps) > _NEGLIGIBLE * taps[:, [_REACH]]) & (neighbours >= 0) & (neighbours < n)
    starts = np.append(0, np.cumsum(kept.sum(1)))
    matrix = scipy.sparse.csr_array((taps[kept], neighbours[kept], starts), (n, n), np.float32)
    exact = response[:, -1]
    close = np.linalg.norm(matrix @ trial - exact) < _TOLERANCE * np.linalg.norm(exact)
    return matrix if close else None
