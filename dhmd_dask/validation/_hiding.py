"""Which readings to hide."""

import numpy as np

from dhmd_dask.arrays import Array

_SHARE = 0.1
_LEAST_REAL = 0.01
"""Fewer gaps than this share of the data are too few to copy."""
_OUTAGE, _TRIES = 1 / 15, 20


def scattered(seen: Array, rng: np.random.Generator) -> Array:
    return np.asarray(seen & (rng.random(seen.shape) < _SHARE))


def like_real_gaps(seen: Array, alive: Array, time: int, rng: np.random.Generator) -> Array:
    """The data's own gaps, moved along every axis. Without any, one outage in each series.

    `alive` is false throughout a sample or feature with no data, such as land in an ocean field.
    """
    gaps, hidden = alive & ~seen, np.zeros_like(seen)
    if gaps.sum() < _LEAST_REAL * seen.sum():
        length = seen.shape[time]
        span = max(round(_OUTAGE * length), 1)
        start = rng.integers(length - span + 1, size=seen.shape[:time] + seen.shape[time + 1 :])
        since = np.moveaxis(np.arange(length) - start[..., None], -1, time)
        return np.asarray(seen & (since >= 0) & (since < span))
    for _ in range(_TRIES):
        hidden |= seen & np.roll(gaps, rng.integers(seen.shape), tuple(range(seen.ndim)))
        if hidden.sum() > _SHARE / 2 * seen.sum():
            break
    return hidden
