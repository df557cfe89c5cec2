"""The usual methods, for comparison, on matrices that fit in memory."""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise import Covariance, Diagonal, as_covariance


def plain_svd(data: ArrayLike, rank: int) -> Array:
    """The truncated SVD of `data`, multiplied out."""
    if rank < 0:
        raise InputError(f"rank is {rank}; give zero or more")
    matrix = _as_matrix(data)
    rows, columns = (Diagonal(np.ones(size)) for size in matrix.shape)
    return _filtered(matrix, rows, columns, lambda squares: np.arange(squares.size) < rank)


def whitened_svd(
    data: ArrayLike, row_variance: Covariance | ArrayLike, column_variance: Covariance | ArrayLike
) -> Array:
    """Whiten with the known noise, shrink the singular values, and undo the whitening.

    Each side's noise is a vector of variances or a covariance. The shrinkage is Gavish and
    Donoho's, which is optimal for squared error in white noise.
    """
    matrix = _as_matrix(data)
    rows = as_covariance(row_variance, matrix.shape[0], "row_variance")
    columns = as_covariance(column_variance, matrix.shape[1], "column_variance")
    short, long = sorted(matrix.shape)

    def optimal_gain(squares: Array) -> Array:
        ratio = short / long
        relative = np.maximum(squares / long, (1 + np.sqrt(ratio)) ** 2)
        gain = np.sqrt(np.maximum((relative - ratio - 1) ** 2 - 4 * ratio, 0)) / relative
        return np.asarray(np.where(squares / long < relative, 0, gain))

    return _filtered(matrix, rows, columns, optimal_gain)


def _as_matrix(data: ArrayLike) -> Array:
    # The Gram matrix squares the range of the singular values, which float32 cannot hold.
    matrix = np.asarray(data, dtype=float)
    if matrix.ndim != 2 or matrix.size == 0 or not np.isfinite(matrix).all():
        raise InputError("data must be a matrix without gaps for the SVD baselines")
    return matrix


def _filtered(
    matrix: Array, rows: Covariance, columns: Covariance, gain: Callable[[Array], Array]
) -> Array:
    """Multiply the whitened singular values by `gain` of their squares, given largest first."""
    if rows.size < columns.size:
        return _filtered(matrix.T, columns, rows, gain).T
    # The generalised eigenproblem whitens the short side, and a solve does for the long one.
    squares, vectors = scipy.linalg.eigh(matrix.T @ rows.solve(matrix), columns.dense())
    gains = gain(squares[::-1])[::-1]
    kept = vectors[:, gains > 0]
    estimate: Array = (matrix @ kept * gains[gains > 0]) @ columns.matvec(kept).T
    return estimate
