"""The unbalanced Haar transform: orthogonal under any weights, so gaps need no filling."""

from collections.abc import Callable, Sequence

import numpy as np

from dhmd_dask.arrays import Array

type Box = tuple[slice, ...]
type Scale = tuple[int, ...]
"""A subband's level along each axis. The level that equals the depth holds the means."""
type Shrink = Callable[[Scale, Array, Array], tuple[Array, Array] | None]
"""From a subband's coefficients and precisions to their posterior, or None for zero."""

_TINY, _DOUBT = 1e-30, 0.3


def haar_depths(shape: tuple[int, ...], axes: tuple[int, ...], deepest: int) -> Scale:
    return tuple(min(int(np.log2(n)), deepest) * (axis in axes) for axis, n in enumerate(shape))


def shrunk(
    values: Array, precision: Array, depths: Scale, shifts: Sequence[int], shrink: Shrink
) -> tuple[Array, Array] | None:
    """Transform each axis in turn, shrink every subband, and return the mean and the variance."""

    def walk(x: Array, w: Array, scale: Scale, level: int) -> tuple[Array, Array] | None:
        if (axis := len(scale)) == x.ndim:
            return shrink(scale, x, w)
        if level == depths[axis]:
            return walk(x, w, (*scale, level), 0)
        odd = shifts[axis] >> level & 1
        (x0, x1), (w0, w1) = _pairs(x, axis, odd), _pairs(w, axis, odd)
        total, step = w0 + w1, x0 - x1
        share = (w1 + _TINY) / (total + 2 * _TINY)
        detail = walk(step, w0 * share, (*scale, level), 0)
        coarse = walk(x0 - share * step, total, scale, level + 1)
        if coarse is None and detail is None:
            return None
        mean, variance = coarse or np.zeros((2, *share.shape), share.dtype)
        means, variances = (mean, mean), (variance, variance)
        if detail is not None:
            means = (first := mean + share * detail[0]), first - detail[0]
            variances = variance + share**2 * detail[1], variance + (1 - share) ** 2 * detail[1]
        kept = along(axis, slice(odd, odd + x.shape[axis]))
        return _woven(*means, axis)[kept], _woven(*variances, axis)[kept]

    return walk(values, precision, (), 0)


def noise_gain(lags: Array, level: int, *, is_detail: bool) -> float:
    """A coefficient's variance under noise with these correlations, over that under white."""
    if not lags.any():
        return 1.0
    wavelet = np.repeat([1.0, -1.0] if is_detail else [1.0], 2**level)
    # The correlation is an estimate, and noise that it misses would be kept.
    return filter_gain(lags, wavelet) * (1 + _DOUBT * abs(float(lags[0])))


def filter_gain(lags: Array, taps: Array) -> float:
    own = np.correlate(taps, taps, "full")[len(taps) :][: len(lags)]
    return float(max(1 + 2 * own @ lags[: len(own)] / (taps @ taps), 0.01))


def noise_spectrum(lags: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """The variance of each DCT coefficient of noise with these correlations by axis."""
    spectrum = np.ones((), np.float32)
    for own, index, n in zip(lags, np.indices(shape, sparse=True), shape, strict=False):
        if own.any():
            series = np.polynomial.chebyshev.chebval(np.cos(np.pi * index / n), np.r_[1, 2 * own])
            spectrum = spectrum * series.clip(0.01).astype(np.float32)
    return spectrum


def along(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, part)


def _pairs(values: Array, axis: int, odd: int) -> tuple[Array, Array]:
    """The first and the second of each pair. A lone end is paired with zero."""
    n = values.shape[axis]
    if odd or n % 2:
        shape = list(values.shape)
        shape[axis] = (n + odd + 1) // 2 * 2
        padded = np.zeros(shape, values.dtype)
        padded[along(axis, slice(odd, odd + n))] = values
        values = padded
    return values[along(axis, slice(0, None, 2))], values[along(axis, slice(1, None, 2))]


def _woven(first: Array, second: Array, axis: int) -> Array:
    shape = list(first.shape)
    shape[axis] *= 2
    whole = np.empty(shape, first.dtype)
    whole[along(axis, slice(0, None, 2))], whole[along(axis, slice(1, None, 2))] = first, second
    return whole
