"""Pretend that each reading is a gap, and see what its neighbours would have said about it.

There are three terms, in units of the model's predictive deviation:
the neighbours' misses, the neighbours' predictions less this one's, and this one's miss.
"""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.filling._neighbours import Neighbours

_POOLED_TRIALS = 20
"""A feature borrows this many independent trials from all the others."""
_FEWEST_TRIALS, _ENOUGH_TRIALS = 50, 1000
_TAIL = 4.0
"""Trials that err by more than this many mean squares count for less."""


def moments_at_gaps(
    miss: Array, predicted: Array, deviation: Array, near: Neighbours, reach: int
) -> Array:
    """The 3 x 3 second moments of the terms, for readings as far off as each gap's; else NaN."""
    moments = np.full((len(near.time), 3, 3), np.nan)
    for sides in (1, 2):
        if not (wanted := near.sides == sides).any():
            continue
        table = []
        for lag in (1 << power for power in range(reach.bit_length())):
            terms = _terms(miss, predicted, deviation, lag, sides)
            if (found := _moments(terms, lag)) is None:
                break
            table.append(found)
        if table:
            place = np.log2(near.distance[wanted]).clip(0, len(table) - 1)
            below, feature = place.astype(int), near.feature[wanted]
            share, stack = (place - below)[:, None, None], np.stack([*table, table[-1]])
            moments[wanted] = (1 - share) * stack[below, feature] + share * stack[
                below + 1, feature
            ]
    return moments


def _terms(miss: Array, predicted: Array, deviation: Array, lag: int, sides: int) -> Array:
    n = max(len(miss) - sides * lag, 0)
    step = n // _ENOUGH_TRIALS | 1
    own, *others = (slice(start, start + n, step) for start in (lag, 0, 2 * lag)[: sides + 1])
    carried, smooth = (sum(series[part] for part in others) / sides for series in (miss, predicted))
    return np.asarray(np.stack([carried, smooth - predicted[own], miss[own]]) / deviation[own])


def _moments(terms: Array, lag: int) -> Array | None:
    """For each feature. The size comes from all trials, and the shape from the ordinary ones."""
    valid = np.isfinite(terms).all(0)
    if (count := valid.sum(0)).sum() < _FEWEST_TRIALS:
        return None
    terms = np.where(valid, terms, 0)
    carried, smooth, own = terms
    errors = (carried - own) ** 2 + (carried + smooth - own) ** 2
    weight = 1 / (1 + errors * count / np.maximum(_TAIL * errors.sum(0), 1e-300))
    shape = np.einsum("atj,btj->jab", terms * weight, terms)
    shape *= (count / np.maximum(shape[:, 2, 2], 1e-12))[:, None, None]
    size = _pooled((own**2).sum(0)[:, None, None], count, _POOLED_TRIALS)
    # Trials that lie within one lag of each other say much the same.
    return size * _pooled(shape, count, _POOLED_TRIALS * lag)


def _pooled(sums: Array, count: Array, borrowed: int) -> Array:
    return np.asarray(
        (sums + borrowed * sums.sum(0) / count.sum()) / (count + borrowed)[:, None, None]
    )
