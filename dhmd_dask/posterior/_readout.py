"""What a model says about a band: its scores, its denoised entries and their errors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Lines, Local, Model, Spread
from dhmd_dask.noise import Covariance
from dhmd_dask.posterior._calibration import clear_level, signal_share
from dhmd_dask.posterior._estimate import Estimate, Piece
from dhmd_dask.posterior._ordering import Ordering
from dhmd_dask.solve import Band, Design, Slab, SolvedRows, covariance_level, solve_rows


@dataclass(frozen=True)
class Table:
    """The columns of a matrix that holds one row of results for each row of data."""

    values: Any
    """A NumPy or a lazy array, with the results along its last axis."""

    SCALARS = 4

    @classmethod
    def of(cls, lines: Lines, noise_variance: Array, axes: Array) -> Table:
        scalars = [lines.count, lines.noise, lines.scale, noise_variance]
        table = np.column_stack(
            [*scalars, lines.mean @ axes, lines.spread.mapped(axes.T).variances()]
        )
        table[lines.count == 0, 1:] = np.nan
        return cls(table)

    @property
    def noise_variance(self) -> Any:
        return self.values[..., 3]

    @property
    def mean(self) -> Any:
        return self.values[..., self.SCALARS : self._middle]

    @property
    def variance(self) -> Any:
        return self.values[..., self._middle :]

    @property
    def _middle(self) -> int:
        return int(self.values.shape[-1] + self.SCALARS) // 2

    def lines(self) -> Lines:
        count, noise, scale = np.nan_to_num(self.values[:, :3], nan=1).T
        spread = Spread.independent(np.nan_to_num(self.variance))
        return Lines(np.nan_to_num(self.mean), spread, noise, scale, count)


@dataclass(frozen=True)
class Readout:
    model: Model
    axes: Array
    """The table gives each row's slots along these."""
    calibration: float | None = None
    """The real noise over the stated, if any was."""
    truncation: Array | None = None
    """Takes a row's slots to those of the modes that are wanted."""
    means: Array | None = None
    """The coordinates of all rows, where they are correlated and so were solved together."""
    ordering: Ordering | None = None
    """Without one, each row stands alone and there is no local signal."""
    ceiling: float = 1.0
    """The most that a line's noise may be over the stated. Residual beyond it is signal."""

    @property
    def table_width(self) -> int:
        return int(Table.SCALARS + 2 * self.axes.shape[1])

    def table(self, band: Band) -> Array:
        return self._table(self._estimate(band))

    def low_rank(self, band: Band) -> Array:
        estimate = self._estimate(band)
        return self._assembled(estimate, lambda _, low_rank: low_rank)

    def denoised(self, band: Band) -> tuple[Array, Array]:
        """The denoised band, and its table."""

        def signal(piece: Piece, low_rank: Array) -> Array:
            local = self._local(piece, low_rank)
            return low_rank if local is None else low_rank + local.mean

        estimate = self._estimate(band)
        return self._assembled(estimate, signal), self._table(estimate)

    def std(self, band: Band) -> Array:
        def deviation(piece: Piece, low_rank: Array) -> Array:
            return np.sqrt(self._piece_variance(piece, factors, self._local(piece, low_rank)))

        estimate = self._estimate(band)
        factors = self._variance_factors(estimate.rows)
        return self._assembled(estimate, deviation)

    def outliers(self, band: Band) -> Array:
        out = np.zeros(band.values.shape, bool)
        for rows, _, solved in self.solved(band):
            out[rows][solved.outliers.row, solved.outliers.column] = True
        return out

    def predictions(self, band: Band) -> tuple[Array, Array]:
        """The signal with every component, and the deviation of a new measurement about it."""
        whole = replace(self, truncation=None)
        estimate = whole._estimate(band)
        factors = whole._variance_factors(estimate.rows)
        deviation = np.empty(estimate.shape, band.values.dtype)

        def signal(piece: Piece, low_rank: Array) -> Array:
            local, (precision, unit) = whole._local(piece, low_rank), piece.precision()
            # What the fit took for noise holds the local signal, and any components that it missed.
            variance = piece.product(*factors) + unit**2 / precision
            deviation[piece.own] = np.sqrt(variance[piece.inner])
            return low_rank if local is None else low_rank + local.mean

        mean = whole._assembled(estimate, signal)
        return mean, self._blanked(deviation.reshape(mean.shape), estimate.rows)

    def fields(self, band: Band) -> tuple[Array, Array]:
        """What a band of correlated rows brings to `solved_together`."""
        ((_, slab, solved),) = self.solved(band)
        field = solved.fit.field.copy()
        field[:, :1] += slab.anchor[:, None] * slab.design.axes.signal[:1]
        return field, solved.precision

    def solved_together(
        self, bands: Sequence[tuple[Array, Array]], covariance: Covariance
    ) -> Readout:
        """Bands are fitted apart, but the rows' scores draw on their neighbours across borders."""
        field, precision = (np.concatenate(part) for part in zip(*bands, strict=True))
        axes, level = Design(self.model).axes, covariance_level(covariance, precision)
        means = axes.correlated_solve(field, covariance, level, axes.signal + axes.onsager)
        return replace(self, means=means)

    def solved(self, band: Band) -> Iterator[tuple[slice, Slab, SolvedRows]]:
        """Each slab of the band, holding its residual, with its place and its solution."""
        if not (alive := self.model.columns.count > 0).all():
            band = replace(band, ivar=(*band.ivar, alive[None]))
        for slab in Slab.each_of([replace(band, lagged=False)], self.model):
            start, stop, known = slab.band.start, slab.band.start + len(slab.values), None
            if self.means is not None:
                known = self.means[start:stop].copy()
                known[:, :1] -= slab.anchor[:, None]
            solved = solve_rows(slab, known)
            yield slice(start - band.start, stop - band.start), slab, solved

    def _estimate(self, band: Band) -> Estimate:
        alive = self.model.columns.count > 0
        seen = band if alive.all() else replace(band, ivar=(*band.ivar, alive[None]))
        return Estimate.of(self.model, seen, self.solved(band), self.ordering)

    def _posterior(self, rows: Lines) -> Lines:
        mean = self.model.flux * rows.mean
        spread = rows.spread.widened(self.model.row_population.widening)
        if self.truncation is not None:
            mean, spread = mean @ self.truncation.T, spread.mapped(self.truncation)
        return replace(rows, mean=mean, spread=spread)

    def _table(self, estimate: Estimate) -> Array:
        rows = self._posterior(estimate.rows)
        return np.asarray(Table.of(rows, np.exp(estimate.log_noise), self.axes).values)

    def _assembled(self, estimate: Estimate, field: Callable[[Piece, Array], Array]) -> Array:
        """A band from `field` of each of its pieces, and of that piece's low-rank part."""
        model, parts, dtype = self.model, self.model.components, estimate.band.values.dtype
        mean, columns = self._posterior(estimate.rows).mean, model.columns.mean
        factors = mean[:, parts].astype(dtype), columns[:, parts].astype(dtype)
        offset, out = (model.flux * estimate.offset).astype(dtype), np.empty(estimate.shape, dtype)
        for piece in estimate.boxes():
            low_rank = piece.product(*factors)
            low_rank += piece.of(offset)  # Last, so that a large one rounds the sum only once.
            out[piece.own] = field(piece, low_rank)[piece.inner]
        return self._blanked(out.reshape(estimate.band.values.shape), estimate.rows)

    @property
    def _has_local(self) -> bool:
        return bool(self.ordering and self.ordering.local is not None and self.truncation is None)

    def _local(self, piece: Piece, low_rank: Array) -> Local | None:
        if self.ordering is None or not self._has_local:
            return None
        ceiling = None if self.calibration is None else max(self.ceiling, 1)
        return piece.local(low_rank, self.ordering, ceiling, self._piece_share(piece))

    def _piece_share(self, piece: Piece) -> Array | None:
        if self.calibration is None or not self._has_local:
            return None
        row, column = self._clear_levels(piece.estimate.rows)
        share = signal_share(self.ceiling, piece.of(row[:, None]), piece.of(column[None]))
        return share.astype(np.float32) if share.any() else None

    def _piece_variance(
        self, piece: Piece, factors: tuple[Array, Array], local: Local | None
    ) -> Array:
        precision, unit = piece.precision()
        scatter, scale = unit**2 / precision, piece.of(piece.estimate.rows.scale[:, None])
        variance = piece.product(*factors)
        tail = self._tail(scale * piece.of(self.model.columns.scale[None]), scatter)
        seen = piece.of(piece.estimate.band.observed())
        if (share := self._piece_share(piece)) is not None:
            # Both measure the signal beyond the fitted rank.
            tail = np.maximum(tail, share * scatter * ~seen)
        if local is not None:
            variance *= (missed := (1 - local.leverage) ** 2)
            tail = np.maximum(tail * missed, local.variance)
        return _bounded(variance + tail, scatter, seen & ~piece.outlier)

    def _variance_factors(self, rows: Lines) -> tuple[Array, Array]:
        """Row, column and joint terms, as one product."""
        columns, rows = self.model.widened_columns, self._posterior(rows)
        pairs = rows.spread.factors(columns.mean), columns.spread.factors(rows.mean)[::-1]
        joint = rows.spread.variances(), columns.spread.variances()
        left, right = zip(*pairs, joint, strict=True)
        return np.hstack(left), np.hstack(right)

    def _tail(self, scale: Array, scatter: Array) -> Array | float:
        """The tail is part of the residual, so it cannot exceed it."""
        if not self.model.tail or self.truncation is not None:
            return 0.0
        return np.asarray(np.minimum(self.model.tail * scale, scatter))

    def _clear_levels(self, rows: Lines) -> tuple[Array, Array]:
        model, columns = self.model, self.model.columns
        row = clear_level(rows.noise, rows.count, model.row_population.noise)
        return row, clear_level(columns.noise, columns.count, model.column_population.noise)

    def _blanked(self, out: Array, rows: Lines) -> Array:
        out[rows.count == 0] = np.nan
        out[:, self.model.columns.count == 0] = np.nan
        return out


def _bounded(variance: Array, scatter: Array, measured: Array) -> Array:
    """An entry that was measured is known at least as well as its measurement."""
    np.copyto(variance, scatter, where=measured & (variance > scatter))
    return np.asarray(np.maximum(variance, 0, out=variance))
