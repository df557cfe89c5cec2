"""The labelled result. Nothing here reads data: what depends on it stays lazy."""

from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask._problem import Problem
from dhmd_dask.solve import Learned, Readout, Table

_DESCRIPTIONS = {
    "denoised": "posterior mean of the signal",
    "denoised_std": "posterior standard deviation of the signal",
    "residual": "data less denoised",
    "outlier": "entries left out of the fit as extreme within both their row and their column",
    "scores": "each sample's coordinate along each mode",
    "scores_std": "posterior standard deviation of the scores",
    "components": "orthonormal modes",
    "column_mean": "mean of each feature",
    "row_variance": "noise variance of each sample over that of the median sample",
    "column_variance": "noise variance of each feature in the median sample",
    "explained_variance_ratio": "variance of the scores over the total variance of the data",
    "amplitude": "root mean square of the mode's signal in one entry",
    "strength": "amplitude over the least that any method can recover",
    "scores_overlap": "predicted squared cosine between the scores and the true ones",
    "components_overlap": "predicted squared cosine between the component and the true one",
}
_IN_DATA_UNITS = {
    "denoised",
    "denoised_std",
    "residual",
    "scores",
    "scores_std",
    "column_mean",
    "amplitude",
}


def assemble(
    problem: Problem,
    readout: Readout,
    learned: Learned,
    features: xr.Dataset,
    attrs: dict[str, Any],
) -> xr.Dataset:
    layout, bands = problem.layout, problem.bands
    shared = bands.readout(readout)
    # One task makes both, so that writing the scores beside `denoised` costs no second read.
    both = bands.map(Readout.denoised, shared, "denoise")
    if problem.rows_are_samples:
        table = Table(bands.table(both, readout.table_width, item=1))
    else:
        table = Table(learned.sample_table(readout.model).values.reshape(*layout.sample_shape, -1))

    def field(function: Any, dtype: Any, name: str) -> xr.DataArray:
        return layout.field(bands.field(bands.map(function, shared, name), dtype, name))

    result = xr.Dataset(
        {
            "denoised": layout.field(bands.field(both, bands.dtype, "denoised", item=0)),
            "denoised_std": field(Readout.std, bands.dtype, "error-bars"),
            "residual": field(Readout.residual, bands.dtype, "residual"),
            "outlier": field(Readout.outliers, bool, "outliers"),
            "scores": layout.per_sample(table.mean),
            "scores_std": layout.per_sample(np.sqrt(table.variance)),
            "row_variance": layout.per_sample(
                table.noise_variance / learned.typical_sample_variance
            ),
            **{name: features[name].variable for name in features.data_vars},
        },
        attrs=attrs,
    )
    for name, description in _DESCRIPTIONS.items():
        result[name].attrs["long_name"] = description
        if name in _IN_DATA_UNITS and "units" in layout.attrs:
            result[name].attrs["units"] = layout.attrs["units"]
    return result


def scores(problem: Problem, readout: Readout) -> xr.DataArray:
    bands = problem.bands
    table = Table(
        bands.table(bands.map(Readout.table, bands.readout(readout), "scores"), readout.table_width)
    )
    return problem.layout.per_sample(table.mean).rename("scores")


def feature_variables(problem: Problem, learned: Learned) -> xr.Dataset:
    """The results that do not depend on any sample."""
    layout, shape = problem.layout, problem.layout.feature_shape
    return xr.Dataset(
        {
            "components": layout.per_feature(learned.components.reshape(learned.n_modes, *shape)),
            "column_mean": layout.per_feature(learned.mean.reshape(shape)),
            "column_variance": layout.per_feature(learned.feature_variance.reshape(shape)),
            **{name: ("mode", values) for name, values in vars(learned.modes).items()},
        }
    )
