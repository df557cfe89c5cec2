"""Local signal: what stands above the noise in the residual, at any scale, along any axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model._floor import floor_factors, shared_loudness
from dhmd_dask.model._haar import Box, along
from dhmd_dask.model._multiscale import Multiscale
from dhmd_dask.model._outliers import Outliers
from dhmd_dask.model._screen import Screen, box_around
from dhmd_dask.model._sources import sources

_DEEPEST = 6
_SPOILED = 4.0
_CLIP, _ROUNDS = 3.0, 4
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
    is_white: bool
    """Whether the noise of different entries is nearly independent."""
    levels: Sequence[Array]
    """Of the rows and of the columns, over their medians."""
    rank: int


@dataclass(frozen=True)
class Local:
    mean: Array
    variance: Array
    leverage: Array
    """The share of each entry's own residual that `mean` takes."""


def local_signal(patch: Patch) -> Local | None:
    """None if there is none."""
    precision = patch.precision * ~patch.outlier if patch.outlier.any() else patch.precision
    screen = Screen(patch.residual, precision, patch.allowed, patch.lags)
    axes = screen.axes
    share, shared = patch.share, _shared_lines(patch, precision)
    if not axes and share is None and not any(map(np.any, shared)):
        return None
    noise = _noise_precision(patch, precision, axes, shared)
    if any(map(np.any, shared)):
        ratio = _outer(
            patch,
            [np.where(a, 1 / b.clip(1), 1) for a, b in zip(shared, patch.levels, strict=True)],
        )
        share = 1 - ratio if share is None else np.maximum(share, 1 - ratio)
    residual, noise, doubt = _without_spikes(patch, noise)
    fitted = patch.precision * (noise > 0)
    ways = [_Way(chosen, noise) for chosen in dict.fromkeys([axes, *zip(axes)]) if chosen]
    if share is not None:
        ways.append(_Way(axes, fitted, share * (noise > 0)))
    bumps, variance = sources(residual, fitted, screen.peaks, patch.allowed, patch.lags)
    residual -= bumps
    rest = _best(ways, residual, noise, patch.lags).local(residual, noise, patch.lags)
    variance *= (1 - rest.leverage) ** 2
    return Local(rest.mean + bumps, rest.variance + variance + doubt, rest.leverage)


@dataclass(frozen=True)
class _Way:
    """Shrinkage along some axes at this precision, and then a share of what is left."""

    axes: tuple[int, ...]
    precision: Array
    share: Array | None = None

    def local(self, residual: Array, noise: Array, lags: Sequence[Array]) -> Local:
        mean = variance = leverage = np.zeros_like(residual)
        if self.axes:
            mean, variance = self._prior(lags).averaged(residual, self.precision)
            leverage = np.minimum(variance * self.precision, 1)
        if (share := self.share) is None:
            return Local(mean, variance, leverage)
        variance = variance * (1 - share) ** 2 + share * _inverse(noise)
        return Local(mean + share * (residual - mean), variance, leverage + share * (1 - leverage))

    def risk(self, part: Box, residual: Array, noise: Array, lags: Sequence[Array]) -> float:
        """Stein's estimate, up to a constant."""
        precision, kept = self.precision[part], 0.0 if self.share is None else self.share[part]
        trial = self._prior(lags).trial(residual[part], precision)
        miss = (1 - kept) * (residual[part] - trial.mean)
        freedom = trial.freedom * np.mean(1 - kept) + np.sum(kept)
        return float(np.sum(noise[part] * miss**2, dtype=float) + 2 * freedom)

    def _prior(self, lags: Sequence[Array]) -> Multiscale:
        sizes = enumerate(self.precision.shape)
        depths = (min(int(np.log2(n)), _DEEPEST) * (axis in self.axes) for axis, n in sizes)
        return Multiscale(tuple(depths), lags)


def _best(ways: list[_Way], residual: Array, noise: Array, lags: Sequence[Array]) -> _Way:
    if len(ways) == 1:
        return ways[0]
    largest = np.unravel_index((residual**2 * noise).argmax(), noise.shape)
    part = box_around(np.array(largest), noise.shape, _TRIAL_ENTRIES)
    return min(ways, key=lambda way: way.risk(part, residual, noise, lags))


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
) -> Array:
    noise = fitted = patch.precision
    if patch.stated is None or patch.ceiling > 1:
        factors = floor_factors(patch.residual, precision, axes, patch.lags, len(patch.levels[0]))
        usual = [np.median(factor) for factor in factors]
        for side, level in enumerate(patch.levels):
            # Signal in a line spoils its fit, and so adds white error to its finest detail.
            own, leverage = factors[side] / usual[side], patch.rank / len(factors[1 - side])
            lower = np.where(shared[side], 0, own - _SPOILED * leverage * (1 - own).clip(0))
            factors[side] = usual[side] * np.maximum(lower, np.minimum(own, 1 / level.clip(1)))
        noise = fitted / np.minimum(_outer(patch, factors), 1.1)
    if patch.stated is None:
        return noise
    stated = patch.stated()
    return np.asarray(np.maximum(fitted, noise.clip(stated / patch.ceiling, stated)) * (fitted > 0))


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
        bound = np.sqrt(_CLIP**2 * (noise + witness) + excess)
        left_out, before = patch.outlier & (np.abs(residual) > bound), left_out
        if (left_out == before).all():
            break
    doubt = patch.outlier * np.minimum(residual**2, _CLIP**2 * witness + excess) / 4
    return residual.clip(-bound, bound) * ~left_out, precision * ~left_out, doubt


def _largest_neighbour(values: Array, axes: Array) -> Array:
    largest = np.zeros_like(values)
    for axis in np.flatnonzero(axes):
        early, late = along(axis, slice(-1)), along(axis, slice(1, None))
        np.maximum(largest[early], values[late], out=largest[early])
        np.maximum(largest[late], values[early], out=largest[late])
    return largest


def _outer(patch: Patch, factors: list[Array]) -> Array:
    return np.outer(*(f.astype(np.float32) for f in factors)).reshape(patch.residual.shape)


def _inverse(precision: Array) -> Array:
    return np.divide(1, precision, out=np.zeros_like(precision), where=precision > 0)
