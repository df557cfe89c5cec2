"""Find the outliers of a slab, and refit their rows without them."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Outliers
from dhmd_dask.solve._design import Design
from dhmd_dask.solve._regression import Regression, noise_levels, regressed
from dhmd_dask.solve._slab import Slab, Weights, strips

_MOST_ROUNDS, _REACH = 8, 5
_HEAVY = 4.5
"""A kurtosis. Outliers in a fifth of a line, all of one size, give 5."""
MEDIAN_SQUARE = 0.4549
"""Of a standard normal variable."""


@dataclass(frozen=True)
class Flagged:
    """The outliers' places in a slab, and their residuals."""

    row: Array
    column: Array
    residual: Array

    @classmethod
    def none(cls) -> Flagged:
        return cls(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))


def screened(slab: Slab, fit: Regression, outliers: Outliers) -> Flagged:
    """Updates `fit` and the slab's residual, which is left zero at each outlier."""
    values, weights, design = slab.values, slab.weights, slab.design
    rows = _suspects(values, weights, design, fit, outliers.limit)
    if not len(rows):
        return Flagged.none()
    residual, own, part = values[rows], weights.of_rows(rows), fit.rows(rows)
    flags = np.zeros(residual.shape, bool)

    def refit(index: Array) -> None:
        kept = own.of_rows(index)
        moved = residual[index]
        kept = replace(kept, entry=kept.times(~flags[index]))
        part.put(index, regressed(moved, kept, design, part.rows(index)))
        residual[index] = moved

    active = np.arange(len(rows))
    for _ in range(_MOST_ROUNDS):
        some = own.of_rows(active), design, part.rows(active)
        squares = _standardised(residual[active], flags[active], *some)
        verdict = _surprising(slab, rows[active], residual[active], squares, outliers.limit)
        changed = (verdict != flags[active]).any(1)
        if not len(active := active[changed]):
            break
        flags[active] = verdict[changed]
        refit(active)
    row, column = np.divmod(np.flatnonzero(flags), weights.width)
    values[rows] = residual
    fit.put(rows, part)
    alone = outliers.isolated(column, _neighbours(slab, fit, rows[row], column))
    if not alone.all():
        flags[row[~alone], column[~alone]] = False
        refit(freed := np.unique(row[~alone]))
        values[rows[freed]] = residual[freed]
        fit.put(rows, part)
    row, column = rows[row[alone]], column[alone]
    flagged = Flagged(row, column, values[row, column].astype(float))
    values[row, column] = 0
    return flagged


def _neighbours(slab: Slab, fit: Regression, row: Array, column: Array) -> Array:
    """For `Outliers.isolated`. A copy of an entry, as in a run of fills, is no witness."""
    values, weights, data = slab.values, slab.weights, slab.band.values
    steps = np.outer([-1, 1], np.arange(1, _REACH + 1))
    rows = row[:, None, None, None] + np.stack([steps, 0 * steps])
    columns = column[:, None, None, None] + np.stack([0 * steps, steps])
    place = rows.clip(0, len(values) - 1), columns.clip(0, weights.width - 1)
    precision = (weights.row / fit.noise)[place[0]] * (place[0] == rows) * (place[1] == columns)
    if weights.entry is not None:
        precision *= weights.entry[place]
    precision *= data[place] != data[row, column][:, None, None, None]
    signed = values[place] * np.sign(values[row, column])[:, None, None, None]
    return np.asarray(np.where(precision > 0, signed * np.sqrt(precision), np.nan))


def _suspects(
    values: Array, weights: Weights, design: Design, fit: Regression, threshold: float
) -> Array:
    """Rows with one extreme entry, or with tails so heavy that the extremes hide each other."""
    peak, fourth = np.empty((2, len(values)))
    level = fit.squares / weights.row / np.maximum(weights.count, 1) + 1e-300
    for rows in strips(values):
        squares = np.square(values[rows])
        if weights.entry is not None:
            squares *= weights.entry[rows]
        peak[rows], fourth[rows] = squares.max(1), np.vecdot(squares, squares)
    count, redundancy = np.maximum(weights.count, 1), noise_levels(design, weights).redundancy
    heavy = (
        fourth / count > np.maximum(3 * (1 + np.sqrt(24 / count)), _HEAVY) * redundancy * level**2
    )
    # An entry that the fit has followed is further out than it seems.
    extreme = peak > threshold**2 * level * np.maximum(1 - fit.mean.shape[1] / count, 0) / (
        1 + threshold**2 / count
    )
    return np.flatnonzero(heavy | extreme)


def _standardised(
    residual: Array, flags: Array, weights: Weights, design: Design, fit: Regression
) -> Array:
    """How far each entry is from what the rest of its row predicts, by the row's median level."""
    model, dtype, entry = design.model, residual.dtype, weights.entry
    assert entry is not None
    precision = (weights.row / fit.noise)[:, None]
    variance = 1 / (design.axes.prior / (precision * fit.scale[:, None]) + fit.signal)
    leverage = (variance * design.axes.signal).astype(dtype) @ design.shares[:, :-1].T * entry
    # Fitting an entry pulls its residual in, and leaving it out pushes it away.
    squares = residual**2 * entry / np.where(flags, 1 + leverage, np.maximum(1 - leverage, 0.1))

    ordered = np.sort(np.where(entry > 0, squares, np.inf), axis=1)
    count = weights.count.astype(np.intp)
    median = ordered[np.arange(len(ordered)), np.minimum(count // 2, weights.width - 1)]
    median = weights.row * (np.where(count > 0, median, 0) / MEDIAN_SQUARE + design.floor)
    levels = noise_levels(design, weights)
    # The median has 37% of the efficiency of the mean square.
    trust = 0.37 * count / levels.redundancy
    trust = trust / (trust + min(levels.weight, weights.width))
    level = np.maximum(median**trust * levels.mean ** (1 - trust), median / 2)
    level += fit.noise * (1 - levels.redundancy**-2.0) * model.likelihood.follows_signal
    squares *= (weights.row / level).astype(dtype)[:, None]
    return np.asarray(squares)


def _surprising(slab: Slab, rows: Array, residual: Array, squares: Array, limit: float) -> Array:
    """Which of these rows' entries are beyond the threshold, by the tails of the likelihood."""
    model, beyond = slab.design.model, squares > limit**2
    if not model.likelihood.follows_signal:
        return beyond
    row, column = place = np.divmod(np.flatnonzero(beyond), slab.weights.width)
    to_baseline = slab.weights.row[rows[row]] * model.stated[column]
    excess = residual[place] / slab.design.root[column] * to_baseline
    variance = model.likelihood.variance(slab.band.values[rows[row], column] * to_baseline - excess)
    if not model.likelihood.by_entry:
        variance = np.maximum(variance, 1)
        squares[place] /= variance
    beyond[place] = model.likelihood.surprise(squares[place], excess / variance) > limit**2
    return beyond
