"""Summaries of all rows whose size does not grow with their number."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from dhmd_dask.arrays import Array

_BINS_PER_OCTAVE = 8
_OCTAVES = 128


class Additive:
    """A dataclass whose fields all add, so that sums over bands can be reduced in any order."""

    def __add__(self, other: Self) -> Self:
        own: Any = self
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(own)))

    def times(self, factor: float) -> Self:
        own: Any = self
        parts = (getattr(self, f.name) for f in fields(own))
        return type(self)(
            *(p.times(factor) if isinstance(p, Additive) else p * factor for p in parts)
        )


def _empty() -> Array:
    return np.zeros(_BINS_PER_OCTAVE * _OCTAVES)


@dataclass(frozen=True)
class Histogram(Additive):
    """Positive values in narrow logarithmic bins."""

    counts: Array = field(default_factory=_empty)
    sums: Array = field(default_factory=_empty)

    @classmethod
    def of(cls, values: Array, counts: Array | None = None) -> Histogram:
        bins, counts = cls.bins(values), np.ones(len(values)) if counts is None else counts
        return cls(cls.binned(bins, counts), cls.binned(bins, counts * values))

    @staticmethod
    def bins(values: Array) -> Array:
        position = _BINS_PER_OCTAVE * (np.log2(values) + _OCTAVES / 2)
        return position.clip(0, _BINS_PER_OCTAVE * _OCTAVES - 1).astype(np.intp)

    @staticmethod
    def binned(bins: Array, values: Array) -> Array:
        return np.bincount(bins, values, _BINS_PER_OCTAVE * _OCTAVES).astype(float)

    @property
    def size(self) -> float:
        return float(self.counts.sum())

    @property
    def means(self) -> Array:
        return np.asarray(self.sums / np.where(self.counts > 0, self.counts, 1))

    def doubled(self, times: int) -> Histogram:
        shift = times * _BINS_PER_OCTAVE
        return Histogram(np.roll(self.counts, shift), np.roll(self.sums, shift) * 2.0**times)

    def classes(self) -> tuple[Array, Array]:
        """The mean and the count of each bin in use, in rising order."""
        used = self.counts > 0
        return self.means[used], self.counts[used]

    def quantile(self, share: float) -> float:
        values, counts = self.classes()
        return float(np.interp(share * self.size, np.cumsum(counts) - counts / 2, values))


@dataclass(frozen=True)
class RowHistograms(Additive):
    signal: Histogram = field(default_factory=Histogram)
    """Each row's prior scale times its precision."""
    scales: Array = field(default_factory=_empty)
    """The sum of the prior scales in each bin of `signal`."""
    noise: Histogram = field(default_factory=Histogram)
    """Each row's factor on the stated variance."""
    variance: Histogram = field(default_factory=Histogram)
    """The same, times the row's stated variance."""

    @classmethod
    def of(cls, signal: Array, scale: Array, noise: Array, variance: Array) -> RowHistograms:
        scales = Histogram.binned(Histogram.bins(signal), scale)
        return cls(Histogram.of(signal), scales, Histogram.of(noise), Histogram.of(variance))

    def with_noise_over(self, octaves: int) -> RowHistograms:
        """As it would be if each row's noise variance were divided by 2 to this power."""
        scales = np.roll(self.scales, octaves * _BINS_PER_OCTAVE)
        noise, variance = self.noise.doubled(-octaves), self.variance.doubled(-octaves)
        return RowHistograms(self.signal.doubled(octaves), scales, noise, variance)
