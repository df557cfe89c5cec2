"""Fill the gaps of series in memory. Time runs down the first axis.

What the modes miss of a feature is often correlated in time. So the model's prediction in a gap is
corrected by its misses at the nearest readings, and drawn toward plain interpolation, by as much as
trials on the feature's own readings show to help. Where time means nothing, that is not at all.
"""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.filling._neighbours import Neighbours
from dhmd_dask.filling._trials import moments_at_gaps

REACH = 64
_DOUBT, _LONGEST_DOUBT = 6.0, 12
"""Set on simulated networks and on hourly smoke readings. Twice this does nearly as well."""
_LARGEST_MISS = 8.0
"""In deviations. One glitch must not widen the intervals of a whole series."""
_INTERPOLATION = np.array([1.0, 1.0, -1.0])
"""Plain interpolation errs by this combination of the terms of a trial."""


def fill_series(
    data: Array, predicted: Array, deviation: Array, loading_std: Array
) -> tuple[Array, Array]:
    """The data with their gaps filled, and the standard deviation of a measurement about that.

    `predicted` is the model's value for an entry that it has not seen, `deviation` that of a
    measurement about it, and `loading_std` the part of that which the series' own loadings cause.
    """
    miss = data - predicted
    near = Neighbours.of(np.isfinite(miss), REACH)
    filled, std = np.where(np.isnan(data), predicted, data), deviation.copy()
    if not len(near.time):
        return filled, std

    tamed = miss.clip(-_LARGEST_MISS * deviation, _LARGEST_MISS * deviation)
    moments = moments_at_gaps(tamed, predicted, deviation, near, REACH)
    own, linear = predicted[near.gaps], near.interpolated(data)
    unit = np.where(np.isnan(own), near.interpolated(deviation), deviation[near.gaps]) ** 2
    linear_variance = unit * (moments @ _INTERPOLATION @ _INTERPOLATION)

    terms = np.column_stack([near.interpolated(miss), near.interpolated(predicted) - own])
    slopes = _regression(moments)
    corrected = own + np.vecdot(slopes, terms)
    variance = unit * (moments[:, 2, 2] - np.vecdot(slopes, moments[:, :2, 2]))

    # Trials hide one reading, but a long gap hides a run. Where misses persist, the loadings
    # have followed such runs elsewhere, and err by more than the trials show.
    length = np.minimum(near.distance, _LONGEST_DOUBT) - 1
    doubt = _DOUBT * _persistence(tamed / deviation) * length * loading_std[near.gaps] ** 2
    advantage = np.maximum(linear_variance - variance, 1e-300)
    trust = advantage / (advantage + doubt)
    estimate = linear + trust * (corrected - linear)
    variance += trust * doubt

    alone = np.isnan(moments[:, 0, 0])
    estimate[alone], variance[alone] = own[alone], (unit + doubt)[alone]
    # A time with no readings at all has no prediction.
    empty = np.isnan(own) & (linear_variance < _variances(data)[near.feature])
    estimate[empty], variance[empty] = linear[empty], linear_variance[empty]
    filled[near.gaps] = np.where(np.isnan(data[near.gaps]), estimate, data[near.gaps])
    std[near.gaps] = np.where(np.isnan(estimate), np.nan, np.sqrt(np.maximum(variance, 0)))
    return filled, std


def _regression(moments: Array) -> Array:
    """The slopes of the last term on the first two."""
    normal = np.nan_to_num(moments[:, :2, :2]) * (1 + 1e-9 * np.eye(2)) + 1e-12 * np.eye(2)
    return np.asarray(np.linalg.solve(normal, np.nan_to_num(moments[:, :2, 2:]))[..., 0])


def _persistence(misses: Array) -> float:
    """The correlation of neighbours, if it is positive."""
    products = misses[1:] * misses[:-1]
    squares = np.where(np.isnan(products), 0, misses[1:] ** 2).sum()
    return float(max(np.nansum(products), 0) / max(squares, 1e-300))


def _variances(data: Array) -> Array:
    count = np.maximum(np.isfinite(data).sum(0), 1)
    return np.asarray(np.nansum((data - np.nansum(data, 0) / count) ** 2, 0) / count)
