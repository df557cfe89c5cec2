"""Priors that each component learns along the axes of its side.

Message passing shows a side each component in normal noise of known precision, so a prior is any
function from those two arrays to a `Posterior`. Stein's estimate of the risk weighs the priors in
`_PRIORS` against the white one.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model._haar import haar_depths
from dhmd_dask.model._multiscale import Multiscale, Posterior
from dhmd_dask.model._order import neighbour_products, order_scores
from dhmd_dask.model._state import Lines, Model, Side
from dhmd_dask.model._stationary import stationary

type Lags = Sequence[Array]
"""The noise's correlation along each axis."""

_ORDERED = 3.5
"""In standard errors. A false alarm costs only time."""
_MARGIN = 8.0
"""In noise variances: what the priors must gain over the white one."""
_DEEPEST, _STEPS, _LEAST_WHITE = 9, 8, 0.01
_SHIFTS = 4
_PLAIN = 1e8
"""A component of this signal-to-noise ratio is beyond the priors' single precision."""


def sparse(values: Array, precision: Array, axes: tuple[int, ...], lags: Lags) -> Posterior:
    """For lines, edges and clusters."""
    depths = haar_depths(values.shape, axes, _DEEPEST // max(len(axes), 1))
    return Multiscale(depths, lags).posterior(values, precision, _SHIFTS)


_PRIORS: list[Callable[[Array, Array, tuple[int, ...], Lags], Posterior]] = [stationary, sparse]


def smoothed(
    lines: Lines, model: Model, side: Side, shape: tuple[int, ...], allowed: Array, lags: Lags
) -> Lines:
    """From the posterior under white priors. `allowed` says along which axes order may count."""
    free, has_offset = model.free(side), model.offset == side
    basis, core = lines.spread.basis, lines.spread.core
    if not (allowed.any() and core.size):
        return lines
    mean = lines.mean[:, free] @ np.linalg.inv(basis[free]).T
    prior = np.outer(1 / lines.scale, np.arange(core.shape[1]) >= has_offset)
    gain = (1 - core * prior).clip(1e-6) * (lines.count > 0)[:, None]
    precision = np.divide(gain, core, out=np.zeros(core.shape), where=core > 0)
    values = mean / np.maximum(gain, 1e-6)
    scores = order_scores(neighbour_products(values, precision, shape))
    ordered = (scores > _ORDERED) & allowed[:, None]
    level, energy = (np.vecdot(precision, values**power, axis=0) for power in (1, 2))
    tried, follows = ordered.any(0), model.likelihood.follows_signal
    tried |= (2 * level**2 > energy * precision.sum(0)) & (not follows)  # Nearly constant.
    # Features may be sparse in any order, and their means have no prior yet. Weights that follow
    # the signal would make such shrinkage lose flux.
    if has_offset and not follows:
        tried |= _heavy_tailed(values, precision) | (np.arange(len(tried)) == 0)
    if not (tried := tried & precision.any(0)).any():
        return lines
    change, core = np.zeros(mean.shape), core.astype(float)
    for k in np.flatnonzero(tried)[::-1]:
        known = np.ones((len(mean), 1))
        if has_offset and k == 0:  # The means hold the components, by the other side's mean scores.
            known = np.hstack([known, (mean + change)[:, 1:]])
        weighted = known.T * precision[:, k]
        centre = known @ np.linalg.lstsq(weighted @ known, weighted @ values[:, k])[0]
        white = Posterior(mean[:, k] - centre, core[:, k], float(gain[:, k].sum()) - known.shape[1])
        axes = tuple(np.flatnonzero(ordered[:, k]).tolist())
        if best := _blended(values[:, k] - centre, precision[:, k], white, shape, axes, lags):
            change[:, k] = best[0] - white.mean
            core[:, k] = best[1] + known.shape[1] / precision[:, k].sum()
    if follows:  # Such weights favour the lines that happened to get few counts.
        change -= change[lines.count > 0].mean(0)
    spread = replace(lines.spread, core=core)
    return replace(lines, mean=lines.mean + change @ basis.T, spread=spread)


def _heavy_tailed(values: Array, precision: Array) -> Array:
    squares, count = values**2 * precision, np.count_nonzero(precision, axis=0) + 1
    kurtosis = count * np.vecdot(squares, squares, axis=0) / (squares.sum(0) ** 2 + 1e-300)
    return np.asarray(kurtosis > 3 + _ORDERED * np.sqrt(24 / count))


def _blended(
    values: Array,
    precision: Array,
    white: Posterior,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    lags: Lags,
) -> tuple[Array, Array] | None:
    """The mean and the variance, unless the white prior does as well."""
    unit = np.median(precision[precision > 0]) ** -0.5
    scaled = values * (precision > 0) / unit
    if not 1 / _PLAIN < np.mean(scaled**2) < _PLAIN:
        return None
    given = [
        a.reshape(shape).astype(np.float32)
        for a in (scaled, (precision * unit**2).clip(max=_PLAIN))
    ]
    parts = [prior(given[0], given[1], axes, lags) for prior in (_PRIORS if axes else [sparse])]
    parts.insert(0, Posterior(white.mean / unit, white.variance / unit**2, white.freedom))
    if (weights := _least_risk(parts, scaled, precision * unit**2))[0] == 1:
        return None
    # A component that vanished would leave the other side's equations singular.
    weights = weights * (1 - _LEAST_WHITE) + _LEAST_WHITE * np.eye(len(parts))[0]
    means, variances = zip(*((p.mean.ravel(), p.variance.ravel()) for p in parts), strict=True)
    variance = unit**2 * (weights @ np.array(variances))
    # The freedom also counts what was spent on learning the priors, and the variances do not.
    spent = weights @ [part.freedom for part in parts] / (variance @ precision)
    # Under correlated noise it counts the widening too, which the read-out applies later.
    spent = 1 if any(own.any() for own in lags) else max(spent, 1)
    return unit * (weights @ np.array(means)), variance * spent


def _least_risk(parts: list[Posterior], values: Array, precision: Array) -> Array:
    """The weights of the mixture of these means that has the least of Stein's estimate."""
    misses = np.array([part.mean.ravel() - values for part in parts]) * np.sqrt(precision)
    weights, freedom = _simplex(len(parts)), np.array([part.freedom for part in parts])
    risk = np.vecdot(weights @ (misses @ misses.T), weights) + 2 * weights @ freedom
    risk[-1] -= _MARGIN
    return np.asarray(weights[np.argmin(np.nan_to_num(risk, nan=np.inf))])


@cache
def _simplex(size: int) -> Array:
    """Weights that sum to 1, on a grid. The last puts all on the first."""
    grid = itertools.product(range(_STEPS + 1), repeat=size)
    return np.asarray(np.array([point for point in grid if sum(point) == _STEPS]) / _STEPS)
