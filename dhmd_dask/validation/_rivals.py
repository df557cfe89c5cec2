"""The usual ways to fill the gaps of a matrix of samples by features, in its own precision."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.linalg import product
from dhmd_dask.validation._neighbours import Neighbours
from dhmd_dask.validation._stacks import Cholesky, diagonals, outer_totals

_ROUNDS = 6
_RIDGE = 1e-3
_STACK_ENTRIES, _STRIP_ENTRIES = 2**22, 2**16


class LowRank(NamedTuple):
    mean: Array
    scores: Array
    loadings: Array

    def at(self, sample: Array, feature: Array) -> Array:
        estimate = self.mean.take(feature)
        for score, loading in zip(self.scores.T, self.loadings.T, strict=True):
            estimate += score.take(sample) * loading.take(feature)
        return estimate


def feature_mean(data: Array, weights: Array) -> Array:
    sums = np.einsum("ij,ij->j", np.where(weights > 0, data, 0), weights, dtype=float)
    total = weights.sum(0, dtype=float)
    return np.asarray(sums / np.where(total > 0, total, np.inf))


def interpolation(data: Array, axis: int) -> Array:
    """Linear along this axis, and level beyond the ends."""
    turned = np.moveaxis(data, axis, 0)
    series = turned.reshape(len(turned), -1).copy()
    near = Neighbours.of(np.isfinite(series))
    series.put(near.gaps, near.interpolated(series))
    return np.moveaxis(series.reshape(turned.shape), 0, axis)


def plain_pca(data: Array, ranks: list[int]) -> Iterator[LowRank]:
    """At each rank in turn: fill the gaps, truncate the SVD, and repeat."""
    seen = np.isfinite(data)
    filled, mean, unit = _standardised(data, seen)
    height = max(_STRIP_ENTRIES // data.shape[1], 16)
    strips = [slice(start, start + height) for start in range(0, len(data), height)]
    gaps = [np.flatnonzero(~seen[rows]) for rows in strips]
    for rank in ranks:
        basis, scores = _leading(filled, rank), np.empty((len(data), rank), data.dtype)
        turned = (filled @ basis.astype(data.dtype)).T @ filled
        for _ in range(_ROUNDS):
            basis, turned = np.linalg.qr(turned.T)[0], np.zeros_like(turned)
            # While a strip is in the cache, it also gives its share of the next round's basis.
            for rows, places in zip(strips, gaps, strict=True):
                strip = filled[rows]
                scores[rows] = strip @ basis
                strip.put(places, (scores[rows] @ basis.T).take(places))
                turned += (strip @ basis).T @ strip
        yield LowRank(mean, scores, unit * basis.astype(float))


def weighted_pca(data: Array, weights: Array, ranks: list[int]) -> Iterator[LowRank]:
    """At each rank in turn, by alternating weighted least squares."""
    centred, mean, unit = _standardised(data, weights)
    weights = (weights / weights.max()).astype(data.dtype, copy=False)
    weighted = weights * centred
    centred *= np.sqrt(weights.mean(1, keepdims=True))
    centred *= np.sqrt(weights.mean(0))
    for rank in ranks:
        loadings = _leading(centred, rank)
        for _ in range(_ROUNDS):
            scores = np.linalg.qr(_least_squares(weighted, weights, np.linalg.qr(loadings)[0]))[0]
            loadings = _least_squares(weighted.T, weights.T, scores)
        yield LowRank(mean, scores, unit * loadings)


def _standardised(data: Array, weights: Array) -> tuple[Array, Array, float]:
    """The data less their mean, in a unit that keeps their squares in range; the mean; the unit."""
    mean, centred = feature_mean(data, weights), np.zeros(data.shape, data.dtype)
    np.subtract(data, mean, out=centred, where=weights > 0, casting="same_kind")
    unit = float(max(centred.max(), -centred.min())) or 1.0
    centred /= unit
    return centred, mean, unit


def _leading(matrix: Array, rank: int) -> Array:
    """Roughly, the leading right singular vectors."""
    sketch = product(matrix.T, np.random.default_rng(0).standard_normal((len(matrix), rank + 10)))
    for _ in range(2):
        sketch = product(matrix.T, product(matrix, np.linalg.qr(sketch)[0]))
    basis = np.linalg.qr(sketch)[0]
    axes = scipy.linalg.svd(product(matrix, basis), full_matrices=False)[2]
    return np.asarray(basis @ axes[:rank].T)


def _least_squares(weighted: Array, weights: Array, design: Array) -> Array:
    """For each row of data times weights. A slight ridge tames a row with few entries."""
    step, solved = max(_STACK_ENTRIES // design.shape[1] ** 2, 1), []
    least = np.finfo(weights.dtype).tiny
    for start in range(0, len(weights), step):
        rows = slice(start, start + step)
        normal = outer_totals(weights[rows], design)
        diagonals(normal)[...] += _RIDGE * diagonals(normal).mean(1, keepdims=True) + least
        solved.append(Cholesky(normal).solve(product(weighted[rows], design)))
    return np.concatenate(solved)
