"""A stationary prior on many series: a covariance between them for each group of frequencies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.optimize import brentq

from dhmd_dask.arrays import Array

_PEAK, _GROUP_RANGE = 2.0, 16.0
"""Factors in power: over its surroundings for a peak, and within one group."""
_BORROWED, _FADING, _INDEPENDENT = 4.0, 0.3, 0.1
"""For each series a group borrows this many samples from the others, whose say fades by this much
a step. Among those, this many are of independent series."""
_TOLERANCE, _MOST_STEPS = 1e-4, 25


@dataclass(frozen=True)
class CrossSpectrum:
    """Arrays of series have shape (time, series), and are taken to repeat."""

    groups: list[Array]
    axes: list[Array]
    """The eigenvectors of each group's covariance."""
    power: list[Array]
    """For each group, the variance by frequency and axis."""

    @classmethod
    def of(cls, samples: list[Array]) -> CrossSpectrum:
        """Frequencies are grouped by their pooled power, so seasons need no period."""
        transform = scipy.fft.rfft(np.array(samples), axis=1, norm="ortho")
        width, squares = transform.shape[2], (np.abs(transform) ** 2).mean(0) + 1e-9
        pooled = (squares / (squares / squares.mean(1, keepdims=True)).mean(0)).mean(1)
        smooth = np.exp(uniform_filter1d(np.log(median_filter(pooled, 5)), 3))
        pooled = np.where(pooled > _PEAK * smooth, pooled, smooth)
        transform /= np.sqrt(pooled)[:, None]
        groups = _grouped(pooled, max(width // 4, 8))
        parts = (transform[:, group].reshape(-1, width) for group in groups)
        moments = np.array([(p.conj().T @ p).real / len(p) for p in parts]) + 1e-6 * np.eye(width)
        sizes = np.sqrt(np.einsum("gjj->gj", moments))
        sizes, counts = sizes[:, :, None] * sizes[:, None], 2 * np.array(list(map(len, groups)))
        axes, power = [], []
        for index, group in enumerate(groups):
            distance = np.abs(np.arange(len(groups)) - index)
            say, alone = counts * _FADING**distance * (distance > 0), _INDEPENDENT * width
            target = np.tensordot(say, moments / sizes, 1) + alone * np.eye(width)
            share = _BORROWED * width / (counts[index] + _BORROWED * width)
            target = _factors(target / (say.sum() + alone), float(counts.sum())) * sizes[index]
            values, vectors = np.linalg.eigh((1 - share) * moments[index] + share * target)
            axes.append(vectors.astype(np.float32))
            power.append(np.outer(pooled[group], values.clip(1e-7 * values[-1])).astype("f4"))
        return cls(groups, axes, power)

    def independent(self) -> CrossSpectrum:
        """With nothing shared between the series."""
        own = [power @ axes.T**2 for power, axes in zip(self.power, self.axes, strict=True)]
        return CrossSpectrum(self.groups, [np.eye(len(a), dtype=a.dtype) for a in self.axes], own)

    def operator(self, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """This function of the covariance."""
        gains = list(map(function, self.power))

        def apply(series: Array) -> Array:
            transform = scipy.fft.rfft(series, axis=0)
            for group, axes, gain in zip(self.groups, self.axes, gains, strict=True):
                for part in transform.real, transform.imag:
                    part[group] = (part[group] @ axes * gain) @ axes.T
            return np.asarray(scipy.fft.irfft(transform, len(series), axis=0))

        return apply

    def conditioned(self, series: Array, missing: Array) -> Array:
        """The mean in the gaps, by conjugate gradients from what `series` has there."""
        power, seen = np.concatenate(self.power).ravel()[::17].astype(float), 1 - missing.mean()
        # The readings pin down the strongest modes, as white noise of this precision would.
        pinning = brentq(lambda t: np.mean(1 / (1 + np.exp(-t) / power)) - seen, -60, 60)
        precondition = self.operator(lambda p: p / (1 + np.float32(3 * np.exp(pinning)) * p))
        precision = self.operator(np.reciprocal)
        series, descent = series.copy(), -precision(series) * missing
        direction, size = np.zeros_like(series), 1.0
        for _ in range(_MOST_STEPS):
            step = precondition(descent) * missing
            size, last = float(np.vdot(descent, step)), size
            if size <= _TOLERANCE * np.count_nonzero(missing):
                break
            direction = step + size / last * direction
            image = precision(direction) * missing
            length = size / float(np.vdot(direction, image))
            series += length * direction
            descent -= length * image
        return series


def _factors(correlation: Array, count: float) -> Array:
    """What stands above the Marchenko-Pastur edge of so many samples, and a diagonal."""
    own, edge = np.ones(len(correlation)), (1 + np.sqrt(len(correlation) / count)) ** 2
    for _ in range(3):
        values, vectors = np.linalg.eigh(correlation / np.outer(own, own))
        loadings = own[:, None] * vectors[:, values > edge] * np.sqrt(values[values > edge] - 1)
        own = np.sqrt((1 - np.vecdot(loadings, loadings)).clip(0.01))
    return np.asarray(loadings @ loadings.T + np.diag(own**2))


def _grouped(power: Array, least: int) -> list[Array]:
    order, edges = np.argsort(-power), [0]
    falling = power[order]
    while edges[-1] < len(power):
        similar = np.count_nonzero(falling > falling[edges[-1]] / _GROUP_RANGE)
        edge = max(edges[-1] + least, int(similar))
        edges.append(edge if edge + least <= len(power) else len(power))
    return np.split(order, edges[1:-1])
