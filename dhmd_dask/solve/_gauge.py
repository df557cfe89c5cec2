"""u·v is unchanged when u is mapped by A⁻ᵀ and v by A. This picks A, and drops dead components.

The rows' prior covariance becomes the identity, and the components become orthogonal in units of
the noise, strongest first. Both priors are learned on the way, from the posterior second moments.
"""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model, Spread
from dhmd_dask.solve._sums import RowSums

_DEAD = 3.0
"""In Tracy-Widom units, the energy of a component that has sunk to the noise edge."""


def regauged(model: Model, sums: RowSums) -> tuple[Model, Array]:
    """The model, and the map from the rows' slots in the pass to their slots now."""
    parts, columns = model.components, model.columns
    stretch = np.eye(model.slots)
    row_centre, row_covariance = _row_prior(model, sums)
    values, vectors = np.linalg.eigh(row_covariance)
    stretch[parts, parts] = (vectors * np.sqrt(values.clip(1e-12))) @ vectors.T
    if model.offset == "column":
        stretch[0, parts] = row_centre

    relative = (columns.count > 0) / columns.scale
    moment = (columns.mean.T * relative) @ columns.mean + columns.spread.total(relative)
    column_centre, covariance = _centred(moment, model.offset == "row", parts)
    if model.offset == "row":
        stretch[parts, 0] = -stretch[parts, parts] @ column_centre

    turn = np.eye(model.slots)
    whitened = np.sqrt(model.column_precision)[:, None] * (columns.mean @ stretch[parts].T)
    _, lengths, turn[parts, parts] = np.linalg.svd(np.linalg.qr(whitened, mode="r"))
    row_map = turn @ np.linalg.inv(stretch).T
    signal = np.diag(row_map @ sums.signal @ row_map.T)[parts]
    keep = np.ones(model.slots, bool)
    keep[parts] = lengths**2 * signal > _DEAD * np.cbrt(min(model.shape))

    column_map = (turn @ stretch)[keep]
    inner = column_map[parts, parts]
    covariance = inner @ covariance @ inner.T / model.shape[1]
    spread = columns.spread.mapped(column_map)
    mapped = replace(
        model,
        columns=replace(columns, mean=columns.mean @ column_map.T, spread=spread),
        row_population=replace(model.row_population, covariance=np.eye(len(inner))),
        column_population=replace(model.column_population, covariance=covariance),
    )
    return (mapped if keep.all() else _without_spare_axes(mapped)), row_map[keep]


def with_unit_row_noise(model: Model) -> Model:
    """Only the product of row and column noise is determined. The columns take its size."""
    rows, columns = model.row_population, model.column_population
    if not (octaves := round(np.log2(rows.noise.mean))):
        return model
    factor = 2.0**octaves
    scale = replace(rows.scale, pivot=rows.scale.pivot - np.log(factor))
    return replace(
        model,
        columns=replace(model.columns, noise=model.columns.noise * factor),
        row_population=replace(rows, noise=rows.noise.scaled(1 / factor), scale=scale),
        column_population=replace(columns, noise=columns.noise.scaled(factor)),
        histograms=model.histograms.with_noise_over(octaves),
        scores=None if model.scores is None else factor * model.scores,
    )


def _row_prior(model: Model, sums: RowSums) -> tuple[Array, Array]:
    """The rows' mean and covariance. The old covariance holds any change of their scales' unit."""
    parts, size = model.components, sums.histograms.signal.size
    centre, moment = _centred(sums.prior_moment, model.offset == "column", parts)
    moment, spread = moment / size, sums.prior_spread[parts, parts] / size
    # MacKay's form has the fixed point of EM, and is far quicker where the scores are faint.
    kept = np.maximum(1 - np.diag(spread), 1e-9)
    quick = np.clip(np.diag(moment) / kept / np.diag(moment + spread), 0.25, 4) ** (
        model.damping / 2
    )
    unit = np.sqrt(np.diag(model.row_population.covariance))
    return centre, (moment + spread) * np.outer(quick * unit, quick * unit)


def _without_spare_axes(model: Model) -> Model:
    """Keeps each column's variance along the axes of the mean posterior that are left."""
    spread, free = model.columns.spread, model.free("column")
    total = spread.total(model.column_precision * (model.columns.count > 0))[free, free]
    size = np.sqrt(np.diag(total))
    axes = size[:, None] * np.linalg.eigh(total / np.outer(size, size))[1]
    mixture = np.linalg.solve(axes, spread.basis[free]).T ** 2
    boost = (spread.core.mean(0) * spread.boost) @ mixture / (spread.core.mean(0) @ mixture)
    basis = np.eye(model.slots)[:, free] @ axes
    fewer = Spread(basis, spread.core @ mixture, boost, spread.log_volume)
    return replace(model, columns=replace(model.columns, spread=fewer))


def _centred(moment: Array, pinned: bool, parts: slice) -> tuple[Array, Array]:
    """Where the other side has an offset, it takes this side's mean."""
    if not pinned:
        return np.zeros(0), moment[parts, parts]
    centre = moment[0, parts] / moment[0, 0]
    return centre, moment[parts, parts] - moment[0, 0] * np.outer(centre, centre)
