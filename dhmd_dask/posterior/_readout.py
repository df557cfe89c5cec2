"""What a model says about a band: its scores, its denoised entries and their errors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Lines, Model, Side, Spread
from dhmd_dask.noise import Covariance
from dhmd_dask.posterior._calibration import clear_level, signal_share
from dhmd_dask.posterior._entries import Entries
from dhmd_dask.solve import Band, Design, Slab, SolvedRows, covariance_level, solve_rows


@dataclass(frozen=True)
class Table:
    """The columns of a matrix that holds one row of results for each row of data."""

    values: Any
    """A NumPy or a lazy array, with the results along its last axis."""

    SCALARS = 4

    @classmethod
    def of(cls, lines: Lines, noise_variance: Array, axes: Array) -> "Table":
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
    """The real noise over the stated. Residual beyond it is signal, and is kept."""
    truncation: Array | None = None
    """Takes a row's slots to those of the modes that are wanted."""
    means: Array | None = None
    """The coordinates of all rows, where they are correlated and so were solved together."""

    @property
    def table_width(self) -> int:
        return int(Table.SCALARS + 2 * self.axes.shape[1])

    def table(self, band: Band) -> Array:
        return np.concatenate([self._table(slab, solved) for _, slab, solved in self.solved(band)])

    def denoised(self, band: Band) -> tuple[Array, Array]:
        """The denoised band, and its table."""
        out, tables = np.empty(band.values.shape, band.values.dtype), []
        for rows, slab, solved in self.solved(band):
            self._fill_denoised(out[rows], slab, solved)
            tables.append(self._table(slab, solved))
        return out, np.concatenate(tables)

    def std(self, band: Band) -> Array:
        return self._entries(band, band.values.dtype.name, self._fill_std)

    def outliers(self, band: Band) -> Array:
        def fill(out: Array, slab: Slab, solved: SolvedRows) -> None:
            out[...] = Entries(self.model, slab, solved).outlier

        return self._entries(band, "bool", fill)

    def predictions(self, band: Band, series: Side) -> list[Array]:
        """Each entry as the others predict it, and three standard deviations.

        The first is that of a measurement. The second is what the prediction owes to its line on
        the side `series`; it is zero if the fit has allowed for correlation along that line. The
        third is an error in gaps that no observed entry shows.
        """
        whole = replace(self, truncation=None)
        outputs = [np.zeros(band.values.shape, band.values.dtype) for _ in range(4)]
        along = self.model.column_covariance if series == "row" else self.model.row_spectrum
        for rows, slab, solved in self.solved(band):
            predicted, deviation, own, shared = (out[rows] for out in outputs)
            for entries in Entries(self.model, slab, solved).strips():
                strip = entries.rows
                values = slab.band.values[strip].astype(float, copy=False)
                residual = values - self.model.flux * entries.estimate
                residual /= entries.freedom("row") * entries.freedom("column")
                predicted[strip] = values - residual
                deviation[strip] = np.sqrt(whole._variance(entries) + entries.noise_variance)
                if (variance := entries.shared_variance(series)).any():
                    shared[strip] = np.sqrt(variance * ~entries.seen)
                if along is None:
                    own[strip] = np.sqrt(np.maximum(entries.variance(series), 0))
            self._blank_dead_lines(predicted, solved)
            self._blank_dead_lines(deviation, solved)
        return outputs

    def fields(self, band: Band) -> tuple[Array, Array]:
        """What a band of correlated rows brings to `solved_together`."""
        ((_, slab, solved),) = self.solved(band)
        field = solved.fit.field.copy()
        field[:, :1] += slab.anchor[:, None] * slab.design.axes.signal[:1]
        return field, solved.precision

    def solved_together(
        self, bands: Sequence[tuple[Array, Array]], covariance: Covariance
    ) -> "Readout":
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

    def _entries(
        self, band: Band, dtype: str, fill: Callable[[Array, Slab, SolvedRows], None]
    ) -> Array:
        out = np.zeros(band.values.shape, dtype)
        for rows, slab, solved in self.solved(band):
            fill(out[rows], slab, solved)
        return out

    def _posterior(self, slab: Slab, solved: SolvedRows) -> tuple[Array, Spread]:
        mean = self.model.flux * Entries(self.model, slab, solved).scores
        spread = solved.lines.spread.widened(self.model.row_population.widening)
        if self.truncation is None:
            return mean, spread
        return mean @ self.truncation.T, spread.mapped(self.truncation)

    def _table(self, slab: Slab, solved: SolvedRows) -> Array:
        mean, spread = self._posterior(slab, solved)
        lines = replace(solved.lines, mean=mean, spread=spread)
        return np.asarray(Table.of(lines, np.exp(solved.log_noise), self.axes).values)

    def _fill_denoised(self, out: Array, slab: Slab, solved: SolvedRows) -> None:
        model, parts = self.model, self.model.components
        mean, columns = self._posterior(slab, solved)[0], model.columns.mean
        np.matmul(mean[:, parts].astype(out.dtype), columns[:, parts].T.astype(out.dtype), out=out)
        if (share := self._signal_share(solved)) is not None:
            share *= slab.weights.masked(slab.values)
            share /= np.sqrt(model.column_precision)
            out += share
        # The offset comes last, so that a large one rounds the sum only once.
        if model.offset is not None:
            out += (mean[:, :1] if model.offset == "row" else model.flux * columns[:, 0]).astype(
                out.dtype
            )
        self._blank_dead_lines(out, solved)

    def _fill_std(self, out: Array, slab: Slab, solved: SolvedRows) -> None:
        np.sqrt(self._variance(Entries(self.model, slab, solved)), out=out, casting="same_kind")
        self._blank_dead_lines(out, solved)

    def _variance_factors(self, slab: Slab, solved: SolvedRows) -> tuple[Array, Array]:
        """Row, column and joint terms, as one product."""
        columns = self.model.widened_columns
        mean, spread = self._posterior(slab, solved)
        pairs = spread.factors(columns.mean), columns.spread.factors(mean)[::-1]
        left, right = zip(*pairs, (spread.variances(), columns.spread.variances()), strict=True)
        return np.hstack(left), np.hstack(right)

    def _variance(self, entries: Entries) -> Array:
        solved, rows = entries.solved, entries.rows
        variance = entries.product("signal", partial(self._variance_factors, entries.slab, solved))
        scatter, used = entries.noise_variance, entries.used
        tail: Array | float = 0.0
        if self.model.tail and self.truncation is None:
            # The tail is part of the residual, so it cannot exceed it.
            row_tail = self.model.tail * solved.lines.scale[rows]
            tail = np.minimum(np.outer(row_tail, self.model.columns.scale), scatter)
        if (share := entries.once("share", partial(self._signal_share, solved))) is not None:
            share = share[rows]
            kept = share * used
            variance *= (1 - kept) ** 2
            # Both measure the signal beyond the fitted rank.
            tail = np.maximum(tail * (1 - kept) ** 2, share * (1 - kept) * scatter)
            scatter = scatter * (1 - share)
        # An entry that was measured is known at least as well as its measurement.
        variance += tail
        np.copyto(variance, scatter, where=used & (variance > scatter))
        return np.asarray(np.maximum(variance, 0, out=variance))

    def _signal_share(self, solved: SolvedRows) -> Array | None:
        """The share of each residual's variance that exceeds the stated noise."""
        if self.calibration is None or self.truncation is not None:
            return None
        model, rows = self.model, solved.lines
        row = clear_level(rows.noise, rows.count, model.row_population.noise)
        column = clear_level(
            model.columns.noise, model.columns.count, model.column_population.noise
        )
        return signal_share(self.calibration, row, column)

    def _blank_dead_lines(self, out: Array, solved: SolvedRows) -> None:
        out[solved.lines.count == 0] = np.nan
        out[:, self.model.columns.count == 0] = np.nan
