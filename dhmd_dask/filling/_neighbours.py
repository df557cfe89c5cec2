"""The nearest readings before and after each gap. Time runs down the first axis."""

from dataclasses import dataclass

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
        steps, far = np.arange(len(seen))[:, None], len(seen) + reach
        time, feature = np.nonzero(~seen)
        before = np.maximum.accumulate(np.where(seen, steps, -far))
        after = np.minimum.accumulate(np.where(seen, steps, far)[::-1])[::-1]
        places = np.stack([before[time, feature], after[time, feature]])
        distance = np.abs(places - time)
        return cls(time, feature, places.clip(0, len(seen) - 1), (distance <= reach) / distance)

    @property
    def gaps(self) -> tuple[Array, Array]:
        return self.time, self.feature

    @property
    def sides(self) -> Array:
        return np.asarray(np.count_nonzero(self.closeness, axis=0))

    @property
    def distance(self) -> Array:
        """The harmonic mean: a random walk is as well known between two readings this far off."""
        total = self.closeness.sum(0)
        unbounded = np.full(len(total), np.inf)
        return np.asarray(np.divide(self.sides, total, out=unbounded, where=total > 0))

    def interpolated(self, values: Array) -> Array:
        """Linear between two readings, level beyond the last, and NaN with none."""
        near = np.where(self.closeness > 0, values[self.places, self.feature], 0)
        total = self.closeness.sum(0)
        return np.asarray((self.closeness * near).sum(0) / np.where(total > 0, total, np.nan))
