"""A fitted model with its labels, and how it is saved."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from dhmd_dask import solve
from dhmd_dask._options import Options

_STATE = "state."


@dataclass(frozen=True)
class Fitted:
    learned: solve.Learned
    features: xr.Dataset
    """The labelled results that do not depend on any sample."""
    options: Options
    n_passes: int

    @property
    def summary(self) -> dict[str, Any]:
        learned = self.learned
        samples, features = learned.model.census.variance, learned.feature_variance
        low, high = np.nanquantile(features, [0.05, 0.95])
        return {
            "n_components": learned.n_modes,
            "n_passes": self.n_passes,
            "row_noise_spread": float(np.sqrt(samples.quantile(0.95) / samples.quantile(0.05))),
            "column_noise_spread": float(np.sqrt(high / low)),
            "predicted_error": learned.predicted_error,
            "error_scale": float(np.sqrt(learned.calibration or 1.0)),
            "n_outliers": learned.n_outliers,
        }

    def to_dataset(self) -> xr.Dataset:
        arrays, values = solve.to_arrays(self.learned)
        state = {
            _STATE + name: ([f"{_STATE}{name}.{axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
        }
        attrs = {"state": values, "settings": asdict(self.options), "n_passes": self.n_passes}
        return self.features.assign(state).assign_attrs(attrs)

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> "Fitted":
        names = [str(name) for name in stored.data_vars if str(name).startswith(_STATE)]
        arrays = {name.removeprefix(_STATE): stored[name].values for name in names}
        learned = solve.from_arrays(arrays | stored.attrs["state"])
        features = stored.drop_vars(names).drop_attrs(deep=False)
        return cls(learned, features, Options(**stored.attrs["settings"]), stored.attrs["n_passes"])
