"""A quick test of a residual for structure, so that a white one costs little."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model._floor import detail_level
from dhmd_dask.model._haar import Box, along, noise_gain

_LEVELS, _LINE_LEVELS = 6, 3
_SIGNIFICANCE, _CLIP = 5.0, 3.0
_QUIET, _DETAIL_ENTRIES = 0.6, 2**14
"""Fine detail under this share of the variance shows a spectrum that is still falling."""
_MOST_PEAKS = 64


@dataclass(frozen=True)
class Peak:
    """A block whose sum is far larger than those of its size."""

    height: float
    centre: Array
    size: Array
    variance: float
    """Of those sums, over that of white noise."""


class Screen:
    """Sums of neighbouring standardised residuals, along each axis and along all together."""

    def __init__(
        self, residual: Array, precision: Array, allowed: Array, lags: Sequence[Array]
    ) -> None:
        standard = np.sqrt(precision)
        standard *= residual
        self._standard, self._lags = standard.clip(-_CLIP, _CLIP, out=standard), lags
        self._variance = float(np.vdot(standard, standard)) / standard.size
        self._peaks: list[Peak] = []
        every = tuple(axis for axis, n in enumerate(residual.shape) if allowed[axis] and n > 3)
        part = box_around(np.array(residual.shape) // 2, residual.shape, _DETAIL_ENTRIES)
        self.axes = tuple(
            axis
            for axis in every
            if any(list(self._tests((axis,))))
            or detail_level(residual[part], precision[part], axis, lags[axis])
            < _QUIET * self._variance
        )
        """Those along which neighbours have more in common than their noise explains."""
        if len(every) > 1 and any(list(self._tests(every))):
            self.axes = every

    @property
    def peaks(self) -> list[Peak]:
        return sorted(self._peaks, key=lambda peak: -peak.height)[:_MOST_PEAKS]

    def _tests(self, axes: tuple[int, ...]) -> Iterator[bool]:
        """At each scale, whether the sums are too large: all together, along a line, or one."""
        sums, variance = self._standard, self._variance
        lines = _line_squares(sums, axes[0]) / sums.shape[axes[0]] if len(axes) == 1 else None
        for level in range(1, _LEVELS + 1):
            if min(sums.shape[axis] for axis in axes) < 2:
                return
            for axis in axes:
                even = sums.shape[axis] // 2 * 2
                sums = sums[along(axis, slice(0, even, 2))] + sums[along(axis, slice(1, even, 2))]
            terms = 2 ** (level * len(axes))
            colour = math.prod(noise_gain(self._lags[a], level, is_detail=False) for a in axes)
            shown = float(np.vdot(sums, sums)) / (sums.size * terms)
            yield shown / colour > variance * (1 + _SIGNIFICANCE * np.sqrt(2 / sums.size))
            size = 2 ** (level * np.isin(range(sums.ndim), axes))
            yield self._note_peaks(sums, size, max(shown, colour))
            if lines is not None and level <= _LINE_LEVELS:
                count = sums.shape[axes[0]]
                ratio = _line_squares(sums, axes[0]) / (count * terms * colour * lines + 1e-30)
                # The share of a line's energy that is in its sums has a beta distribution.
                most = max(float(ratio.max()), 1)
                rest = max((terms - most) / (terms - 1), 1e-6)
                surprise = -count / 2 * (np.log(most) + (terms - 1) * np.log(rest))
                yield surprise > np.log(lines.size) + _SIGNIFICANCE

    def _note_peaks(self, sums: Array, size: Array, variance: float) -> bool:
        bar = np.sqrt(2 * (np.log(sums.size) + _SIGNIFICANCE) * size.prod() * variance)
        if max(sums.max(), -sums.min()) <= bar:
            return False
        heights, places = np.abs(sums[high := np.abs(sums) > bar]) / bar, np.argwhere(high)
        for index in np.argsort(-heights)[:_MOST_PEAKS]:
            centre = places[index] * size + size // 2
            self._peaks.append(Peak(float(heights[index]), centre, size, variance))
        return True


def box_around(centre: Array, shape: tuple[int, ...], entries: int) -> Box:
    sizes = np.array(shape)
    while sizes.prod() > entries:
        sizes[sizes.argmax()] = (sizes.max() + 1) // 2
    starts = np.clip(centre - sizes // 2, 0, shape - sizes)
    return tuple(map(slice, starts, starts + sizes, strict=True))


def _line_squares(values: Array, axis: int) -> Array:
    every = list(range(values.ndim))
    return np.asarray(np.einsum(values, every, values, every, every[:axis] + every[axis + 1 :]))
