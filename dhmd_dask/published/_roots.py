"""(C (shift + C))^-½ for a covariance C: the one matrix root that the estimator needs."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy

from dhmd_dask.arrays import Array
from dhmd_dask.noise import Covariance, Dense, Diagonal

_NODES_A_LOG = 1.3
"""The error falls as exp(-2π² nodes / (3 + log condition)), so this gives ten digits."""


def inverse_root(covariance: Covariance, shift: float) -> Callable[[Array], Array]:
    """The product of (C (shift + C))^-½ with matrices of `covariance.size` rows."""

    def gains(eigenvalues: Array) -> Array:
        return np.asarray(1 / np.sqrt(eigenvalues) / np.sqrt(shift + eigenvalues))

    if isinstance(covariance, Diagonal):
        return partial(np.multiply, gains(covariance.diagonal())[:, None])
    if isinstance(covariance, Dense):
        values, vectors = np.linalg.eigh(covariance.dense())
        return partial(np.matmul, vectors * gains(values) @ vectors.T)
    # A long axis has only a quadrature for its spectrum, which may miss the very least value.
    least = float(covariance.spectrum().values.min()) / 4
    return partial(_sum_of_solves, covariance, *_quadrature(least, shift))


def _quadrature(least: float, shift: float) -> tuple[Array, Array]:
    """t and w such that (x (shift + x))^-½ = sum of w / (x + t), for every x above `least`.

    Exactly, it is (2/π) ∫ dτ / ((1 + τ²) (x + t)) over τ > 0, with t = shift τ² / (1 + τ²). Taking
    τ as a Jacobi elliptic function makes the midpoint rule equally good for all such x.
    """
    parameter = min(shift / (least + shift), 1 - 1e-14)
    count = math.ceil(_NODES_A_LOG * (3 - math.log1p(-parameter)))
    step, scale = scipy.special.ellipk(parameter) / count, math.sqrt(1 - parameter)
    sn, cn, dn, _ = scipy.special.ellipj(step * (np.arange(count) + 0.5), parameter)
    total = cn**2 + (scale * sn) ** 2
    return shift * (scale * sn) ** 2 / total, 2 / math.pi * step * scale * dn / total


def _sum_of_solves(covariance: Covariance, shifts: Array, weights: Array, x: Array) -> Array:
    total = np.zeros(x.shape)
    for shift, weight in zip(shifts, weights, strict=True):
        total += weight * covariance.solve(x, shift)
    return total
