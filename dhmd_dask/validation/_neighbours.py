"""The nearest readings before and after each gap. Time runs down the first axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array


@dataclass(frozen=True)
class Neighbours:
    """Each field has one entry for each gap; the last two have a row for before and for after."""

    gaps: Array
    """Like `places`, indices for `take`, which is several times as fast as a pair of indices."""
    places: Array
    """Where there is no reading on one side, the other side's stands in."""
    closeness: Array
    """1 over the distance, or 0 where there is no reading."""

    @classmethod
    def of(cls, seen: Array) -> Neighbours:
        length, width = seen.shape
        by_series = np.flatnonzero(~seen.T)
        feature = by_series // length
        time = by_series - feature * length
        starts = np.flatnonzero(np.diff(by_series + feature, prepend=-2) > 1)
        runs = np.diff(starts, append=len(time))
        places = np.repeat([time[starts] - 1, time[starts] + runs], runs, axis=1)
        distance = np.abs(places - time)
        counted = (places >= 0) & (places < length)
        places = np.where(counted, places, places[::-1]).clip(0, length - 1)
        return cls(time * width + feature, places * width + feature, counted / distance)

    def interpolated(self, values: Array) -> Array:
        """Linear between two readings, level beyond the last, and NaN with none."""
        before, after = self._shares * values.take(self.places)
        return np.asarray(before + after)

    @cached_property
    def _shares(self) -> Array:
        total = self.closeness.sum(0)
        return np.asarray(self.closeness / np.where(total > 0, total, np.nan))
