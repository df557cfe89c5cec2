"""Solve a slab of rows given the columns: their outliers, noise, scale and scores."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._holes import fill_holes
from dhmd_dask.solve._model import Lines, Model
from dhmd_dask.solve._outliers import Outliers, set_aside
from dhmd_dask.solve._slab import Slab, Weights, product, row_totals
from dhmd_dask.solve._stacks import apply, diagonals, outer_totals, quadratic

_SWEEPS = 2
_WIDE_PRIOR = 10


@dataclass(frozen=True)
class SolvedRows:
    lines: Lines
    """An offset in slot 0 is counted from the slab's anchor."""
    evidence: Evidence
    weights: Weights
    """As the posterior used them."""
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
        return np.asarray(
            self.precision * self.lines.scale * self.weights.total / self.weights.width
        )


@dataclass(frozen=True)
class _LeastSquares:
    mean: Array
    squares: Array
    """Each row's sum of squared residuals over their stated variance."""
    count: Array
    outliers: Outliers


def solve_rows(slab: Slab, model: Model, known_mean: Array | None = None) -> SolvedRows:
    """Leaves the residual in the slab. `known_mean` stands for the posterior mean, if given."""
    weights = slab.weights
    signal = _signal(slab)
    typical = float(np.median(weights.row)) / model.row_population.noise.mean
    field = product(weights.times(slab.values), slab.design)
    field -= signal[:, : model.free("row").start].sum(1).T
    evidence = Evidence(model, "row", signal, _reaction(weights, model), field, typical)
    # Least squares comes first because it needs no noise level, and leaves a small residual.
    least = _least_squares(slab, model, evidence)
    correlated = bool(model.column_covariance or slab.covariance)
    if correlated:
        weights = Weights(weights.row * weights.usual, None, weights.width, weights.dtype)
        least = _completed(slab, model, evidence, least)
        evidence = _correlated_evidence(slab, weights, model, least.mean, typical)
    solved = _sweep(evidence, model, weights, least, known_mean)
    slab.subtract(solved.lines.mean - least.mean)
    if not correlated:
        slab.values[least.outliers.row, least.outliers.column] = 0
    return solved


def _signal(slab: Slab) -> Array:
    if slab.weights.entry is None:
        return (slab.design.T @ slab.design)[:, :, None]
    return outer_totals(slab.weights.entry, slab.design)


def _reaction(weights: Weights, model: Model) -> Array:
    spread, precision = model.columns.spread, model.column_precision * (model.columns.count > 0)
    if not model.in_sample:
        return np.zeros((model.slots, model.slots, 1))
    if weights.entry is None:
        return spread.reaction(precision)[:, :, None]
    return spread.totals(weights.entry, precision)


def _least_squares(slab: Slab, model: Model, evidence: Evidence) -> _LeastSquares:
    """Also brings the evidence to what it would be if each outlier lay on the fit."""
    weights, n = slab.weights, len(slab.values)
    mean = evidence.least_squares(n, float(np.exp(model.row_population.scale.intercept)))
    slab.subtract(mean)
    squares, outliers = weights.squares(slab.values), Outliers.none(weights.width)
    if model.robust:
        outliers, shift = set_aside(slab, squares, model)
        if len(outliers.row):
            mean += shift
            hit, pinned = np.unique(outliers.row), model.free("row").start
            evidence.field[hit] = apply(evidence.signal[:, pinned:], mean[:, pinned:])[hit]
    floor = np.mean(model.floor * model.column_precision) * weights.total
    count = weights.count - np.bincount(outliers.row, minlength=n)
    return _LeastSquares(mean, weights.row * (row_totals(squares) + floor), count, outliers)


def _completed(slab: Slab, model: Model, plain: Evidence, least: _LeastSquares) -> _LeastSquares:
    """Fill gaps and outliers with what the plain fit and the neighbours' noise predict."""
    if slab.weights.entry is None and not len(least.outliers.row):
        return least
    holes = (
        np.zeros(slab.values.shape, bool) if slab.weights.seen is None else slab.weights.seen == 0
    )
    holes[least.outliers.row, least.outliers.column] = True
    # Least squares can be wild in a direction that only the holes would inform.
    ones = np.ones(len(holes))
    mean = plain.mean(
        plain.typical * ones, _WIDE_PRIOR * np.exp(model.row_population.scale.intercept) * ones
    )
    slab.subtract(mean - least.mean)
    fill_holes(slab, holes, model)
    return replace(least, mean=mean)


def _correlated_evidence(
    slab: Slab, weights: Weights, model: Model, fitted: Array, typical: float
) -> Evidence:
    """Generalised least squares."""
    filters = model.decorrelated(slab.design)
    signal = slab.design.T @ filters
    free = model.free("row")
    field = product(slab.values, filters) + fitted[:, free] @ signal[free]
    reaction = _reaction(weights, model)
    return Evidence(model, "row", signal[:, :, None], reaction, field, typical, slab.covariance)


def _sweep(
    evidence: Evidence, model: Model, weights: Weights, least: _LeastSquares, known: Array | None
) -> SolvedRows:
    """Alternate between the scores of each row and its noise and scale."""
    population, count = model.row_population, least.count
    alive, offsets = count > 0, float(model.offset == "row")
    stated = weights.row * weights.usual
    correlated = model.column_covariance is not None or evidence.covariance is not None
    reaction = diagonals(evidence.reaction).T[model.components]

    freedom = np.maximum(count - model.rank - offsets, 0)
    squares = least.squares * (freedom > 0)
    noise = population.noise.estimate(squares, freedom)
    first_log_noise = np.log(noise / stated)
    scale = population.scale.expected(first_log_noise)
    precision = weights.row / noise
    mean = evidence.mean(precision, scale) if known is None else known
    scores = first = evidence.scores(mean, precision, scale)
    for _ in range(0 if evidence.covariance else _SWEEPS):
        if not correlated:
            freedom = np.maximum(count - scores.freedom - offsets, 0.1 * alive)
            # The columns were fitted to this row too, and took this much of its noise with them.
            absorbed = quadratic(evidence.reaction, mean)
            absorbed += scale * ((1 - scores.gains) * reaction).sum(0)
            left = quadratic(evidence.signal, mean - least.mean)
            left += absorbed * freedom / np.maximum(count, 1)
            squares = least.squares + weights.row * left
            noise = population.noise.estimate(squares, freedom)
        expected = population.scale.expected(np.log(noise / stated))
        scale = population.scale.refined(expected, scale, scores)
        precision = weights.row / noise
        mean = evidence.mean(precision, scale)
        scores = evidence.scores(mean, precision, scale)

    measured = (freedom > 1) & (not correlated)
    return SolvedRows(
        lines=Lines(mean, evidence.spread(precision, scale), noise, scale, count),
        evidence=evidence,
        weights=weights,
        outliers=least.outliers,
        log_noise=np.log(noise / stated),
        misfit=np.where(measured, squares / np.maximum(freedom, 1) / noise, 1),
        noise_tally=population.noise.tally(squares, freedom),
        scale_tally=population.scale.tally(first_log_noise, scale, first, scores, alive),
    )
