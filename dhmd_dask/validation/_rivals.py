"""The usual ways to fill the gaps of a matrix of samples by features."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.filling import Neighbours
from dhmd_dask.solve._stacks import Cholesky, diagonals, outer_totals

_ROUNDS = 6
_RIDGE = 1e-3
_STACK_ENTRIES = 2**22


def feature_mean(data: Array, weights: Array) -> Array:
    total = weights.sum(0)
    return np.asarray((np.nan_to_num(data) * weights).sum(0) / np.where(total > 0, total, np.inf))


def interpolation(data: Array, axis: int) -> Array:
    """Linear along this axis, and level beyond the ends."""
    turned = np.moveaxis(data, axis, 0)
    series = turned.reshape(len(turned), -1).copy()
    near = Neighbours.of(np.isfinite(series), len(series))
    series[near.gaps] = near.interpolated(series)
    return np.moveaxis(series.reshape(turned.shape), 0, axis)


def plain_pca(data: Array, ranks: list[int]) -> Iterator[Array]:
    """At each rank in turn: fill the gaps, truncate the SVD, and repeat."""
    seen = np.isfinite(data)
    mean = feature_mean(data, seen)
    filled, gaps = np.where(seen, data - mean, 0), np.flatnonzero(~seen)
    for rank in ranks:
        basis = _leading(filled, rank)
        for _ in range(_ROUNDS):
            basis = np.linalg.qr(filled.T @ (filled @ basis))[0]
            estimate = filled @ basis @ basis.T
            filled.put(gaps, estimate.take(gaps))
        yield mean + estimate


def weighted_pca(data: Array, weights: Array, ranks: list[int]) -> Iterator[Array]:
    """At each rank in turn, by alternating weighted least squares."""
    mean = feature_mean(data, weights)
    centred = np.nan_to_num(data - mean)
    weighted = weights * centred
    root = np.sqrt(np.outer(weights.mean(1), weights.mean(0)))
    for rank in ranks:
        loadings = _leading(centred * root, rank)
        for _ in range(_ROUNDS):
            scores = np.linalg.qr(_least_squares(weighted, weights, np.linalg.qr(loadings)[0]))[0]
            loadings = _least_squares(weighted.T, weights.T, scores)
        yield mean + scores @ loadings.T


def _leading(matrix: Array, rank: int) -> Array:
    """Roughly, the leading right singular vectors."""
    sketch = matrix.T @ np.random.default_rng(0).standard_normal((len(matrix), rank + 10))
    for _ in range(2):
        sketch = matrix.T @ (matrix @ np.linalg.qr(sketch)[0])
    basis = np.linalg.qr(sketch)[0]
    return np.asarray(basis @ scipy.linalg.svd(matrix @ basis, full_matrices=False)[2][:rank].T)


def _least_squares(weighted: Array, weights: Array, design: Array) -> Array:
    """For each row of data times weights. A slight ridge tames a row with few entries."""
    step, solved = max(_STACK_ENTRIES // design.shape[1] ** 2, 1), []
    for start in range(0, len(weights), step):
        rows = slice(start, start + step)
        normal = outer_totals(weights[rows], design)
        diagonals(normal)[...] += _RIDGE * diagonals(normal).mean(1, keepdims=True) + 1e-300
        solved.append(Cholesky(normal).solve(weighted[rows] @ design))
    return np.concatenate(solved)
