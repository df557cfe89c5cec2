"""Symmetric banded matrices in LAPACK's lower form: bands[h, j] = M[j + h, j]."""

from collections.abc import Callable

import numpy as np
import scipy

from dhmd_dask.arrays import Array


def multiply(bands: Array, x: Array) -> Array:
    product: Array = bands[0, :, None] * x
    for lag in range(1, len(bands)):
        band = bands[lag, :-lag, None]
        product[lag:] += band * x[:-lag]
        product[:-lag] += band * x[lag:]
    return product


def scaled(bands: Array, scale: Array) -> Array:
    """The bands of diag(scale) M diag(scale)."""
    result: Array = bands * scale
    for lag, band in enumerate(result):
        band[: band.size - lag] *= scale[lag:]
    return result


def cholesky(bands: Array) -> Array:
    """The bands of L, where L Lᵀ = M."""
    return np.asarray(scipy.linalg.cholesky_banded(bands, lower=True, check_finite=False))


def inverse(bands: Array, *, times: float = 1.0, plus: float = 0.0) -> Callable[[Array], Array]:
    """Factorise `times` M + `plus` I, and return the function that applies its inverse."""
    lapack = scipy.linalg.lapack
    if len(bands) == 2:
        # The tridiagonal routines are several times faster than the general ones.
        *factors, failed = lapack.dpttrf(times * bands[0] + plus, times * bands[1, :-1], 1, 1)
        substitute, options = lapack.dpttrs, {}
    else:
        matrix = np.multiply(bands, times, order="F")
        matrix[0] += plus
        *factors, failed = lapack.dpbtrf(matrix, lower=1, overwrite_ab=1)
        substitute, options = lapack.dpbtrs, {"lower": 1}
    if failed:
        raise np.linalg.LinAlgError("the banded matrix is not positive definite")
    return lambda x: substitute(*factors, x, **options)[0]
