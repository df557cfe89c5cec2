"""A prior for signal that is local at any scale: a normal scale mixture on Haar coefficients.

Neighbouring coefficients share a variance, and each subband learns how those variances are
distributed. A subband that shows no evidence of signal is dropped, so white noise gives zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.fft

from dhmd_dask.arrays import Array
from dhmd_dask.model._haar import Scale, along, noise_gain, noise_spectrum, shrunk

_EM_STEPS = 16
_EVIDENCE = 2.0
"""In nats: what a subband's mixture must gain over noise alone."""
_PROBE = 0.3
"""The step, in standard deviations, by which a divergence is measured."""
_VARIANCES = np.r_[0, 2.0 ** np.arange(-4, 24, 1.5)]
_ENERGIES = 2.0 ** ((np.arange(120) + 0.5) / 4 - 4)
_PRECISIONS = 2.0 ** (np.arange(16) - 7.5)
_TOTALS = np.tile(1 + np.outer(_PRECISIONS, _VARIANCES), (len(_ENERGIES), 1))
_COSTS = (np.log(_TOTALS) + np.repeat(_ENERGIES, len(_PRECISIONS))[:, None] / _TOTALS) / 2
"""For each cell of energy and precision, minus the log likelihood of each variance."""
_COSTS -= _COSTS.min(1, keepdims=True)


@dataclass(frozen=True)
class Posterior:
    mean: Array
    variance: Array
    freedom: float
    """Its covariance with the noise, in variances, which Stein's estimate of its risk needs."""


class Multiscale:
    """Learns from the first values that it sees. `lags` has the noise's correlation by axis."""

    def __init__(self, depths: Scale, lags: Sequence[Array] = ()) -> None:
        self._depths, self._lags = depths, lags
        self._mixtures: dict[Scale, _Mixture | None] = {}
        reach = 2 if np.count_nonzero(depths) == 1 else 1
        self._reach = [reach * (depth > 0) for depth in depths]

    def posterior(self, values: Array, precision: Array, shifts: int) -> Posterior:
        first = self._shifted(values, precision, 0)
        root = np.sqrt(precision)
        signs = np.random.default_rng(0).integers(2, size=values.shape, dtype=np.int8) * 2 - 1
        if (colour := noise_spectrum(self._lags, values.shape)).ndim:
            signs = scipy.fft.idctn(signs * np.sqrt(colour), norm="ortho")
        step = np.divide(signs, root / _PROBE, out=np.zeros_like(root), where=root > 0)
        moved = self._shifted(values + step, precision, 0)[0]
        learned = sum(mixture is not None for mixture in self._mixtures.values())
        freedom = np.vdot((moved - first[0]) * root, signs) / _PROBE + learned
        return Posterior(*self.averaged(values, precision, shifts, first), float(freedom))

    def averaged(
        self, values: Array, precision: Array, shifts: int, first: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """The mean and the variance over shifts of the transform, so that no block edges show."""
        mean, variance = first or self._shifted(values, precision, 0)
        shifts = shifts if any(self._depths) and any(self._mixtures.values()) else 1
        for index in range(1, shifts):
            part = self._shifted(values, precision, index)
            mean += part[0]
            variance += part[1]
        return mean / shifts, variance / shifts

    def _shifted(self, values: Array, precision: Array, index: int) -> tuple[Array, Array]:
        # A lattice, so that every level of every axis gets both pairings equally often.
        steps = 73 * index, 27 * index + index // 2, 45 * index + index // 4
        ranks = np.cumsum(np.array(self._depths) > 0) - 1
        shifts = [steps[rank % 3] for rank in ranks]
        result = shrunk(values, precision, self._depths, shifts, self._shrink)
        return result or (np.zeros_like(values), np.zeros_like(values))

    def _shrink(self, scale: Scale, x: Array, w: Array) -> tuple[Array, Array] | None:
        if self._mixtures.get(scale, True) is None:
            return None
        gains = (
            noise_gain(lags, level, is_detail=level < depth)
            for lags, level, depth in zip(self._lags, scale, self._depths, strict=False)
        )
        w = w / math.prod(gains)
        unit = float(w.mean()) + 1e-30
        relative = w / unit
        total = np.maximum(self._around(relative), 1e-6)
        energy = self._around(relative * w * x * x) / total
        typical = np.maximum(self._around(relative * relative) / total, 1e-6)
        cells = _bin(4 * np.log2(np.maximum(energy, 1e-3)) + 16, _ENERGIES) * len(_PRECISIONS)
        cells += _bin(np.log2(typical) + 8, _PRECISIONS)
        if scale not in self._mixtures:
            seen = w > 0
            looks = max(float((total / typical)[seen].sum()) / max(int(seen.sum()), 1), 1.0)
            self._mixtures[scale] = _Mixture.learned(cells[seen], looks)
        if (mixture := self._mixtures[scale]) is None:
            return None
        prior = mixture.ratios.take(cells) / (typical * unit)
        variance = prior / (1 + prior * w)
        return variance * w * x, variance

    def _around(self, values: Array) -> Array:
        for axis, reach in enumerate(self._reach):
            own, values = values, values.copy() if reach else values
            for step in range(1, reach + 1):
                early, late = along(axis, slice(-step)), along(axis, slice(step, None))
                values[early] += own[late]
                values[late] += own[early]
        return values


@dataclass(frozen=True)
class _Mixture:
    ratios: Array
    """For each cell, the signal-to-noise ratio that gives the posterior mean gain."""

    @classmethod
    def learned(cls, cells: Array, looks: float) -> _Mixture | None:
        """By EM, from neighbourhoods that each hold as much as `looks` coefficients."""
        counts = np.bincount(cells, minlength=len(_COSTS)) / looks
        costs, counts = looks * _COSTS[counts > 0], counts[counts > 0]
        wanted = slice(costs.argmin(1).max(initial=0) + 2)
        likelihood = np.exp(-costs[:, wanted].clip(max=200))
        shares = np.ones(likelihood.shape[1]) / likelihood.shape[1]
        for step in range(_EM_STEPS):
            pull = (counts / (likelihood @ shares)) @ likelihood / (counts.sum() + 1)
            pull[0] += 1 / (shares[0] * (counts.sum() + 1))  # One more count, for noise alone.
            # Once the shares have their rough sizes, steps of twice the length are safe.
            shares *= pull if step < 3 else pull * pull.clip(0.5, 2)
            shares /= shares.sum()
        if counts @ (np.log(likelihood @ shares) + costs[:, 0]) < _EVIDENCE:
            return None
        prior = np.pad(shares, (0, len(_VARIANCES) - len(shares))) + 1e-12
        posterior = _likelihood(round(4 * np.log2(looks)))
        missed = (posterior[1] @ prior) / (posterior[0] @ prior)
        return cls(np.maximum(1 / missed - 1, 0).astype(np.float32))


@cache
def _likelihood(quarter_octaves: int) -> tuple[Array, Array]:
    """Of each cell and variance at so many looks, and the same times the share that is missed."""
    likelihood = np.exp(-(2 ** (quarter_octaves / 4) * _COSTS).clip(max=200))
    return likelihood, likelihood / _TOTALS


def _bin(position: Array, grid: Array) -> Array:
    return position.clip(0, len(grid) - 1).astype(np.int16)
