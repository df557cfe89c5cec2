"""Answer the solver's requests by reading the bands, and count the reads."""

import math
from typing import Any

import dask
import numpy as np

from dhmd_dask import solve
from dhmd_dask.engine._bands import Bands
from dhmd_dask.engine._cluster import Progress, run
from dhmd_dask.engine._plan import entries
from dhmd_dask.engine._process import tuned_process
from dhmd_dask.errors import InputError
from dhmd_dask.solve import Band, Fit, Model, Readout, Request, Settings, Summary, Table

_PILOT_BANDS, _RUNS_IN_A_BAND, _PILOT_ROWS = 4, 4, 256
_FAN_IN = 4


class Passes:
    def __init__(self, bands: Bands, progress: Progress | None, count: int = 0) -> None:
        self._progress = progress
        self._bands = bands.persisted() if bands.plan.in_memory else bands
        self.count = count + bands.plan.in_memory
        """No band was read more often than this."""

    def fit(self, settings: Settings) -> Fit:
        if self._bands.plan.in_memory:
            whole = self._bands.map(_fit_whole, (settings, self._bands.cutter.label), "fit")
            fit: Fit = self._run(whole, None, "fit").item()
            return fit
        model = self._pilot(settings, _PILOT_BANDS) or self._pilot(settings, None)
        if model is None:
            raise _too_little(self._bands.cutter.label)
        with tuned_process():
            return solve.converge(self, model, settings, solve.OUT_OF_CORE)

    def summarise(self, request: Request) -> Summary:
        name = f"pass {self.count + 1}"
        parts = self._bands.map(_summarise, request, "sums")
        total = parts.sum(keepdims=True, split_every=_FAN_IN)
        summary: Summary = self._run(total, parts, name).item()
        return summary

    def table(self, readout: Readout) -> Table:
        """Every row's results, on the driver."""
        self.count += self._bands.readout(readout) is not readout
        results = self._bands.map(Readout.table, self._bands.readout(readout), "components")
        table = self._run(self._bands.table(results, readout.table_width), results, "components")
        return Table(table.reshape(-1, readout.table_width))

    def _pilot(self, settings: Settings, n_bands: int | None) -> Model | None:
        """Fit rows from across the store, on a worker. Surveys are sorted, so the first are not typical."""
        plan = self._bands.plan
        grid = tuple(map(len, plan.chunks))
        largest = math.prod(map(max, plan.chunks))
        n_bands = n_bands and max(min(n_bands, n_bands * entries("band") // largest), 2)
        count = min(n_bands or math.prod(grid), math.prod(grid))
        rows = max(entries("pilot"), min(_PILOT_ROWS * plan.n_columns, entries("band")))
        runs = self._bands.map(_runs, max(rows // plan.n_columns // count, 2), "sample")
        chosen = ((np.arange(count) + 0.5) / count * math.prod(grid)).astype(int)
        blocks = [runs.blocks[np.unravel_index(index, grid)] for index in chosen]
        model: Model | None = self._run(
            dask.delayed(_pilot)(blocks, settings, plan.matrix_shape[0]), None, "pilot"
        )
        return model

    def _run(self, result: Any, steps: Any, label: str) -> Any:
        self.count += not self._bands.plan.in_memory
        return run(result, steps, label, self._progress)


def _summarise(request: Request, band: Band) -> Summary:
    return solve.summarise(band, request)


def _runs(n_rows: int, band: Band) -> Band:
    """A few runs of consecutive rows, since neighbours show whether the noise is correlated."""
    live = band.live_rows()
    if len(live) <= n_rows and band.covariance is None:
        return band.rows(live)
    count = 1 if len(band.row_shape) > 1 else _RUNS_IN_A_BAND
    length = min(-(-n_rows // count), max(len(band.values) // count, 1))
    starts = live[np.arange(count) * len(live) // count] if len(live) else [0]
    return Band.stacked([band.run(start, start + length) for start in np.unique(starts)])


def _pilot(boxes: list[Any], settings: Settings, n_rows: int) -> Model | None:
    sample = Band.stacked([box.item() for box in boxes])
    with tuned_process():
        return solve.fit_pilot(sample, settings, n_rows) if _is_matrix(sample) else None


def _fit_whole(arguments: tuple[Settings, str], band: Band) -> Fit:
    settings, label = arguments
    if not _is_matrix(band):
        raise _too_little(label)
    return solve.fit_in_memory(band, settings)


def _is_matrix(band: Band) -> bool:
    columns = np.broadcast_to(band.observed().any(0), band.values.shape[1])
    return len(band.live_rows()) > 1 and columns.sum() > 1


def _too_little(label: str) -> InputError:
    return InputError(
        f"{label} has fewer than two rows or two columns with anything observed; "
        "check its gaps, and that ivar is positive where there is data"
    )
