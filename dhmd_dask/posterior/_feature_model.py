"""A fitted model in the form that is kept: features as its columns, ready for new samples."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model, Outliers, RowHistograms, Spread
from dhmd_dask.posterior._readout import Table
from dhmd_dask.solve import Settings


def feature_model(model: Model, settings: Settings, features: Table | None) -> Model:
    """`features` is the table of all the model's rows, if those are the features."""
    if features is None:
        spread = Spread.independent(model.columns.spread.variances())
        model = replace(model, columns=replace(model.columns, spread=spread))
    else:
        model = _swapped(model, settings, features)
    return replace(
        model,
        row_population=replace(model.row_population, stated_correlation=None),
        column_population=replace(model.column_population, stated_correlation=None),
        row_spectrum=None,
        scores=None,
        in_sample=False,
    )


def relative_variance(model: Model) -> Array:
    """The columns' noise variances, with a geometric mean of 1."""
    return np.asarray(1 / model.column_precision / _typical(1 / model.column_precision, model))


def _typical(per_column: Array, model: Model) -> float:
    return float(np.exp(np.log(per_column[model.columns.count > 0]).mean()))


def _swapped(model: Model, settings: Settings, rows: Table) -> Model:
    columns, lines = model.columns, rows.lines()
    alive = columns.count > 0
    unit = _typical(columns.noise, model)
    variance, scale = relative_variance(model)[alive], columns.scale[alive]
    stated = np.nan_to_num(lines.noise / rows.noise_variance, nan=1)
    samples, features = model.column_population, model.row_population
    sample_noise = samples.noise.scaled(1 / unit)
    covariance = settings.row_covariance if model.row_spectrum else None
    return replace(
        model,
        columns=replace(lines, noise=lines.noise * unit),
        row_population=replace(samples, noise=sample_noise),
        # The table's variances are already widened.
        column_population=replace(features, noise=features.noise.scaled(unit), widening=np.ones(0)),
        offset=model.offset and "column",
        stated=_typical(model.stated, model) * stated,
        floor=np.full(len(stated), np.median(model.floor)),
        column_covariance=covariance,
        histograms=RowHistograms.of(scale / variance, scale, columns.noise[alive] / unit, variance),
        outliers=model.outliers and Outliers(np.full(len(stated), model.outliers.rate.mean())),
        dtype="float64",
    )
