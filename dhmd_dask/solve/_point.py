"""A model together with what a pass says of it, and the step that follows from there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model
from dhmd_dask.solve._columns import stepped, with_profile
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._gauge import regauged
from dhmd_dask.solve._hessians import Hessians
from dhmd_dask.solve._objective import free_energy, missed_shares
from dhmd_dask.solve._sketch import Sketch
from dhmd_dask.solve._sums import Request, Summary


class Matrix(Protocol):
    def summarise(self, request: Request) -> Summary:
        """One pass over all rows."""

    def sketch(self, request: Request) -> Sketch:
        """One pass, for the request's search alone."""


@dataclass(frozen=True)
class Step:
    model: Model
    row_map: Array
    """Takes the rows' slots in the pass to their slots in `model`."""
    gain: float
    """By how much the columns' part of a full step lowers the free energy."""


@dataclass(frozen=True)
class Point:
    request: Request
    summary: Summary

    @property
    def model(self) -> Model:
        return self.request.model

    @cached_property
    def energy(self) -> float:
        return free_energy(self._hessians)

    @property
    def size(self) -> float:
        """The number of entries in use."""
        return float(self.summary.columns.count.sum())

    @cached_property
    def statistical_error(self) -> float:
        """Half the degrees of freedom, which is what estimating them costs in nats."""
        lines = self.summary.rows.histograms.signal.size + np.count_nonzero(
            self.summary.columns.count
        )
        found = np.sum(1 - missed_shares(self.model, self.summary.rows))
        return float(max(found, 1) * lines / 2)

    def step(self, damping: float, *, stated: bool) -> Step:
        summary = self.summary
        model, gain = stepped(self._hessians, damping)
        if model.likelihood.follows_signal and not self.model.in_sample:
            model, gain = with_profile(model, summary.columns, gain)
        model, row_map = regauged(model, summary.rows)
        if summary.autocorrelation:
            model = summary.autocorrelation.noted_in(model, row_map, stated=stated)
        if summary.scores:
            scores = np.vstack([summary.scores[start] for start in sorted(summary.scores)])
            model = replace(model, scores=scores @ row_map.T)
        if not np.isfinite([gain, model.columns.mean.sum(), model.columns.noise.sum()]).all():
            raise FloatingPointError("the step is not finite")
        return Step(model, row_map, gain)

    def fit(self, step: Step | None, *, converged: bool, complete: bool) -> Fit:
        """The model after this `step`, or else as the pass read it."""
        rows, columns = self.summary.rows, self.summary.columns
        step = None if rows.lost else step  # The total is known for the model that was read.
        model, row_map = (
            (step.model, step.row_map) if step else (self.model, np.eye(self.model.slots))
        )
        mean, spread = (row_map @ m @ row_map.T for m in (rows.mean_moment, rows.spread_moment))
        lines, parts = replace(model.columns, count=columns.count), model.components
        total, lost = columns.total.sum(), rows.lost
        flux = total / (total - lost) if total > max(lost, 0) else 1.0
        model = replace(model, columns=lines, histograms=rows.histograms, flux=float(flux))
        outliers = int(columns.outliers.sum())
        ending = self.energy, converged, complete
        return Fit(model, mean[parts, parts], spread, outliers, *ending, rows.neighbours)

    @property
    def _hessians(self) -> Hessians:
        return Hessians(self.model, self.summary.columns, self.summary.rows)
