"""Local signal: what stands above the noise in the residual, at any scale, along any axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model._floor import floor_factors, shared_loudness
from dhmd_dask.model._haar import Scale, along, haar_depths
from dhmd_dask.model._multiscale import Multiscale
from dhmd_dask.model._outliers import Outliers
from dhmd_dask.model._screen import Screen, box_around
from dhmd_dask.model._sources import sources

_DEEPEST, _SHIFTS = 6, 8
_SPOILED = 4.0
"""Signal that a fit misses adds to fine detail up to this multiple of its leverage."""
_AGREE = 1.5
"""Data that are no rougher than this multiple of the residual bear out its floor."""
_CLIP, _ROUNDS = 3.0, 4
_TRIAL_ENTRIES = 2**18


@dataclass(frozen=True)
class Patch:
    """A box of the residual, with the row axes first. The arrays are in single precision."""

    residual: Array
    """Zero in a gap."""
    data: Callable[[], Array]
    """Gives the data less the features' means."""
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
    is_white: bool
    """Whether the noise of different entries is nearly independent."""
    levels: Sequence[Array]
    """Of the rows and of the columns, over their medians."""
    rank: int
    grain: Array | None
    """The size of one count, where the noise is that of counting."""


@dataclass(frozen=True)
class Local:
    mean: Array
    variance: Array
    leverage: Array
    """The share of each entry's own residual that `mean` takes."""


def local_signal(patch: Patch) -> Local | None:
    """None if there is none."""
    precision = patch.precision * ~patch.outlier if patch.outlier.any() else patch.precision
    screen = Screen(patch.residual, _grainy(patch, precision), patch.allowed, patch.lags)
    axes = screen.axes
    shared = _shared_lines(patch, precision)
    if not axes and patch.share is None and not any(map(np.any, shared)):
        return None
    noise, discount = _noise_precision(patch, precision, axes, shared)
    residual, noise, doubt = _without_spikes(patch, _grainy(patch, noise))
    if not axes:
        ratios = [np.where(a, 1 / b.clip(1), 1) for a, b in zip(shared, patch.levels, strict=True)]
        share = np.maximum(1 - _outer(patch, ratios), 0 if patch.share is None else patch.share)
        share *= noise > 0
        return Local(share * residual, share * _inverse(noise) + doubt, share)
    fitted = _grainy(patch, patch.precision) * (noise > 0)
    bumps, spread = sources(residual, fitted, screen.peaks, patch.allowed, patch.lags)
    residual -= bumps
    depths = _best_depths(residual, noise, axes, patch.lags)
    mean, variance = Multiscale(depths, patch.lags).averaged(residual, noise, _SHIFTS)
    leverage = np.minimum(variance * noise, 1)
    return Local(mean + bumps, variance / discount + spread * (1 - leverage) ** 2 + doubt, leverage)


def _best_depths(
    residual: Array, precision: Array, axes: tuple[int, ...], lags: Sequence[Array]
) -> Scale:
    """Along all these axes or along one, by Stein's estimate of the risk on a part."""
    shape = residual.shape
    options = [haar_depths(shape, chosen, _DEEPEST) for chosen in (axes, *zip(axes))]
    if len(axes) == 1:
        return options[0]
    largest = np.unravel_index((residual**2 * precision).argmax(), shape)
    part = box_around(np.array(largest), shape, _TRIAL_ENTRIES)
    residual, precision = residual[part], precision[part]

    def risk(depths: Scale) -> float:
        trial = Multiscale(depths, lags).posterior(residual, precision, 1)
        misfit = np.sum(precision * (trial.mean - residual) ** 2, dtype=float)
        return float(misfit + 2 * trial.freedom)

    return min(options, key=risk)


def _grainy(patch: Patch, precision: Array) -> Array:
    """Few counts are far from normal. As if there were two more, no single count stands out."""
    return precision if patch.grain is None else precision / (1 + 2 * patch.grain**2 * precision)


def _shared_lines(patch: Patch, precision: Array) -> list[Array]:
    """The rows and the columns whose high level is signal that a few of them share."""
    if patch.stated is not None and patch.ceiling <= 1:
        return [np.zeros(len(level), bool) for level in patch.levels]
    residual, precision = (a.reshape(len(patch.levels[0]), -1) for a in (patch.residual, precision))
    rows = shared_loudness(residual, precision, patch.levels[0])
    columns = shared_loudness(residual.T, precision.T, patch.levels[1])
    return [lines & patch.is_white for lines in (rows, columns)]


def _noise_precision(
    patch: Patch, precision: Array, axes: tuple[int, ...], shared: list[Array]
) -> tuple[Array, float]:
    """On the low side of its doubt. Also gives that over the level that is most likely."""
    noise = fitted = patch.precision
    discount = 1.0
    if patch.stated is None or patch.ceiling > 1:
        factors = floor_factors(patch.residual, precision, axes, patch.lags, len(patch.levels[0]))
        usual = [np.median(factor) for factor in factors]
        for side, level in enumerate(patch.levels):
            # Signal in a line spoils its fit, and so adds white error to its finest detail.
            own, leverage = factors[side] / usual[side], patch.rank / len(factors[1 - side])
            lower = np.where(shared[side], 0, own - _SPOILED * leverage * (1 - own).clip(0))
            factors[side] = usual[side] * np.maximum(lower, np.minimum(own, 1 / level.clip(1)))
        ratio = np.minimum(_outer(patch, factors), 1.1)
        leverage, quiet = patch.rank / min(map(len, factors)), min(usual[0] * usual[1], 1)
        discount = max(1 - _SPOILED * leverage * (1 - float(quiet)), 1 / _SPOILED)
        if min(ratio.min(), discount**4) < 1 / _SPOILED:
            # A fit that has missed much can be rougher than the data.
            raw = floor_factors(patch.data(), precision, axes, patch.lags, len(patch.levels[0]))
            if np.median(own := _outer(patch, raw)) < _AGREE * np.median(ratio):
                discount = 1.0
            ratio = np.minimum(ratio, 1.25 * own)
        noise = fitted / (ratio * discount)
    if patch.stated is None:
        return noise, discount
    stated = patch.stated()
    return np.maximum(fitted, noise.clip(stated / patch.ceiling, stated)) * (fitted > 0), 1.0


def _without_spikes(patch: Patch, precision: Array) -> tuple[Array, Array, Array]:
    """An entry that neither its lines' levels nor its neighbours bear out is noise.

    Returns the residual, its precision, and the variance that a wrong verdict would add.
    """
    residual, noise, left_out = patch.residual, _inverse(precision), patch.outlier
    evidence = np.maximum(residual**2 - _CLIP**2 * noise, 0)
    # Local signal has heavy tails of its own, which are no reason to cut it.
    excess = Outliers.threshold**2 * np.maximum(_inverse(patch.precision) - noise, 0)
    for _ in range(_ROUNDS):
        witness = _largest_neighbour(evidence * ~left_out, patch.allowed)
        if not precision.all():
            witness = np.maximum(
                witness, _largest_neighbour(witness * (precision == 0), patch.allowed)
            )
        # The further the signal is above the noise, the less can be told from it, and doubt keeps.
        signal = np.minimum((witness + excess / Outliers.threshold**2) * precision, 1e6)
        bound = np.sqrt(_CLIP**2 * (noise + witness) + excess + signal**2 * noise / 4)
        left_out, before = patch.outlier & (np.abs(residual) > bound), left_out
        if (left_out == before).all():
            break
    doubt = patch.outlier * np.minimum(residual**2, _CLIP**2 * witness + excess) / 4
    return residual.clip(-bound, bound) * ~left_out, precision * ~left_out, doubt


def _largest_neighbour(values: Array, axes: Array) -> Array:
    largest = np.zeros_like(values)
    for axis in np.flatnonzero(axes).tolist():
        early, late = along(axis, slice(-1)), along(axis, slice(1, None))
        np.maximum(largest[early], values[late], out=largest[early])
        np.maximum(largest[late], values[early], out=largest[late])
    return largest


def _outer(patch: Patch, factors: list[Array]) -> Array:
    return np.outer(*(f.astype(np.float32) for f in factors)).reshape(patch.residual.shape)


def _inverse(precision: Array) -> Array:
    return np.divide(1, precision, out=np.zeros_like(precision), where=precision > 0)
