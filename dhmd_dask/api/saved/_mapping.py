"""A fitted model as a dataset of format 2, and back. Only what outlives the fit is kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask import noise
from dhmd_dask.api.fitted import Fitted
from dhmd_dask.api.options import Options
from dhmd_dask.api.saved._schema import COVARIANCE, packed, unpacked, within
from dhmd_dask.arrays import Array
from dhmd_dask.model import (
    Brightness,
    Histogram,
    Levels,
    Lines,
    Model,
    Normal,
    Outliers,
    Poisson,
    Population,
    RowHistograms,
    Spread,
    per_slot,
)
from dhmd_dask.posterior import Learned, Modes, NoiseOrder
from dhmd_dask.theory import Spectrum

_OPTIONS = (
    *("n_components", "max_components", "center", "normalize", "likelihood", "outliers"),
    *("smooth", "local"),
    *("use_coslat", "bounds", "max_extrapolation", "random_state"),
)
"""The public names of `Denoiser`'s arguments."""


def to_dataset(fitted: Fitted) -> xr.Dataset:
    learned = fitted.learned
    model, brightness = learned.model, learned.model.row_population.scale
    attrs = {
        "options": {name: getattr(fitted.options, name) for name in _OPTIONS},
        "likelihood": model.likelihood.name,
        "gain": model.likelihood.gain,
        "by_entry": model.likelihood.by_entry,
        "flux_factor": model.flux,
        "has_offset": model.offset is not None,
        "sample_noise_prior": _from_levels(model.row_population.noise),
        "feature_noise_prior": _from_levels(model.column_population.noise),
        "sample_brightness_prior": {
            "exponent": brightness.exponent,
            "pivot": brightness.pivot,
            "weight": brightness.weight,
        },
        "tail_variance": model.tail,
        "calibration": learned.calibration,
        "noise_ceiling": learned.ceiling,
        "feature_covariance_is_given": learned.feature_order.is_given,
        "smooth_dims": fitted.smooth_dims,
        "drift_dim": fitted.drift_dim,
        "arithmetic": model.dtype,
        "n_samples": model.shape[0],
        "n_passes": fitted.n_passes,
        "n_outliers": learned.n_outliers,
        "predicted_error": learned.predicted_error,
        "converged": fitted.converged,
    }
    return packed(fitted.features, _arrays(learned), attrs)


def from_dataset(stored: xr.Dataset) -> Fitted:
    (results, arrays), attrs = unpacked(stored), stored.attrs
    learned = Learned(
        model=_model(arrays, attrs),
        score_axes=arrays["score_axes"],
        component_axes=arrays["loading_axes"],
        n_modes=results.sizes["mode"],
        modes=Modes(
            explained_variance_ratio=results["explained_variance_ratio"].values,
            amplitude=results["amplitude"].values,
            strength=results["strength"].values,
            scores_overlap=results["scores_overlap"].values,
            components_overlap=results["components_overlap"].values,
        ),
        calibration=attrs["calibration"],
        ceiling=attrs["noise_ceiling"],
        predicted_error=attrs["predicted_error"],
        n_outliers=attrs["n_outliers"],
        converged=bool(attrs["converged"]),
        sample_noise=Spectrum(arrays["sample_spectrum"], arrays["sample_spectrum_weights"]),
        feature_noise=Spectrum(arrays["feature_spectrum"], arrays["feature_spectrum_weights"]),
        sample_order=NoiseOrder(arrays["sample_correlation"]),
        feature_order=NoiseOrder(
            arrays["feature_correlation"], attrs["feature_covariance_is_given"]
        ),
    )
    options = Options(**{name: attrs["options"][name] for name in _OPTIONS})
    known = attrs["converged"] is not None
    return Fitted(
        learned,
        results,
        options,
        attrs["n_passes"],
        tuple(attrs["smooth_dims"]),
        attrs["drift_dim"],
        convergence_is_known=known,
    )


def _arrays(learned: Learned) -> dict[str, Array]:
    model = learned.model
    features, variance = model.columns, model.histograms.variance
    arrays = {
        "loadings": features.mean,
        "loading_variance": features.spread.variances(),
        "loading_widening": per_slot(model.column_population.widening, model.slots),
        "feature_count": features.count,
        "feature_noise": features.noise,
        "feature_brightness": features.scale,
        "stated_precision": model.stated,
        "variance_floor": model.floor,
        "score_covariance": model.row_population.covariance,
        "score_widening": per_slot(model.row_population.widening, model.slots),
        "score_axes": learned.score_axes,
        "loading_axes": learned.component_axes,
        "sample_variance_counts": variance.counts[variance.counts > 0],
        "sample_variance_sums": variance.sums[variance.counts > 0],
        "sample_spectrum": learned.sample_noise.values,
        "sample_spectrum_weights": learned.sample_noise.weights,
        "feature_spectrum": learned.feature_noise.values,
        "feature_spectrum_weights": learned.feature_noise.weights,
        "sample_correlation": learned.sample_order.lags,
        "feature_correlation": learned.feature_order.lags,
    }
    if model.outliers is not None:
        arrays["outlier_rate"] = model.outliers.rate
    if model.column_covariance is not None:
        parts = noise.to_arrays(model.column_covariance)
        arrays |= {COVARIANCE + name: part for name, part in parts.items()}
    return arrays


def _model(arrays: Mapping[str, Array], attrs: Mapping[str, Any]) -> Model:
    brightness, covariance = attrs["sample_brightness_prior"], within(arrays, COVARIANCE)
    likelihoods: dict[str, Normal | Poisson] = {
        "normal": Normal(),
        "poisson": Poisson(gain=attrs["gain"], by_entry=attrs["by_entry"]),
    }
    return Model(
        columns=Lines(
            mean=arrays["loadings"],
            spread=Spread.independent(arrays["loading_variance"]),
            noise=arrays["feature_noise"],
            scale=arrays["feature_brightness"],
            count=arrays["feature_count"],
        ),
        row_population=Population(
            covariance=arrays["score_covariance"],
            noise=_to_levels(attrs["sample_noise_prior"]),
            scale=Brightness(
                exponent=brightness["exponent"],
                pivot=brightness["pivot"],
                weight=brightness["weight"],
            ),
            widening=arrays["score_widening"],
        ),
        column_population=Population(
            # Only a fit needs the loadings' prior. Any other use of it would show.
            covariance=np.full_like(arrays["score_covariance"], np.nan),
            noise=_to_levels(attrs["feature_noise_prior"]),
            widening=arrays["loading_widening"],
        ),
        offset="column" if attrs["has_offset"] else None,
        stated=arrays["stated_precision"],
        floor=arrays["variance_floor"],
        likelihood=likelihoods[attrs["likelihood"]],
        outliers=Outliers(rate=arrays["outlier_rate"]) if "outlier_rate" in arrays else None,
        flux=attrs["flux_factor"],
        tail=attrs["tail_variance"],
        column_covariance=noise.from_arrays(covariance) if covariance else None,
        histograms=_histograms(arrays, attrs["n_samples"]),
        dtype=attrs["arithmetic"],
        in_sample=False,
    )


def _histograms(arrays: Mapping[str, Array], n_samples: int) -> RowHistograms:
    """After the fit, `signal` serves only to count the samples."""
    counts, sums = arrays["sample_variance_counts"], arrays["sample_variance_sums"]
    bins = Histogram.bins(sums / counts)
    return RowHistograms(
        signal=Histogram.of(np.ones(1), np.array([float(n_samples)])),
        variance=Histogram(Histogram.binned(bins, counts), Histogram.binned(bins, sums)),
    )


def _from_levels(levels: Levels) -> dict[str, Any]:
    return {"mean": levels.mean, "weight": levels.weight, "redundancy": levels.redundancy}


def _to_levels(prior: Mapping[str, float]) -> Levels:
    return Levels(mean=prior["mean"], weight=prior["weight"], redundancy=prior["redundancy"])
