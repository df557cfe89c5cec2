"""One pass over a band: solve its rows, and fold them into sums for the columns."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._band import Band, column_totals, product
from dhmd_dask.solve._census import Additive, Census
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._rows import Slab, SolvedRows, solve_rows
from dhmd_dask.solve._spread import outer_totals
from dhmd_dask.solve._views import Sketch, View, ViewedRows


@dataclass(frozen=True)
class Request:
    model: Model
    views: tuple[View, ...] = ()
    probe: Array | None = None
    """Vectors to multiply by each view's Gram matrix. Without them the whole matrix returns."""


@dataclass(frozen=True)
class Sums(Additive):
    """With w the precision over that of the column, and z the residual over the column's noise."""

    gradient: Array
    """Σ_i w z û, for each column."""
    signal: Array
    """Σ_i w û ûᵀ, for each column or for all."""
    reaction: Array
    """Σ_i w C, likewise."""
    squares: Array
    """Σ_i w z²."""
    weight: Array
    """Σ_i w."""
    count: Array
    outliers: Array
    prior_moment: Array
    """Σ_i (û ûᵀ + C) / p."""
    mean_moment: Array
    """Σ_i û ûᵀ."""
    spread_moment: Array
    """Σ_i C."""
    data_moments: Array
    """The unweighted sum and sum of squares of each column, less the rough mean."""
    noise_tally: Array
    scale_tally: Array
    census: Census


@dataclass(frozen=True)
class Summary:
    sums: Sums
    sketches: tuple[Sketch, ...]

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.sums + other.sums, tuple(map(operator.add, self.sketches, other.sketches))
        )


def summarise(band: Band, request: Request) -> Summary:
    model = request.model
    viewed = [ViewedRows(view, request.probe) for view in request.views]

    def fold(rows: Band) -> Sums:
        slab = Slab.of(rows, model)
        data_moments = _data_moments(slab)
        solved = solve_rows(slab, model)
        for collector in viewed:
            collector.add(slab, solved, model)
        return _column_sums(slab, solved, data_moments)

    sums = reduce(operator.add, map(fold, band.slabs(model.slots)))
    return Summary(sums, tuple(collector.sketch() for collector in viewed))


def _data_moments(slab: Slab) -> Array:
    seen = slab.weights.seen
    values = slab.values if seen is None else slab.values * seen
    ones = np.ones(len(values))
    return np.array([column_totals(ones, values), column_totals(ones, np.square(values))])


def _column_sums(slab: Slab, solved: SolvedRows, data_moments: Array) -> Sums:
    weights, lines = slab.weights, solved.lines
    alive = lines.count > 0
    precision, mean = solved.precision * alive, lines.mean
    weighted = precision[:, None] * mean
    # The echo of a row's noise grows with the noise that it really has, not the noise modelled.
    echo = precision * solved.misfit.clip(0.5, 2)
    if weights.entry is None:
        signal, reaction = (weighted.T @ mean)[None], lines.spread.total(echo)[None]
    else:
        signal = outer_totals(weights.entry.T, np.sqrt(precision)[:, None] * mean)
        reaction = lines.spread.totals(weights.entry.T, echo)
    outliers = np.bincount(solved.outliers.column, minlength=weights.width)
    count = len(mean) if weights.seen is None else column_totals(np.ones(len(mean)), weights.seen)
    relative = alive / lines.scale
    return Sums(
        gradient=product(weights.times(slab.values).T, weighted),
        signal=signal,
        reaction=reaction,
        squares=column_totals(precision, slab.squares()),
        weight=weights.down_columns(precision),
        count=count - outliers,
        outliers=outliers,
        prior_moment=(mean.T * relative) @ mean + lines.spread.total(relative),
        mean_moment=(mean.T * alive) @ mean,
        spread_moment=lines.spread.total(1.0 * alive),
        data_moments=data_moments,
        noise_tally=solved.noise_tally,
        scale_tally=solved.scale_tally,
        census=Census.of(
            solved.signal[alive],
            lines.scale[alive],
            lines.noise[alive],
            np.exp(solved.log_noise[alive]),
        ),
    )
