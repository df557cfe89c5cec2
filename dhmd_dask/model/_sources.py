"""Faint compact sources, by matched filters. Wavelets spread one over too many subbands to see."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model._haar import Box, filter_gain
from dhmd_dask.model._screen import Peak

_WIDTHS = np.array([0.01, *1.3 ** np.arange(-2, 13)])
_SWEEPS = 2


def sources(
    residual: Array, precision: Array, peaks: Sequence[Peak], axes: Array, lags: Sequence[Array]
) -> tuple[Array, Array]:
    """The mean and the variance of a Gaussian bump at each peak that bears one out.

    `axes` says along which it may extend.
    """
    mean, variance = np.zeros((2, *residual.shape), residual.dtype)
    freedom = 1 + 2 * np.count_nonzero(axes)
    for peak in peaks:
        reach = (3 * peak.size + 4) * axes
        box: Box = tuple(
            map(slice, (peak.centre - reach).clip(0), peak.centre + reach + 1, strict=True)
        )
        weight = precision[box]
        field = weight * (residual[box] - mean[box])
        centre = peak.centre - [part.start for part in box]
        profiles = _matched(field, weight, centre, peak.size)
        bump = reduce(np.multiply.outer, profiles)
        information = float(np.vdot(weight, bump**2)) + 1e-30
        amplitude = float(np.vdot(field, bump)) / information
        spread = (
            max(math.prod(map(filter_gain, lags, profiles, strict=True)), peak.variance)
            / information
        )
        if amplitude**2 > (2 * np.log(residual.size) + freedom) * spread:
            mean[box] += (amplitude - freedom * spread / amplitude) * bump
            variance[box] += freedom * spread * bump**2
    return mean, variance


def _matched(field: Array, weight: Array, centre: Array, size: Array) -> list[Array]:
    """The profile along each axis, by coordinate ascent on the signal-to-noise ratio."""
    grids = [np.arange(n) for n in field.shape]
    profiles = [_gaussian(*each) for each in zip(grids, centre, size / 2.5, strict=True)]
    for axis in [*range(field.ndim)] * _SWEEPS:
        places = centre[axis] + np.linspace(-1, 1, 9) * max(size[axis], 2)
        bank = _gaussian(grids[axis], places[:, None, None], _WIDTHS[:, None])
        bank = bank.reshape(-1, len(grids[axis]))
        signal = bank @ _onto(axis, field, profiles)
        noise = bank**2 @ _onto(axis, weight, [each**2 for each in profiles])
        profiles[axis] = bank[
            np.argmax(signal**2 / (noise + 1e-3 * noise.max() / len(bank) + 1e-30))
        ]
    return profiles


def _gaussian(grid: Array, centre: Array, width: Array) -> Array:
    exponent = ((grid - centre) / width) ** 2 / 2
    return np.asarray(np.exp(-(exponent - exponent.min(-1, keepdims=True)).clip(max=40)))


def _onto(axis: int, values: Array, profiles: list[Array]) -> Array:
    values = np.moveaxis(values, axis, 0)
    for profile in reversed(profiles[:axis] + profiles[axis + 1 :]):
        values = values @ profile
    return values
