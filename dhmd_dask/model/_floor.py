"""The noise under local signal. Signal only adds variance, so the quietest view shows the noise."""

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
_LOUD, _MOST_LOUD, _ALIKE = 4.0, 1024, 0.5


def detail_level(residual: Array, precision: Array, axis: int, lags: Array) -> float:
    """The variance of fine detail along an axis, over 1 / precision."""
    squares, seen = differences(residual, precision, axis, lags, _ORDERS[1])
    return _level(squares[seen])


def floor_factors(
    residual: Array, precision: Array, axes: Sequence[int], lags: Sequence[Array], n_rows: int
) -> list[Array]:
    """Of the rows and of the columns. Their product is the noise variance over 1 / precision."""
    least, best = np.inf, None
    for order in _ORDERS:
        views = [differences(residual, precision, axis, lags[axis], order) for axis in axes]
        levels = [_level(squares[seen]) for squares, seen in views]
        if not min(levels, default=np.inf) < _LOWER * least:
            break
        least, best = min(levels), views[int(np.argmin(levels))]
    if best is None:
        return [np.ones(size, np.float32) for size in (n_rows, residual.size // n_rows)]
    return _product(best[0].reshape(n_rows, -1), best[1].reshape(n_rows, -1), least)


def shared_loudness(residual: Array, precision: Array, level: Array) -> Array:
    """Which rows are far louder than most, and much like another such row. That is no noise."""
    loud = np.argsort(-level)[: min(np.count_nonzero(level > _LOUD), _MOST_LOUD)]
    signs = np.sign(residual[loud]) * (precision[loud] > 0)
    seen = np.abs(signs)
    signs -= seen * signs.sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    agreement, count = signs @ signs.T, seen @ seen.T
    np.fill_diagonal(agreement, 0)
    chance = 2 * np.log(len(loud) ** 2 + 1) + 8
    shared = np.zeros(len(level), bool)
    shared[loud] = (agreement**2 > count * np.maximum(chance, _ALIKE**2 * count)).any(1)
    return shared


def differences(
    residual: Array, precision: Array, axis: int, lags: Array, order: int
) -> tuple[Array, Array]:
    """Their squares over the variance that the precision implies, and which span no gap."""
    taps = comb(order, np.arange(order + 1)) * (-1) ** np.arange(order + 1)
    with np.errstate(divide="ignore", over="ignore"):
        variance = convolve1d(1 / precision, taps**2, axis, mode="constant", cval=np.inf)
    squares = convolve1d(residual, taps, axis) ** 2 / (variance * filter_gain(lags, taps))
    seen = np.isfinite(variance)
    if (n := residual.shape[axis]) > order > 1:  # The ends take the nearest whole difference.
        for array in (np.moveaxis(each, axis, 0) for each in (squares, seen)):
            array[: order // 2], array[n - order // 2 :] = array[order // 2], array[-1 - order // 2]
    return squares, seen


def _level(squares: Array) -> float:
    if len(squares) < _FEWEST:
        return np.inf
    some = squares[:: len(squares) // 2**15 | 1]
    return float(np.minimum(some, _CAP * 2.2 * np.median(some)).mean()) + 1e-9


def _product(squares: Array, seen: Array, level: float) -> list[Array]:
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
    return [factor.ravel() for factor in factors]
