"""The nearest readings before and after each gap. Time runs down the first axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array


@dataclass(frozen=True)
class Neighbours:
    """Each field has one entry for each gap; the last two have a row for before and for after."""

    time: Array
    feature: Array
    places: Array
    closeness: Array
    """1 over the distance, or 0 where there is no reading."""

    @classmethod
    def of(cls, seen: Array, reach: int) -> "Neighbours":
        """Readings more than `reach` steps away do not count."""
        length = len(seen)
        feature, time = np.divmod(np.flatnonzero(~seen.T), length)
        starts = np.flatnonzero(np.diff(feature * (length + 1) + time, prepend=-2) > 1)
        runs = np.diff(starts, append=len(time))
        places = np.repeat([time[starts] - 1, time[starts] + runs], runs, axis=1)
        distance = np.abs(places - time)
        counted = (distance <= reach) & (places >= 0) & (places < length)
        return cls(time, feature, places.clip(0, length - 1), counted / distance)

    @property
    def gaps(self) -> tuple[Array, Array]:
        return self.time, self.feature

    @cached_property
    def sides(self) -> Array:
        return np.asarray(np.count_nonzero(self.closeness, axis=0))

    @cached_property
    def distance(self) -> Array:
        """The harmonic mean: a random walk is as well known between two readings this far off."""
        total = self.closeness.sum(0)
        unbounded = np.full(len(total), np.inf)
        return np.asarray(np.divide(self.sides, total, out=unbounded, where=total > 0))

    def interpolated(self, values: Array) -> Array:
        """Linear between two readings, level beyond the last, and NaN with none."""
        near = np.where(self.closeness > 0, values[self.places, self.feature], 0)
        return np.asarray((self._shares * near).sum(0))

    @cached_property
    def _shares(self) -> Array:
        total = self.closeness.sum(0)
        return np.asarray(self.closeness / np.where(total > 0, total, np.nan))
