"""Entries that are extreme within both their row and their column.

An entry is not extreme within a line that holds many like it: that is a feature of the line, such
as a broad trough in one spectrum or an emission line in a few.
"""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array, column_medians
from dhmd_dask.solve._frame import Frame
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._slab import Slab, row_totals, strips
from dhmd_dask.solve._stacks import diagonals, outer_totals

THRESHOLD = 8.0
"""In standard deviations. Anything less does little harm, and in real data is often signal."""
_LONG_ROW, _LEVEL = 500, 6.0
"""In a row so long, the few entries that could be set aside raise its deviation by too little to
bring them under this many deviations."""
_ROUNDS = 7
_MEAN_DEVIATION, _MEDIAN_DEVIATION = 0.7979, 0.6745


@dataclass(frozen=True)
class Outliers:
    """Places in a slab, and the sign of the residual at each."""

    row: Array
    column: Array
    sign: Array
    extremes: Array
    """For each column: its entries over the threshold, and those of them not alone in their row."""

    @classmethod
    def none(cls, width: int) -> "Outliers":
        return cls(
            np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0), np.zeros((2, width), np.int32)
        )


def too_many(count: Array, expected: Array | float) -> Array:
    """Whether a line has more extreme entries than chance would give it."""
    return count >= 5 + 4 * expected


def is_level(slab: Slab, squares: Array) -> bool:
    """A quick proof that long rows hold no outliers, from their stated sums of `squares`."""
    weights, values = slab.weights, slab.values
    if weights.entry is not None or weights.width < _LONG_ROW:
        return False
    limit = _LEVEL * np.sqrt(squares / weights.row / weights.width)
    return bool((values.max(1) < limit).all() and (values.min(1) > -limit).all())


def suspects(slab: Slab) -> Array:
    """The rows whose residual may hold an outlier."""
    weights, (total, peak) = slab.weights, _magnitudes(slab)
    rough = total / np.maximum(weights.count, 1) / _MEAN_DEVIATION
    level = _tempered(rough, weights.count, weights.row, slab.frame)
    # In a short row an outlier inflates the level that it is judged by.
    suspicion = np.interp(weights.count, [100, 1000], [0.7, 0.9]) * THRESHOLD
    return np.flatnonzero(peak > suspicion * level)


def set_aside(slab: Slab, model: Model) -> tuple[Outliers, Array]:
    """Refit rows without their outliers, and return how each row's scores move.

    The slab's residual is updated, and is zero at an outlier.
    """
    residual, weights = slab.values, slab.weights
    moves = np.zeros((len(residual), model.slots))
    if not len(rows := suspects(slab)):
        return Outliers.none(weights.width), moves

    entry = weights.of_rows(rows)
    flagged, shift, current = _judged(slab, rows, entry, model)
    extremes = np.array([flagged.sum(0), flagged[flagged.sum(1) > 1].sum(0)], np.int32)
    flagged[too_many(flagged.sum(1), model.extreme_rate * weights.count[rows])] = False
    row, column = np.nonzero(flagged)
    outliers = Outliers(rows[row], column, np.sign(current[row, column]), extremes)
    current[row, column] = 0
    hit = np.unique(row)
    residual[rows[hit]] = current[hit]
    moves[rows[hit]] = shift[hit]
    return outliers, moves


def _magnitudes(slab: Slab) -> tuple[Array, Array]:
    """The sum and the largest of each row's weighted absolute residuals."""
    entry, (total, peak) = slab.weights.entry, np.empty((2, len(slab.values)))
    for rows in strips(slab.values):
        size = np.abs(slab.values[rows])
        if entry is not None:
            size *= np.sqrt(entry[rows])
        total[rows], peak[rows] = row_totals(size), size.max(1)
    return total, peak


def _judged(slab: Slab, rows: Array, entry: Array, model: Model) -> tuple[Array, Array, Array]:
    """Flag and refit in turn. Returns the flags, the move of the scores and the new residual."""
    current, root = slab.values[rows].astype(float), np.sqrt(entry)
    count, stated = slab.weights.count[rows], slab.weights.row[rows]
    # Fitting pulls a residual in and leaving it out pushes it away, by the same factor.
    pull = np.sqrt(1 - _leverage(slab.design[:, model.free("row")], entry))
    shift = np.zeros((len(rows), model.slots))
    flagged, active = np.zeros(current.shape, bool), np.arange(len(rows))
    worst = np.ones(len(rows))
    for _ in range(_ROUNDS):
        size = np.abs(current[active]) * root[active]
        size *= np.where(flagged[active], pull[active], 1 / pull[active])
        typical = column_medians(size.T, entry[active].T > 0) / _MEDIAN_DEVIATION
        size /= (
            THRESHOLD * _tempered(typical, count[active] / 3, stated[active], slab.frame)[:, None]
        )
        verdict = size > 1
        verdict[:, model.featured_columns] = False
        # A wild value hides its own size, by inflating the level until it is left out.
        changed = (verdict != flagged[active]).any(1) | (size.max(1) > 30 * worst[active])
        worst[active] = size.max(1)
        active, size, verdict = active[changed], size[changed], verdict[changed]
        if not len(active):
            break
        flagged[active] = verdict
        # A trace of weight settles any direction that only the flagged entries inform.
        trust = entry[active] * np.where(verdict, 1e-4 / np.maximum(size, 1) ** 2, 1)
        # Twice, since a wild value leaves a residue of the first step's rounding.
        for _ in range(1 + (size.max() > 100)):
            step = _refit(current[active], trust, slab.design, model)
            shift[active] += step
            current[active] -= step @ slab.design.T
    return flagged, shift, current


def _tempered(deviation: Array, count: Array, stated: Array, frame: Frame) -> Array:
    """A row's own noise level, pulled toward the others' in ratio, as it may be corrupt."""
    prior = frame.model.row_population.noise
    share = prior.weight / (prior.weight + count)
    expected = np.sqrt(prior.mean / stated)
    floor = np.sqrt(frame.floor)
    tempered = expected**share * deviation ** (1 - share)
    return np.asarray(
        np.maximum(np.maximum(tempered, floor), deviation * np.minimum(count / 100, 0.7))
    )


def _leverage(design: Array, entry: Array) -> Array:
    """Roughly, the share of each entry that least squares gives back."""
    typical = entry.mean(0)
    orthonormal = np.linalg.qr(design * np.sqrt(typical)[:, None])[0]
    shares = entry * ((orthonormal**2).sum(1) / np.maximum(typical, 1e-300))
    shares *= design.shape[1] / np.maximum(shares.sum(1, keepdims=True), 1e-300)
    return np.asarray(np.minimum(shares, 0.9))


def _refit(residual: Array, entry: Array, design: Array, model: Model) -> Array:
    """Least squares under a very wide prior. For so few rows, LAPACK is the faster."""
    free, rows = model.free("row"), model.row_population
    signal = outer_totals(entry, design[:, free])
    prior = np.zeros(model.slots)
    prior[model.components] = 1e-8 * rows.noise.mean / np.exp(rows.scale.intercept)
    diagonals(signal)[...] += 1e-13 * diagonals(signal) + prior[free]
    shift = np.zeros((len(entry), model.slots))
    field = (entry * residual) @ design[:, free]
    shift[:, free] = np.linalg.solve(signal.T, field[:, :, None])[:, :, 0]
    return shift
