"""Products of a slab of data and a thin matrix, which are most of the arithmetic of a pass."""

import numpy as np

from dhmd_dask.arrays import Array


def product(matrix: Array, thin: Array) -> Array:
    """matrix @ thin, worked in the matrix's precision and returned in double."""
    return np.asarray(own_product(matrix, thin).astype(float, copy=False))


def own_product(matrix: Array, thin: Array) -> Array:
    """matrix @ thin in the matrix's precision. BLAS is a third faster along its memory order."""
    thin = thin.astype(matrix.dtype, copy=False)
    return np.asarray((thin.T @ matrix.T).T if matrix.flags.f_contiguous else matrix @ thin)


def tall_product(matrix: Array, thin: Array) -> Array:
    """matrix @ thin in the matrix's precision, in Fortran order."""
    return np.asfortranarray(own_product(matrix, thin))
