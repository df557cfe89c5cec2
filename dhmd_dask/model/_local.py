"""Local signal: what stands above the noise in the residual, at any scale, along any axes."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model._floor import floor_ratio
from dhmd_dask.model._haar import Scale, along, noise_gain
from dhmd_dask.model._multiscale import Multiscale

_DEEPEST = 6
_SIGNIFICANCE = 5.0
_CLIP, _WITNESS = 3.0, 2.0
"""In standard deviations: how far an entry may pass its neighbours, and they their own noise."""
_TRIAL_ENTRIES = 2**18


@dataclass(frozen=True)
class Patch:
    """A box of the residual, with the row axes first. The arrays are in single precision."""

    residual: Array
    """Zero in a gap."""
    precision: Array
    """As the fit has it, which counts local signal as noise. Zero in a gap."""
    outlier: Array
    stated: Callable[[], Array] | None
    """Gives the stated precision."""
    ceiling: float
    """The noise variance is at most this multiple of the stated one."""
    share: Array | None
    """Of each entry's variance, what the levels of its lines show to be above that."""
    lags: Sequence[Array]
    """The noise's correlation along each axis."""
    allowed: Array
    """The axes whose order may count."""
    n_row_axes: int


@dataclass(frozen=True)
class Local:
    mean: Array
    variance: Array
    leverage: Array
    """The share of each entry's own residual that `mean` takes."""


def local_signal(patch: Patch) -> Local | None:
    axes = _structured_axes(patch)
    if not axes and patch.share is None:
        return None
    patch = _without_spikes(patch)
    precision = _noise_precision(patch, axes)
    if not (depths := _best_depths(patch, precision, axes)):
        if patch.share is None:
            return None
        share = patch.share * (precision > 0)
        variance = np.divide(share, precision, out=np.zeros_like(share), where=precision > 0)
        return Local(share * patch.residual, variance, share)
    mean, variance = Multiscale(depths, patch.lags).averaged(patch.residual, precision)
    return Local(mean, variance, np.minimum(variance * precision, 1))


def _structured_axes(patch: Patch) -> tuple[int, ...]:
    """Those along which sums of neighbours are larger than the noise allows."""
    allowed = tuple(a for a, n in enumerate(patch.residual.shape) if patch.allowed[a] and n > 3)
    standard = np.sqrt(patch.precision)
    standard *= patch.residual
    standard.clip(-_CLIP, _CLIP, out=standard)
    single = tuple(axis for axis in allowed if _stands_out(standard, (axis,), patch.lags))
    if single or len(allowed) < 2:
        return single
    return allowed if _stands_out(standard, allowed, patch.lags) else ()


def _stands_out(standard: Array, axes: tuple[int, ...], lags: Sequence[Array]) -> bool:
    """Whether at any scale the sums have too much variance, or one of them is too large."""
    variance = float(np.vdot(standard, standard)) / standard.size
    for level in range(1, _DEEPEST + 1):
        if min(standard.shape[axis] for axis in axes) < 2:
            break
        for axis in axes:
            even = standard.shape[axis] // 2 * 2
            first, second = (standard[along(axis, slice(i, even, 2))] for i in (0, 1))
            standard = first + second
        terms = 2 ** (level * len(axes))
        colour = math.prod(noise_gain(lags[axis], level, is_detail=False) for axis in axes)
        excess = float(np.vdot(standard, standard)) / (standard.size * terms * colour) - variance
        largest = max(standard.max(), -standard.min()) ** 2 / (terms * colour * max(variance, 1))
        if excess > _SIGNIFICANCE * variance * np.sqrt(2 / standard.size):
            return True
        if largest > 2 * np.log(standard.size) + 2 * _SIGNIFICANCE:
            return True
    return False


def _without_spikes(patch: Patch) -> Patch:
    """An entry that its neighbours do not bear out is noise, however heavy its tails are."""
    residual, seen = patch.residual, patch.precision > 0
    variance = np.divide(1, patch.precision, out=np.zeros_like(residual), where=seen)
    evidence = np.maximum(residual**2 - _WITNESS**2 * variance, 0) * ~patch.outlier
    witness = np.zeros_like(residual)
    for axis in np.flatnonzero(patch.allowed):
        early, late = along(axis, slice(-1)), along(axis, slice(1, None))
        np.maximum(witness[early], evidence[late], out=witness[early])
        np.maximum(witness[late], evidence[early], out=witness[late])
    bound = _CLIP * np.sqrt(variance + witness)
    used = ~(patch.outlier & (np.abs(residual) > bound))
    return replace(
        patch, residual=residual.clip(-bound, bound) * used, precision=patch.precision * used
    )


def _noise_precision(patch: Patch, axes: tuple[int, ...]) -> Array:
    """The noise is at most what the quietest view shows."""
    fitted = precision = patch.precision
    if axes and (patch.stated is None or patch.ceiling > 1):
        n_rows = math.prod(fitted.shape[: patch.n_row_axes])
        precision = fitted / floor_ratio(patch.residual, fitted, axes, patch.lags, n_rows)
    if patch.stated is None:
        return precision
    stated = patch.stated()
    bounded = precision.clip(stated / patch.ceiling, stated)
    return np.asarray(np.maximum(fitted, bounded) * (fitted > 0))


def _best_depths(patch: Patch, precision: Array, axes: tuple[int, ...]) -> Scale:
    """By Stein's estimate of the risk, on a part. Empty if the levels of the lines do best."""
    shape = precision.shape
    choices = [axes, *itertools.combinations(axes, 1 if len(axes) > 1 else 2)] if axes else []
    options = [
        tuple(min(int(np.log2(n)), _DEEPEST) * (a in chosen) for a, n in enumerate(shape))
        for chosen in choices
    ]
    if len(options) + (patch.share is not None) < 2:
        return options[0] if options else ()
    part = _around_the_largest(patch.residual**2 * precision)
    residual, precision = patch.residual[part], precision[part]
    risks: dict[Scale, float] = {}
    for depths in options:
        trial = Multiscale(depths, patch.lags).trial(residual, precision)
        misfit = np.vdot(precision * trial.mean, trial.mean - 2 * residual)
        risks[depths] = float(misfit) + 2 * trial.freedom
    if patch.share is not None:
        share = patch.share[part] * (precision > 0)
        risks[()] = float(np.vdot(share * (share - 2) * precision, residual**2) + 2 * share.sum())
    return min(risks, key=lambda depths: risks[depths])


def _around_the_largest(squares: Array) -> tuple[slice, ...]:
    sizes = list(squares.shape)
    while math.prod(sizes) > _TRIAL_ENTRIES:
        sizes[int(np.argmax(sizes))] = (max(sizes) + 1) // 2
    centre = np.unravel_index(squares.argmax(), squares.shape)
    starts = np.clip(
        np.subtract(centre, np.array(sizes) // 2), 0, np.subtract(squares.shape, sizes)
    )
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
