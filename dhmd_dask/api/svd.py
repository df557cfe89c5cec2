"""The leading singular triplets of a chunked matrix, in as few passes as it allows."""

import logging
import numbers
import warnings
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from dhmd_dask import engine
from dhmd_dask.api.problem import Problem
from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.linalg import Eigenpairs, Operator, ScaledOperator

logger = logging.getLogger(__name__)

_GRAM_COLUMNS = 2048
"""Up to here the Gram matrix costs about two reads, and its partial sums stay small."""
_OVERSAMPLING, _WIDTH_FOR_A_READ, _BLOCK_ENTRIES = 8, (32, 48), 2**21
_BLOCKS_IN_A_SPACE, _MOST_RESTARTS = 16, 12
_STEEP = 1e4
"""Beyond this ratio of eigenvalues, the largest can hide the rest of a block's residuals."""
_ROUNDING = 100 * np.finfo(float).eps


def svd(
    x: Any, k: int, *, tol: float = 1e-3, var: str | None = None, random_state: int = 0
) -> tuple[da.Array, da.Array, da.Array]:
    """u, s, vt of the k largest singular values, by a randomized block Krylov method.

    The search runs now. The long side's vectors stay lazy, and take one more pass to compute.
    A singular value below 1.5e-7 of the largest is returned as 0, with a zero vector on that side.

    Args:
        x: A matrix without gaps: a dask, NumPy or zarr array, a DataArray, or a path.
        k: How many triplets.
        tol: Stop when |Aᵀu - s v| ≤ tol s for each. The error in s is usually far smaller.
        var: The variable, where there are several.
        random_state: Seeds the starting block.
    """
    products = open_products(x, var)
    values, vectors = leading_pairs(products, k, tol, random_state)
    inverse = np.divide(1, values, out=np.zeros(k), where=values > 0)
    dtype = products.matrix.dtype
    long = products.lazy_times(vectors * inverse).astype(dtype)
    s, short = (da.from_array(part.astype(dtype), -1) for part in (values, vectors))
    return (short, s, long.T) if products.transposed else (long, s, short.T)


def open_products(data: Any, var: str | None) -> engine.Products:
    return engine.Products(Problem.of(data, {"var": var}).bands)


def leading_pairs(
    products: engine.Products,
    k: int,
    tol: float,
    seed: int,
    row_metric: Array | Operator | None = None,
    column_metric: Operator = np.asarray,
) -> tuple[Array, Array]:
    """The singular values of G A F, given G² and F², and x such that F x are its right vectors.

    G² is a vector where it is diagonal. If float32 cannot reach `tol`, `products` moves to float64.
    """
    size, most = products.matrix.shape[1], min(products.matrix.shape)
    if not (isinstance(k, numbers.Integral) and 1 <= k <= most):
        raise InputError(f"{k!r} singular values were asked for; give a whole number, 1 to {most}")
    if not 0 < tol < 1:
        raise InputError(f"tol is {tol}; give a relative residual between 0 and 1")

    def converged(pairs: Eigenpairs) -> bool:
        allowed = tol * pairs.values[:k] + _ROUNDING * pairs.values[0]
        return bool(np.all(pairs.residuals[:k] <= allowed))

    cached = size <= _GRAM_COLUMNS and not callable(row_metric)
    gram = _gram_operator(products, row_metric, cached)
    # Where each product reads the store, more vectors cost little and save passes.
    wide = max(2 * k, int(np.clip(_BLOCK_ENTRIES // size, *_WIDTH_FOR_A_READ)))
    width = k + _OVERSAMPLING if cached or products.in_memory else wide
    start = np.random.default_rng(seed).standard_normal((size, min(width, size)))
    for _ in range(_MOST_RESTARTS):
        space = min(_BLOCKS_IN_A_SPACE * width, size)
        pairs = ScaledOperator(gram, column_metric).leading(start, converged, space)
        start, (first, last) = pairs.vectors, pairs.values[[0, k - 1]]
        if products.dtype == np.float32 and float(np.finfo(np.float32).eps) * first > tol * last:
            products.dtype = np.dtype(float)
            gram = _gram_operator(products, row_metric, cached)
        elif converged(pairs) and (first <= _STEEP * last or pairs.n_products == 1):
            break
    else:
        message = f"the SVD stopped short of tol={tol} after {products.n_passes} passes; raise tol"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    logger.info("found %d singular values in %d passes", k, products.n_passes)
    squares, vectors = pairs.values[:k], pairs.vectors[:, :k]
    signs = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(k)])
    return np.sqrt(np.where(squares > _ROUNDING * first, squares, 0)), vectors * signs


def _gram_operator(
    products: engine.Products, row_metric: Array | Operator | None, cached: bool
) -> Operator:
    """V -> Aᵀ G² A V, at the cost of no pass, one or two."""
    if callable(row_metric):
        return lambda vectors: products.transposed_times(row_metric(products.times(vectors)))
    if cached:
        return partial(np.matmul, products.gram(row_metric))
    return partial(products.gram_times, weights=row_metric)
