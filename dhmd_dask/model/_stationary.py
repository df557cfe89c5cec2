"""A stationary prior whose spectrum is learned: one that falls, with any clear peaks."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter
from scipy.optimize import isotonic_regression

from dhmd_dask.arrays import Array
from dhmd_dask.model._haar import noise_spectrum
from dhmd_dask.model._multiscale import Posterior

_ROUNDS, _DAMPING = 6, 0.7
_NARROWEST, _GROWTH = 4, 1.35
"""Of the bins in which the spectrum is estimated."""
_PEAK = 3
_LOG_BIAS = np.euler_gamma + np.log(2)


def stationary(
    values: Array, precision: Array, axes: tuple[int, ...], lags: Sequence[Array]
) -> Posterior:
    """Expectation propagation makes the uneven noise look white to a prior on the DCT."""
    given = tuple(map(slice, values.shape))
    padding = [
        (0, scipy.fft.next_fast_len(n, real=True) - n if axis in axes else 0)
        for axis, n in enumerate(values.shape)
    ]
    values, precision = np.pad(values, padding), np.pad(precision, padding)
    colour = noise_spectrum([own * (a in axes) for a, own in enumerate(lags)], values.shape)
    bins, counts = _frequency_bins(values.shape, axes)
    mean, variance = np.zeros_like(values), float(np.average(values**2, weights=precision)) + 1e-9
    for step in (1.0, *[_DAMPING] * (_ROUNDS - 1)):
        trust = precision * variance / (1 + precision * variance)
        usual = min(max(float(trust.mean(dtype=float)), 1e-9), 1 - 1e-7)
        noise = variance * float(np.mean(1 / (1 + precision * variance), dtype=float)) / usual
        coefficients = scipy.fft.dctn(
            mean + trust / usual * (values - mean), axes=axes, norm="ortho"
        )
        power, learned = _spectrum(coefficients**2 / (noise * colour), bins, counts, axes)
        gain = (1 - 1 / power).clip(1e-6, 1 - 1e-6)
        smooth = scipy.fft.idctn(
            (gain - gain.mean()) * coefficients, axes=axes, norm="ortho", overwrite_x=True
        )
        share = float(gain.mean(dtype=float))
        mean += step * (smooth / (1 - share) - mean)
        variance *= (noise * share / (1 - share) / variance) ** step
    missed = 1 / (1 + precision * variance)
    mean += (1 - missed) * (values - mean)
    widening = float(np.mean(gain * colour)) / share
    freedom = float((1 - missed).sum()) * widening + learned
    return Posterior(mean[given], variance * missed[given], freedom)


def _spectrum(power: Array, bins: Array, counts: Array, axes: tuple[int, ...]) -> tuple[Array, int]:
    """The expected power over the noise, and the number of parameters that it took."""

    def falling(binned: Array) -> Array:
        return np.asarray(isotonic_regression(binned, weights=counts, increasing=False).x.clip(1))

    def means(values: Array) -> Array:
        return np.asarray(np.bincount(bins.ravel(), values.ravel()) / counts)

    # Peaks are judged against the mean logarithm, which they hardly raise.
    rough = falling(np.exp(means(np.log(power + 1e-6)) + _LOG_BIAS)).astype(power.dtype)[bins]
    near, looks = uniform_filter(power, _PEAK, axes=axes), _PEAK ** len(axes)
    surprise = np.log(power.size) / looks
    peaks = near > float(1 + 2 * np.sqrt(surprise) + 2 * surprise) * rough
    levels = falling(means(np.where(peaks, rough, power)) - np.sqrt(0.5 / counts))
    learned = len(np.unique(levels)) + np.count_nonzero(peaks) // looks
    return np.where(peaks, near, levels.astype(power.dtype)[bins]), int(learned)


@lru_cache(4)
def _frequency_bins(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Each coefficient's bin by its radial frequency, and the size of each bin."""
    grids = np.indices(shape, sparse=True)
    radius = np.broadcast_to(sum((grids[axis] / shape[axis]) ** 2 for axis in axes), shape)
    ordered, edges = np.sort(radius, axis=None), [0]
    while (edge := max(edges[-1] + _NARROWEST, int(_GROWTH * edges[-1]))) < ordered.size:
        edges.append(edge)
    bins = np.searchsorted(np.unique(ordered[edges]), radius, "right") - 1
    return bins, np.bincount(bins.ravel())
