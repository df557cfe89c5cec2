"""The posterior in the gaps of series that share local signal and seasons. Time is the first axis.

Stochastic EM learns their cross-spectrum: each round draws the gaps from the last one's posterior.
"""

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from dhmd_dask.arrays import Array
from dhmd_dask.filling._spectrum import CrossSpectrum

_ROUNDS, _AVERAGED, _DRAWS = 10, 4, 5
_REPEATS, _FUNDAMENTAL = 0.2, 0.7
"""The rise in autocorrelation that shows a period, and the share of it that a shorter one needs."""
_SKEWED = 0.5
_HELD_OUT, _ENOUGH_HELD_OUT, _POOLED = 0.03, 1500, 20


def has_memory(data: Array) -> bool:
    """Whether a series says anything about its next step, or about the same time of a period."""
    standard, seen = _standardised(data)[0].clip(-3, 3), np.isfinite(data)
    products = (standard[1:] * standard[:-1]).sum(1)
    is_clear = products.sum() > 4 * np.sqrt(products @ products)
    return bool(is_clear or _period(standard, seen) > 1)


def in_gaps(data: Array) -> tuple[Array, Array]:
    """The mean and the variance of a measurement in each gap. Every series has some readings."""
    standard = _standardised(data)[0]
    if not (np.nanmin(data) >= 0 and np.mean(standard**3) > _SKEWED):
        return _normal_posterior(data)
    # The scatter of such data grows with their level, and that of their roots far less.
    mean, variance = _normal_posterior(np.sqrt(data))
    mean = mean.clip(0)
    return mean**2 + variance, 4 * mean**2 * variance + 2 * variance**2


def _normal_posterior(data: Array) -> tuple[Array, Array]:
    (standard, centre, size), n = _standardised(data), len(data)
    period = _period(standard, np.isfinite(data))
    # Whole periods keep the seasons' peaks sharp, and the gap at the end keeps the ends apart.
    padding = (0, (n + min(n // 8, 48)) // period * period + period - n), (0, 0)
    given, seen = np.pad(standard, padding).astype(np.float32), np.pad(np.isfinite(data), padding)
    rng = np.random.default_rng(0)
    held = seen & (rng.random(seen.shape) < min(_HELD_OUT, _ENOUGH_HELD_OUT / seen.sum()))
    missing, white = ~seen | held, rng.standard_normal(seen.shape, np.float32)
    mean, error = _first_guess(given, ~missing, period), np.zeros_like(given)
    samples, means = [mean], []
    for _ in range(_ROUNDS):
        spectrum = CrossSpectrum.of(samples)
        mean, draw = spectrum.conditioned(mean, missing), spectrum.operator(np.sqrt)(white)
        error = spectrum.conditioned(draw + error, missing) - draw
        samples = [mean + error, mean - error]
        means.append(mean)

    squares = error**2
    for _ in range(_DRAWS - 1):
        draw = spectrum.operator(np.sqrt)(rng.standard_normal(seen.shape, np.float32))
        squares += (spectrum.conditioned(_first_guess(draw, ~missing, period), missing) - draw) ** 2
    variance = _pooled_by_distance(squares / _DRAWS, missing)
    # A series holds few stretches as long as a long gap to learn from.
    variance *= 1 + (2 * _distance(missing) / n).clip(max=1)
    # The misses of readings from all the others show where the series are calm, and where not.
    variance *= _volatility(spectrum.operator(np.reciprocal)(mean) ** 2, ~missing)
    if held.sum() > _POOLED:
        misses = (mean - given)[held] ** 2 / (variance[held] + 1e-12)
        variance *= np.quantile(misses, 0.95) / 1.96**2
    # One series' own bursts leak into the others. Next to a reading, its own neighbours are safer.
    alone = spectrum.independent()
    pull = (alone.conditioned(mean, missing) - mean)[held] * np.broadcast_to(size, seen.shape)[held]
    miss = (given - mean)[held] * np.broadcast_to(size, seen.shape)[held]
    share = np.clip(pull @ miss / (pull @ pull + 1e-30), 0, 1) / _distance(~seen)
    final = spectrum.conditioned(np.where(held, given, mean), ~seen)
    own = alone.conditioned(final, ~seen)
    mean = final + np.mean(means[-_AVERAGED:], 0) - mean
    mean += share * (own - mean)
    return centre + size * mean[:n], size**2 * variance[:n]


def _standardised(data: Array) -> tuple[Array, Array, Array]:
    centre, size = np.nanmean(data, 0), np.nanstd(data, 0)
    return np.nan_to_num((data - centre) / np.where(size > 0, size, 1)), centre, size


def _running_mean(values: Array, seen: Array, width: int, prior: float) -> Array:
    total, count = (uniform_filter1d(a, width, 0) for a in (values * seen, seen.astype("f4")))
    return np.asarray(total / (count + prior / width))


def _period(standard: Array, seen: Array) -> int:
    """The lag at which the pooled autocorrelation has risen most, or 1."""
    n = len(standard)
    detail = (standard - _running_mean(standard, seen, max(n // 8, 3), 1e-3)) * seen
    products, pairs = (
        scipy.fft.irfft((np.abs(scipy.fft.rfft(a, 2 * n, 0)) ** 2).sum(1))[: n // 3 + 1]
        for a in (detail, 1.0 * seen)
    )
    correlation = products / np.maximum(pairs, max(pairs[0] / 1000, 1))
    rise = (correlation - np.minimum.accumulate(correlation)) / (correlation[0] + 1e-30)
    if rise[best := int(rise.argmax())] < max(_REPEATS, 8 / np.sqrt(n)):
        return 1
    for lag in (round(best / times) for times in range(best // 3, 1, -1)):
        divides = min(best % lag, -best % lag) <= 1
        if divides and rise[lag] >= max(_FUNDAMENTAL * rise[best], *rise[lag - 1 : lag + 2]):
            return lag
    return best


def _first_guess(given: Array, seen: Array, period: int) -> Array:
    """The seasonal mean, and then running means of what is left, from coarse to fine."""
    total, count = (a.reshape(-1, period, a.shape[1]).sum(0) for a in (given * seen, seen))
    season = (total + 0.3 * _running_mean(total / count.clip(1), count > 0, 3, 1e-3)) / (
        count + 0.3
    )
    guess = np.tile(season, (len(given) // period, 1))
    for width in 65, 9, 3:
        guess += _running_mean(given - guess, seen, width, 0.5)
    return np.where(seen, given, guess).astype(np.float32)


def _distance(missing: Array) -> Array:
    """The harmonic mean of those to the readings before and after."""
    n, time = len(missing), np.arange(len(missing))[:, None]
    before = time - np.maximum.accumulate(np.where(missing, -n, time))
    after = np.minimum.accumulate(np.where(missing, 2 * n, time)[::-1])[::-1] - time
    return np.asarray(2 / (1 / before.clip(1) + 1 / after.clip(1)))


def _pooled_by_distance(squares: Array, missing: Array) -> Array:
    """The mean over gaps as far from a reading, at times as empty, mostly of the same series."""
    width, distance = missing.shape[1], _distance(missing)
    kind = 2 * np.round(2 * np.log2(distance.clip(max=32))).astype(int) + missing.all(1)[:, None]
    cell, size = kind * width + np.arange(width), (kind.max() + 1) * width
    total, count = (
        np.bincount(cell[missing], terms, size).reshape(-1, width)
        for terms in (squares[missing], None)
    )
    usual = total.sum(1, keepdims=True) / count.sum(1, keepdims=True).clip(1)
    return np.asarray(((total + _POOLED / 4 * usual) / (count + _POOLED / 4)).take(cell))


def _volatility(squares: Array, seen: Array) -> Array:
    """The size of these about each entry, over that of its series."""
    squares = squares * seen / ((squares * seen).sum(0) / seen.sum(0).clip(1) + 1e-30)
    shared = ((squares.clip(max=25).sum(1) + _POOLED) / (seen.sum(1) + _POOLED))[:, None]
    return np.asarray(shared * (1 + _running_mean(squares / shared - 1, seen, 13, 4)))
