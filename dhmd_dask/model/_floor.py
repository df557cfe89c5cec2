"""The noise under local signal, from the finest detail, where signal is least."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import comb

from dhmd_dask.arrays import Array
from dhmd_dask.model._haar import filter_gain

_ORDERS = (2, 4, 6)
_LOWER = 0.8
"""Differences of a higher order are used if they show less than this share of the variance."""
_CAP, _PRIOR = 12.0, 20.0
"""No difference counts for more variances than the first. The second is worth so many."""
_FEWEST = 100


def floor_ratio(
    residual: Array, precision: Array, axes: Sequence[int], lags: Sequence[Array], n_rows: int
) -> Array:
    """The noise variance over 1 / precision, as a row's factor times a column's."""
    best: tuple[float, Array] = np.inf, np.ones((1, 1), np.float32)
    for order in _ORDERS:
        views = [_differences(residual, precision, axis, lags[axis], order) for axis in axes]
        levels = [(_level(squares[seen]), squares, seen) for squares, seen in views]
        level, squares, seen = min(levels, key=lambda view: view[0])
        if not level < _LOWER * best[0]:
            break
        best = level, _product(squares.reshape(n_rows, -1), seen.reshape(n_rows, -1), level)
    return np.minimum(np.broadcast_to(best[1], (n_rows, residual.size // n_rows)), 1.1).reshape(
        residual.shape
    )


def _differences(
    residual: Array, precision: Array, axis: int, lags: Array, order: int
) -> tuple[Array, Array]:
    """Their squares over the variance that the precision implies, and which span no gap."""
    taps = comb(order, np.arange(order + 1)) * (-1) ** np.arange(order + 1)
    with np.errstate(divide="ignore", over="ignore"):
        variance = convolve1d(1 / precision, taps**2, axis, mode="constant", cval=np.inf)
    squares = convolve1d(residual, taps, axis) ** 2 / (variance * filter_gain(lags, taps))
    return squares, np.isfinite(variance)


def _level(squares: Array) -> float:
    if len(squares) < _FEWEST:
        return np.inf
    some = squares[:: len(squares) // 2**15 | 1]
    return float(np.minimum(some, _CAP * 2.2 * np.median(some)).mean()) + 1e-9


def _product(squares: Array, seen: Array, level: float) -> Array:
    """A line far under the others is not pulled up to them, since the prior is on logarithms."""
    factors = [np.ones((len(squares), 1), np.float32), np.full((1, squares.shape[1]), level, "f4")]
    counts = [seen.sum(axis, keepdims=True, dtype=np.float32) for axis in (1, 0)]
    for side in (0, 1) * 3:
        own, other, count = factors[side], factors[1 - side], counts[side]
        total = np.minimum(squares / other, _CAP * own).sum(1 - side, keepdims=True)
        usual = max(float(total.sum() / count.sum()), 1e-9)
        logs = np.log(np.maximum(total / np.maximum(count, 1) / usual, 1e-9))
        # Overlapping differences tell half as much as independent ones.
        weight = _PRIOR / np.maximum(logs**2 * count / 36, 1)
        factors[side] = usual * np.exp(logs * count / (count + weight))
    return np.asarray(factors[0] * factors[1])
