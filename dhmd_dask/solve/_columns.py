"""Update the columns, and what is common to each side, from the sums of a pass."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._model import Lines, Model
from dhmd_dask.solve._outliers import THRESHOLD
from dhmd_dask.solve._spread import apply, quadratic
from dhmd_dask.solve._sums import Sums

_SWEEPS = 2
_MOST_OUTLIERS = 0.1


def updated(model: Model, sums: Sums, boldness: float) -> Model:
    """The model after one step. `boldness` runs from 0, a safe step, to 1, message passing."""
    old, population = model.columns, model.column_population
    alive, offsets = sums.count > 0, float(model.offset == "column")
    start = old.mean.copy()
    if model.offset == "column":
        start[:, 0] = 0  # The offset is solved as a correction, which cannot cancel.
    precision = model.column_precision
    gradient = sums.gradient / np.sqrt(precision)[:, None]
    free = model.free("column")
    field = gradient + apply(sums.signal[:, :, free], start[:, free])
    evidence = Evidence(model, "column", sums.signal, sums.reaction, field, np.median(precision))

    # The rows were fitted to this column too, and took this share of its noise with them.
    absorbed = precision * (quadratic(sums.reaction, start) + old.spread.traces(sums.reaction))
    remaining = (1 - absorbed / np.maximum(sums.count, 1)).clip(1e-3, 1)
    # A column that is mostly outliers has been given too little noise.
    surplus = np.maximum(sums.outliers - _MOST_OUTLIERS * (sums.count + sums.outliers), 0)
    before = (sums.squares + THRESHOLD**2 * surplus) / precision
    stated = model.stated * np.where(alive, sums.weight / np.maximum(sums.count, 1), 1)

    noise, scale, prior = old.noise, old.scale, population.noise
    for sweep in range(_SWEEPS):
        mean = evidence.mean(model.stated / noise, scale)
        scores = evidence.scores(mean, model.stated / noise, scale)
        step = mean - start
        after = before - 2 * np.vecdot(step, gradient) + quadratic(sums.signal, step)
        squares = model.stated * (np.maximum(after, 1e-6 * before) + model.floor * sums.weight)
        freedom = np.maximum(sums.count - scores.freedom - offsets, 0) * remaining
        prior = prior.learned(LevelPrior.tally(squares, freedom))
        noise = prior.estimate(squares, freedom)
        log_noise = np.log(noise / stated)
        log_noise -= log_noise[alive].mean()
        expected = population.scale.expected(log_noise)
        if sweep == 0:
            first = evidence.scores(
                evidence.mean(model.stated / noise, expected), model.stated / noise, expected
            )
        scale = population.scale.refined(expected, scale, scores)

    precision = model.stated / noise
    mean = evidence.mean(precision, scale)
    last = evidence.scores(mean, precision, scale)
    # Message passing removes the rows' echo of the old mean, at the noise level now measured.
    echo = apply(
        sums.reaction,
        mean
        - (noise / old.noise).clip(0.8, 1.25)[:, None] * start * _mask(model)
        - start * (1 - _mask(model)),
    )
    mean = mean + boldness * _half_in_span(
        evidence.response(precision, scale, echo), start[:, model.components], precision
    )
    if model.offset == "column":
        mean[:, 0] += old.mean[:, 0]

    # The columns have taken up any change in the level of the noise, so the rows must not.
    level = (squares / old.noise).sum() / max(freedom.sum(), 1e-9)
    rows = model.row_population
    return replace(
        model,
        columns=Lines(mean, evidence.spread(precision, scale), noise, scale, sums.count),
        row_population=replace(
            rows,
            noise=rows.noise.learned(sums.noise_tally).scaled(1 / level),
            scale=rows.scale.learned(sums.scale_tally),
        ),
        column_population=replace(
            population,
            noise=prior,
            scale=population.scale.learned(
                population.scale.tally(log_noise, scale, first, last, alive)
            ),
        ),
        census=sums.census,
        in_sample=True,
    )


def _mask(model: Model) -> Array:
    mask = np.zeros(model.slots)
    mask[model.components] = 1
    return mask


def _half_in_span(step: Array, span: Array, precision: Array) -> Array:
    """Along the components the rows respond in the opposite sense, and a full step oscillates."""
    root = np.sqrt(precision)[:, None]
    basis = np.linalg.qr(root * span)[0]
    return step - basis @ (basis.T @ (root * step)) / root / 2
