"""Entries that are extreme within both their row and their column."""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._evidence import Evidence
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._slab import Slab, row_totals
from dhmd_dask.solve._stacks import outer_totals

THRESHOLD = 8.0
"""In standard deviations. Anything less does little harm, and in real data is often signal."""
_SUSPICION = 5.5
_ROUNDS = 5
_MEAN_DEVIATION, _MEDIAN_DEVIATION = 0.7979, 0.6745


@dataclass(frozen=True)
class Outliers:
    """Places in a slab, and the sign of the residual at each."""

    row: Array
    column: Array
    sign: Array

    @classmethod
    def none(cls) -> "Outliers":
        return cls(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))


def set_aside(slab: Slab, squares: Array, model: Model) -> tuple[Outliers, Array]:
    """Refit rows without their outliers, and return how each row's scores move.

    The slab's residual and its weighted `squares` are updated, and are zero at an outlier.
    """
    residual, design, weights = slab.values, slab.design, slab.weights
    moves = np.zeros((len(residual), model.slots))
    magnitude = np.abs(residual) if weights.entry is None else np.sqrt(squares)
    rough = row_totals(magnitude) / np.maximum(weights.count, 1) / _MEAN_DEVIATION
    level = _tempered(rough, weights.count, weights.row, model)
    suspects = np.flatnonzero(magnitude.max(1) > _SUSPICION * level)
    if not len(suspects):
        return Outliers.none(), moves

    start, entry = residual[suspects].astype(float), weights.of_rows(suspects)
    root, count = np.sqrt(entry), weights.count[suspects]
    leverage = _leverage(design[:, model.free("row")], entry)
    current, shift = start.copy(), np.zeros((len(suspects), model.slots))
    flagged = np.zeros(start.shape, bool)
    active = np.arange(len(suspects))
    for _ in range(_ROUNDS):
        # Fitting pulls a residual in and leaving it out pushes it away, by the same factor.
        pull = np.sqrt(1 - leverage[active])
        size = np.abs(current[active]) * root[active] * np.where(flagged[active], pull, 1 / pull)
        typical = _median(size, entry[active] > 0) / _MEDIAN_DEVIATION
        level = _tempered(typical, count[active] / 3, weights.row[suspects[active]], model)
        verdict = size > THRESHOLD * level[:, None]
        changed = (verdict != flagged[active]).any(1)
        active = active[changed]
        if not len(active):
            break
        flagged[active] = verdict[changed]
        shift[active] = _refit(start[active], entry[active] * ~flagged[active], design, model)
        current[active] = start[active] - shift[active] @ design.T

    row, column = np.nonzero(flagged)
    outliers = Outliers(suspects[row], column, np.sign(current[row, column]))
    current[row, column] = 0
    hit = np.unique(row)
    residual[suspects[hit]], squares[suspects[hit]] = current[hit], current[hit] ** 2 * entry[hit]
    moves[suspects[hit]] = shift[hit]
    return outliers, moves


def _tempered(deviation: Array, count: Array, stated: Array, model: Model) -> Array:
    """A row's own noise level, pulled toward the others' in ratio, as it may be corrupt."""
    prior = model.row_population.noise
    share = prior.weight / (prior.weight + count)
    expected = np.sqrt(prior.mean / stated)
    floor = np.sqrt(np.mean(model.floor * model.column_precision))
    tempered = expected**share * deviation ** (1 - share)
    return np.maximum(np.maximum(tempered, floor), deviation * np.minimum(count / 100, 0.7))


def _leverage(design: Array, entry: Array) -> Array:
    """Roughly, the share of each entry that least squares gives back."""
    typical = entry.mean(0)
    orthonormal = np.linalg.qr(design * np.sqrt(typical)[:, None])[0]
    shares = entry * ((orthonormal**2).sum(1) / np.maximum(typical, 1e-300))
    shares *= design.shape[1] / np.maximum(shares.sum(1, keepdims=True), 1e-300)
    return np.minimum(shares, 0.9)


def _median(values: Array, seen: Array) -> Array:
    ordered = np.sort(np.where(seen, values, np.inf), axis=1)
    return ordered[np.arange(len(values)), seen.sum(1) // 2]


def _refit(residual: Array, entry: Array, design: Array, model: Model) -> Array:
    signal = outer_totals(entry, design)
    typical = 1 / model.row_population.noise.mean
    evidence = Evidence(model, "row", signal, 0 * signal, (entry * residual) @ design, typical)
    shift = evidence.least_squares(len(entry), float(np.exp(model.row_population.scale.intercept)))
    shift[:, : model.free("row").start] = 0
    return shift
