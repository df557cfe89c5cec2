"""Pulling sample variances and eigenvalues in by as much as chance has spread them."""

import numpy as np
import scipy

from dhmd_dask.arrays import Array

_FOLDS = 5


def shrunk_variances(sample_variances: Array, freedom: Array | int) -> Array:
    """Empirical Bayes on the log scale, where a sample variance has a known bias and scatter."""
    half = np.asarray(freedom) / 2
    logs = np.log(sample_variances) - scipy.special.digamma(half) + np.log(half)
    scatter = np.broadcast_to(scipy.special.polygamma(1, half), logs.shape)
    centre = np.average(logs, weights=1 / scatter)
    spread = max(np.average((logs - centre) ** 2 - scatter, weights=1 / scatter), 0)
    shrunk = centre + (logs - centre) * spread / (spread + scatter)
    # A hot or very quiet line is not one of the crowd, so no line moves beyond its own error.
    reach = 2 * np.sqrt(scatter)
    return np.asarray(np.exp(np.clip(shrunk, logs - reach, logs + reach)))


def mode_scores(samples: Array) -> Array:
    """Orthonormal scores, as columns, of the modes that are too strong for white samples."""
    count, size = samples.shape
    squares, axes = _principal_axes(samples)
    root_edge = np.sqrt(count) + np.sqrt(size)
    tracy_widom = (count**-0.5 + size**-0.5) ** (1 / 3) / root_edge
    clear = np.flatnonzero(squares > root_edge**2 * (1.02 + 3 * tracy_widom))
    # The cap leaves enough of the samples to fit the rest of the model.
    clear = clear[: max(1, min(count, size) // 4)]
    return np.asarray(samples @ axes[:, clear] / np.sqrt(squares[clear]))


def shrunk_covariance(samples: Array) -> Array:
    """Keep the sample eigenvectors, and measure the variance along each on held-out samples."""
    count, size = samples.shape
    axes = _principal_axes(samples)[1]
    folds = [np.arange(count) % _FOLDS == fold for fold in range(_FOLDS)]
    held_out = [
        np.sum((samples[fold] @ _principal_axes(samples[~fold])[1]) ** 2, axis=0) for fold in folds
    ]
    rank = min(axes.shape[1], *map(len, held_out))
    along = np.sum([energy[:rank] for energy in held_out], axis=0) / count
    elsewhere = (np.sum(samples**2) / count - along.sum()) / max(size - rank, 1)
    # Sample eigenvectors come in order of true variance, on average; enforcing it smooths.
    smooth = scipy.optimize.isotonic_regression(
        np.append(along, np.full(size - rank, elsewhere)), increasing=False
    ).x.clip(1e-6)
    axes = axes[:, :rank]
    return np.asarray(smooth[-1] * np.eye(size) + axes * (smooth[:rank] - smooth[-1]) @ axes.T)


def _principal_axes(samples: Array) -> tuple[Array, Array]:
    """Squared singular values, largest first, and their right singular vectors as columns."""
    wide = samples.shape[0] < samples.shape[1]
    squares, vectors = np.linalg.eigh(samples @ samples.T if wide else samples.T @ samples)
    kept = np.flatnonzero(squares > 1e-12 * squares[-1])[::-1]
    squares, vectors = squares[kept], vectors[:, kept]
    return squares, samples.T @ vectors / np.sqrt(squares) if wide else vectors
