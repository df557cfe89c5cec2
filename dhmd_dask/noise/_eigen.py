"""Eigendecompositions that keep the small eigenvalues, which matter most."""

import numpy as np

from dhmd_dask.arrays import Array

# Up to this size all the eigenvalues cost about a second.
EXACT_LINES = 2048


def eigenvalues(matrices: Array) -> Array:
    """The eigenvalues of a positive definite matrix, or of each in a stack."""
    values = np.linalg.eigvalsh(matrices)
    if _resolved(values):
        return values
    return np.asarray(np.linalg.svd(np.linalg.cholesky(matrices), compute_uv=False) ** 2)


def eigenpairs(matrices: Array) -> tuple[Array, Array]:
    """The eigenvalues, and the eigenvectors as columns."""
    values, vectors = np.linalg.eigh(matrices)
    if _resolved(values):
        return values, vectors
    vectors, roots, _ = np.linalg.svd(np.linalg.cholesky(matrices))
    return roots**2, vectors


def _resolved(ascending: Array) -> bool:
    # Errors are relative to the largest value. The Cholesky factor spans half as many decades.
    return bool(np.all(ascending[..., 0] > 1e-7 * ascending[..., -1]))
