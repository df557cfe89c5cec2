"""A problem whose samples are each divided by their own size as they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from dhmd_dask import engine
from dhmd_dask.api.problem import Problem
from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.solve import Band


@dataclass(frozen=True)
class Normalized(Problem):
    held_scale: Array | None = None
    """Where each band holds a part of every sample, their scales. Otherwise a band has its own."""

    @classmethod
    def of_problem(cls, problem: Problem, progress: engine.Progress | None) -> Normalized:
        """Reads the data once if the samples are not the side that is streamed."""
        if problem.correlated(problem.layout.sample_axes):
            raise InputError(
                "normalize cannot scale samples whose noise is correlated; "
                "give row_cov as variances, or leave normalize out"
            )
        scale = None
        if not problem.rows_are_samples:
            sums = problem.bands.map(_sums_down_columns, None, "scales")
            total = sums.sum(keepdims=True, split_every=4)
            scale = _ratio(*engine.run(total, sums, "scales", progress).item())
        return cls(**_fields(problem), held_scale=scale)

    @cached_property
    def unscaled(self) -> engine.Bands:
        return Problem(**_fields(self, Problem)).bands

    @cached_property
    def bands(self) -> engine.Bands:
        has_noise = self.stated or self.layout.sample_axes in self.covariances
        has_noise |= self.drift_axis is not None
        cutter = _ScalingCutter(
            **_fields(self.unscaled.cutter), held_scale=self.held_scale, scales_noise=has_noise
        )
        return replace(self.unscaled, cutter=cutter)

    @cached_property
    def scale(self) -> Any:
        """Of shape `sample_shape`, and lazy if the samples are streamed."""
        if self.held_scale is not None:
            return self.held_scale.reshape(self.layout.sample_shape)
        bands = self.unscaled
        return bands.table(bands.map(_row_scale, None, "scales"), 1)[..., 0]


@dataclass(frozen=True)
class _ScalingCutter(engine.Cutter):
    held_scale: Array | None = None
    scales_noise: bool = False

    def band(self, blocks: Sequence[Any], index: tuple[int, ...]) -> Band:
        band = super().band(blocks, index)
        scale = _row_scale(None, band) if self.held_scale is None else self.held_scale[None]
        ivar = (*band.ivar, scale**2) if self.scales_noise else band.ivar
        return replace(band, values=band.values / scale.astype(band.values.dtype), ivar=ivar)


def _fields(instance: Any, kind: type | None = None) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(kind or instance)}


def _sums(band: Band, axis: int) -> Array:
    """Of the weighted magnitudes, and of the weights."""
    shape, totals = band.values.shape, []
    for first in (np.abs(band.values), np.broadcast_to(1.0, shape)):
        factors = [first, *(np.broadcast_to(factor, shape) for factor in band.ivar)]
        totals.append(
            np.einsum(f"{','.join(['ij'] * len(factors))}->{'ji'[axis]}", *factors, dtype=float)
        )
    return np.stack(totals)


def _sums_down_columns(_: None, band: Band) -> Array:
    return _sums(band, 0)


def _row_scale(_: None, band: Band) -> Array:
    return _ratio(*_sums(band, 1))[:, None]


def _ratio(magnitude: Array, weight: Array) -> Array:
    """A sample that is empty or all zero is left as it is."""
    return np.divide(magnitude, weight, out=np.ones(len(weight)), where=magnitude > 0)
