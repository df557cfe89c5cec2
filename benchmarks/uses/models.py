"""The other ways to fit, to check and to keep a model."""

import pickle
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np

import dhmd_dask as dhmd
from uses.common import STRENGTHS, Use, fit_of, loaded, pca, stored


def normalized(sample, folder, stack) -> Use:
    path = stored(folder, sample.values + 10)
    use = fit_of(path, partial(loaded, path), folder)
    fit = partial(dhmd.Denoiser(normalize=True).fit, path)
    return replace(use, python=fit, line=(*use.line, "--normalize"))


def by_area(sample, folder, stack) -> Use:
    path = stored(folder, sample.values)
    np.save(area := folder / "area.npy", np.cos(np.linspace(-1, 1, sample.d)))
    use = fit_of(path, partial(loaded, path), folder)
    fit = partial(dhmd.Denoiser().fit, path, area=area)
    return replace(use, python=fit, line=(*use.line, "--area", area))


def validated(sample, folder, stack) -> Use:
    path = stored(folder, sample.with_gaps())
    return Use(partial(loaded, path), lambda: dhmd.validate(path), ("validate", path))


def planned(sample, folder, stack) -> Use:
    path = stored(folder, sample.values)
    return Use(partial(loaded, path), None, ("plan", path))


def saved_and_loaded(sample, folder, stack) -> Use:
    model, fitted = sample.model, pca(sample.values[:5000])

    def python() -> None:
        model.save(folder / "model.zarr")
        dhmd.Denoiser.load(folder / "model.zarr")

    return Use(None, python, (), lambda: pickle.loads(pickle.dumps(fitted)), "pickling a PCA")


def decomposed(sample, folder, stack) -> Use:
    path, rank = stored(folder, sample.values), len(STRENGTHS)
    data = da.from_zarr(path / "data")
    return Use(
        partial(loaded, path),
        lambda: da.compute(*dhmd.svd(path, rank)),
        (),
        lambda: da.compute(*da.linalg.svd_compressed(data, rank, "QR", n_power_iter=2, seed=0)),
        "`svd_compressed`",
    )


def published(sample, folder, stack) -> Use:
    truth = sample.simulated(strengths=[3])
    path = stored(folder, truth["data"].values)
    variances = truth["row_variance"].values, truth["column_variance"].values
    return Use(
        partial(loaded, path),
        lambda: dhmd.published.Estimator(*variances, times_critical=3).fit(path, units="data"),
        (),
        lambda: pca(loaded(path), 1),
        "read, PCA",
    )


USES = {
    "normalize": normalized,
    "area": by_area,
    "validate": validated,
    "plan": planned,
    "save-and-load": saved_and_loaded,
    "svd": decomposed,
    "published": published,
}
