"""The usual methods, for comparison, on matrices that fit in memory."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError


def plain_svd(data: ArrayLike, rank: int) -> Array:
    """The truncated SVD of `data`, multiplied out."""
    if rank < 0:
        raise InputError(f"rank is {rank}; give zero or more")
    return _filtered(_as_matrix(data), lambda squares: np.arange(squares.size) < rank)


def whitened_svd(data: ArrayLike, row_variance: ArrayLike, column_variance: ArrayLike) -> Array:
    """Whiten with the known noise, shrink the singular values, and undo the whitening.

    The shrinkage is Gavish and Donoho's, which is optimal for squared error in white noise.
    """
    matrix = _as_matrix(data)
    scale = np.sqrt(np.outer(np.asarray(row_variance), np.asarray(column_variance)))
    short, long = sorted(matrix.shape)

    def optimal_gain(squares: Array) -> Array:
        ratio = short / long
        relative = np.maximum(squares / long, (1 + np.sqrt(ratio)) ** 2)
        gain = np.sqrt(np.maximum((relative - ratio - 1) ** 2 - 4 * ratio, 0)) / relative
        return np.where(squares / long < relative, 0, gain)

    estimate: Array = _filtered(matrix / scale, optimal_gain) * scale
    return estimate


def _as_matrix(data: ArrayLike) -> Array:
    # The Gram matrix squares the range of the singular values, which float32 cannot hold.
    matrix = np.asarray(data, dtype=float)
    if matrix.ndim != 2 or matrix.size == 0 or not np.isfinite(matrix).all():
        raise InputError("data must be a matrix without gaps for the SVD baselines")
    return matrix


def _filtered(matrix: Array, gain: Callable[[Array], Array]) -> Array:
    """Multiply the singular values by `gain` of their squares, which it gets largest first."""
    if matrix.shape[0] < matrix.shape[1]:
        return _filtered(matrix.T, gain).T
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    gains = gain(squares[::-1])[::-1]
    kept = vectors[:, gains > 0]
    estimate: Array = (matrix @ kept * gains[gains > 0]) @ kept.T
    return estimate
