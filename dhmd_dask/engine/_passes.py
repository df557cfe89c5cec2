"""Answer the solver's requests by reading the bands, and count the reads."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed

from dhmd_dask import solve
from dhmd_dask.engine._bands import Bands, unique
from dhmd_dask.engine._cluster import Progress, run
from dhmd_dask.engine._pilot import Pilot
from dhmd_dask.engine._process import tuned_process
from dhmd_dask.errors import InputError
from dhmd_dask.linalg import WIDEST
from dhmd_dask.model import Model
from dhmd_dask.posterior import Readout, Table
from dhmd_dask.solve import Band, Fit, Request, Settings, Sketch, Summary

_FAN_IN = 4

type _Fold[Total] = Callable[[Iterable[Band], Request], Total]


class Passes:
    def __init__(self, bands: Bands, progress: Progress | None, count: int = 0) -> None:
        self._progress = progress
        self._bands = bands.persisted()
        self._folded = self._bands.for_folding()
        self.count = count + bands.plan.in_memory
        """No band was read more often than this."""

    def fit(self, settings: Settings) -> Fit:
        if self._bands.plan.in_memory:
            whole = self._bands.map(_fit_whole, (settings, self._bands.cutter.label), "fit")
            fit: Fit = self._run(whole, None, "fit").item()
            return fit
        model = self._start(settings, everywhere=False) or self._start(settings, everywhere=True)
        if model is None:
            raise _too_little(self._bands.cutter.label)
        with tuned_process():
            return solve.converge(self, model, settings)

    def summarise(self, request: Request) -> Summary:
        return self._total(solve.summarise, request)

    def sketch(self, request: Request) -> Sketch:
        return self._total(solve.sketched, request)

    def _total[Total](self, function: _Fold[Total], request: Request) -> Total:
        name = f"pass {self.count + 1}"
        parts = self._folded.fold(partial(_folding, function), request, f"{name}: solve")
        # Waiting partial sums are as long as a row, so long rows cannot afford many.
        fan_in = 2 if self._bands.plan.n_columns > WIDEST else _FAN_IN
        total = da.reduction(
            parts,
            np.sum,
            np.sum,
            keepdims=True,
            dtype=object,
            split_every=fan_in,
            name=f"{name}: sum",
        )
        result: Total = self._run(total, parts, name).item()
        return result

    def table(self, readout: Readout) -> Table:
        """Every row's results, on the driver."""
        self.count += self._bands.readout(readout) is not readout
        bands = self._bands.overlapping(readout)
        results = bands.map(Readout.table, self._bands.readout(readout), "components")
        table = self._run(bands.table(results, readout.table_width), results, "components")
        return Table(table.reshape(-1, readout.table_width))

    def on_one_band[T](self, function: Callable[[Any, Band], T], argument: Any, name: str) -> T:
        """That in the middle of the store."""
        middle = tuple(count // 2 for count in self._bands.plan.grid)
        result: T = self._run(
            self._bands.map(function, argument, name).blocks[middle], None, name
        ).item()
        return result

    def _start(self, settings: Settings, *, everywhere: bool) -> Model | None:
        """Fit a pilot sample on a worker, so that no data reach the driver."""
        plan = self._folded.plan
        pilot = Pilot.of(plan, everywhere=everywhere)
        samples = self._folded.map(Pilot.sample, pilot, "pilot: sample")
        boxes = [samples.blocks[place] for place in pilot.bands]
        fitted = delayed(_fit_pilot)(
            boxes, settings, plan.matrix_shape[0], dask_key_name=unique("pilot: fit")
        )
        model: Model | None = self._run(fitted, None, "pilot")
        return model

    def _run(self, result: Any, steps: Any, label: str) -> Any:
        self.count += not self._bands.plan.in_memory
        return run(result, steps, label, self._progress)


def _folding[Total](function: _Fold[Total], request: Request, bands: Iterable[Band]) -> Total:
    return function(bands, request)


def _fit_pilot(boxes: list[Any], settings: Settings, n_rows: int) -> Model | None:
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
    return len(band.live_rows()) > 1 and int(columns.sum()) > 1


def _too_little(label: str) -> InputError:
    return InputError(
        f"{label} has fewer than two rows or two columns with anything observed; "
        "check its gaps, and that ivar is positive where there is data"
    )
