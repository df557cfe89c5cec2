"""Generalised least squares for a slab whose noise is correlated along either side."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.linalg import product
from dhmd_dask.solve._axes import covariance_level
from dhmd_dask.solve._regression import Regression
from dhmd_dask.solve._screening import Flagged
from dhmd_dask.solve._slab import Slab

_MOST_STEPS, _TOLERANCE = 20, 1e-3
_PROBES, _SHORT_ROW = 8, 256


def refitted(slab: Slab, fit: Regression, flagged: Flagged, known: Array | None) -> Regression:
    """From the independent `fit` and its residual. `known` stands for the means, if given.

    Gaps and outliers are integrated out, which leaves the expected noise at each in the residual.
    """
    design, weights, values = slab.design, slab.weights, slab.values
    axes, covariance = design.axes, slab.band.covariance
    precision = weights.row * weights.usual / fit.noise
    scale = np.ones(len(values)) if covariance else fit.scale

    def posterior(field: Array) -> Array:
        data = axes.signal + axes.onsager
        if covariance is None:
            return np.asarray(field / (axes.prior / (precision * scale)[:, None] + data))
        return axes.correlated_solve(
            field, covariance, covariance_level(covariance, precision), data
        )

    holes = np.zeros(values.shape, bool) if weights.seen is None else weights.seen == 0
    holes[flagged.row, flagged.column] = True
    if has_holes := holes.any():
        values[holes] = 0
    field = product(values, design.filters) + fit.mean * axes.signal
    mean = posterior(field)
    design.subtract(values, mean - fit.mean)

    def pull(residual: Array) -> Array:
        """The precision times a residual, at the holes."""
        if covariance is not None:
            residual = covariance.solve(residual)
        return np.asarray(design.model.decorrelated(residual.T).T[holes])

    if has_holes:
        direction = descent = -pull(values)
        first = size = descent @ descent
        for _ in range(_MOST_STEPS):
            if size <= _TOLERANCE * first:
                break
            change = np.zeros(values.shape)
            change[holes] = direction
            moved = posterior(field_change := change @ design.filters)
            design.subtract(change, moved)
            image = pull(change)
            length = size / (direction @ image)
            values += (length * change).astype(values.dtype)
            mean, field = mean + length * moved, field + length * field_change
            descent = descent - length * image
            size, last = descent @ descent, size
            direction = descent + size / last * direction
    if known is not None:
        design.subtract(values, known - mean)
        mean = known
    signal, onsager = np.broadcast_to(axes.signal, mean.shape), np.ones(len(mean))
    return replace(fit, mean=mean, signal=signal, onsager=onsager, field=field, scale=scale)


def probe_error(width: int) -> float:
    """The relative error of `whitened_squares` along one direction."""
    return float(np.sqrt(2 / _PROBES)) if width > _SHORT_ROW else 0.0


def whitened_squares(slab: Slab, precision: Array) -> float:
    """rᵀ C⁻¹ r for the slab's residual r, by Hutchinson's estimate where rows are long."""
    width, covariance = slab.weights.width, slab.band.covariance
    probes = np.eye(width)
    if width > _SHORT_ROW:
        probes = np.random.default_rng(0).choice([-1, 1], (width, _PROBES)) / np.sqrt(_PROBES)
    filters = np.hstack([probes, slab.design.model.decorrelated(probes)])
    left, right = np.hsplit(product(slab.values, filters), 2)
    if covariance is None:
        return float(precision @ np.vecdot(left, right))
    return float(np.vdot(left, covariance.solve(right)) / covariance_level(covariance, precision))
