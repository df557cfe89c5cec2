"""A fitted model with its labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask.api.options import Options
from dhmd_dask.posterior import Learned


@dataclass(frozen=True)
class Fitted:
    learned: Learned
    features: xr.Dataset
    """The labelled results that do not depend on any sample."""
    options: Options
    n_passes: int
    smooth_dims: tuple[str, ...] = ()
    drift_dim: str | None = None
    """The dimension along which unstated noise was followed."""
    convergence_is_known: bool = True
    """A model of format 1 does not record it."""

    @property
    def converged(self) -> bool | None:
        return bool(self.learned.converged) if self.convergence_is_known else None

    @property
    def summary(self) -> dict[str, Any]:
        """A result's attributes. `converged` is 1 or 0, as a bool would make `to_netcdf` fail."""
        learned = self.learned
        samples, features = learned.model.histograms.variance, learned.feature_variance
        low, high = np.nanquantile(features, [0.05, 0.95])
        return {
            "n_components": learned.n_modes,
            "n_passes": self.n_passes,
            "row_noise_spread": float(np.sqrt(samples.quantile(0.95) / samples.quantile(0.05))),
            "column_noise_spread": float(np.sqrt(high / low)),
            "predicted_error": learned.predicted_error,
            "error_scale": float(np.sqrt(learned.calibration or 1.0)),
            "n_outliers": learned.n_outliers,
            "likelihood": learned.model.likelihood.name,
            "smooth_dims": ", ".join(self.smooth_dims),
            **({} if self.converged is None else {"converged": int(self.converged)}),
        }
