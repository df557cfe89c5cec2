"""A noise-weighted Gaussian filter along the data's axes, at its best widths."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from dhmd_dask.arrays import Array

type Rungs = tuple[int, ...]
"""For each axis, a place in `_WIDTHS`."""

_WIDTHS = (0.0, *(2 ** (step / 2) for step in range(-2, 15)))
"""Standard deviations, from half a step to 128."""
_REACH, _BLOCK = 4, 64
_LEAST_GAIN = 1e-3
"""A smaller share of the loss is not worth another round of the search."""


def gaussian_filter(
    data: Array,
    weights: Array,
    sample_axes: tuple[int, ...],
    places: Array,
    loss: Callable[[Array], float],
) -> Array:
    """The estimates at these flat indices, for the widths of least loss.

    It filters the data, or their departures from each feature's mean if that does better. Where no
    reading is within reach, the estimate is that mean. Gaps have no weight.
    """
    weights = (weights / weights.max()).astype(data.dtype, copy=False)
    data = np.where(weights > 0, data, 0)
    sums, total = (a.sum(sample_axes, float, keepdims=True) for a in (weights * data, weights))
    # Without the overall level, a large offset would use up single precision.
    level = sums.sum() / total.sum()
    mean = np.divide(sums, total, out=np.full_like(sums, level), where=total > 0)
    stack = np.empty((3, *data.shape), data.dtype)
    stack[0], stack[1], stack[2] = weights, weights * (data - mean), weights * (data - level)
    own_mean = np.broadcast_to(mean, data.shape)[np.unravel_index(places, data.shape)]

    def estimate(rungs: Rungs) -> Array:
        blurred = stack
        for axis, rung in enumerate(rungs, 1):
            blurred = _blurred(blurred, axis, _WIDTHS[rung]) if rung else blurred
        weight, centred, plain = blurred.reshape(3, -1).take(places, axis=1).astype(float)
        reached = weight > np.finfo(data.dtype).tiny
        weight[~reached] = np.inf
        choices = own_mean + centred / weight, np.where(reached, level + plain / weight, own_mean)
        return np.asarray(min(choices, key=loss))

    counts = [sum(width < size for width in _WIDTHS) if size > 1 else 1 for size in data.shape]
    return estimate(_best(cache(lambda rungs: loss(estimate(rungs))), counts))


def _best(loss: Callable[[Rungs], float], counts: list[int]) -> Rungs:
    """A coarse scan of each axis comes first, since narrow widths all fail alike in a long gap."""
    best = (0,) * len(counts)
    for axis, count in enumerate(counts):
        scan = ((*best[:axis], rung, *best[axis + 1 :]) for rung in (0, *range(1, count, 4)))
        best = min(scan, key=loss)
    while True:
        last, best = best, min(best, best, *_around(best, counts), key=loss)
        if not loss(best) < (1 - _LEAST_GAIN) * loss(last):
            return best


def _around(rungs: Rungs, counts: list[int]) -> Iterator[Rungs]:
    """One rung along an axis, or one that passes from an axis to another."""
    steps = np.eye(len(rungs) + 1, len(rungs), dtype=int)
    for up, down in itertools.permutations(steps, 2):
        moved = up - down + rungs
        if ((moved >= 0) & (moved < counts)).all():
            yield tuple(moved.tolist())


def _blurred(array: Array, axis: int, width: float) -> Array:
    """As matrix products, which for wide kernels are many times as fast as `scipy.ndimage`."""
    size = array.shape[axis]
    reach = min(math.ceil(_REACH * width), size - 1)
    lags = np.arange(-reach, _BLOCK + reach) - np.arange(_BLOCK)[:, None]
    kernel = (np.exp(-0.5 * (lags / width) ** 2) * (np.abs(lags) <= reach)).astype(array.dtype)
    lines = array.reshape(math.prod(array.shape[:axis]), size, -1)
    out = np.empty_like(lines)
    for start in range(0, size, _BLOCK):
        stop = min(start + _BLOCK, size)
        low, high = max(start - reach, 0), min(stop + reach, size)
        taps = kernel[: stop - start, low - start + reach : high - start + reach]
        if lines.shape[2] == 1:
            np.matmul(lines[:, low:high, 0], taps.T, out=out[:, start:stop, 0])
        else:
            np.matmul(taps, lines[:, low:high], out=out[:, start:stop])
    return out.reshape(array.shape)
