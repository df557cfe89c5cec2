"""Unstated noise whose size drifts along each line in its own way, as in shifted spectra.

No product of a row's and a column's level describes it, and components would be spent on it. Where
the signal is smooth along that axis, second differences show it.
"""

import math

import numpy as np
from scipy.ndimage import convolve1d, uniform_filter1d

from dhmd_dask.arrays import Array
from dhmd_dask.model._floor import differences, floor_factors

_WINDOW, _PRIOR = 45, 2.0
"""The differences in a window, and how many of them the whole line is worth there."""
_WORTH = 0.1
"""In nats an entry."""
_WHITE, _LOUD, _CAP = 0.7, 3.0, 100.0
_ROUGH = 5.0
"""The fit spends components on such noise, and so finds several times less of it."""
_NO_LAGS = np.zeros(1)


def drifting_precision(values: Array, seen: Array, axis: int) -> Array:
    """One over the variance about each entry, from the second differences along this axis."""
    variance = _around(*_squares(values, np.broadcast_to(seen, values.shape), axis, 2), axis)
    known = variance > 0
    usual = np.median(variance[known]) if known.any() else 1.0
    return np.asarray(1 / np.where(known, np.maximum(variance, 1e-6 * usual), usual))


def drifting_axis(values: Array, seen: Array, n_row_axes: int, noise: float) -> int | None:
    """The axis along which the drift is worth following. `noise` is the fit's typical variance."""
    seen, unit = np.broadcast_to(seen, values.shape), np.sqrt(noise)
    gains = {
        axis: _gain((values / unit).astype(np.float32), seen, axis, n_row_axes)
        for axis, n in enumerate(values.shape)
        if n > 4 * _WINDOW
    }
    best = max(gains, key=lambda axis: gains[axis], default=None)
    return best if best is not None and gains[best] > _WORTH else None


def _gain(values: Array, seen: Array, axis: int, n_row_axes: int) -> float:
    """In the log likelihood of each difference, given the independent ones around it."""
    n_rows, lags = math.prod(values.shape[:n_row_axes]), [_NO_LAGS] * values.ndim
    factors = floor_factors(values, seen.astype(np.float32), [axis], lags, n_rows)
    product = np.outer(*factors).reshape(values.shape)
    (fine, used), (coarse, _) = (_squares(values, seen, axis, order) for order in (2, 1))
    if not used.any() or np.median(product[used]) > _ROUGH:  # The differences hold signal.
        return 0.0
    fine, coarse = fine / product, coarse * used / product
    level = np.maximum(_around(fine, used, axis, hole=5), 1e-6)
    if not (loud := used & (level > _LOUD)).any():
        return 0.0
    # Where features are the cause, coarser detail is louder still.
    if np.sum((fine / level)[loud]) < _WHITE * np.sum((coarse / level)[loud]):
        return 0.0
    before, after = np.minimum(fine, _CAP), np.log(level) + np.minimum(fine / level, _CAP)
    return float(np.mean((before - after)[used]) / 2)


def _squares(values: Array, seen: Array, axis: int, order: int) -> tuple[Array, Array]:
    squares, used = differences(values.astype(float), 1.0 * seen, axis, _NO_LAGS, order)
    return squares * used, used


def _around(squares: Array, used: Array, axis: int, hole: int = 0) -> Array:
    def summed(terms: Array) -> Array:
        near = convolve1d(terms, np.ones(hole), axis) if hole else 0
        return np.asarray(uniform_filter1d(terms, _WINDOW, axis) * _WINDOW - near).clip(0)

    line = squares.sum(axis, keepdims=True) / np.maximum(used.sum(axis, keepdims=True), 1)
    return np.asarray((summed(squares) + _PRIOR * line) / (summed(1.0 * used) + _PRIOR))
