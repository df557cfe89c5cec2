"""One pass: solve each slab's rows, and fold them into sums for the columns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array, row_dots
from dhmd_dask.linalg import own_product, product
from dhmd_dask.model import Additive, Model, Outliers, RowHistograms, neighbour_products
from dhmd_dask.solve._autocorrelation import Autocorrelation
from dhmd_dask.solve._axes import covariance_level
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._correlated import whitened_squares
from dhmd_dask.solve._design import pair_products
from dhmd_dask.solve._regression import noise_levels, standardised
from dhmd_dask.solve._reservoir import Reservoir
from dhmd_dask.solve._rows import SolvedRows, solve_rows
from dhmd_dask.solve._sketch import RowScaling, Sketch, Sketcher, correlated_signal
from dhmd_dask.solve._slab import Slab, strips

_HESSIAN_ENTRIES, _HESSIAN_WORK = 2**22, 2**33
_ORDER_ROWS = 1024
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Request:
    model: Model
    search: RowScaling | None = None


@dataclass(frozen=True)
class ColumnSums(Additive):
    """With w an entry's precision over its column's, and z its residual over the column's noise."""

    gradient: Array
    """Σ_i w z û, of shape (columns, slots)."""
    hessian: Array
    """Σ_i w û ûᵀ over slabs whose weights are no product: whole, or along the columns' axes."""
    onsager: Array
    """Σ_i w tr(C S)."""
    squares: Array
    """Σ_i w z²."""
    weight: Array
    """Σ_i w."""
    count: Array
    outliers: Array
    total: Array
    """Of the data, for a likelihood whose weights follow it."""


@dataclass(frozen=True)
class RowSums(Additive):
    """Matrices are over the slots. w is the mean over a row's entries."""

    cost: float
    """The rows' part of the free energy."""
    signal: Array
    """Σ_i w û ûᵀ."""
    product_signal: Array
    """Its part from the slabs whose weights are a product."""
    onsager: Array
    """Σ_i w C."""
    plain_onsager: Array
    """The same, with only the diagonal of any row covariance."""
    prior_moment: Array
    """Σ_i û ûᵀ / p."""
    prior_spread: Array
    """Σ_i C / p."""
    mean_moment: Array
    """Σ_i û ûᵀ."""
    spread_moment: Array
    """Σ_i C."""
    whitened: float
    """Under a covariance, the residual's squared length."""
    lost: float
    """The sum of the residual, where the weights come from the rows' totals."""
    noise_tally: Array
    scale_tally: Array
    histograms: RowHistograms
    neighbours: Array
    """The `neighbour_products` of some of the scores."""


@dataclass(frozen=True)
class Findings(Additive):
    sketch: Sketch
    worst: Reservoir
    """The rows that the model explains least well."""
    ordinary: Reservoir


@dataclass(frozen=True)
class Summary:
    columns: ColumnSums
    rows: RowSums
    scores: dict[int, Array]
    """For `Model.scores`, by each slab's first row."""
    autocorrelation: Autocorrelation | None = None
    search: Findings | None = None

    def __add__(self, other: Summary) -> Summary:
        lags = self.autocorrelation, other.autocorrelation
        return Summary(
            self.columns + other.columns,
            self.rows + other.rows,
            self.scores | other.scores,
            lags[0] + lags[1] if lags[0] and lags[1] else lags[0] or lags[1],
            self.search and other.search and self.search + other.search,
        )


def whole_hessians(model: Model) -> bool:
    """Whether each column can afford a matrix. That speeds the steps, and moves no fixed point."""
    entries = len(model.stated) * model.slots**2
    return entries <= _HESSIAN_ENTRIES and entries * model.histograms.signal.size <= _HESSIAN_WORK


def summarise(bands: Iterable[Band], request: Request) -> Summary:
    model, total = request.model, None
    sketcher = request.search and Sketcher(request.search, model)
    worst = ordinary = Reservoir.empty(len(model.stated), model.slots)
    for slab in Slab.each_of(bands, model):
        solved, start = solve_rows(slab), slab.band.start
        if sketcher:
            sketcher.add(slab, solved)
            worst = worst.offered(slab, solved, _misfit(solved))
            lottery = (start + np.arange(len(slab.values))) * _GOLDEN % 1
            ordinary = ordinary.offered(slab, solved, lottery)
        lagged = sketcher and slab.band.lagged and solved.lines.count.any()
        lags = Autocorrelation.of(slab, solved) if lagged else None
        scores = {}
        if model.scores is not None:
            scores[start] = solved.precision[:, None] * solved.lines.mean
        part = Summary(*_sums(slab, solved), scores, lags)
        total = part if total is None else total + part
        del slab, solved, part  # The slab holds its whole band.
    assert total is not None
    return replace(total, search=Findings(sketcher.sketch(), worst, ordinary) if sketcher else None)


def sketched(bands: Iterable[Band], request: Request) -> Sketch:
    """A pass for the sketch alone."""
    assert request.search is not None
    sketcher = Sketcher(request.search, request.model)
    for slab in Slab.each_of(bands, request.model):
        sketcher.add(slab, solve_rows(slab))
        del slab
    return sketcher.sketch()


def _misfit(solved: SolvedRows) -> Array:
    """Minus twice the log likelihood of an entry of each row, up to a constant."""
    outliers = solved.weights.count - solved.lines.count
    share = outliers / np.maximum(solved.weights.count, 1)
    return np.asarray(np.log(solved.lines.noise) + Outliers.threshold**2 * share)


def _sums(slab: Slab, solved: SolvedRows) -> tuple[ColumnSums, RowSums]:
    design, weights, lines, fit = slab.design, solved.weights, solved.lines, solved.fit
    model, axes, covariance = design.model, design.axes, slab.band.covariance
    alive, mean, spread = lines.count > 0, lines.mean, lines.spread
    precision = solved.precision * alive
    filled = precision * weights.total / weights.width
    histograms = RowHistograms.of(
        solved.signal[alive],
        solved.scale[alive],
        lines.noise[alive],
        np.exp(solved.log_noise[alive]),
    )
    weighted = precision[:, None] * mean
    signal = (mean.T * filled) @ mean
    if covariance:
        level = covariance_level(covariance, solved.precision)
        weighted = covariance.solve(mean) / level
        signal, classes = weighted.T @ mean, correlated_signal(model, int(alive.sum()), level)
        histograms = replace(histograms, signal=classes, scales=classes.counts)
    cost, (total, lost) = _cost(slab, solved), _totals(slab, solved)
    whitened = whitened_squares(slab, solved.precision) if model.has_covariance else 0.0

    hessian = np.zeros(())
    if weights.entry is not None:
        rooted = (np.sqrt(precision)[:, None] * mean).astype(weights.dtype)
        terms = pair_products(rooted) if whole_hessians(model) else None
        terms = (rooted @ model.columns.spread.basis) ** 2 if terms is None else terms
        hessian = own_product(weights.entry.T, terms)
    scaled = weights.times(slab.values)
    gradient = own_product(scaled.T, weighted)
    # The holes that a correlated fit has filled are no measure of the noise.
    scaled = slab.weights.masked(scaled) if model.has_covariance else scaled
    # The residual is not needed again, and a temporary of its size costs as much as a product.
    squares = np.multiply(scaled, slab.values, out=slab.values)
    outliers = np.bincount(solved.outliers.column, minlength=weights.width).astype(np.float32)
    seen = slab.weights.seen
    count = len(mean) if seen is None else product(seen.T, np.ones(len(mean)))
    columns = ColumnSums(
        gradient=gradient,
        hessian=hessian,
        onsager=weights.down_columns(precision * (spread.core @ axes.signal)),
        squares=product(squares.T, precision),
        weight=weights.down_columns(precision),
        count=np.subtract(count, outliers, dtype=float),
        outliers=outliers,
        total=total,
    )

    parts, relative = axes.components, alive / lines.scale
    own = precision.astype(fit.signal.dtype)[:, None]
    ratio = np.maximum(own * fit.signal[:, parts], 1e-30)
    onsager = np.outer(axes.onsager[parts], precision * fit.onsager).astype(own.dtype).T
    prior = model.row_population.scale
    expected = prior.expected(solved.log_noise)
    standard = standardised(expected, ratio, onsager, own * fit.field[:, parts])
    informed = (ratio / (ratio + (1 / expected).astype(own.dtype)[:, None])).sum(1)
    levels = noise_levels(design, slab.weights)
    cost += levels.cost(lines.noise[alive], fit.freedom[alive])
    tails = 1 + levels.redundancy - model.row_population.noise.redundancy
    cost += replace(levels, redundancy=tails).overcount(lines.noise, fit.squares, fit.freedom)
    cost += prior.cost(solved.log_noise[alive], lines.scale[alive], informed[alive])
    return columns, RowSums(
        cost=cost,
        signal=signal,
        product_signal=signal * (weights.entry is None),
        onsager=spread.onsager(filled),
        plain_onsager=spread.total(filled),
        prior_moment=(mean.T * relative) @ mean,
        prior_spread=spread.total(relative),
        mean_moment=(mean.T * alive) @ mean,
        spread_moment=spread.total(1.0 * alive),
        whitened=whitened,
        lost=lost,
        noise_tally=levels.tally(fit.squares, fit.freedom),
        scale_tally=prior.tally(solved.log_noise, ratio, standard),
        histograms=histograms,
        neighbours=_neighbours(slab, solved),
    )


def _neighbours(slab: Slab, solved: SolvedRows) -> Array:
    if not slab.band.lagged:
        return np.zeros(())
    shape, free = slab.band.row_shape or (-1,), slab.design.model.free("row")
    some = slice(max(_ORDER_ROWS, 2 * math.prod(shape[1:])))
    scores = solved.lines.mean.copy()
    scores[:, :1] += slab.anchor[:, None]
    return neighbour_products(scores[some, free], (solved.lines.count > 0)[some, None], shape)


def _totals(slab: Slab, solved: SolvedRows) -> tuple[Array, float]:
    likelihood, outliers, data = slab.design.model.likelihood, solved.outliers, slab.band.values
    if not likelihood.follows_signal:
        return np.zeros(()), 0.0
    total = product(data.T, np.ones(len(data)))
    total -= np.bincount(outliers.column, data[outliers.row, outliers.column], len(total))
    if likelihood.by_entry:
        return total, 0.0
    return total, float(product(slab.weights.masked(slab.values), 1 / slab.design.root).sum())


def _cost(slab: Slab, solved: SolvedRows) -> float:
    """Of the rows' priors, posterior volumes, log variances and outliers."""
    lines, outliers, weights = solved.lines, solved.outliers, solved.weights
    scores = solved.fit.mean[:, slab.design.axes.components]
    cost = (lines.count > 0) @ (row_dots(scores, scores) / lines.scale) + solved.occam
    precision = solved.precision[outliers.row]
    if weights.entry is not None:
        precision = precision * weights.entry[outliers.row, outliers.column]
    if population := slab.design.model.outliers:
        cost += 2 * population.cost(precision * outliers.residual**2, population.limit).sum()
    cost -= slab.weights.count @ np.log(slab.weights.row * slab.weights.usual / lines.noise)
    if slab.design.model.likelihood.by_entry:
        cost += _excess_deviance(slab, solved)
    return float(cost / 2)


def _excess_deviance(slab: Slab, solved: SolvedRows) -> float:
    """The deviance less the weighted squares, which the columns' sums count in its place."""
    model, weights, dtype = slab.design.model, slab.weights, slab.values.dtype
    noise, levels, row = solved.lines.noise, model.columns.noise, weights.row.astype(dtype)[:, None]
    stated, scaled = model.stated.astype(dtype), (model.stated / slab.design.root).astype(dtype)
    excess, columns = np.empty(len(noise)), (1 / (model.stated * levels)).astype(dtype)
    assert solved.weights.entry is not None
    for rows in strips(slab.values):
        residual, mean = slab.values[rows] * scaled, slab.band.values[rows] * stated
        residual *= row[rows]
        mean *= row[rows]
        terms = model.likelihood.deviance(np.subtract(mean, residual, out=mean), residual)
        if weights.seen is not None:
            terms *= weights.seen[rows]
        residual *= residual
        terms -= np.multiply(residual, solved.weights.entry[rows], out=residual)
        excess[rows] = terms @ columns
    excess /= weights.row
    # Sparse counts have a mean deviance under 1. This keeps the minimum at the levels in use.
    rate = 1 / (weights.row * model.stated.mean() * model.likelihood.gain)
    usual = np.minimum(2 * rate * np.log1p(1 / rate), 1)
    volume = weights.count * (np.log(noise) + np.log(levels).mean())
    return float(np.sum(excess / noise + (usual - 1) * volume))
