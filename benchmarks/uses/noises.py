"""A fit under each kind of stated noise."""

from functools import partial

import numpy as np
import scipy.linalg

import dhmd_dask as dhmd
from dhmd_dask import noise
from uses.common import Use, loaded, pca, stored

_MANY = 40
_COVARIANCES = {
    "Diagonal": lambda d: noise.Diagonal(np.geomspace(0.3, 3, d)),
    "Dense": lambda d: noise.Dense(np.cov(np.random.default_rng(0).normal(size=(d, 3 * d)))),
    "AR": lambda d: noise.AR([0.6, 0.2], d),
    "Toeplitz": lambda d: noise.Toeplitz(0.8 ** np.arange(d)),
    "Circulant": lambda d: noise.Circulant([1, 0.3, 0.1], d),
    "Banded": lambda d: noise.Banded(np.outer([1, 0.3, 0.1], np.ones(d))),
    "BlockDiagonal": lambda d: noise.BlockDiagonal(
        [np.eye(len(block)) + 0.5 for block in np.array_split(range(d), d // 4)]
    ),
    "LowRankPlusDiagonal": lambda d: noise.LowRankPlusDiagonal(
        np.random.default_rng(0).normal(0, 0.3, (d, 4)), np.ones(d)
    ),
    "Scaled": lambda d: noise.Scaled(noise.AR(0.6, d), np.geomspace(0.3, 3, d)),
}


def with_column_covariance(make, sample, folder, stack) -> Use:
    covariance = make(sample.d)
    path = stored(folder, sample.simulated(column_cov=covariance)["data"].values)

    def alternative() -> None:
        root = np.linalg.cholesky(covariance.dense()).astype("f4")
        pca(scipy.linalg.solve_triangular(root, loaded(path).T, lower=True).T)

    fit = partial(dhmd.Denoiser().fit, path, column_cov=make(sample.d))
    return Use(partial(loaded, path), fit, (), alternative, "read, whiten, PCA")


def with_drifting_rows(sample, folder, stack) -> Use:
    covariance = noise.AR(0.7, sample.n)
    path = stored(folder, sample.simulated(row_cov=covariance)["data"].values)

    def alternative() -> None:
        values = loaded(path)
        pca(values[1:] - 0.7 * values[:-1])

    fit = partial(dhmd.Denoiser().fit, path, row_cov=covariance)
    return Use(partial(loaded, path), fit, (), alternative, "read, whiten, PCA")


def with_ivar_and_many_components(sample, folder, stack) -> Use:
    truth = sample.simulated(strengths=np.geomspace(100, 4, _MANY))
    data, signal = truth["data"].values, truth["signal"].values
    deviation = np.exp(0.25 * np.random.default_rng(0).standard_normal(data.shape, "f4"))
    product = np.outer(*(truth[f"{side}_variance"].astype("f4") for side in ("row", "column")))
    path = stored(folder, signal + (data - signal) * deviation, ivar=1 / (product * deviation**2))
    return Use(
        partial(loaded, path),
        lambda: dhmd.Denoiser().fit(path, ivar="ivar"),
        ("fit", path, folder / "model.zarr", "--ivar", "ivar"),
        lambda: pca(loaded(path), _MANY),
        "read, unweighted PCA",
    )


USES = {
    **{name: partial(with_column_covariance, make) for name, make in _COVARIANCES.items()},
    "AR-rows": with_drifting_rows,
    f"ivar-rank-{_MANY}": with_ivar_and_many_components,
}
