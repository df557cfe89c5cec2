"""Format 1, of releases 0.1 and 0.2, rewritten as format 2. No class of the estimator is used."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.api.saved._schema import COVARIANCE, packed, unpacked, within
from dhmd_dask.arrays import Array
from dhmd_dask.model import per_slot

_OPTIONS = {"likelihood": "auto", "outliers": "auto", "smooth": False, "local": "auto"}
"""With white priors, new samples get the scores that they always did."""
_TIED = 1e12
"""A redundancy at which a sample's residual says nothing, so that all have the prior's level."""


def from_format_1(stored: xr.Dataset) -> xr.Dataset:
    results, state = unpacked(stored, "state.")
    old = state | stored.attrs["state"]
    # Format 1 had a factor on the brightness of all samples. What that multiplies now carries it.
    brightness = np.exp(old["model.row_population.scale.intercept"])
    arrays = _arrays(old)
    arrays["score_covariance"] = arrays["score_covariance"] * brightness
    attrs = {
        "options": _OPTIONS | stored.attrs["settings"],
        "likelihood": "normal",
        "gain": 0.0,
        "by_entry": False,
        "flux_factor": 1.0,
        "has_offset": old["model.offset"] is not None,
        # Format 1 stored the samples' redundancy, but applied none to new ones.
        "sample_noise_prior": _levels(old, "model.row_population.noise") | {"redundancy": 1.0},
        "feature_noise_prior": _levels(old, "model.column_population.noise"),
        "sample_brightness_prior": {
            name: old[f"model.row_population.scale.{name}"]
            for name in ("exponent", "pivot", "weight")
        },
        "tail_variance": old["model.tail"] * brightness,
        "calibration": old["calibration"],
        "noise_ceiling": max(old["calibration"] or 1.0, 1.0),
        "feature_covariance_is_given": any(name.startswith(COVARIANCE) for name in arrays),
        "smooth_dims": (),
        "drift_dim": None,
        "arithmetic": old["model.dtype"],
        "n_samples": round(old["model.census.signal.counts"].sum()),
        "n_passes": stored.attrs["n_passes"],
        "n_outliers": old["n_outliers"],
        "predicted_error": old["predicted_error"],
        "converged": None,
    }
    if old["model.quantum"]:
        _adapt_counts(arrays, attrs, old["model.quantum"], old["gain"])
    return packed(results, arrays, attrs)


def _arrays(old: Mapping[str, Any]) -> dict[str, Array]:
    loadings, count = old["model.columns.mean"], old["model.columns.count"]
    slots, used = loadings.shape[1], old["model.census.variance.counts"] > 0
    arrays = {
        "loadings": loadings,
        "loading_variance": old["model.columns.spread.core"].T,  # Its basis is the identity.
        "loading_widening": per_slot(old["model.column_population.widening"], slots),
        "feature_count": count,
        "feature_noise": old["model.columns.noise"],
        "feature_brightness": old["model.columns.scale"],
        "stated_precision": old["model.stated"],
        "variance_floor": old["model.floor"],
        "score_covariance": old["model.row_population.covariance"],
        "score_widening": per_slot(old["model.row_population.widening"], slots),
        "score_axes": old["score_axes"],
        "loading_axes": old["component_axes"],
        "sample_variance_counts": old["model.census.variance.counts"][used],
        "sample_variance_sums": old["model.census.variance.sums"][used],
        "sample_spectrum": old["sample_noise.values"],
        "sample_spectrum_weights": old["sample_noise.weights"],
        "feature_spectrum": old["feature_noise.values"],
        "feature_spectrum_weights": old["feature_noise.weights"],
        "sample_correlation": np.zeros((1, 1)),
        "feature_correlation": np.zeros((1, 1)),
    }
    if old["model.robust"]:
        arrays["outlier_rate"] = np.full(len(count), (old["n_outliers"] + 1) / (count.sum() + 2))
    covariance = within(old, "model.column_covariance.")
    return arrays | {COVARIANCE + name: np.asarray(part) for name, part in covariance.items()}


def _levels(old: Mapping[str, Any], prior: str) -> dict[str, float]:
    return {name: old[f"{prior}.{name}"] for name in ("mean", "weight", "redundancy")}


def _adapt_counts(
    arrays: dict[str, Array], attrs: dict[str, Any], count: float, flux_factor: float
) -> None:
    """Change a model of counts of size `count`, in place, to a Poisson one with its weights.

    A sample's variance was its total in counts, with two more, over its number of entries. The
    Poisson baseline adds one `gain` to the total, and is in the data's units until
    `stated_precision` takes it to counts.
    """
    attrs.update(likelihood="poisson", gain=2 * count, flux_factor=flux_factor)
    attrs["sample_noise_prior"]["redundancy"] = _TIED
    for name in ("stated_precision", "feature_noise"):
        arrays[name] = arrays[name] / count
