"""u·v is unchanged when u is mapped by A⁻ᵀ and v by A. This picks A, and drops dead components.

The rows' prior covariance becomes the identity, and the components become orthogonal in units of
the noise, strongest first. Doing so at every step is also how both priors are learned.
"""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._sums import Sums


@dataclass(frozen=True)
class Regauged:
    model: Model
    previous: Array
    """The columns' means before the step, turned to match."""
    row_map: Array
    """Takes the rows' slots in the pass to their slots now."""


def regauged(model: Model, previous: Array, sums: Sums) -> Regauged:
    parts, columns = model.components, model.columns
    stretch = np.eye(model.slots)
    row_centre, row_covariance = _centred(sums.prior_moment, model.offset == "column", parts)
    values, vectors = np.linalg.eigh(row_covariance / sums.census.signal.size)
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
    signal = np.diag(row_map @ sums.signal.mean(2) @ row_map.T)[parts]
    keep = np.ones(model.slots, bool)
    keep[parts] = lengths**2 * signal > _least_evidence(model)

    column_map = (turn @ stretch)[keep]
    inner = column_map[parts, parts]
    covariance = inner @ covariance @ inner.T / np.count_nonzero(columns.count)
    mapped = replace(
        model,
        columns=replace(
            columns, mean=columns.mean @ column_map.T, spread=columns.spread.mapped(column_map)
        ),
        row_population=replace(model.row_population, covariance=np.eye(len(inner))),
        column_population=replace(model.column_population, covariance=covariance),
    )
    return Regauged(mapped, previous @ turn[keep].T, row_map[keep])


def with_unit_row_noise(model: Model) -> tuple[Model, float]:
    """Only the product of row and column noise is determined. The columns take this factor."""
    rows, columns = model.row_population, model.column_population
    octaves = round(np.log2(rows.noise.mean))
    if not octaves:
        return model, 1.0
    factor = 2.0**octaves
    scale = replace(rows.scale, pivot=rows.scale.pivot - np.log(factor))
    model = replace(
        model,
        columns=replace(model.columns, noise=model.columns.noise * factor),
        row_population=replace(rows, noise=rows.noise.scaled(1 / factor), scale=scale),
        column_population=replace(columns, noise=columns.noise.scaled(factor)),
        census=model.census.with_noise_over(octaves),
    )
    return model, factor


def _centred(moment: Array, pinned: bool, parts: slice) -> tuple[Array, Array]:
    """Where the other side has an offset, it takes this side's mean."""
    if not pinned:
        return np.zeros(0), moment[parts, parts]
    centre = moment[0, parts] / moment[0, 0]
    return centre, moment[parts, parts] - moment[0, 0] * np.outer(centre, centre)


def _least_evidence(model: Model) -> float:
    """The energy, in noise variances, of a component that has sunk to the noise edge."""
    short = model.short_side
    return float(np.cbrt(short))
