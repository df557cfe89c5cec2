"""Whole rows, as the solver receives them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import LAGS, Model
from dhmd_dask.noise import BlockDiagonal, Covariance

_SLAB_ENTRIES, _LARGEST_SLAB = 2**21, 2**23


@dataclass(frozen=True)
class Band:
    """Finite values, and factors whose product is each entry's stated precision (0 in a gap)."""

    values: Array
    ivar: tuple[Array, ...] = ()
    """Each has the shape of `values`, or size 1 along an axis. A boolean one only marks gaps."""
    row_shape: tuple[int, ...] = ()
    """The axes that were flattened into rows. Only the length of the first may be out of date."""
    column_shape: tuple[int, ...] = ()
    covariance: Covariance | None = None
    """Of these rows' noise, if it is correlated. Its diagonal is in `ivar` too."""
    start: int = 0
    """How many rows all earlier bands hold."""
    lagged: bool = True
    """Whether to measure the correlation of its residual. A few bands of a store are enough."""

    @classmethod
    def stacked(cls, bands: Sequence[Band]) -> Band:
        """Runs of one matrix, one below the other."""

        def stack(*factors: Array) -> Array:
            if all(len(f) == 1 and np.array_equal(f, factors[0]) for f in factors):
                return factors[0]
            width = max(factor.shape[1] for factor in factors)
            shapes = [(len(band.values), width) for band in bands]
            return np.concatenate(list(map(np.broadcast_to, factors, shapes, strict=False)))

        blocks = [band.covariance for band in bands if band.covariance is not None]
        return replace(
            bands[0],
            values=np.concatenate([band.values for band in bands]),
            ivar=tuple(map(stack, *(band.ivar for band in bands), strict=False)),
            covariance=BlockDiagonal(blocks) if blocks else None,
            lagged=True,
        )

    def run(self, start: int, stop: int) -> Band:
        stop = min(stop, len(self.values))
        covariance = self.covariance and self.covariance.restricted(start, stop)
        return replace(
            self.rows(slice(start, stop)), covariance=covariance, start=self.start + start
        )

    def rows(self, part: slice | Array) -> Band:
        """Any of the rows, taken as independent."""
        factors = tuple(factor if len(factor) == 1 else factor[part] for factor in self.ivar)
        return replace(self, values=self.values[part], ivar=factors, covariance=None)

    def slabs(self, model: Model) -> Iterator[Band]:
        """Pieces that stay in the processor's cache, yet outweigh the sums that they add to."""
        (n, d), slots = self.values.shape, model.slots
        least = max(2 * slots + 16, 3 * LAGS * math.prod(self.row_shape[1:]))
        weighted = any(min(factor.shape) > 1 for factor in self.ivar)
        cost = d * (1 + (weighted or model.likelihood.follows_signal)) + 8 * slots
        height = max(_SLAB_ENTRIES // cost, min(least, _LARGEST_SLAB // d), 1)
        if model.row_spectrum is not None and self.covariance:
            yield self
            return
        count = max(n // height, -(-n * d // _LARGEST_SLAB), 1)
        count, unmeasured = min(count, n), self.lagged
        for index in range(count):
            first, stop = n * index // count, n * (index + 1) // count
            rows = self.rows(slice(first, stop))
            # One slab of a band measures correlation well enough.
            lagged = unmeasured and bool(rows.observed().any())
            unmeasured &= not lagged
            yield replace(rows, start=self.start + first, lagged=lagged)

    def observed(self) -> Array:
        """Which entries have weight, in a shape that broadcasts against `values`."""
        masks = [factor if factor.dtype == bool else factor > 0 for factor in self.ivar]
        return reduce(np.logical_and, masks or [np.ones((1, 1), bool)])

    def live_rows(self) -> Array:
        return np.flatnonzero(np.broadcast_to(self.observed().any(1), len(self.values)))

    def stated(self) -> Array:
        """Each entry's stated precision, as a full matrix."""
        return reduce(np.multiply, self.ivar, np.ones(self.values.shape))
