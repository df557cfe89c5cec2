"""The leading eigenpairs of a positive operator, from a randomized block Krylov space."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array


@dataclass(frozen=True)
class Eigenpairs:
    values: Array
    """In falling order."""
    vectors: Array
    residuals: Array
    """|A x - value x| for each."""
    n_products: int


def leading_eigenpairs(
    apply: Callable[[Array], Array],
    start: Array,
    enough: Callable[[Eigenpairs], bool],
    most_products: int,
) -> Eigenpairs:
    """Grow the space of `start`, A start, A² start, ... until the pairs are good `enough`."""
    size, width = start.shape
    basis, images = np.empty((size, 0)), np.empty((size, 0))
    projected = np.empty((0, 0))
    block = start
    for n_products in range(1, most_products + 1):
        block = _orthonormal_complement(block, basis)
        image = apply(block)
        basis, images = np.hstack([basis, block]), np.hstack([images, image])
        projected = np.pad(projected, (0, block.shape[1]))
        projected[-block.shape[1] :] = image.T @ basis
        values, axes = np.linalg.eigh(projected)
        values, axes = values[::-1][:width], axes[:, ::-1][:, :width]
        vectors = basis @ axes
        residuals = np.linalg.norm(images @ axes - vectors * values, axis=0)
        pairs = Eigenpairs(values, vectors, residuals, n_products)
        if basis.shape[1] == size or enough(pairs):
            break
        block = image[:, : size - basis.shape[1]]
    return pairs


def _orthonormal_complement(block: Array, basis: Array) -> Array:
    # Twice, because once leaves rounding errors that grow with each block.
    for _ in range(2):
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return block
