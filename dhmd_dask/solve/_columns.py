"""Update the columns, and what is common to each side, from the sums of a pass."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._model import Lines, Model, Population
from dhmd_dask.solve._outliers import THRESHOLD, too_many
from dhmd_dask.solve._stacks import apply, quadratic
from dhmd_dask.solve._sums import Sums

_SWEEPS = 2
_MOST_OUTLIERS = 0.1
_LEAST_REMAINING = 0.15
_RECURRING = 0.01


def updated(model: Model, sums: Sums, boldness: float) -> Model:
    """The model after one step. `boldness` runs from 0, a safe step, to 1, message passing."""
    step = _Step(model, sums)
    old, population, evidence = model.columns, model.column_population, step.evidence
    alive = sums.count > 0
    stated = model.stated * np.where(alive, sums.weight / np.maximum(sums.count, 1), 1)

    noise, scale, prior = old.noise, old.scale, population.noise
    mean = evidence.mean(model.stated / noise, scale)
    for _ in range(_SWEEPS):
        scores = evidence.scores(mean, model.stated / noise, scale)
        squares, freedom = step.residual(mean, scores.freedom)
        prior = prior.learned(prior.tally(squares, freedom))
        noise = prior.estimate(squares, freedom)
        noise = np.maximum(noise, np.minimum(step.least_noise, np.median(noise[alive])))
        log_noise = np.log(noise / stated)
        log_noise -= log_noise[alive].mean()
        expected = population.scale.expected(log_noise)
        if model.column_covariance is None:
            scale = population.scale.refined(expected, scale, scores)
        mean = evidence.mean(model.stated / noise, scale)

    precision = model.stated / noise
    if model.column_covariance is None:
        first = evidence.scores(evidence.mean(precision, expected), precision, expected)
        last = evidence.scores(mean, precision, scale)
        tally = population.scale.tally(log_noise, scale, first, last, alive)
        population = replace(population, scale=population.scale.learned(tally))

    mean += boldness * step.extrapolation(mean, noise, scale)
    if model.offset == "column":
        mean[:, 0] += old.mean[:, 0]
    level = (squares / old.noise).sum() / freedom.sum() if freedom.sum() > 1 else 1.0
    rates = sums.extremes[0] / np.maximum(sums.count + sums.outliers, 1)
    return replace(
        model,
        columns=Lines(mean, evidence.spread(precision, scale), noise, scale, sums.count),
        row_population=_row_population(model, sums, level),
        column_population=replace(population, noise=prior),
        census=sums.census,
        extreme_rate=_typical(rates[alive]),
        featured_columns=_featured_columns(model, sums, rates),
        in_sample=True,
    )


def _featured_columns(model: Model, sums: Sums, rates: Array) -> Array:
    if not model.census.signal.size:
        return model.featured_columns  # The first step has only a guess at the noise to judge by.
    every, together = (too_many(count, _typical(count[sums.count > 0])) for count in sums.extremes)
    return np.union1d(
        model.featured_columns, np.flatnonzero(together | every & (rates > _RECURRING))
    )


def _typical(values: Array) -> float:
    """The mean without the largest tenth."""
    return float(np.sort(values)[: len(values) - len(values) // 10].mean())


def _row_population(model: Model, sums: Sums, level: float) -> Population:
    """`level` is the change in the noise that the columns have taken up, so the rows must not."""
    rows = model.row_population
    if not rows.noise.tied:
        rows = replace(rows, noise=rows.noise.learned(sums.noise_tally).scaled(1 / level))
    if model.row_spectrum is None:
        rows = replace(rows, scale=rows.scale.learned(sums.scale_tally))
    return rows


class _Step:
    """What one pass says about the columns, in the data's units."""

    def __init__(self, model: Model, sums: Sums) -> None:
        self._model, self._sums = model, sums
        self._start = model.columns.mean.copy()
        if model.offset == "column":
            self._start[:, 0] = 0  # The offset is solved as a correction, which cannot cancel.
        precision, free = model.column_precision, model.free("column")
        self._gradient = sums.gradient / np.sqrt(precision)[:, None]
        field = self._gradient + apply(sums.signal[:, free], self._start[:, free])
        self.evidence = Evidence(
            model,
            "column",
            sums.signal,
            sums.reaction,
            field,
            float(np.median(precision[model.columns.count > 0])),
            model.column_covariance,
        )
        # The rows were fitted to each column too, and took a share of its noise with them.
        spread = sums.reaction if model.row_spectrum is None else sums.plain_reaction[:, :, None]
        absorbed = quadratic(spread, self._start) + model.columns.spread.traces(spread)
        self._remaining = (1 - precision * absorbed / np.maximum(sums.count, 1)).clip(1e-3, 1)
        # A component that fits one column's noise lowers that noise, and so fits it ever better.
        followed = (self._remaining < 0.5) & (not model.column_population.noise.tied)
        self.least_noise = followed * model.columns.noise * _LEAST_REMAINING / self._remaining

    def residual(self, mean: Array, used: Array) -> tuple[Array, Array]:
        """Each column's sum of squares about a new mean, and its degrees of freedom."""
        model, sums = self._model, self._sums
        # A column that is mostly outliers has been given too little noise.
        surplus = np.maximum(sums.outliers - _MOST_OUTLIERS * (sums.count + sums.outliers), 0)
        squares = (sums.squares + THRESHOLD**2 * surplus) / model.column_precision
        if model.row_spectrum is None:
            step = mean - self._start
            gain = 2 * np.vecdot(step, self._gradient) - quadratic(sums.signal, step)
            squares = np.maximum(squares - gain, 1e-6 * squares)
        squares = model.stated * (squares + model.floor * sums.weight)
        freedom = np.maximum(sums.count - used - (model.offset == "column"), 0) * self._remaining
        # A column that the rows follow closely says little about its own noise.
        return squares * self._remaining, freedom * self._remaining

    def extrapolation(self, mean: Array, noise: Array, scale: Array) -> Array:
        """Message passing removes the rows' echo of the old mean, not of the new one."""
        model, parts = self._model, self._model.components
        echo = self._start.copy()
        echo[:, parts] *= (noise / model.columns.noise).clip(0.8, 1.25)[:, None]
        precision = model.stated / noise
        step = self.evidence.response(precision, scale, apply(self._sums.reaction, mean - echo))
        # Along the components the rows respond in the opposite sense, and a full step oscillates.
        root = np.sqrt(precision)[:, None]
        span = root * self._start[:, parts]
        dual = model.decorrelated(span)
        along = np.linalg.lstsq(dual.T @ span / _norms(span, dual), dual.T @ (root * step))[0]
        return np.asarray(step - self._start[:, parts] / _norms(span, dual) @ along / 2)


def _norms(span: Array, dual: Array) -> Array:
    return np.maximum(column_dots(span, dual), 1e-300)
