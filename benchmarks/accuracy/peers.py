"""The other methods. Each takes a matrix and returns a function from a rank to an estimate."""

import contextlib
import functools
import io
from collections.abc import Callable

import numpy as np
from matrices import Matrix
from scipy.stats import median_abs_deviation

REFILL_ROUNDS = 15
LEAST_SQUARES_ROUNDS = 10
ROBUSTA_ROUNDS = 10
NOISIEST_WHITENED_SIGMA = 3

AtRank = Callable[[int], np.ndarray]
Peer = Callable[[Matrix, bool], AtRank]  # the flag: remove the column means first
Factors = tuple[np.ndarray, np.ndarray]


class ScaledSVD:
    """Truncations of (data - offset) / scale, with the gaps refilled from the truncation."""

    def __init__(self, data: np.ndarray, mean: np.ndarray, centred: bool, scale=1.0):
        self.gaps = np.isnan(data)
        self.offset = mean if centred else 0.0
        self.scale = scale
        self.filled = (np.where(self.gaps, mean, data) - self.offset) / scale

    @functools.cached_property
    def svd(self):
        return np.linalg.svd(self.filled, full_matrices=False)

    def factors(self, rank: int) -> Factors:
        left, right = self.svd.U[:, :rank] * self.svd.S[:rank], self.svd.Vh[:rank].T
        if rank and self.gaps.any():
            for _ in range(REFILL_ROUNDS):
                refilled = np.where(self.gaps, left @ right.T, self.filled)
                right = np.linalg.qr(refilled.T @ left).Q
                left = refilled @ right
        return left, right

    def estimate(self, rank: int) -> np.ndarray:
        left, right = self.factors(rank)
        return self.offset + self.scale * (left @ right.T)


def plain_svd(matrix: Matrix, centred: bool) -> AtRank:
    return ScaledSVD(matrix.data, _column_means(matrix, matrix.present), centred).estimate


def dyson_equalizer(matrix: Matrix, centred: bool) -> AtRank:
    from dyson_equalizer.algorithm import compute_scaling_factors

    unscaled = ScaledSVD(matrix.data, _column_means(matrix, matrix.present), centred)
    variance = np.outer(*compute_scaling_factors(unscaled.svd))
    mean = _column_means(matrix, matrix.present / variance)
    return ScaledSVD(matrix.data, mean, centred, np.sqrt(variance)).estimate


def screenot(matrix: Matrix, centred: bool) -> AtRank:
    from screenot.ScreeNOT import computeOptThreshold, createPseudoNoise

    whitened = _whiten(matrix, centred, *_noise_scales(matrix))
    # The package's search has an absolute tolerance, so the values are brought near 1.
    values = whitened.svd.S / np.median(whitened.svd.S)
    aspect = min(matrix.data.shape) / max(matrix.data.shape)
    estimate = functools.cache(whitened.estimate)

    def at_bound(rank_bound: int) -> np.ndarray:
        threshold = computeOptThreshold(createPseudoNoise(values, rank_bound), aspect)
        return estimate(int(np.sum(values > threshold)))

    return at_bound


def weighted_least_squares(matrix: Matrix, centred: bool) -> AtRank:
    offset, data, start = _weighted_problem(matrix, centred)
    weights = matrix.weights
    weighted = weights * data

    def at_rank(rank: int) -> np.ndarray:
        if rank == 0:
            return offset + np.zeros_like(data)
        left, right = start(rank)
        for _ in range(LEAST_SQUARES_ROUNDS):
            left = np.linalg.qr(_regress_rows(weighted, weights, np.linalg.qr(right).Q)).Q
            right = _regress_rows(weighted.T, weights.T, left)
        return offset + left @ right.T

    return at_rank


def robusta_hmf(matrix: Matrix, centred: bool) -> AtRank:
    import jax.numpy as jnp
    from robusta_hmf import Robusta
    from robusta_hmf.state import RHMFState

    offset, data, start = _weighted_problem(matrix, centred)

    def at_rank(rank: int) -> np.ndarray:
        if rank == 0:
            return offset + np.zeros_like(data)
        left, right = start(rank)
        weights = matrix.weights
        if matrix.ivar is None and not matrix.is_counts:
            # Its loss judges residuals in sigmas, so unit weights would depend on the units.
            residuals = (data - left @ right.T)[matrix.present]
            weights = weights / median_abs_deviation(residuals, scale="normal") ** 2
        # With a plain int for `it`, every iteration is compiled anew.
        state = RHMFState(A=left, G=right, it=jnp.zeros((), int))
        model = Robusta(rank)
        with contextlib.redirect_stdout(io.StringIO()):
            model.fit(jnp.asarray(data), jnp.asarray(weights), ROBUSTA_ROUNDS, init_state=state)
        return offset + np.asarray(model.synthesize())

    return at_rank


def _column_means(matrix: Matrix, weights: np.ndarray) -> np.ndarray:
    return np.average(np.nan_to_num(matrix.data), axis=0, weights=weights)


def _noise_scales(matrix: Matrix) -> Factors:
    """The row and column factors whose product is nearest, in logarithm, to the stated sigma."""
    log_sigma = -0.5 * np.log(np.where(matrix.present, matrix.weights, np.nan))
    columns = np.nanmean(log_sigma, axis=0)
    for _ in range(3):
        rows = np.nanmean(log_sigma - columns, axis=1)
        columns = np.nanmean(log_sigma - rows[:, None], axis=0)
    return np.exp(rows), np.exp(columns)


def _whiten(matrix: Matrix, centred: bool, rows: np.ndarray, columns: np.ndarray) -> ScaledSVD:
    scale = np.outer(rows, columns)
    # An entry far noisier than the product says would become a component of its own.
    usable = np.sqrt(matrix.weights) * scale > 1 / NOISIEST_WHITENED_SIGMA
    mean = _column_means(matrix, matrix.weights)
    return ScaledSVD(np.where(usable, matrix.data, np.nan), mean, centred, scale)


def _weighted_problem(
    matrix: Matrix, centred: bool
) -> tuple[np.ndarray | float, np.ndarray, Callable[[int], Factors]]:
    """The offset, the data less the offset, and starting factors from the whitened SVD."""
    rows, columns = _noise_scales(matrix)
    whitened = _whiten(matrix, centred, rows, columns)

    def start(rank: int) -> Factors:
        left, right = whitened.factors(rank)
        return rows[:, None] * left, columns[:, None] * right

    return whitened.offset, np.nan_to_num(matrix.data - whitened.offset), start


def _regress_rows(weighted: np.ndarray, weights: np.ndarray, basis: np.ndarray) -> np.ndarray:
    rank = basis.shape[1]
    products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    grams = (weights @ products).reshape(-1, rank, rank)
    # A row with fewer entries than the rank would be singular.
    grams += 1e-10 * np.trace(grams, axis1=1, axis2=2)[:, None, None] * np.eye(rank)
    return np.linalg.solve(grams, (weighted @ basis)[:, :, None]).squeeze(2)


PEERS: dict[str, Peer] = {
    "svd": plain_svd,
    "wls": weighted_least_squares,
    "robusta": robusta_hmf,
    "dyson": dyson_equalizer,
    "screenot": screenot,
}
