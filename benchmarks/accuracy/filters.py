"""Methods that work along a set's own axes. A filter yields an estimate for each setting."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matrices import Matrix
from protocols import Trial

import dhmd_dask as dhmd
from dhmd_dask.validation._gaussian import gaussian_filter

BM4D_STRENGTHS = (0.7, 1, 1.4, 2, 2.8)  # the sigma that it is told, over the rms of the noise


def denoised(matrix: Matrix) -> xr.Dataset:
    grid = matrix.grid
    data = xr.DataArray(grid.unfolded(matrix.data, np.nan))
    ivar = None if matrix.ivar is None else data.copy(data=grid.unfolded(matrix.ivar, 0))
    return dhmd.denoise(data, ivar=ivar, dim=[data.dims[axis] for axis in grid.sample_axes])


def gaussian(trial: Trial) -> Iterator[np.ndarray]:
    given, grid = trial.given, trial.given.grid
    data, places = grid.unfolded(given.data, np.nan), np.flatnonzero(grid.kept)
    for weights in _precision(given), grid.unfolded(given.present, 0):
        yield gaussian_filter(data, weights, grid.sample_axes, places, trial.error)


def bm4d(trial: Trial) -> Iterator[np.ndarray]:
    """It takes one noise level, so uneven noise is tried both as it is and divided out."""
    import bm4d as package

    profile = package.BM4DProfile()
    profile.num_threads = 1
    grid, precision = trial.given.grid, _precision(trial.given)
    data, seen = np.nan_to_num(grid.unfolded(trial.given.data, 0)), precision > 0
    sigma = np.where(seen, precision, np.median(precision)) ** -0.5
    mean = np.average(data, grid.sample_axes, precision + 1e-300)
    even = np.sqrt(np.mean(sigma**2))
    for scale in [even] if np.allclose(sigma, even) else [even, sigma]:
        least = np.inf
        for strength in BM4D_STRENGTHS:
            cleaned = package.bm4d(seen * (data - mean) / scale, strength, profile)
            yield (estimate := (mean + scale * cleaned)[grid.kept])
            if (error := trial.error(estimate)) > least:
                break
            least = error


def _precision(matrix: Matrix) -> np.ndarray:
    """As stated, or else as dhmd estimates it."""
    if matrix.ivar is not None or matrix.is_counts:
        return matrix.grid.unfolded(matrix.weights, 0)
    result = denoised(matrix)
    precision = (1 / (result["row_variance"] * result["column_variance"])).fillna(0).to_numpy()
    return precision * matrix.grid.unfolded(matrix.present, 0)


FILTERS = {"gaussian": gaussian, "bm4d": bm4d}
