"""The Bethe free energy, in nats: minus the log evidence as message passing estimates it.

    F = KL(rows) + KL(columns) + ½ Σ w (residual² + ûᵀDû + v̂ᵀCv̂) - ½ Σ log w + the levels' priors

It is the variational free energy without its term ½ Σ w tr(C D). Leaving that out is the Onsager
correction, and makes the minimum the published estimator.
"""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model, least_scatter_cost
from dhmd_dask.solve._hessians import Hessians
from dhmd_dask.solve._sums import RowSums


def free_energy(hessians: Hessians) -> float:
    """Of the model that a pass read. It is infinite until every column has a posterior."""
    model, sums, rows = hessians.model, hessians.columns, hessians.rows
    columns, population, alive = model.columns, model.column_population, sums.count > 0
    spread, precision, parts = columns.spread, model.column_precision * alive, model.components
    if not (model.in_sample and spread.core[alive].all()):
        return np.inf
    total = rows.whitened if model.has_covariance else sums.squares.sum()
    if model.column_covariance is None:
        leverage = precision[:, None] * spread.core * hessians.along(spread.basis)
        total += np.minimum(leverage, 1).sum()
    else:
        total += precision @ np.vecdot(spread.core, hessians.along(spread.basis) * spread.boost)
    total -= (sums.count + sums.outliers)[alive] @ np.log(precision[alive])
    total += sums.count.sum() * model.log_determinant

    mean, scale, core = columns.mean[alive, parts], columns.scale[alive], spread.core[alive]
    moment = (mean.T / scale) @ mean + spread.total(alive / columns.scale)[parts, parts]
    volume = 2 * np.linalg.slogdet(spread.basis[model.free("column")])[1] + np.log(core).sum(1)
    volume -= np.linalg.slogdet(population.covariance)[1] + model.rank * np.log(scale)
    total += np.trace(np.linalg.solve(population.covariance, moment))
    total -= volume.sum() + core.size + spread.log_volume

    missed = missed_shares(model, rows)
    # Mean-field posteriors count twice the k² directions in which u and v can trade places.
    total += np.log(1 - np.outer(1 - missed, 1 - missed) + 1e-300).sum()
    log_noise = -np.log((precision * sums.weight / np.maximum(sums.count, 1))[alive])
    expected = population.scale.expected(log_noise - log_noise.mean())
    levels = least_scatter_cost(columns.noise[alive], sums.count[alive])
    if model.column_covariance is None:
        levels += least_scatter_cost(scale / expected, np.full(len(scale), np.sum(1 - missed)))
    return float(rows.cost + total / 2 + levels)


def missed_shares(model: Model, rows: RowSums) -> Array:
    """The share of each component's energy that the posterior means lack."""
    precision = model.column_precision * model.column_fill
    energy, error = (
        precision @ model.columns.mean**2,
        np.diag(model.columns.spread.total(precision)),
    )
    signal, onsager = np.diag(rows.signal), np.diag(rows.onsager)
    row, column = onsager / (signal + onsager + 1e-300), error / (energy + error + 1e-300)
    return np.asarray((row + column - row * column)[model.components])
