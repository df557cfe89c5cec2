"""A model with no components, from a sample of rows."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array, column_medians
from dhmd_dask.model import (
    Brightness,
    Levels,
    Likelihood,
    Lines,
    Model,
    Outliers,
    Population,
    Spread,
)
from dhmd_dask.noise import Covariance, Scaled
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._candidates import Candidates
from dhmd_dask.solve._screening import MEDIAN_SQUARE
from dhmd_dask.solve._settings import Settings
from dhmd_dask.theory import Spectrum

_LOUDEST_IGNORED = 25.0
_ENTRIES_USED, _ROWS_USED = 2**20, (16, 2000)
_RESOLUTION = 1e-6
"""The least noise that a column is taken to have, over its typical deviation."""
UNSEEN_NOISE = 1e12
"""The factor on the noise of a column that a sample missed."""


def first_model(sample: Band, settings: Settings, likelihood: Likelihood, *, exact: bool) -> Model:
    """With `exact`, it uses any covariances exactly if the rest of the noise allows."""
    live = sample.live_rows()
    wanted = np.clip(_ENTRIES_USED // sample.values.shape[1], *_ROWS_USED)
    thinned = sample.rows(live[:: max(len(live) // wanted, 1)])
    model = _plain_model(thinned, settings, likelihood)
    if likelihood.follows_signal and settings.most_components != 0:
        model = _with_size_factor(model, thinned)
    weighted = any(factor.dtype != bool and min(factor.shape) > 1 for factor in thinned.ivar)
    separable = exact and not (weighted or likelihood.follows_signal)
    loudest = _LOUDEST_IGNORED if exact else np.inf
    return _with_covariances(replace(model, separable=separable), settings, thinned, loudest)


def with_components_of(model: Model, plain: Model) -> Model:
    """A start that uses covariances exactly, from a fit that took the noise for independent."""
    columns, rows, own = plain.columns, model.row_population, model.column_population
    noise = columns.noise * plain.row_population.noise.mean
    if own.noise.tied:
        noise = np.full(len(noise), np.median(noise))
    loadings = columns.mean[:, plain.components]
    moment = (
        loadings.T @ loadings
        + columns.spread.total(1.0 * (columns.count > 0))[plain.components, plain.components]
    )
    own = replace(
        own, covariance=moment / len(noise), noise=replace(own.noise, mean=float(np.median(noise)))
    )
    return replace(
        model,
        columns=replace(columns, noise=noise, scale=np.ones(len(noise))),
        row_population=replace(rows, covariance=np.eye(plain.rank)),
        column_population=own,
        outliers=plain.outliers,
    )


def _plain_model(sample: Band, settings: Settings, likelihood: Likelihood) -> Model:
    values, stated, offset = sample.values.astype(float), sample.stated(), settings.offset
    seen = stated > 0
    count = seen.sum(0)
    typical = _or_typical(column_medians(stated, seen), count > 0)
    if likelihood.follows_signal:
        profile = _typical_size(np.abs(values), seen)
        profile = profile + profile.mean() / len(values) + 1e-300
        typical = profile.mean() / profile
        stated = (
            stated * typical / likelihood.baseline(values, seen @ (1 / typical) + 1e-300)[:, None]
        )
    mean = np.ones((values.shape[1], int(offset is not None)))
    if offset == "column":
        centre = profile if likelihood.follows_signal else column_medians(values, seen)
        mean[:, 0] = _or_typical(centre, count > 0)
        values = values - mean[:, 0]
    elif offset == "row":
        values = values - column_medians(values.T, seen.T)[:, None]

    deviation = _typical_size(np.abs(values), seen)
    floor = (_RESOLUTION * _or_typical(deviation, deviation > 0)) ** 2
    noise = _typical_size(np.abs(values) * np.sqrt(stated), seen) ** 2 * np.pi / 2
    if settings.outliers:  # From below, so that many outliers cannot pass for the noise.
        median = column_medians(values**2 * stated, seen) / MEDIAN_SQUARE
        noise = np.where(median > 0, np.minimum(noise, median), noise)
    if likelihood.follows_signal:  # Their mean magnitude is far under their deviation.
        noise = (seen * values**2 * stated).sum(0) / np.maximum(count, 1)
    # A column that the sample misses must not have all its entries taken for outliers.
    noise = _or_typical(noise, noise > 0) * np.where(count > 1, 1, UNSEEN_NOISE)
    basis = np.eye(mean.shape[1])[:, : int(offset == "column")]
    spread = Spread(basis, np.zeros((len(mean), basis.shape[1])))
    tied = mostly_tied(values, seen)
    robust = settings.outliers and (likelihood.follows_signal or not tied)
    # A signal that the noise follows grows as the square of its variance.
    exponent = 2.0 * likelihood.follows_signal
    scale, none = Brightness(exponent, usual_exponent=exponent), np.zeros((0, 0))
    return Model(
        columns=Lines(mean, spread, noise, np.ones(len(mean)), count),
        row_population=Population(
            none,
            Levels(
                weight=1e3 if settings.stated or likelihood.follows_signal else 1.0,
                tied=tied or (likelihood.follows_signal and mostly_tied(sample.values, seen)),
            ),
            scale,
        ),
        column_population=Population(none, Levels(float(np.median(noise))), scale),
        offset=offset,
        stated=typical,
        floor=floor,
        likelihood=likelihood,
        outliers=Outliers(np.full(len(mean), 0.1)) if robust else None,
        in_sample=False,
    )


def _with_size_factor(model: Model, sample: Band) -> Model:
    """Start from the product of the row and column totals, which the weights already follow."""
    profile, rows = 1 / model.stated, model.row_population
    exposure = np.broadcast_to(sample.observed(), sample.values.shape) @ profile
    logs = np.log(model.likelihood.baseline(sample.values, exposure + 1e-300))
    spread = max(float(logs.std()), 0.01) if model.offset == "column" else 1.0
    loadings = np.exp(logs.mean()) * spread * (profile - (model.offset == "row") * profile.mean())
    if not loadings.any():
        return model
    none = np.zeros((len(profile), 1))
    model = Candidates(loadings[:, None], none, np.ones(1), none[:, 0], False).added_to(model)
    scale = replace(rows.scale, pivot=float(logs.mean()))
    return replace(model, row_population=replace(model.row_population, scale=scale))


def mostly_tied(deviations: Array, seen: Array) -> bool:
    """Whether most are exactly zero. A normal core then has no width, and the rest are outliers."""
    varied = seen & (deviations != 0).any(0)
    return bool(
        np.count_nonzero(varied & (deviations == 0)) > max(varied.sum() / 2, sum(seen.shape))
    )


def _typical_size(sizes: Array, seen: Array) -> Array:
    """The mean of each column, with wild values cut down to size."""
    median = column_medians(sizes, seen & (sizes > 0))
    return np.asarray((np.minimum(sizes, 10 * median) * seen).sum(0) / np.maximum(seen.sum(0), 1))


def _with_covariances(model: Model, settings: Settings, sample: Band, loudest: float) -> Model:
    """A covariance is exact for separable noise. Otherwise it sets only the edge and the errors."""
    rows, columns = settings.row_covariance, settings.column_covariance
    exact = model.separable
    # The noise that is predicted in a gap lacks its roughest part.
    misfit = min(settings.misfit + 1 - sample.observed().mean(), 0.9)

    def told(
        population: Population, own: Covariance | None, other: Covariance | None
    ) -> Population:
        noise = replace(population.noise, redundancy=redundancy(other))
        if own is None:
            return replace(population, noise=noise)
        if not exact and settings.misfit:
            return replace(population, noise=noise)  # The residual shows it again.
        if not exact:
            # An edge above a strong common mode would hide any signal, so such modes are fitted.
            spectrum = _correlation_spectrum(own)
            spectrum = Spectrum(spectrum.values.clip(max=loudest), spectrum.weights)
            return replace(population, noise=noise, stated_correlation=spectrum)
        doubt = (
            Spectrum([1 + settings.misfit * 2 - misfit, 1 + settings.misfit * 2 + misfit])
            if misfit
            else None
        )
        return replace(population, noise=replace(noise, tied=True), stated_correlation=doubt)

    model = replace(
        model,
        row_population=told(model.row_population, rows, columns),
        column_population=told(model.column_population, columns, rows),
    )
    for given in filter(None, (rows, columns) if exact else ()):
        volume = given.spectrum().mean(np.log) - np.log(given.diagonal()).mean()
        model = replace(model, log_determinant=model.log_determinant + volume)
    if exact and rows is not None:
        model = replace(model, row_spectrum=rows.spectrum())
    if exact and columns is not None:
        noise = np.full(columns.size, model.column_population.noise.mean)
        model = replace(
            model, column_covariance=columns, columns=replace(model.columns, noise=noise)
        )
    return model


def redundancy(covariance: Covariance | None) -> float:
    """How many of these lines tell as much about a noise level as one independent line."""
    return 1.0 if covariance is None else _correlation_spectrum(covariance).mean(np.square)


def _correlation_spectrum(covariance: Covariance) -> Spectrum:
    variance = covariance.diagonal()
    if np.allclose(variance, variance[0], rtol=1e-6, atol=0):
        return covariance.spectrum().scaled(1 / variance[0]).compressed(64)
    return Scaled(covariance, 1 / variance).spectrum().compressed(64)


def _or_typical(values: Array, known: Array) -> Array:
    return np.where(known, values, np.median(values[known]) if known.any() else 1.0)
