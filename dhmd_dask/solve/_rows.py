"""Solve a slab of rows given the columns. A pass, the lazy results and new samples all use this."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Brightness, Lines, Spread
from dhmd_dask.solve._axes import covariance_level
from dhmd_dask.solve._correlated import refitted
from dhmd_dask.solve._regression import Regression, regressed
from dhmd_dask.solve._screening import Flagged, screened
from dhmd_dask.solve._slab import Slab, Weights, strips


@dataclass(frozen=True)
class SolvedRows:
    lines: Lines
    """An offset in slot 0 is counted from the slab's anchor."""
    fit: Regression
    weights: Weights
    """As the posterior used them."""
    outliers: Flagged
    prior: Brightness
    occam: float
    """Σ log(prior variance / posterior variance) over all scores."""

    @property
    def precision(self) -> Array:
        return self.weights.row / self.lines.noise

    @cached_property
    def log_noise(self) -> Array:
        return np.asarray(-np.log(self.precision * self.weights.usual))

    @cached_property
    def scale(self) -> Array:
        """The brightness that a further component is expected to have."""
        return self.prior.of_further(self.log_noise, self.lines.scale)

    @cached_property
    def signal(self) -> Array:
        """Each row's expected signal-to-noise ratio, up to a factor that all share."""
        return np.asarray(self.precision * self.scale * self.weights.total / self.weights.width)


def solve_rows(slab: Slab, known: Array | None = None) -> SolvedRows:
    """Leaves the residual in the slab. `known` stands for the coordinates of correlated rows."""
    design, weights, values = slab.design, slab.weights, slab.values
    model, axes = design.model, design.axes
    plain = design.independent
    fit, flagged = regressed(values, weights, plain), Flagged.none()
    if model.likelihood.by_entry:
        weights = _following_the_signal(slab, fit)
        fit = regressed(values, weights, plain, fit)
    if model.outliers is not None:
        flagged = screened(replace(slab, weights=weights, design=plain), fit, model.outliers)
    count = weights.count - np.bincount(flagged.row, minlength=len(values))
    covariance = slab.band.covariance
    if covariance or model.column_covariance:
        if plain is not design:
            fit = replace(fit, mean=axes.coordinates(plain.slots(fit.mean)))
        fit = refitted(slab, fit, flagged, known)
        weights = Weights(weights.row * weights.usual, None, weights.width, weights.dtype)
    precision = weights.row / fit.noise
    stiffness = fit.stiffness(precision, axes.prior)
    if covariance:
        spread = axes.correlated_spread(covariance, covariance_level(covariance, precision))
    else:
        spread = Spread(axes.basis, 1 / stiffness)
    occam = (count > 0) @ (model.rank * np.log(fit.scale) - np.log(spread.core).sum(1, dtype=float))
    occam -= spread.log_volume
    if model.scores is not None and not model.has_covariance:
        fit = _with_true_onsager(slab, fit, precision, stiffness)
        values[flagged.row, flagged.column] = 0
    lines = Lines(design.slots(fit.mean), spread, fit.noise, fit.scale, count)
    return SolvedRows(lines, fit, weights, flagged, model.row_population.scale, float(occam))


def _following_the_signal(slab: Slab, fit: Regression) -> Weights:
    """Weights from each entry's leave-one-out mean, so that they do not depend on its own noise."""
    design, weights, residual = slab.design, slab.weights, slab.values
    model, dtype = design.model, residual.dtype
    precision = weights.row / fit.noise
    left = precision.astype(dtype)[:, None] / fit.stiffness(precision, design.axes.prior)
    # An offset has no prior to shrink it, and keeps the total as it is.
    left *= (design.axes.signal * design.axes.prior).astype(dtype)
    right = design.shares[:, :-1]
    if model.in_sample:
        core, squares = model.columns.spread.factors(design.slots(fit.mean))
        left = np.hstack([left, precision[:, None] * squares], dtype=dtype)
        right = np.hstack([right, design.precision[:, None] * core], dtype=dtype)
    entry = left @ right.T.astype(dtype)
    to_data, stated, row = (
        (-1 / design.root).astype(dtype),
        model.stated.astype(dtype),
        weights.row.astype(dtype),
    )
    for rows in strips(entry):
        mean = np.subtract(1, entry[rows], out=entry[rows])
        np.divide(residual[rows], np.maximum(mean, 0.1, out=mean), out=mean)
        mean *= to_data
        mean += slab.band.values[rows]
        mean *= stated
        mean *= row[rows, None]
        np.reciprocal(model.likelihood.variance(mean), out=mean)
    return weights.reweighted(entry)


def _with_true_onsager(
    slab: Slab, fit: Regression, precision: Array, stiffness: Array
) -> Regression:
    """Take out what the rows put into the columns on the last pass, not what they would now.

    The fixed point is the same. But where rows are long that term is many times a faint signal, and
    the rows would move only a small part of the way in each pass.
    """
    design, start = slab.design, slab.band.start
    assert design.model.scores is not None
    last = design.model.scores[start : start + len(precision)] / precision[:, None]
    lag = design.slots(fit.mean)
    lag[:, : last.shape[1]] -= last
    lag[:, last.shape[1] :] = 0
    step = design.axes.coordinates(lag) * design.axes.onsager
    step *= (fit.onsager * precision)[:, None] / stiffness
    step *= design.model.damping
    design.subtract(slab.values, step)
    return replace(fit, mean=fit.mean + step)
