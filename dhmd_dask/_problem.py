"""The user's data and stated noise, as bands for the engine."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypedDict

import xarray as xr

from dhmd_dask import engine, io
from dhmd_dask.noise import Covariance, Diagonal, as_covariance


class Inputs(TypedDict, total=False):
    """What may be said about the data. See `Denoiser.fit`."""

    var: str | None
    dim: Any
    ivar: Any
    sigma: Any
    row_cov: Any
    column_cov: Any


@dataclass(frozen=True)
class Problem:
    layout: io.Layout
    bands: engine.Bands
    stated: bool
    """Whether the size of the noise is stated, and not only its pattern along one side."""
    column_covariance: Covariance | None
    """Of the side that is not streamed, if it is correlated."""

    @classmethod
    def of(cls, data: Any, inputs: Inputs, fitted: xr.DataArray | None = None) -> "Problem":
        """With `fitted`, a per-feature array of a model, the data are new samples for that model."""
        options: dict[str, Any] = dict(inputs)
        covariances = {name: options.pop(name, None) for name in ("row_cov", "column_cov")}
        survey = io.open_survey(data, min_samples=2 if fitted is None else 1, **options)
        layout = survey.layout
        feature_dims: tuple[Hashable, ...] = layout.feature_dims
        if fitted is not None:
            layout.require_features(fitted)
            feature_dims = fitted.dims

        noise: list[tuple[engine.NoiseKind, Any]] = []
        if survey.ivar is not None:
            noise.append(("ivar", survey.ivar))
        if survey.sigma is not None:
            noise.append(("sigma", survey.sigma))
        stated = bool(noise) or all(value is not None for value in covariances.values())
        correlated = {}
        for (name, value), axes in zip(
            covariances.items(), (layout.sample_axes, layout.feature_axes), strict=True
        ):
            if value is not None:
                shape = [size if axis in axes else 1 for axis, size in enumerate(layout.shape)]
                covariance = as_covariance(value, math.prod(shape), name)
                noise.append(("ivar", 1 / covariance.diagonal().reshape(shape)))
                if not isinstance(covariance, Diagonal):
                    correlated[axes] = covariance

        # A covariance is over its side's lines in order, so only the first axis may be cut.
        stored = list(engine.stored_chunks(survey.values))
        for axis in (axis for axes in correlated for axis in axes[1:]):
            stored[axis] = (layout.shape[axis],)
        sides = layout.sample_axes, tuple(map(layout.dims.index, feature_dims))
        plan = engine.plan(tuple(stored), sides, may_swap=fitted is None)
        label = "the data" if layout.name is None else f"variable {layout.name!r}"
        kinds = tuple(kind for kind, _ in noise)
        cutter = engine.Cutter(plan, kinds, layout.dims, label, correlated.get(plan.row_axes))
        bands = engine.Bands.of([survey.values, *(source for _, source in noise)], cutter)
        return cls(layout, bands, stated, correlated.get(plan.column_axes))

    @property
    def rows_are_samples(self) -> bool:
        return self.bands.plan.row_axes == self.layout.sample_axes
