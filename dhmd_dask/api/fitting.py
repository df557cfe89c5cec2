"""Run a fit, and run it again with the noise's own correlation where that is clearly there."""

import warnings
from dataclasses import dataclass, replace

import dask
import numpy as np

from dhmd_dask import engine, solve
from dhmd_dask.api.area import feature_area
from dhmd_dask.api.normalizing import Normalized
from dhmd_dask.api.options import Options
from dhmd_dask.api.ordering import ordering
from dhmd_dask.api.problem import Problem
from dhmd_dask.arrays import Array
from dhmd_dask.model import Model, Side, box_around, drifting_axis
from dhmd_dask.noise import Covariance, Scaled
from dhmd_dask.posterior import (
    Learned,
    NoiseOrder,
    Readout,
    calibration,
    ceiling,
    ordered_axes,
    with_smooth_columns,
    with_tail,
)

_DRIFT_ENTRIES = 2**20
_MISFIT = 0.02
"""The least by which an estimated correlation is doubted when the rank is judged."""


@dataclass(frozen=True)
class Outcome:
    problem: Problem
    """With any covariance that was found."""
    learned: Learned
    readout: Readout
    """For the data that were fitted."""
    n_passes: int
    smooth_dims: tuple[str, ...]


def fitted(problem: Problem, options: Options, progress: engine.Progress | None) -> Outcome:
    area = feature_area(problem.survey, use_coslat=options.use_coslat)
    offset: Side = "column" if problem.rows_are_samples else "row"
    settings = solve.Settings(
        offset if options.center else None,
        options.max_components,
        options.random_state,
        problem.stated,
        options.likelihood,
        bool(options.outliers),
        most_passes=int(dask.config.get("dhmd.most-passes", 100)),
        tolerance=float(dask.config.get("dhmd.tolerance", 1)),
    )
    reads = 0
    if options.normalize:
        reads = not (problem.rows_are_samples or problem.plan.in_memory)
        problem = Normalized.of_problem(problem, progress)
    passes = engine.Passes(problem.bands, progress, reads)
    fit = passes.fit(settings := _with_covariances(settings, problem))
    if (axis := _found_drift(problem, fit, passes)) is not None:
        problem = replace(problem, drift_axis=axis)
        passes = engine.Passes(problem.bands, progress, passes.count)
        fit = passes.fit(settings)
    if found := _found_covariances(problem, fit, passes):
        correlated = replace(problem, covariances={**problem.covariances, **found})
        again = engine.Passes(correlated.bands, progress, passes.count)
        doubted = replace(_with_covariances(settings, correlated), misfit=_doubt(fit.model))
        refit = again.fit(replace(doubted, plain=fit.model))
        passes.count = again.count
        if refit.converged >= fit.converged and refit.energy < fit.energy:
            problem, passes, settings, fit = correlated, again, doubted, refit

    if not fit.converged:
        message = f"the fit has not converged after {passes.count} passes; this is its best step"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return _read_out(problem, options, fit, settings, passes, area)


def _read_out(
    problem: Problem,
    options: Options,
    fit: solve.Fit,
    settings: solve.Settings,
    passes: engine.Passes,
    area: Array | None,
) -> Outcome:
    sides: list[Side] = ["row", "column"] if problem.rows_are_samples else ["column", "row"]
    fit = with_tail(fit)
    level = calibration(fit) if settings.stated else None
    stated = level, ceiling(fit, level, sides[0])
    order = ordering(problem, options, *(NoiseOrder.of(fit.model, side) for side in sides))
    shapes = problem.plan.row_shape, problem.plan.column_shape
    ordered, fit = ordered_axes(fit, order, *shapes), with_smooth_columns(fit, order, shapes[1])
    features = None
    if not problem.rows_are_samples:
        plain = Readout(fit.model, np.eye(fit.model.slots), ordering=order)
        features = passes.table(plain)
    n_modes = None if options.n_components == "auto" else options.n_components
    learned = Learned.of(fit, settings, stated, features, n_modes, area)
    readout = learned.readout(fit.model, rows_are_samples=problem.rows_are_samples)
    axes = np.array(problem.plan.row_axes + problem.plan.column_axes)[ordered]
    dims = tuple(str(problem.layout.dims[axis]) for axis in sorted(axes))
    return Outcome(problem, learned, replace(readout, ordering=order), passes.count, dims)


def _doubt(model: Model) -> float:
    error = max(side.correlation.error for side in (model.row_population, model.column_population))
    return min(_MISFIT + model.slots / min(model.shape) + 10 * error, 0.5)


def _with_covariances(settings: solve.Settings, problem: Problem) -> solve.Settings:
    rows, columns = map(problem.correlated, (problem.plan.row_axes, problem.plan.column_axes))
    return replace(settings, row_covariance=rows, column_covariance=columns)


def _found_drift(problem: Problem, fit: solve.Fit, passes: engine.Passes) -> int | None:
    """Noise that no levels describe leaves heavy tails, so only then is it looked for."""
    model = fit.model
    if problem.stated or problem.covariances or model.likelihood.follows_signal:
        return None
    if not model.heavy_tailed:
        return None
    columns = np.median(model.column_precision[model.columns.count > 0])
    noise = model.histograms.variance.quantile(0.5) / columns
    return passes.on_one_band(_drift_of_band, noise, "noise")


def _drift_of_band(noise: float, band: solve.Band) -> int | None:
    shape = band.row_shape + band.column_shape
    seen = np.broadcast_to(band.observed(), band.values.shape).reshape(shape)
    part = box_around(np.array(shape) // 2, shape, _DRIFT_ENTRIES)
    return drifting_axis(band.values.reshape(shape)[part], seen[part], len(band.row_shape), noise)


def _found_covariances(
    problem: Problem, fit: solve.Fit, passes: engine.Passes
) -> dict[engine.Axes, Covariance]:
    """A covariance for each side of one axis whose correlation the fit saw, and can use exactly."""
    model, plan = fit.model, problem.plan
    found: dict[engine.Axes, Covariance] = {}
    if model.correlation_is != "noise":
        return found
    sides = (plan.row_axes, model.row_population), (plan.column_axes, model.column_population)
    for (axes, population), size in zip(sides, plan.matrix_shape, strict=True):
        if not (model.separable and len(axes) == 1 and population.correlation.clear):
            continue
        if isinstance(problem, Normalized) and axes == problem.layout.sample_axes:
            continue
        if (process := population.correlation.autoregression(size)) is None:
            continue
        noise: Array = model.columns.noise
        if axes == plan.row_axes:
            noise = passes.table(Readout(model, np.zeros((model.slots, 0)))).lines().noise
        given = problem.covariances.get(axes)
        found[axes] = Scaled(process, noise / np.median(noise) * (given.diagonal() if given else 1))
    return found
