"""Solve a slab of rows given the columns: their outliers, noise, scale and scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.blas import get_blas_funcs

from dhmd_dask.arrays import Array
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._band import Band, Weights, product, row_totals, standardised
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._model import Lines, Model
from dhmd_dask.solve._outliers import Outliers, set_aside
from dhmd_dask.solve._spread import outer_totals, quadratic

_SWEEPS = 2


@dataclass(frozen=True)
class SolvedRows:
    lines: Lines
    """An offset in slot 0 is counted from `anchor`."""
    anchor: Array
    weights: Weights
    outliers: Outliers
    log_noise: Array
    misfit: Array
    """Each row's residual variance over its modelled noise variance."""
    noise_tally: Array
    scale_tally: Array

    @property
    def precision(self) -> Array:
        return self.weights.row / self.lines.noise

    @property
    def signal(self) -> Array:
        """Each row's expected signal-to-noise ratio, up to a factor that all share."""
        return self.precision * self.lines.scale * self.weights.total / self.weights.width


@dataclass(frozen=True)
class Slab:
    """Rows in units of their columns' noise. Solving turns `values` into the residual, in place."""

    values: Array
    design: Array
    anchor: Array
    weights: Weights

    @classmethod
    def of(cls, band: Band, model: Model) -> "Slab":
        weights = Weights.of(band, model)
        return cls(*standardised(band, weights, model), weights)

    def subtract(self, scores: Array) -> None:
        if scores.size:
            gemm = get_blas_funcs("gemm", [self.values])
            gemm(-1, self.design, scores.T, 1, self.values.T, overwrite_c=True)

    def squares(self) -> Array:
        squares = np.square(self.values)
        return self.weights.times(squares, out=squares)


def solve_rows(slab: Slab, model: Model) -> SolvedRows:
    weights, population = slab.weights, model.row_population
    signal, reaction = _column_moments(slab, model)
    typical = float(np.median(weights.row)) / population.noise.mean
    model = replace(model, dtype=weights.dtype.name)

    def evidence_from(field: Array) -> Evidence:
        return Evidence(model, "row", signal, reaction, field, typical)

    # Least squares comes first because it needs no noise level, and leaves a small residual.
    field = product(weights.times(slab.values), slab.design)
    pinned = model.free("row").start
    field -= signal[:, :, :pinned].sum(2)
    fitted = evidence_from(field).least_squares(
        np.full(len(field), typical), np.full(len(field), np.exp(population.scale.intercept))
    )
    slab.subtract(fitted)
    squares = slab.squares()
    before = fitted.copy()
    outliers = set_aside(slab.values, squares, fitted, slab.design, weights, model)
    if len(outliers.row):
        hit = np.unique(outliers.row)
        matrices = signal if len(signal) == 1 else signal[hit]
        field[hit] += (matrices @ (fitted - before)[hit, :, None])[:, :, 0]
    count = weights.count - np.bincount(outliers.row, minlength=len(field))

    floor = np.mean(model.floor * model.column_precision) * weights.total
    least = weights.row * (row_totals(squares) + floor)
    solved = _sweep(evidence_from(field), model, slab, fitted, least, count, outliers)
    slab.subtract(solved.lines.mean - fitted)
    slab.values[outliers.row, outliers.column] = 0
    return solved


def _column_moments(slab: Slab, model: Model) -> tuple[Array, Array]:
    """S and R for each row, or for all rows at once under product noise."""
    entry, spread = slab.weights.entry, model.columns.spread
    precision = model.column_precision * (model.columns.count > 0)
    signal = (
        (slab.design.T @ slab.design)[None] if entry is None else outer_totals(entry, slab.design)
    )
    if not model.in_sample:
        return signal, np.zeros((1, model.slots, model.slots))
    return signal, spread.total(precision)[None] if entry is None else spread.totals(
        entry, precision
    )


def _sweep(
    evidence: Evidence,
    model: Model,
    slab: Slab,
    fitted: Array,
    least_squares: Array,
    count: Array,
    outliers: Outliers,
) -> SolvedRows:
    """Alternate between the scores of each row and its noise and scale."""
    weights, population = slab.weights, model.row_population
    alive, offsets = count > 0, float(model.offset == "row")
    stated = np.where(alive, weights.row * weights.total / np.maximum(weights.count, 1), 1)
    reaction = np.diagonal(evidence.reaction, axis1=1, axis2=2)[:, model.components]

    freedom = np.maximum(count - model.rank - offsets, 0)
    noise = population.noise.estimate(least_squares * (freedom > 0), freedom)
    scale = population.scale.expected(np.log(noise / stated))
    history = []
    for _ in range(_SWEEPS):
        precision = weights.row / noise
        mean = evidence.mean(precision, scale)
        scores = evidence.scores(mean, precision, scale)
        history.append((np.log(noise / stated), scale, scores))
        freedom = np.maximum(count - scores.freedom - offsets, 0.1 * alive)
        # The columns were fitted to this row too, and took this much of its noise with them.
        absorbed = quadratic(evidence.reaction, mean) + scale * ((1 - scores.gains) * reaction).sum(
            1
        )
        left = quadratic(evidence.signal, mean - fitted)
        squares = least_squares + weights.row * (left + absorbed * freedom / np.maximum(count, 1))
        noise = population.noise.estimate(squares, freedom)
        expected = population.scale.expected(np.log(noise / stated))
        scale = population.scale.refined(expected, scale, scores)

    precision = weights.row / noise
    mean = evidence.mean(precision, scale)
    last = evidence.scores(mean, precision, scale)
    log_noise, _, first = history[0]
    return SolvedRows(
        lines=Lines(mean, evidence.spread(precision, scale), noise, scale, count),
        anchor=slab.anchor,
        weights=weights,
        outliers=outliers,
        log_noise=np.log(noise / stated),
        misfit=np.where(freedom > 1, squares / np.maximum(freedom, 1) / noise, 1),
        noise_tally=LevelPrior.tally(squares, freedom),
        scale_tally=population.scale.tally(log_noise, scale, first, last, alive),
    )
