"""How stated errors compare with the residual, and so how much of the residual is signal."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Histogram, Levels, Model, Side
from dhmd_dask.posterior._modes import strengths
from dhmd_dask.solve import Fit

_CLEAN_SHARE = 0.15
_SIGNIFICANCE = 2.0
_FAINT, _CROWD = 0.05, 3
_FEWEST_FOR_A_TREND = 6
_SLOWEST_FALL = 1.5
_DEAD_BAND = 1.03
_LOW_RANK = 0.35
_NEAR_THE_EDGE, _MARGINAL = 4.0, 2.5
_MISSTATED = 1.2


def calibration(fit: Fit) -> float:
    """The real noise variance over the stated one.

    It is below 1 whenever the residual is. It is above 1 only if the residual looks like noise, and
    then only by as much as the cleanest lines show: the rest may be signal beyond the fitted rank.
    """
    model = fit.model
    rows, alive = model.histograms.noise, model.columns.count > 0
    columns = model.columns.noise[alive]
    typical = rows.quantile(0.5) * float(np.median(columns))
    if typical <= 1 or not _tail_is_noise(fit):
        return min(typical, 1.0)
    count = model.columns.count[alive]
    scatter = model.row_population.noise.scatter(count.sum() / rows.size)
    scatter += model.column_population.noise.scatter(np.median(count))
    cleanest = rows.quantile(_CLEAN_SHARE) * np.quantile(columns, _CLEAN_SHARE) * np.exp(scatter)
    return float(np.clip(cleanest, 1, typical))


def ceiling(fit: Fit, level: float | None, samples: Side) -> float:
    """The most that a line's noise variance may be over the stated one.

    Signal only adds variance. So samples far under the usual level show that the stated errors are
    wrong by a factor for each, and then some are as far over it.
    """
    model = fit.model
    if level is None or not _tail_is_noise(fit):
        return 1.0
    rows, columns = model.histograms.noise, model.columns.noise[model.columns.count > 0]
    typical = rows.quantile(0.5) * float(np.median(columns))
    own = rows if samples == "row" else Histogram.of(columns)
    spread = own.quantile(0.5) / own.quantile(_CLEAN_SHARE)
    return max(level, 1.0, typical * spread**3 * (spread > _MISSTATED))


def _crowds_the_edge(model: Model) -> bool:
    faint = np.count_nonzero(_faintness(model) > _FAINT)
    return bool(model.rank >= _FEWEST_FOR_A_TREND and faint >= _CROWD)


def with_tail(fit: Fit) -> Fit:
    """Where components crowd the edge, their power law is taken to go on below it."""
    model = fit.model
    if not _crowds_the_edge(model):
        # For each component near the edge, as many are likely to lie just under it.
        strength = strengths(model, np.eye(model.rank))
        at_edge = np.diag(model.column_population.covariance) / np.maximum(strength, 1) ** 2
        return replace(fit, model=replace(model, tail=float(at_edge @ (strength < _MARGINAL))))
    energy = np.sort(np.diag(model.column_population.covariance))[::-1]
    order = np.arange(1, model.rank + 1)
    slope, intercept = np.polyfit(
        np.log(order[model.rank // 3 :]), np.log(energy[model.rank // 3 :]), 1
    )
    short = min(model.shape)
    later = np.arange(model.rank + 1, max(short, model.rank + 1) + 1) / model.rank
    tail = np.exp(intercept) * model.rank**slope * np.sum(later ** min(slope, -_SLOWEST_FALL))
    return replace(fit, model=replace(model, tail=float(tail)))


def signal_share(level: float, row_noise: Array, column_noise: Array) -> Array:
    """The share of each residual's variance that exceeds the calibrated noise."""
    return np.asarray(np.maximum(1 - _DEAD_BAND * level / row_noise / column_noise, 0))


def clear_level(noise: Array, count: Array | float, prior: Levels) -> Array:
    """Each line's noise factor, less as much of its rise over the others as chance explains."""
    lowered = noise * np.exp(-_SIGNIFICANCE * prior.scatter(count))
    return np.asarray(np.maximum(lowered, np.minimum(noise, prior.mean)))


def _faintness(model: Model) -> Array:
    """The product of what is missed of each component on the two sides; 1 at the edge."""
    precision = model.column_precision * (model.columns.count > 0)
    energy, error = (
        precision @ model.columns.mean**2,
        np.diag(model.columns.spread.total(precision)),
    )
    signal, count = model.histograms.signal.classes()
    row_miss = (count * signal) @ (1 / (1 + np.outer(signal, energy))) / (count @ signal)
    return np.asarray((row_miss * error / np.maximum(energy + error, 1e-300))[model.components])


def _tail_is_noise(fit: Fit) -> bool:
    """Components that crowd the edge, or fill the space, go on below it."""
    model = fit.model
    short = min(model.shape)
    crowded = np.count_nonzero(strengths(model, np.eye(model.rank)) < _NEAR_THE_EDGE) > 1
    return (
        fit.complete
        and model.rank <= _LOW_RANK * short
        and not (_crowds_the_edge(model) or crowded)
    )
