"""Noise covariances along one axis of a matrix, for `row_cov=` and `column_cov=`."""

from dhmd_dask.noise._autoregressive import AR
from dhmd_dask.noise._banded import Banded
from dhmd_dask.noise._block_diagonal import BlockDiagonal
from dhmd_dask.noise._convert import as_covariance, from_arrays, to_arrays
from dhmd_dask.noise._covariance import Covariance
from dhmd_dask.noise._dense import Dense
from dhmd_dask.noise._diagonal import Diagonal
from dhmd_dask.noise._from_samples import from_samples
from dhmd_dask.noise._low_rank import LowRankPlusDiagonal
from dhmd_dask.noise._scaled import Scaled
from dhmd_dask.noise._stationary import Circulant, Toeplitz

__all__ = [
    "AR",
    "Banded",
    "BlockDiagonal",
    "Circulant",
    "Covariance",
    "Dense",
    "Diagonal",
    "LowRankPlusDiagonal",
    "Scaled",
    "Toeplitz",
    "as_covariance",
    "from_arrays",
    "from_samples",
    "to_arrays",
]
