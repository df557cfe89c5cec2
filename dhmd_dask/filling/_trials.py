"""Pretend that each reading is a gap, and see what its neighbours would have said about it.

There are three terms, in units of the model's predictive deviation:
the neighbours' misses, the neighbours' predictions less this one's, and this one's miss.
"""

import math
from typing import NamedTuple

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.filling._neighbours import Neighbours

_POOLED_TRIALS = 20
"""A feature borrows this many independent trials from all the others."""
_FEWEST_TRIALS, _ENOUGH_TRIALS = 50, 1000
_TAIL = 4.0
"""Trials that err by more than this many mean squares count for less."""
_RIDGE = 1e-6
"""Above the rounding of float32 sums, so that terms that agree still give finite slopes."""
_PAIRS = (0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)


class Moments(NamedTuple):
    """The mean products of the three terms, for each gap."""

    carried: Array
    smooth: Array
    own: Array
    carried_smooth: Array
    carried_own: Array
    smooth_own: Array

    @property
    def interpolation_variance(self) -> Array:
        """Plain interpolation errs by the first two terms less the third."""
        cross = self.carried_smooth - self.carried_own - self.smooth_own
        return np.asarray(self.carried + self.smooth + self.own + 2 * cross)

    def regression(self) -> tuple[Array, Array, Array]:
        """The slopes of the third term on the first two, and the variance that they leave."""
        first, second = (square * (1 + _RIDGE) + 1e-12 for square in (self.carried, self.smooth))
        determinant = first * second - self.carried_smooth**2
        carry = (second * self.carried_own - self.carried_smooth * self.smooth_own) / determinant
        pull = (first * self.smooth_own - self.carried_smooth * self.carried_own) / determinant
        # The neighbours' predictions have seen a trial's reading, but not a gap's. That sets their
        # misses against it, so a slope below that of their plain readings is no guide to a gap.
        shared = (self.carried_own + self.smooth_own) / (first + second + 2 * self.carried_smooth)
        carry, pull = np.where(carry < pull, shared, [carry, pull])
        return carry, pull, self.own - carry * self.carried_own - pull * self.smooth_own


def moments_at_gaps(miss: Array, predicted: Array, deviation: Array, near: Neighbours) -> Moments:
    """From trials with readings as far off as each gap's. NaN where there are too few."""
    moments = np.full((len(_PAIRS), len(near.gaps)), np.nan)
    for sides in (1, 2):
        if not len(wanted := np.flatnonzero(near.sides == sides)):
            continue
        place, table = np.log2(near.distance[wanted]).clip(0), []
        for power in range(math.ceil(place.max()) + 1):
            terms = _terms(miss, predicted, deviation, 1 << power, sides)
            if (found := _moments(terms, 1 << power)) is None:
                break
            table.append(found)
        if table:
            place = np.minimum(place, len(table) - 1)
            below = place.astype(int)
            share, index = place - below, below * miss.shape[1] + near.feature[wanted]
            levels = np.hstack(table)
            rises = np.hstack([*table[1:], table[-1]]) - levels
            for moment, level, rise in zip(moments, levels, rises, strict=True):
                moment[wanted] = level.take(index) + share * rise.take(index)
    return Moments(*moments)


def trial_step(length: int) -> int:
    """A long series is tried only at every so many readings."""
    return length // _ENOUGH_TRIALS | 1


def keep_whole_trials(terms: Array) -> Array:
    """Set all terms of a trial to zero unless all are finite, and say which trials are left."""
    whole = np.isfinite(terms).all(0)
    # On the bits, because a masked copy is several times slower on scattered gaps.
    bits = terms.view(f"i{terms.itemsize}")
    bits *= whole.astype(bits.dtype)
    return np.asarray(whole)


def _terms(miss: Array, predicted: Array, deviation: Array, lag: int, sides: int) -> Array:
    n = max(len(miss) - sides * lag, 0)
    step = trial_step(n)
    own, *others = (slice(start, start + n, step) for start in (lag, 0, 2 * lag)[: sides + 1])
    terms = np.stack([miss[others[0]], predicted[others[0]], miss[own]])
    if sides == 2:
        terms[0] += miss[others[1]]
        terms[1] += predicted[others[1]]
        terms[:2] /= 2
    terms[1] -= predicted[own]
    terms /= deviation[own].copy()  # Whole, it is divided by in one loop, not one for each time.
    return terms


def _moments(terms: Array, lag: int) -> Array | None:
    """For each feature. The size comes from all trials, and the shape from the ordinary ones."""
    count = _totals(keep_whole_trials(terms).astype(terms.dtype))
    if count.sum() < _FEWEST_TRIALS:
        return None
    carried, smooth, own = terms
    errors = (carried - own) ** 2 + (carried + smooth - own) ** 2
    rate = count / np.maximum(_TAIL * _totals(errors), 1e-30)
    weighted = terms / (1 + errors * rate.astype(terms.dtype))
    shape = np.array([_totals(weighted[a] * terms[b]) for a, b in _PAIRS])
    shape *= count / np.maximum(shape[2], 1e-12)
    size = _pooled(_totals(own**2), count, _POOLED_TRIALS)
    # Trials that lie within one lag of each other say much the same.
    return size * _pooled(shape, count, _POOLED_TRIALS * lag)


def _totals(trials: Array) -> Array:
    """For each feature. BLAS sums down a narrow matrix several times as fast as `sum`."""
    return np.asarray(np.ones(len(trials), trials.dtype) @ trials, float)


def _pooled(sums: Array, count: Array, borrowed: int) -> Array:
    mean = sums.sum(-1, keepdims=True) / count.sum()
    return np.asarray((sums + borrowed * mean) / (count + borrowed))
