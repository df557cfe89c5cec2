"""A covariance from samples that hold only noise.

Structure is added in order of how few numbers it takes, each step only where the samples clearly
show it: variances, one autoregression for the whole axis, local departures from it, shared modes.
"""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise import _bands
from dhmd_dask.noise._autoregressive import AR, yule_walker
from dhmd_dask.noise._checks import real_array
from dhmd_dask.noise._covariance import Covariance
from dhmd_dask.noise._dense import Dense
from dhmd_dask.noise._diagonal import Diagonal
from dhmd_dask.noise._scaled import Scaled
from dhmd_dask.noise._shrinkage import mode_scores, shrunk_covariance, shrunk_variances

_MAX_ORDER = 32
_LOCAL_LAGS = 3
_DENSE_LINES = 5000
_DENSE_SAMPLES = 10
_REFILLS = 2
_REFITS = 2
_TINY = 1e-12


def from_samples(noise_only: ArrayLike) -> Covariance:
    """Estimate the covariance of the lines from an array of samples x lines, with NaN for gaps.

    Each line's mean is removed. A line that is constant or seen fewer than twice gets a typical
    variance. The result is Diagonal, a Scaled AR, or, for up to 5,000 lines, Dense.
    """
    samples = real_array(noise_only, "noise_only")
    if samples.ndim != 2 or np.isinf(samples).any():
        raise InputError("noise_only must be samples x lines, finite but for NaN at the gaps")
    varies = np.fmax.reduce(samples, initial=-np.inf) > np.fmin.reduce(samples, initial=np.inf)
    seen = np.isfinite(samples) & varies
    samples, seen = samples[seen.any(axis=1)], seen[seen.any(axis=1)]
    if len(samples) < 3:
        raise InputError("noise_only needs at least three samples, and lines that vary")

    counts = seen.sum(axis=0)
    centred = np.where(seen, samples - samples.sum(axis=0, where=seen) / counts.clip(1), 0)
    raw = np.sum(centred**2, axis=0) / (counts - 1).clip(1)
    variances = np.empty(raw.size)
    variances[varies] = shrunk_variances(raw[varies], counts[varies] - 1)
    variances[~varies] = np.median(variances[varies])

    standard = centred / np.sqrt(np.where(varies, raw, 1))
    stationary = _autoregression(standard, seen, freedom=counts[varies].mean() - 1)
    if raw.size <= _DENSE_LINES and len(samples) >= _DENSE_SAMPLES:
        correlation = _full_correlation(standard, seen, stationary)
        if correlation is not None:
            return Dense(correlation * np.sqrt(np.outer(variances, variances)))
    return Scaled(stationary, variances) if stationary.coefficients.any() else Diagonal(variances)


def _autoregression(standard: Array, seen: Array, freedom: float) -> AR:
    """The autoregression that the Bayesian information criterion picks; white if none."""
    size = standard.shape[1]
    squares, lagged = standard**2, np.ones(min(_MAX_ORDER, size // 2) + 1)
    for lag in range(1, lagged.size):
        pairs = seen[:, lag:] & seen[:, :-lag]
        norm = np.sqrt(squares[:, lag:].sum(where=pairs) * squares[:, :-lag].sum(where=pairs))
        lagged[lag] = np.einsum("ij,ij", standard[:, lag:], standard[:, :-lag]) / (norm or 1)
    # A sample correlation is biased towards zero, and pooling lines does not remove that.
    lagged *= 1 + (1 - lagged**2) / (2 * freedom)
    count = freedom * seen.any(axis=0).sum()
    coefficients, _ = min(
        yule_walker(lagged), key=lambda fit: count * np.log(fit[1]) + fit[0].size * np.log(count)
    )
    return AR(coefficients if coefficients.size else 0.0, size)


def _full_correlation(standard: Array, seen: Array, stationary: AR) -> Array | None:
    """The correlation matrix, or None if the samples agree with `stationary`."""
    if seen.all():
        return _complete_correlation(standard)
    # Stochastic EM: gaps drawn from a poorer model dilute the structure, so they are drawn again.
    correlation = _complete_correlation(_filled(standard, seen, stationary.dense()))
    for _ in range(_REFILLS):
        if correlation is not None:
            correlation = _complete_correlation(_filled(standard, seen, correlation))
    return correlation


def _filled(standard: Array, seen: Array, correlation: Array) -> Array:
    """Draw the gaps, given the rest. Zeros there would pass for structure."""
    rng, precision = np.random.default_rng(0), np.linalg.inv(correlation)
    filled, pulls = standard.copy(), standard @ precision
    for index in np.flatnonzero(~seen.all(axis=1)):
        gaps = ~seen[index]
        root = np.linalg.cholesky(precision[np.ix_(gaps, gaps)])
        jitter = root @ rng.standard_normal(len(root))
        filled[index, gaps] = scipy.linalg.cho_solve((root, True), jitter - pulls[index, gaps])
    return filled


def _complete_correlation(standard: Array) -> Array | None:
    """The correlation of samples without gaps, or None if one autoregression explains it."""
    # A reflection turns m centred samples into m - 1 independent ones.
    centred = standard - standard.mean(axis=0)
    samples = centred[1:] - centred[0] / (np.sqrt(len(centred)) + 1)

    # Shared modes correlate neighbours too, so the short range is refitted without them.
    whitener, departs = _short_range_whitener(samples)
    scores = mode_scores(samples @ whitener.T)
    if not (scores.size or departs):
        return None
    for _ in range(_REFITS):
        whitener, _departs = _short_range_whitener(
            samples - scores @ (scores.T @ samples), scores.shape[1]
        )
        scores = mode_scores(samples @ whitener.T)

    inner = shrunk_covariance(samples @ whitener.T) if scores.size else np.eye(samples.shape[1])
    unwhiten = scipy.sparse.linalg.splu(whitener.tocsc(), permc_spec="NATURAL").solve
    covariance = unwhiten(unwhiten(inner).T)
    return np.asarray(covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal())))


def _short_range_whitener(samples: Array, n_removed: int = 0) -> tuple[Any, bool]:
    """A sparse matrix that whitens a sample, and whether it departs from one autoregression."""
    freedom, size = len(samples) - n_removed, samples.shape[1]
    deviations = np.sqrt(np.sum(samples**2, axis=0) / freedom + _TINY)
    stationary = _autoregression(samples / deviations, np.ones(samples.shape, bool), freedom)
    bands = _bands.cholesky(stationary.scaled_precision(deviations))
    whitener = scipy.sparse.dia_array((bands, -np.arange(len(bands))), (size, size)).T.tocsr()
    departs = False
    for lag in range(1, min(_LOCAL_LAGS + 1, size)):
        slopes = _local_slopes(samples @ whitener.T, lag, freedom)
        if slopes.any():
            departs = True
            whitener = whitener - scipy.sparse.diags_array(slopes, offsets=lag) @ whitener
    left = np.sum((samples @ whitener.T) ** 2, axis=0) / freedom + _TINY
    return scipy.sparse.diags_array(left**-0.5) @ whitener, departs


def _local_slopes(white: Array, lag: int, freedom: int) -> Array:
    """Each line's regression on the one `lag` later, shrunk by the share that chance explains."""
    norms = np.sqrt(np.sum(white**2, axis=0)) + _TINY
    correlations = np.sum(white[:, :-lag] * white[:, lag:], axis=0) / (norms[:-lag] * norms[lag:])
    excess = freedom * np.mean(correlations**2)
    if excess < 1.05 + 5 * np.sqrt(2 / correlations.size):
        return np.zeros(correlations.size)
    return np.asarray((1 - 1 / excess) * correlations * norms[:-lag] / norms[lag:])
