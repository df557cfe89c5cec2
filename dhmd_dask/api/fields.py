"""The lazy results that are shaped like the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np

from dhmd_dask import filling
from dhmd_dask.api.normalizing import Normalized
from dhmd_dask.api.options import Options
from dhmd_dask.api.problem import Problem
from dhmd_dask.arrays import Array
from dhmd_dask.engine import Bands
from dhmd_dask.posterior import Readout
from dhmd_dask.solve import Band


@dataclass(frozen=True)
class Fields:
    problem: Problem
    tiles: Bands
    """The problem's bands, with margins."""
    readout: Any
    """As `Bands.readout` gives it."""
    options: Options

    @cached_property
    def denoised_and_table(self) -> Any:
        """One task makes both, so that the scores cost no second read beside `denoised`."""
        return self.tiles.map(Readout.denoised, self.readout, "denoise")

    def variables(self) -> dict[str, Any]:
        bands = self.problem.bands
        data, missing = observations(self.problem)
        tiles = self.tiles
        denoised = self._bounded(self._in_data_units(tiles, self.denoised_and_table, "denoised", 0))
        low_rank, std = (
            self._in_data_units(tiles, tiles.map(method, self.readout, method.__name__), name)
            for method, name in ((Readout.low_rank, "low-rank"), (Readout.std, "error-bars"))
        )
        outliers = bands.map(Readout.outliers, self.readout, "outliers")
        filled, predictive_std = self._filled(data, missing)
        return {
            "denoised": denoised,
            "low_rank": low_rank,
            "local": denoised - low_rank,
            "denoised_std": std,
            "residual": data - denoised,
            "outlier": bands.field(outliers, bool, "outliers"),
            "filled": filled,
            "was_missing": missing,
            "predictive_std": predictive_std,
        }

    def _filled(self, data: Any, missing: Any) -> tuple[Any, Any]:
        axis = filling.time_axis(self.problem.layout)
        results = self.tiles.map(Readout.predictions, self.readout, "predict")
        model = (self._in_data_units(self.tiles, results, "predictions", i) for i in range(2))
        filled, std = filling.filled(data, next(model), next(model), axis)
        if self.options.bounds is not None:
            filled = da.where(missing, self._bounded(filled), data)
        if self.options.max_extrapolation is not None:
            near = filling.within_reach(missing, axis, self.options.max_extrapolation)
            filled, std = (
                da.where(near, field, field.dtype.type("nan")) for field in (filled, std)
            )
        return filled, std

    def _in_data_units(self, bands: Bands, results: Any, name: str, item: int | None = None) -> Any:
        problem = self.problem
        field = bands.field(results, bands.dtype, name, item).rechunk(problem.plan.chunks)
        if not isinstance(problem, Normalized):
            return field
        return field * np.expand_dims(
            problem.scale.astype(field.dtype), problem.layout.feature_axes
        )

    def _bounded(self, field: Any) -> Any:
        return field if self.options.bounds is None else field.clip(*self.options.bounds)


def observations(problem: Problem) -> tuple[Any, Any]:
    """The data as they were given, with NaN in every gap, and where those are."""
    bands = problem.unscaled if isinstance(problem, Normalized) else problem.bands
    data = bands.field(bands.map(_observed, None, "observe"), bands.dtype, "observed")
    return data, da.isnan(data)


def _observed(_: None, band: Band) -> Array:
    return np.where(band.observed(), band.values, np.nan)
