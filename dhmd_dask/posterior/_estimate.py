"""The posterior of a whole band: its rows under their priors, and the local signal in the rest."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Box, Lines, Local, Model, Patch, Spread, local_signal, smoothed
from dhmd_dask.posterior._entries import Entries
from dhmd_dask.posterior._ordering import Ordering
from dhmd_dask.solve import Band, Slab, SolvedRows, usable_share

_BOX_ENTRIES, _WILDEST = 2**20, 1e12
_WIDEST_RANGE = 1e3
"""Lines whose precision is further than this from the usual are taken to be in other units."""


def margin(n_axes: int) -> int:
    """How far a piece reaches into its neighbours, so that its border does not show."""
    return 32 if n_axes < 3 else 8


@dataclass(frozen=True)
class Estimate:
    model: Model
    band: Band
    rows: Lines
    log_noise: Array
    """Of each row's typical noise variance."""
    row_weight: Array
    entry_weight: Array | None
    """With `row_weight` and the model's column precision, the factors of each entry's precision."""
    outliers: tuple[Array, Array]

    @classmethod
    def of(
        cls,
        model: Model,
        band: Band,
        slabs: Iterable[tuple[slice, Slab, SolvedRows]],
        ordering: Ordering | None,
    ) -> Estimate:
        parts, weight = [], None
        for rows, slab, solved in slabs:
            lines, flagged, weights = solved.lines, solved.outliers, solved.weights
            mean = Entries(model, slab, solved).scores
            own = lines.noise, lines.scale, lines.count, solved.log_noise
            row = solved.precision * weights.usual
            parts.append(
                (mean, lines.spread.core, *own, row, flagged.row + rows.start, flagged.column)
            )
            if weights.entry is not None and not (weights.entry == weights.seen).all():
                weight = np.ones(band.values.shape, np.float32) if weight is None else weight
                usual = weights.usual[:, None].astype(weights.dtype)
                np.divide(weights.entry, usual, out=weight[rows], where=weights.entry > 0)
        mean, core, noise, scale, count, log_noise, row, *outliers = map(
            np.concatenate, zip(*parts, strict=True)
        )
        prior = np.outer(1 / scale, np.arange(core.shape[1]) >= (model.offset == "row"))
        if (gaps := np.flatnonzero(count < model.shape[1])).size:
            data = np.maximum(1 / core[gaps] - prior[gaps], 0)
            ratio, fill = data / (prior[gaps] + 1e-12 * data + 1e-300), count[gaps] / model.shape[1]
            core[gaps] = 1 / (prior[gaps] + data * usable_share(ratio, count[gaps], fill)[:, None])
        lines = Lines(mean, Spread(lines.spread.basis, core), noise, scale, count)
        if ordering is not None:
            axes = slice(len(band.row_shape))
            lines = smoothed(
                lines, model, "row", band.row_shape, ordering.smooth[axes], ordering.lags[axes]
            )
        return cls(model, band, lines, log_noise, row, weight, (outliers[0], outliers[1]))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.band.row_shape + self.band.column_shape

    @property
    def offset(self) -> Array:
        """The features' means, in a shape that broadcasts against the band."""
        if self.model.offset is None:
            return np.zeros((1, 1))
        return (
            self.rows.mean[:, :1] if self.model.offset == "row" else self.model.columns.mean.T[:1]
        )

    @cached_property
    def levels(self) -> list[Array]:
        """Each row's and each column's noise level, over the median of its side."""
        sides = self.rows, self.model.columns
        levels = [np.where(side.count > 0, side.noise, 0) for side in sides]
        return [level / np.median(level[level > 0]) if level.any() else level for level in levels]

    def boxes(self) -> Iterator[Piece]:
        counts, reach = [1] * len(self.shape), margin(len(self.shape))
        while math.prod(sizes := np.divide(self.shape, counts)) > _BOX_ENTRIES:
            counts[int(np.argmax(sizes))] += 1
        edges = [n * np.arange(c + 1) // c for n, c in zip(self.shape, counts, strict=True)]
        for own in itertools.product(*(itertools.pairwise(each.tolist()) for each in edges)):
            yield Piece(
                self,
                tuple(slice(max(start - reach, 0), stop + reach) for start, stop in own),
                tuple(slice(*each) for each in own),
            )


@dataclass(frozen=True)
class Piece:
    """A box of a band with its margins. Its arrays keep the band's axes."""

    estimate: Estimate
    whole: Box
    own: Box

    @property
    def inner(self) -> Box:
        """Where `own` lies in `whole`."""
        pairs = zip(self.own, self.whole, strict=True)
        return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)

    def of(self, matrix: Array) -> Array:
        """This box of a matrix that broadcasts against the band."""
        band = self.estimate.band
        shape: list[int] = []
        box: list[slice] = []
        parts = iter(self.whole)
        for size, side in zip(matrix.shape, (band.row_shape, band.column_shape), strict=True):
            shape += side if size > 1 else [1] * len(side)
            box += [
                part if size > 1 else slice(None) for part in itertools.islice(parts, len(side))
            ]
        return matrix.reshape(shape)[tuple(box)]

    def flat(self, side: int) -> Array:
        """The box's rows (0) or columns (1) in the band."""
        lines = np.arange(self.estimate.band.values.shape[side])
        return self.of(np.expand_dims(lines, 1 - side)).ravel()

    def precision(self) -> tuple[Array, Array]:
        """Each entry's precision as the fit has it, and the unit that brings that near 1."""
        estimate, unit, precision = self.estimate, np.ones(()), np.ones((), np.float32)
        for factor in estimate.row_weight[:, None], estimate.model.column_precision[None]:
            usual = np.median(factor)
            relative = (self.of(factor) / usual).clip(1 / _WIDEST_RANGE, _WIDEST_RANGE)
            side = np.sqrt(relative / self.of(factor))
            unit = unit * (side.flat[0] if np.ptp(side) < 1e-9 * side.flat[0] else side)
            precision = precision * relative.astype(np.float32)
        if estimate.entry_weight is not None:
            precision *= self.of(estimate.entry_weight)
        return precision, unit

    def local(
        self, low_rank: Array, ordering: Ordering, ceiling: float | None, share: Array | None
    ) -> Local | None:
        """In the data's units, for the whole box."""
        estimate, band = self.estimate, self.estimate.band
        precision, unit = self.precision()
        if not (seen := self.of(band.observed())).all():
            precision = precision * seen

        def less(fitted: Array) -> Array:
            residual = self.of(band.values) - fitted
            with np.errstate(over="ignore"):
                residual /= unit.astype(residual.dtype)
                residual = residual.astype(np.float32, copy=False)
            residual.clip(-_WILDEST, _WILDEST, out=residual)
            return np.asarray(residual if seen.all() else residual * seen)

        assert ordering.local is not None
        gain = estimate.model.likelihood.gain
        patch = Patch(
            residual=less(low_rank),
            data=lambda: less(self.of(estimate.offset)),
            precision=precision,
            outlier=self.outlier,
            stated=None if ceiling is None else lambda: self._stated(unit),
            ceiling=ceiling or 1.0,
            share=share,
            lags=ordering.lags,
            allowed=ordering.local,
            is_white=ordering.is_white,
            levels=[level[self.flat(side)] for side, level in enumerate(estimate.levels)],
            rank=estimate.model.slots,
            grain=(gain / unit).astype(np.float32) if gain else None,
        )
        if (found := local_signal(patch)) is None:
            return None
        return replace(found, mean=found.mean * unit, variance=found.variance * unit**2)

    def product(self, rows: Array, columns: Array) -> Array:
        """This box of rows @ columnsᵀ."""
        shape = self.of(self.estimate.band.values).shape
        return np.asarray(rows[self.flat(0)] @ columns[self.flat(1)].T).reshape(shape)

    def _stated(self, unit: Array) -> Array:
        factors = map(self.of, self.estimate.band.ivar)
        return np.asarray(math.prod(factors, start=unit**2), np.float32)

    @cached_property
    def outlier(self) -> Array:
        shape = self.of(self.estimate.band.values).shape
        band, (row, column) = self.estimate.band, self.estimate.outliers
        place = np.unravel_index(row, band.row_shape) + np.unravel_index(column, band.column_shape)
        within = np.array(place) - np.array([[part.start] for part in self.whole])
        outlier = np.zeros(shape, bool)
        outlier[tuple(within[:, ((within.T >= 0) & (shape > within.T)).all(1)])] = True
        return outlier
