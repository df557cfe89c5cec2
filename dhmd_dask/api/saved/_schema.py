"""The variables of format 2, and how they sit beside the labelled results in one dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.arrays import Array

PREFIX = "model."
"""On every variable and dimension, to keep them apart from the user's labels."""
COVARIANCE = "feature_covariance."
"""Before each array that `noise.to_arrays` gives."""
VARIABLES = {
    "loadings": (("feature", "slot"), "posterior mean of each feature's offset and loadings"),
    "loading_variance": (("feature", "slot"), "their posterior variance"),
    "loading_widening": (("slot",), "factor on that variance, for correlated noise"),
    "feature_count": (("feature",), "number of observed entries"),
    "feature_noise": (("feature",), "factor in the noise variance"),
    "feature_brightness": (("feature",), "factor in the prior variance of the signal"),
    "stated_precision": (("feature",), "typical precision, as stated or by the likelihood"),
    "variance_floor": (("feature",), "least noise variance"),
    "outlier_rate": (("feature",), "share of the entries that are outliers"),
    "score_covariance": (("component", "other_component"), "prior covariance of a sample's scores"),
    "score_widening": (("slot",), "factor on the scores' variance, for correlated noise"),
    "score_axes": (("component", "axis"), "takes a sample's scores to the modes"),
    "loading_axes": (("component", "axis"), "takes a feature's loadings to the modes"),
    "sample_variance_counts": (("bin",), "fitted samples in each bin of noise variance"),
    "sample_variance_sums": (("bin",), "sum of their noise variances"),
    "sample_spectrum": (("sample_eigenvalue",), "eigenvalues of the samples' noise covariance"),
    "sample_spectrum_weights": (("sample_eigenvalue",), "share of each"),
    "feature_spectrum": (("feature_eigenvalue",), "eigenvalues of the features' noise covariance"),
    "feature_spectrum_weights": (("feature_eigenvalue",), "share of each"),
    "sample_correlation": (("sample_axis", "lag"), "of the noise of neighbouring samples"),
    "feature_correlation": (("feature_axis", "lag"), "of the noise of neighbouring features"),
}


def packed(
    results: xr.Dataset, arrays: Mapping[str, Array], attrs: Mapping[str, Any]
) -> xr.Dataset:
    variables = {PREFIX + name: _variable(name, array) for name, array in arrays.items()}
    return results.assign(variables).assign_attrs(attrs)


def unpacked(stored: xr.Dataset, prefix: str = PREFIX) -> tuple[xr.Dataset, dict[str, Array]]:
    """The labelled results, and the arrays whose names have the prefix, without it."""
    names = [name for name in map(str, stored.data_vars) if name.startswith(prefix)]
    arrays = {name.removeprefix(prefix): stored[name].values for name in names}
    return stored.drop_vars(names).drop_attrs(deep=False), arrays


def within(values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): v for name, v in values.items() if name.startswith(prefix)}


def _variable(name: str, array: Array) -> xr.Variable[Any, Any]:
    if name.startswith(COVARIANCE):
        return xr.Variable([f"{PREFIX}{name}.{axis}" for axis in range(np.ndim(array))], array)
    dims, meaning = VARIABLES[name]
    return xr.Variable([PREFIX + dim for dim in dims], array, {"long_name": meaning})
