"""The leading eigenpairs of G B, for positive G and B, from a randomized block Krylov space.

With G = AᵀA and B = F², these give the SVD of A F, yet F itself is never needed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array, column_dots

type Operator = Callable[[Array], Array]


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    """In falling order."""
    vectors: Array
    """Orthonormal under B."""
    residuals: Array
    """The length under B of G B x - value x."""
    n_products: int


def leading_eigenpairs(
    gram: Operator,
    start: Array,
    enough: Callable[[Eigenpairs], bool],
    largest_space: int,
    metric: Operator = np.asarray,
) -> Eigenpairs:
    """Grow the space of `start`, G B start, ... until the pairs are good `enough`."""
    size, width = start.shape
    basis, duals, projected = np.empty((size, 0)), np.empty((size, 0)), np.empty((0, 0))
    block, dual = orthonormal(start, metric)
    n_products = 0
    while True:
        image, n_products = gram(dual), n_products + 1
        basis, duals = np.hstack([basis, block]), np.hstack([duals, dual])
        coupling = duals.T @ image
        projected = np.pad(projected, (0, block.shape[1]))
        projected[-block.shape[1] :] = coupling.T
        values, axes = np.linalg.eigh(projected)
        values, axes = values[::-1][:width], axes[:, ::-1][:, :width]

        beyond = image - basis @ coupling
        # Twice, because once leaves rounding errors that grow with each block.
        block, dual = orthonormal(beyond - basis @ (duals.T @ beyond), metric)
        residuals = np.linalg.norm(dual.T @ beyond @ axes[-image.shape[1] :], axis=0)
        pairs = Eigenpairs(values, basis @ axes, residuals, n_products)
        room = largest_space - basis.shape[1]
        if room <= 0 or not block.size or enough(pairs):
            return pairs
        block, dual = orthonormal((block - basis @ (duals.T @ block))[:, :room], metric)


def orthonormal(vectors: Array, metric: Operator = np.asarray) -> tuple[Array, Array]:
    """A basis Q of the vectors' span with QᵀB Q = I, leading directions first, and B Q."""
    dual = metric(vectors)
    unit = 1 / np.sqrt(np.maximum(column_dots(vectors, dual), 1e-300))
    values, axes = np.linalg.eigh(vectors.T @ dual * np.outer(unit, unit))
    kept = np.flatnonzero(values > 1e-12)[::-1]
    axes = unit[:, None] * axes[:, kept] / np.sqrt(values[kept])
    return vectors @ axes, dual @ axes
