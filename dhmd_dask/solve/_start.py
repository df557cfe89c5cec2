"""A model with no components, from a sample of rows."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array, column_medians
from dhmd_dask.noise import Covariance, Scaled
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._model import Lines, Model, Population, Side
from dhmd_dask.solve._scales import ScalePrior
from dhmd_dask.solve._spread import Spread
from dhmd_dask.theory import Spectrum

_MANY_ZEROS, _MOSTLY_ZEROS = 0.1, 0.5
_FEW_GAPS = 0.15
_LOUDEST_IGNORED = 25.0
_ENTRIES_USED, _ROWS_USED = 2**19, (16, 400)
_RESOLUTION = 1e-6
"""The least noise that a column is taken to have, over its typical deviation."""
UNSEEN_NOISE = 1e12
"""The factor on the noise of a column that a sample missed."""


@dataclass(frozen=True)
class Settings:
    offset: Side | None = "column"
    most_components: int | None = None
    seed: int | None = 0
    stated: bool = False
    """Whether the size of the noise is stated, and not only its pattern along one side."""
    row_covariance: Covariance | None = None
    """As given, unless it is diagonal."""
    column_covariance: Covariance | None = None
    misfit: float = 0.0
    """The share by which these may be wrong along any direction, if they are estimates."""
    tolerance: float = 1.0
    """A factor on the distance from the fixed point at which the fit stops."""


def first_model(sample: Band, settings: Settings, *, exact: bool = True) -> Model:
    live = sample.live_rows()
    wanted = np.clip(_ENTRIES_USED // sample.values.shape[1], *_ROWS_USED)
    thinned = sample.rows(live[:: max(len(live) // wanted, 1)])
    model = _plain_model(thinned, settings)
    weighted = any(factor.dtype != bool and min(factor.shape) > 1 for factor in thinned.ivar)
    separable = not weighted and model.robust and thinned.observed().mean() > 1 - _FEW_GAPS
    return _with_covariances(replace(model, separable=bool(exact and separable)), settings)


def _plain_model(sample: Band, settings: Settings) -> Model:
    values, stated, offset = sample.values.astype(float), sample.stated(), settings.offset
    seen = stated > 0
    count = seen.sum(0)
    step = _quantum(values, seen)
    quantum = step if all(factor.dtype == bool for factor in sample.ivar) else 0.0
    mean = np.ones((values.shape[1], int(offset is not None)))
    if offset == "column":
        mean[:, 0] = _or_typical(column_medians(values, seen), count > 0)
        values = values - mean[:, 0]
    elif offset == "row":
        values = values - column_medians(values.T, seen.T)[:, None]

    def typical_size(sizes: Array) -> Array:
        """The mean, with wild values cut down to size."""
        median = column_medians(sizes, seen & (sizes > 0))
        return np.asarray((np.minimum(sizes, 10 * median) * seen).sum(0) / np.maximum(count, 1))

    deviation = typical_size(np.abs(values))
    floor = (_RESOLUTION * _or_typical(deviation, deviation > 0)) ** 2
    noise = typical_size(np.abs(values) * np.sqrt(stated)) ** 2 * np.pi / 2
    # A column that the sample misses must not have all its entries taken for outliers.
    noise = _or_typical(noise, noise > 0) * np.where(count > 1, 1, UNSEEN_NOISE)
    columns = Lines(mean, Spread.independent(0 * mean), noise, np.ones(len(mean)), count)
    none = np.zeros((0, 0))
    # The signal in counts grows as their rate, and the noise as its root.
    scale = ScalePrior(exponent=2.0, usual_exponent=2.0) if quantum else ScalePrior()
    return Model(
        columns=columns,
        row_population=Population(none, LevelPrior(tied=bool(quantum)), scale),
        column_population=Population(none, LevelPrior(float(np.median(noise))), scale),
        offset=offset,
        stated=_or_typical(column_medians(stated, seen), count > 0),
        floor=floor,
        quantum=quantum,
        robust=not step,
    )


def _quantum(values: Array, seen: Array) -> float:
    """The size of one count, if zeros are so common that the noise cannot be near normal."""
    nonzero = values != 0
    active = seen & nonzero.any(0) & (nonzero.any(1, keepdims=True) | (nonzero.mean() < 0.1))
    if not active.any():
        return 0.0
    zeros = 1 - nonzero[active].mean()
    if zeros < (_MANY_ZEROS if values.min() >= 0 else _MOSTLY_ZEROS):
        return 0.0
    return float(np.quantile(np.abs(values[nonzero]), 0.2))


def _with_covariances(model: Model, settings: Settings) -> Model:
    """A covariance is exact for separable noise. Otherwise it sets only the edge and the errors."""
    rows, columns = settings.row_covariance, settings.column_covariance
    exact = model.separable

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
            spectrum = Spectrum(spectrum.values.clip(max=_LOUDEST_IGNORED), spectrum.weights)
            return replace(population, noise=noise, stated_correlation=spectrum)
        doubt = Spectrum([1 - settings.misfit, 1 + settings.misfit]) if settings.misfit else None
        return replace(population, noise=replace(noise, tied=True), stated_correlation=doubt)

    model = replace(
        model,
        row_population=told(model.row_population, rows, columns),
        column_population=told(model.column_population, columns, rows),
    )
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
