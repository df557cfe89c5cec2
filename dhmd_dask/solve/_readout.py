"""What a model says about a band: its scores, its denoised entries and their errors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._calibration import clear_level
from dhmd_dask.solve._model import Lines, Model
from dhmd_dask.solve._rows import Slab, SolvedRows, solve_rows
from dhmd_dask.solve._spread import Spread


@dataclass(frozen=True)
class Table:
    """The columns of a matrix that holds one row of results for each row of data."""

    values: Array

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
    def noise_variance(self) -> Array:
        return self.values[..., 3]

    @property
    def mean(self) -> Array:
        return self.values[..., self.SCALARS : self._middle]

    @property
    def variance(self) -> Array:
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

    @property
    def table_width(self) -> int:
        return Table.SCALARS + 2 * self.axes.shape[1]

    def table(self, band: Band) -> Array:
        return np.concatenate([self._table(solved) for _, _, solved in self._solved(band)])

    def denoised(self, band: Band) -> tuple[Array, Array]:
        """The denoised band, and its table."""
        out, tables = np.empty(band.values.shape, band.values.dtype), []
        for rows, slab, solved in self._solved(band):
            self._fill_denoised(out[rows], slab, solved)
            tables.append(self._table(solved))
        return out, np.concatenate(tables)

    def residual(self, band: Band) -> Array:
        return np.where(band.observed(), band.values - self.denoised(band)[0], np.nan)

    def std(self, band: Band) -> Array:
        return self._entries(band, band.values.dtype.name, self._fill_std)

    def outliers(self, band: Band) -> Array:
        def fill(out: Array, solved: SolvedRows) -> None:
            out[solved.outliers.row, solved.outliers.column] = True

        return self._entries(band, "bool", fill)

    def _solved(self, band: Band) -> Iterator[tuple[slice, Slab, SolvedRows]]:
        alive = self.model.columns.count > 0
        if not alive.all():
            band = replace(band, ivar=(*band.ivar, alive[None]))
        start = 0
        for rows in band.slabs(self.model.slots):
            slab = Slab.of(rows, self.model)
            yield slice(start, start + len(rows.values)), slab, solve_rows(slab, self.model)
            start += len(rows.values)

    def _entries(self, band: Band, dtype: str, fill: Callable[[Array, SolvedRows], None]) -> Array:
        out = np.zeros(band.values.shape, dtype)
        for rows, _, solved in self._solved(band):
            fill(out[rows], solved)
        return out

    def _posterior(self, solved: SolvedRows) -> tuple[Array, Spread]:
        mean, spread = solved.lines.mean.copy(), solved.lines.spread
        if self.model.offset == "row":
            mean[:, 0] += solved.anchor
        if self.truncation is None:
            return mean, spread
        return mean @ self.truncation.T, spread.mapped(self.truncation)

    def _table(self, solved: SolvedRows) -> Array:
        mean, spread = self._posterior(solved)
        lines = replace(solved.lines, mean=mean, spread=spread)
        return Table.of(lines, np.exp(solved.log_noise), self.axes).values

    def _fill_denoised(self, out: Array, slab: Slab, solved: SolvedRows) -> None:
        model, parts = self.model, self.model.components
        mean, columns = self._posterior(solved)[0], model.columns.mean
        np.matmul(mean[:, parts].astype(out.dtype), columns[:, parts].T.astype(out.dtype), out=out)
        if (share := self._signal_share(solved)) is not None:
            share *= slab.values if slab.weights.seen is None else slab.values * slab.weights.seen
            share /= np.sqrt(model.column_precision)
            out += share
        # The offset comes last, so that a large one rounds the sum only once.
        if model.offset is not None:
            out += (mean[:, :1] if model.offset == "row" else columns[:, 0]).astype(out.dtype)
        self._blank_dead_lines(out, solved)

    def _fill_std(self, out: Array, solved: SolvedRows) -> None:
        (mean, spread), columns = self._posterior(solved), self.model.columns
        variance = spread.along(columns.mean) + columns.spread.along(mean).T
        variance += spread.variances() @ columns.spread.variances().T
        if (share := self._signal_share(solved)) is not None:
            weights = solved.weights
            seen = 1.0 if weights.seen is None else weights.seen
            entry: Array | float = 1.0
            if weights.entry is not None:
                usual = np.maximum(weights.total, 1e-30) / np.maximum(weights.count, 1)
                entry = np.where(weights.entry > 0, weights.entry, usual[:, None])
            scatter = 1 / (np.outer(solved.precision, self.model.column_precision) * entry)
            kept = share * seen
            kept[solved.outliers.row, solved.outliers.column] = 0
            variance = (1 - kept) ** 2 * variance + share * (1 - kept) * scatter
        np.sqrt(np.maximum(variance, 0), out=out, casting="same_kind")
        self._blank_dead_lines(out, solved)

    def _signal_share(self, solved: SolvedRows) -> Array | None:
        """The share of each residual's variance that exceeds the stated noise."""
        if self.calibration is None or self.truncation is not None:
            return None
        model, rows = self.model, solved.lines
        row = clear_level(rows.noise, rows.count, model.row_population.noise)
        column = clear_level(
            model.columns.noise, model.columns.count, model.column_population.noise
        )
        return np.maximum(1 - np.outer(self.calibration / row, 1 / column), 0)

    def _blank_dead_lines(self, out: Array, solved: SolvedRows) -> None:
        out[solved.lines.count == 0] = np.nan
        out[:, self.model.columns.count == 0] = np.nan
