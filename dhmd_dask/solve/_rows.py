"""Solve a slab of rows given the columns: their outliers, noise, scale and scores."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask._thin import product
from dhmd_dask.arrays import Array
from dhmd_dask.solve._echo import Echo
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._holes import fill_holes
from dhmd_dask.solve._model import Lines, Model
from dhmd_dask.solve._outliers import Outliers, is_level, set_aside, suspects
from dhmd_dask.solve._slab import Slab, Weights
from dhmd_dask.solve._stacks import apply, diagonals, outer_totals, quadratic

_SWEEPS, _STEADY = 2, 0.05
_WIDE_PRIOR = 10
_LEAST_REMAINDER = 1e4
"""Of a difference of squares, in units of their rounding."""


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


def solve_rows(
    slab: Slab, model: Model, known_mean: Array | None = None, echo: Echo | None = None
) -> SolvedRows:
    """Leaves the residual in the slab. `known_mean` stands for the posterior mean, if given."""
    weights, echo = slab.weights, echo and echo.of_rows(slab.band)
    evidence = _plain_evidence(slab, model)
    # Least squares comes first because it needs no noise level, and leaves a small residual.
    mean = evidence.least_squares(
        len(slab.values), float(np.exp(model.row_population.scale.intercept))
    )
    correlated = bool(model.column_covariance or slab.covariance)
    taken = np.zeros_like(mean)
    if not correlated and (least := _if_clean(slab, model, evidence, mean)):
        solved = _sweep(evidence, model, weights, least, known_mean, echo)
        slab.subtract(taken := solved.lines.mean)
        if not model.robust or is_level(slab, least.squares) or not len(suspects(slab)):
            return solved
    slab.subtract(mean - taken)
    least = _without_outliers(slab, model, evidence, mean)
    if correlated:
        weights = Weights(weights.row * weights.usual, None, weights.width, weights.dtype)
        least = _completed(slab, model, evidence, least)
        evidence = _correlated_evidence(slab, model, least.mean, evidence.typical)
    solved = _sweep(evidence, model, weights, least, known_mean, echo)
    slab.subtract(solved.lines.mean - least.mean)
    if not correlated:
        slab.values[least.outliers.row, least.outliers.column] = 0
    return solved


def _plain_evidence(slab: Slab, model: Model) -> Evidence:
    weights, frame = slab.weights, slab.frame
    typical = float(np.median(weights.row)) / model.row_population.noise.mean
    field = product(weights.times(slab.values), frame.design_in(weights.dtype))
    if weights.entry is None:
        evidence = frame.evidence(field, typical, in_sample=slab.in_sample)
    else:
        reaction = frame.reaction(in_sample=False)
        if slab.in_sample:
            reaction = model.columns.spread.totals(weights.entry, frame.precision)
        signal = outer_totals(weights.entry, frame.design)
        evidence = Evidence(model, "row", signal, reaction, field, typical)
    field -= evidence.signal[:, : model.free("row").start].sum(1).T
    return evidence


def _if_clean(slab: Slab, model: Model, evidence: Evidence, mean: Array) -> _LeastSquares | None:
    """Least squares without forming its residual, which saves one product in four."""
    if model.robust and model.extreme_rate:
        return None
    weights, pinned = slab.weights, model.free("row").start
    field = evidence.field + evidence.signal[:, :pinned].sum(1).T
    total = slab.squares if weights.entry is None else weights.row_squares(slab.values)
    squares = total - np.vecdot(mean, 2 * field - apply(evidence.signal, mean))
    if (squares < _LEAST_REMAINDER * np.finfo(weights.dtype).eps * total).any():
        return None
    squares = weights.row * (squares + slab.frame.floor * weights.total)
    return _LeastSquares(mean, squares, weights.count, Outliers.none(weights.width))


def _without_outliers(slab: Slab, model: Model, evidence: Evidence, mean: Array) -> _LeastSquares:
    """Also brings the evidence to what it would be if each outlier lay on the fit."""
    weights, n = slab.weights, len(slab.values)
    outliers = Outliers.none(weights.width)
    if model.robust:
        outliers, shift = set_aside(slab, model)
        if len(outliers.row):
            mean += shift
            hit, pinned = np.unique(outliers.row), model.free("row").start
            evidence.field[hit] = apply(evidence.signal[:, pinned:], mean[:, pinned:])[hit]
    squares = weights.row_squares(slab.values) + slab.frame.floor * weights.total
    count = weights.count - np.bincount(outliers.row, minlength=n)
    return _LeastSquares(mean, weights.row * squares, count, outliers)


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


def _correlated_evidence(slab: Slab, model: Model, fitted: Array, typical: float) -> Evidence:
    """Generalised least squares."""
    filters, free = slab.frame.filters, model.free("row")
    signal = slab.design.T @ filters
    field = product(slab.values, filters) + fitted[:, free] @ signal[free]
    reaction = slab.frame.reaction(in_sample=slab.in_sample)
    return Evidence(model, "row", signal[:, :, None], reaction, field, typical, slab.covariance)


def _sweep(
    evidence: Evidence,
    model: Model,
    weights: Weights,
    least: _LeastSquares,
    known: Array | None,
    echo: Echo | None,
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
        before = precision * scale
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
        if np.allclose(precision * scale, before, _STEADY, 0):
            break
    if echo is not None:
        mean = echo.removed(evidence, mean, precision, scale)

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
