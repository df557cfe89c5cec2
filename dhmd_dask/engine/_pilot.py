"""A sample of rows from across a store. Surveys are sorted, so the first rows are not typical."""

import math
from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.engine._plan import Plan, entries
from dhmd_dask.solve import Band

_BANDS, _RUNS_IN_A_BAND, _WANTED_ROWS = 4, 4, 256
_FEWEST_ROWS, _RUN = 16, 16


@dataclass(frozen=True)
class Pilot:
    bands: tuple[tuple[int, ...], ...]
    """The places of the bands that it draws on."""
    rows_each: int

    @classmethod
    def of(cls, plan: Plan, *, everywhere: bool) -> Pilot:
        grid = plan.grid
        total, largest = math.prod(grid), plan.band_entries
        count = total if everywhere else np.clip(_BANDS * entries("band") // largest, 2, _BANDS)
        count = min(int(count), total)
        size = max(entries("pilot"), min(_WANTED_ROWS * plan.n_columns, 2 * entries("pilot")))
        chosen = np.unravel_index(((np.arange(count) + 0.5) / count * total).astype(int), grid)
        places = tuple(map(tuple, np.transpose(chosen).tolist()))
        return cls(places, max(size // plan.n_columns, _FEWEST_ROWS) // count + 1)

    def sample(self, band: Band) -> Band:
        return _subset(band, self._rows(band))

    def _rows(self, band: Band) -> Array:
        """A few runs of consecutive rows, since neighbours show whether the noise is correlated."""
        live, height = band.live_rows(), len(band.values)
        if len(live) <= self.rows_each:
            return live if band.covariance is None or len(live) else np.zeros(1, int)
        count = (
            1 if len(band.row_shape) > 1 else np.clip(self.rows_each // _RUN, 1, _RUNS_IN_A_BAND)
        )
        starts = live[np.arange(count) * len(live) // count]
        rows = starts[:, None] + np.arange(-(-self.rows_each // count))
        return np.unique(rows[rows < height])


def _subset(band: Band, rows: Array) -> Band:
    if band.covariance is None:
        return band.rows(rows)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return Band.stacked([band.run(run[0], run[-1] + 1) for run in runs])
