"""How stated errors compare with the residual, and so how much of the residual is signal."""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._modes import strengths

_CLEAN_SHARE = 0.15
_SIGNIFICANCE = 1.5
_FAINT_STRENGTH, _CROWD = 2.0, 4
_LOW_RANK = 0.35


def calibration(fit: Fit) -> float:
    """The real noise variance over the stated one.

    It is below 1 whenever the residual is. It is above 1 only if the residual looks like noise, and
    then only by as much as the cleanest lines show: the rest may be signal beyond the fitted rank.
    """
    model = fit.model
    rows, alive = model.census.noise, model.columns.count > 0
    columns = model.columns.noise[alive]
    typical = rows.quantile(0.5) * float(np.median(columns))
    if typical <= 1 or not _tail_is_noise(fit):
        return min(typical, 1.0)
    count = model.columns.count[alive]
    scatter = _scatter(count.sum() / rows.size, model.row_population.noise)
    scatter += _scatter(np.median(count), model.column_population.noise)
    cleanest = rows.quantile(_CLEAN_SHARE) * np.quantile(columns, _CLEAN_SHARE) * np.exp(scatter)
    return float(np.clip(cleanest, 1, typical))


def clear_level(noise: Array, count: Array | float, prior: LevelPrior) -> Array:
    """Each line's noise factor, less as much of its rise over the others as chance explains."""
    lowered = noise * np.exp(-_SIGNIFICANCE * _scatter(count, prior))
    return np.maximum(lowered, np.minimum(noise, prior.mean))


def _scatter(count: Array | float, prior: LevelPrior) -> Array:
    return np.asarray(np.sqrt(2 * count) / (count + prior.weight))


def _tail_is_noise(fit: Fit) -> bool:
    """Components that crowd the edge, or fill the space, go on below it."""
    model = fit.model
    short = min(model.census.signal.size, np.count_nonzero(model.columns.count))
    faint = np.count_nonzero(strengths(model, np.eye(model.rank)) < _FAINT_STRENGTH)
    return fit.complete and model.rank <= _LOW_RANK * short and faint < _CROWD
