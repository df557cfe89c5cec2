"""The labelled result. Nothing here reads data: what depends on it stays lazy."""

import numpy as np
import xarray as xr

from dhmd_dask.api.catalogue import catalogue
from dhmd_dask.api.fields import Fields
from dhmd_dask.api.fitted import Fitted
from dhmd_dask.api.normalizing import Normalized
from dhmd_dask.api.problem import Problem
from dhmd_dask.engine import gathering
from dhmd_dask.posterior import Learned, Readout, Table

DESCRIPTIONS = {
    "denoised": "posterior mean of the signal",
    "low_rank": "the part of the signal that the components and the mean describe",
    "local": "the rest of the signal, which stands above the noise in the residual",
    "denoised_std": "posterior standard deviation of the signal",
    "residual": "data less denoised",
    "outlier": "entries left out of the fit as extreme within both their row and their column",
    "filled": "the data, with an estimate in each gap",
    "was_missing": "gaps in the data",
    "predictive_std": "standard deviation of a measurement about its estimate",
    "n_observed": "number of entries in each sample",
    "chi2": "sum of squared misfits of the components over the noise variance",
    "outlier_score": "how odd each sample is, under components fitted without it",
    "sample_scale": "what each sample was divided by for the fit",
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
    "low_rank",
    "local",
    "denoised_std",
    "residual",
    "filled",
    "predictive_std",
    "sample_scale",
}
_IN_SCALED_UNITS = {"scores", "scores_std", "column_mean", "amplitude"}


def assemble(problem: Problem, readout: Readout, state: Fitted) -> xr.Dataset:
    layout, bands, learned = problem.layout, problem.bands, state.learned
    fields = Fields(problem, bands.overlapping(readout), bands.readout(readout), state.options)
    if problem.rows_are_samples:
        table = Table(fields.tiles.table(fields.denoised_and_table, readout.table_width, item=1))
    else:
        table = Table(learned.sample_table(readout.model).values.reshape(*layout.sample_shape, -1))
    per_sample = {
        "scores": table.mean,
        "scores_std": np.sqrt(table.variance),
        "row_variance": table.noise_variance / learned.typical_sample_variance,
        **catalogue(problem, fields.readout, table, learned),
    }
    if isinstance(problem, Normalized):
        per_sample["sample_scale"] = problem.scale
    result = xr.Dataset(
        {
            **{name: layout.field(gathering(field)) for name, field in fields.variables().items()},
            **{name: layout.per_sample(values) for name, values in per_sample.items()},
            **{name: state.features[name].variable for name in state.features.data_vars},
        },
        attrs=state.summary,
    )
    in_data_units = _IN_DATA_UNITS | (set() if state.options.normalize else _IN_SCALED_UNITS)
    for name, variable in result.data_vars.items():
        variable.attrs["long_name"] = DESCRIPTIONS[str(name)]
        if name in in_data_units and "units" in layout.attrs:
            variable.attrs["units"] = layout.attrs["units"]
    return result


def scores(problem: Problem, readout: Readout) -> xr.DataArray:
    bands = problem.bands.overlapping(readout)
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
