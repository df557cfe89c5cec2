"""Each result, from a store and a model that is already fitted, to a file."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask.io import write_dataset
from uses.common import DIMS, Use, loaded, pca, stored


def _projected(model, values: np.ndarray) -> np.ndarray:
    return model.inverse_transform(model.transform(values))


def _misfit(model, values: np.ndarray) -> np.ndarray:
    return ((values - _projected(model, values)) ** 2).sum(1)


def _interpolated(_, values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).interpolate(limit_direction="both").to_numpy()


_RIVALS = {
    "denoised": (_projected, "PCA's projection"),
    "denoised_std": (_projected, "PCA's projection"),
    "scores": (lambda model, values: model.transform(values), "PCA's `transform`"),
    "outlier_score": (_misfit, "PCA's squared misfit"),
    "filled": (_interpolated, "pandas' `interpolate`"),
}


def written(name: str, suffix: str, sample, folder, stack) -> Use:
    path = stored(folder, sample.with_gaps() if name == "filled" else sample.values)
    sample.model.save(model := folder / "model.zarr")
    (rival, title), fitted = _RIVALS[name], pca(sample.values[:5000])

    def alternative() -> None:
        result = rival(fitted, loaded(path))
        dataset = xr.Dataset({name: (DIMS[: result.ndim], result)})
        save = dataset.to_netcdf if suffix == "nc" else partial(dataset.to_zarr, zarr_format=2)
        save(folder / f"alternative.{suffix}")

    return Use(
        partial(loaded, path),
        lambda: write_dataset(sample.model.denoise(path)[[name]], folder / f"python.{suffix}"),
        ("denoise", path, folder / f"command.{suffix}", "--model", model, "--write", name),
        alternative,
        title,
    )


def transformed(sample, folder, stack) -> Use:
    path, model, fitted = stored(folder, sample.values), sample.model, pca(sample.values[:5000])
    return Use(
        partial(loaded, path),
        lambda: model.inverse_transform(model.transform(path)).values,
        (),
        lambda: _projected(fitted, loaded(path)),
        "PCA's projection",
    )


def reported(sample, folder, stack) -> Use:
    result = dhmd.denoise(sample.values)
    data_sized = [name for name in result if result[name].dims == DIMS and name != "denoised"]
    write_dataset(result.drop_vars(data_sized), path := folder / "out.zarr")
    return Use(lambda: xr.open_zarr(path).load(), None, ("report", path, folder / "report.html"))


USES = {
    **{name: partial(written, name, "zarr") for name in _RIVALS},
    "denoised-NetCDF": partial(written, "denoised", "nc"),
    "transform-and-inverse": transformed,
    "report": reported,
}
