"""The user's data and stated noise, as bands for the engine."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypedDict

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from dhmd_dask import engine, io
from dhmd_dask.errors import InputError
from dhmd_dask.noise import Covariance, Diagonal, as_covariance

_MOST_PIECES_ALONG_AN_AXIS = 2**20


class Inputs(TypedDict, total=False):
    """What may be said about the data. See `Denoiser.fit`."""

    var: str | None
    dim: Any
    ivar: Any
    sigma: Any
    variance: Any
    mask: Any
    mask_bits: Iterable[int] | None
    labels: str | Sequence[str] | None
    header: bool | None
    decimal: str | None
    row_cov: Any
    column_cov: Any
    area: Any


@dataclass(frozen=True)
class Problem:
    survey: io.Survey
    covariances: Mapping[engine.Axes, Covariance]
    """By the axes of their side."""
    stated: bool
    """Whether the size of the noise is stated, and not only its pattern along one side."""
    model_dims: tuple[Hashable, ...] | None = None
    """For new samples, the feature dimensions in the order that the model has them."""
    drift_axis: int | None = None
    """As `Cutter` has it."""

    @classmethod
    def of(cls, data: Any, inputs: Inputs, fitted: xr.DataArray | None = None) -> Problem:
        """With `fitted`, a per-feature array of a model, the data are new samples for it."""
        options: dict[str, Any] = dict(inputs)
        given = {name: options.pop(name, None) for name in ("row_cov", "column_cov")}
        survey = data
        if not isinstance(survey, io.Survey):
            survey = io.open_survey(data, model=fitted, **options)
        layout = survey.layout
        if fitted is not None:
            layout.require_features(fitted)
        sides = layout.sample_axes, layout.feature_axes
        covariances = {
            axes: _covariance(value, survey, axes, name)
            for (name, value), axes in zip(given.items(), sides, strict=True)
            if value is not None
        }
        stated = survey.ivar is not None or survey.sigma is not None or len(covariances) == 2
        return cls(survey, covariances, stated, None if fitted is None else fitted.dims)

    def in_given_order(self, result: xr.Dataset) -> xr.Dataset:
        """Undo the reordering of new samples' features to those of the model."""
        return result.isel({dim: np.argsort(order) for dim, order in self.survey.orders.items()})

    @property
    def layout(self) -> io.Layout:
        return self.survey.layout

    @property
    def rows_are_samples(self) -> bool:
        return self.plan.row_axes == self.layout.sample_axes

    @property
    def band_dims(self) -> list[str]:
        return [str(self.layout.dims[axis]) for axis in self.plan.row_axes + self.plan.column_axes]

    def correlated(self, axes: engine.Axes) -> Covariance | None:
        covariance = self.covariances.get(axes)
        return None if isinstance(covariance, Diagonal) else covariance

    @cached_property
    def plan(self) -> engine.Plan:
        layout, stored = self.layout, list(engine.stored_chunks(_coarse(self.survey.values)))
        # A covariance is over its side's lines in order, so only the first axis may be cut.
        for axes in filter(self.correlated, self.covariances):
            for axis in axes[1:]:
                stored[axis] = (layout.shape[axis],)
        features = tuple(map(layout.dims.index, self.model_dims or layout.feature_dims))
        sides = layout.sample_axes, features
        return engine.plan(tuple(stored), sides, may_swap=self.model_dims is None)

    @cached_property
    def bands(self) -> engine.Bands:
        survey, layout = self.survey, self.layout
        noise: list[tuple[engine.NoiseKind, Any]] = [("ivar", survey.ivar), ("sigma", survey.sigma)]
        for axes, covariance in self.covariances.items():
            shape = [size if axis in axes else 1 for axis, size in enumerate(layout.shape)]
            noise.append(("ivar", 1 / covariance.diagonal().reshape(shape)))
        noise = [(kind, source) for kind, source in noise if source is not None]
        label = "the data" if layout.name is None else f"variable {layout.name!r}"
        kinds, rows = tuple(kind for kind, _ in noise), self.correlated(self.plan.row_axes)
        cutter = engine.Cutter(self.plan, kinds, layout.dims, label, rows, self.drift_axis)
        return engine.Bands.of([survey.values, *(source for _, source in noise)], cutter)


def _covariance(value: Any, survey: io.Survey, axes: engine.Axes, name: str) -> Covariance:
    """One that has labels is put in the order of the data's."""
    layout = survey.layout
    dims = tuple(layout.dims[axis] for axis in axes)
    if isinstance(value, xr.DataArray) and value.ndim in (1, 2):
        value = value.to_pandas()
    if isinstance(value, pd.Series | pd.DataFrame) and len(dims) == 1:
        value = np.asarray(value)[np.ix_(*(layout.locate(i, dims, name)[1] for i in value.axes))]
    elif survey.orders.keys() & set(dims):
        raise InputError(f"{name} goes by position, so give the features in the model's order")
    return as_covariance(value, math.prod(layout.shape[axis] for axis in axes), name)


def _coarse(values: Any) -> Any:
    """The plan lists every stored piece, which for a billion rows would take minutes."""
    if isinstance(values, np.ndarray | da.Array):
        return values
    chunks = tuple(
        piece * math.ceil(size / piece / _MOST_PIECES_ALONG_AN_AXIS)
        for piece, size in zip(values.chunks, values.shape, strict=True)
    )
    return SimpleNamespace(shape=values.shape, ndim=values.ndim, chunks=chunks)
