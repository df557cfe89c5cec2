"""When to search the residual, and what to add to the model from it."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model
from dhmd_dask.solve._candidates import Candidates
from dhmd_dask.solve._columns import column_levels
from dhmd_dask.solve._hidden import hidden_component, levels_from_below
from dhmd_dask.solve._point import Matrix, Point, Step
from dhmd_dask.solve._rank_test import RankTest
from dhmd_dask.solve._residual import Residual
from dhmd_dask.solve._settings import Settings
from dhmd_dask.solve._sketch import RowScaling
from dhmd_dask.solve._sums import Request

_STALE = 0.003
"""In nats an entry: after so much progress, the residual is searched again."""
_UNSETTLED = 0.04
"""After a step that gains more, the pass's residual held too much misfit to be searched."""
_WHITE, _SMOOTH_AIM = 0.95, 4.0
"""A residual that whitens to less holds signal as smooth as the noise. The critical weights all but
hide that, so those of a stronger signal come first."""
_FRUITLESS = 3
"""A kind of search ends once its proposals have failed to last this often."""
_ENOUGH_INFORMATION = 0.3
"""Columns that hold less than this would raise the threshold by over a third."""


class Search:
    def __init__(self, matrix: Matrix, settings: Settings) -> None:
        self._matrix, self._settings = matrix, settings
        self._rng = np.random.default_rng(settings.seed)
        self._aim: float | None = None
        self._has_rare = False
        self._leads: Array | None = None
        self._failures = {"edge": 0, "hidden": 0}
        self._last: tuple[str, int] | None = None
        """The kind of the last proposal, and the rank before it."""
        self.progress = np.inf
        """In nats an entry, since the last search that left nothing behind."""

    def due(self, model: Model) -> RowScaling | None:
        """What the next pass is to sketch, if anything."""
        hopeful = min(self._failures.values()) < _FRUITLESS and model.histograms.signal.size
        if not hopeful or self.progress <= _STALE:
            return None
        return RowScaling.of(model, aim=self._aim or 1.0)

    def complete(self, model: Model) -> bool:
        """Whether all that stands above the edge is in the model."""
        return bool(self._room(model)) and self._failures["edge"] < _FRUITLESS

    def overcharge(self, old: Model, new: Model) -> float:
        """What the free energy wrongly charges for the growth of components that few rows have.

        Under a normal prior every row pays for the range of each score, so a rare class can be
        cheaper as noisy rows. The sign flips have shown that it is not noise.
        """
        before, after = (
            np.log1p(m.column_precision @ m.columns.mean[:, m.components] ** 2).sum()
            for m in (old, new)
        )
        return float(self._has_rare * new.shape[0] * max(after - before, 0) / 2)

    def taken_back(self) -> None:
        if self._last:
            self._failures[self._last[0]] = _FRUITLESS
        self._last, self.progress = None, np.inf

    def grown(self, point: Point, step: Step) -> Model:
        """The model of that step, with what the pass's search shows."""
        model, read, summary = step.model, point.model, point.summary
        if (scaling := point.request.search) is None or (search := summary.search) is None:
            return model
        if step.gain / point.size > _UNSETTLED:
            return model
        if self._last and model.rank <= self._last[1]:
            self._failures[self._last[0]] += 1
        self._last, self.progress = None, 0.0

        hopeful = self._failures["edge"] < _FRUITLESS and search.sketch.signal.size > 1
        if hopeful and self._room(model):
            smooth = summary.rows.whitened < _WHITE * summary.columns.squares.sum()
            if read.has_covariance and smooth and self._aim is None:
                self._aim, self.progress = _SMOOTH_AIM, np.inf
                return model
            residual = Residual.sketched(scaling, search.sketch, read, model)
            model = self._above_the_edge(residual, scaling)
        if self.progress > _STALE or self._failures["hidden"] >= _FRUITLESS:
            return model
        return self._under_the_levels(point, step, model)

    def _above_the_edge(self, residual: Residual, scaling: RowScaling) -> Model:
        model, room = residual.model, self._room(residual.model)
        found = (test := RankTest(residual, scaling.aim)).candidates(self._rng, room)
        if model.correlation_is == "doubtful" and model.largest_correlation:
            if found:
                found = replace(found, complete=found.complete and model.largest_correlation < 0.1)
            else:
                white = model.with_correlation_as_signal()
                test = RankTest(replace(residual, model=white))
                found = test.candidates(self._rng, room)
                # A few components that are most of the residual say nothing of the rest.
                model = model if found and found.share.mean() > 0.5 else white
        self._leads = test.leads if scaling.information < _ENOUGH_INFORMATION else None
        if found:
            return self._added(found, "edge", model)
        if scaling.aim != 1:
            self._aim, self.progress = 1.0, np.inf
        return model

    def _under_the_levels(self, point: Point, step: Step, model: Model) -> Model:
        """Signal in a few lines raises their noise levels, and so hides from the rank test."""
        read, summary, search = point.model, point.summary, point.summary.search
        assert search is not None
        change = step.model.columns.mean @ step.row_map - read.columns.mean
        change = (np.sqrt(read.column_precision)[:, None] * change).astype(np.float32)
        worst, ordinary = search.worst.after(change), search.ordinary.after(change)
        new = model.columns.mean[:, step.model.slots :]
        possible = self._room(model) and not model.has_covariance
        if possible and (found := hidden_component(read, model, new, worst, ordinary, self._rng)):
            self._has_rare = True
            return self._added(found, "hidden", model)
        if model.outliers is None or model.column_population.noise.tied:
            return model
        level = model.columns.noise / read.columns.noise
        redundancy = column_levels(read, summary.columns).redundancy
        lower = levels_from_below(
            ordinary, level, 1 + redundancy - read.column_population.noise.redundancy
        )
        if (lower < level).any():
            self._last, self.progress = ("hidden", model.rank), np.inf
        return replace(model, columns=replace(model.columns, noise=lower * read.columns.noise))

    def last_look(self, point: Point, model: Model) -> Model:
        """Where the sketch held too few of the columns, search them all by further passes."""
        leads, self._leads = self._leads, None
        if leads is None or self._settings.rough or not self.complete(model):
            return model
        weight = point.summary.columns.weight
        residual = Residual.streamed(
            model, weight / weight.mean(), lambda rows: self._matrix.sketch(Request(model, rows))
        )
        found = RankTest(residual).streamed_candidates(self._rng, self._room(model), leads)
        if found and not found.complete:
            self._leads = leads[:, :0]
        if found is None:
            return model
        self._last = "edge", model.rank
        return found.added_to(model)

    def _added(self, found: Candidates, kind: str, model: Model) -> Model:
        self._last = kind, model.rank
        # The variance that they take is not progress that the search could not allow for.
        self.progress = found.share.mean() / 4 if found.complete else np.inf
        return found.added_to(model)

    def _room(self, model: Model) -> int:
        most, limit = self._settings.most_components, min(model.shape) - model.slots - 1
        return max(limit if most is None else min(limit, most - model.rank), 0)
