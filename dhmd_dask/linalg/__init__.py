"""The scaled matrix G1 A F1 and its SVD, for `denoise`, `svd` and `published` alike."""

from dhmd_dask.linalg._gram import WIDEST, Gram
from dhmd_dask.linalg._krylov import Eigenpairs, Operator, orthonormal
from dhmd_dask.linalg._local_filter import filtered
from dhmd_dask.linalg._scaled import ScaledOperator, squared_weight
from dhmd_dask.linalg._thin import own_product, product, tall_product

__all__ = [
    "WIDEST",
    "Eigenpairs",
    "Gram",
    "Operator",
    "ScaledOperator",
    "filtered",
    "orthonormal",
    "own_product",
    "product",
    "squared_weight",
    "tall_product",
]
