"""Fill the gaps of series in memory. Time runs down the first axis.

What the modes miss of a feature is often correlated in time. So the model's prediction in a gap is
corrected by its misses at the nearest readings, and drawn toward plain interpolation, by as much as
trials on the feature's own readings show to help. Where time means nothing, that is not at all.
"""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.filling._neighbours import Neighbours
from dhmd_dask.filling._trials import keep_whole_trials, moments_at_gaps, trial_step

REACH = 64
_DOUBT, _LONGEST_DOUBT = 6.0, 12
"""Set on simulated networks and on hourly smoke readings. Twice this does nearly as well."""
_LARGEST_MISS = 8.0
"""In deviations. One glitch must not widen the intervals of a whole series."""


def fill_series(
    data: Array, predicted: Array, deviation: Array, loading_std: Array, times: slice
) -> None:
    """Fill the gaps of `data` at these times, and put their standard deviations in `deviation`.

    `predicted` is the model's value for an entry that it has not seen, `deviation` that of a
    measurement about it, and `loading_std` the part of that which the series' own loadings cause.
    """
    miss = data - predicted
    near = Neighbours.of(np.isfinite(miss), REACH, times)
    if not len(near.gaps):
        return

    tamed = (miss / deviation).clip(-_LARGEST_MISS, _LARGEST_MISS)
    moments = moments_at_gaps(tamed * deviation, predicted, deviation, near)
    # The squares of float32 values can leave its range.
    own, unit, loading = (
        x.take(near.gaps).astype(float) for x in (predicted, deviation, loading_std)
    )
    if (unpredicted := np.isnan(own)).any():
        unit = np.where(unpredicted, near.interpolated(deviation), unit)
    unit, linear = unit**2, near.interpolated(data)
    linear_variance = unit * moments.interpolation_variance

    carry, pull, left = moments.regression()
    carried = near.interpolated(miss)
    corrected, variance = own + carry * carried + pull * (linear - carried - own), unit * left

    # Trials hide one reading, but a long gap hides a run. Where misses persist, the loadings
    # have followed such runs elsewhere, and err by more than the trials show.
    length = np.minimum(near.distance, _LONGEST_DOUBT) - 1
    doubt = _DOUBT * _persistence(tamed) * length * loading**2
    advantage = np.maximum(linear_variance - variance, 1e-300)
    trust = advantage / (advantage + doubt)
    estimate = linear + trust * (corrected - linear)
    variance += trust * doubt

    alone = np.isnan(moments.own)
    estimate[alone], variance[alone] = own[alone], (unit + doubt)[alone]
    if unpredicted.any():  # As at a time with no readings at all.
        empty = unpredicted & (linear_variance < _variances(data.astype(float))[near.feature])
        estimate[empty], variance[empty] = linear[empty], linear_variance[empty]
    given = data.take(near.gaps)
    data.put(near.gaps, np.where(np.isnan(given), estimate, given))
    deviation.put(near.gaps, np.where(np.isnan(estimate), np.nan, np.sqrt(np.maximum(variance, 0))))


def _persistence(misses: Array) -> float:
    """The correlation of neighbours, if it is positive."""
    step = trial_step(len(misses))
    pairs = np.stack([misses[:-1:step], misses[1::step]])
    keep_whole_trials(pairs)
    products, squares = (float((pairs[1] * other).sum()) for other in pairs)
    return max(products, 0) / max(squares, 1e-300)


def _variances(data: Array) -> Array:
    count = np.maximum(np.isfinite(data).sum(0), 1)
    return np.asarray(np.nansum((data - np.nansum(data, 0) / count) ** 2, 0) / count)
