"""Look for components in the views of a pass: detect them, then measure them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._eigenproblem import CAUTION, Eigenproblem
from dhmd_dask.solve._found import Found
from dhmd_dask.solve._krylov import Eigenpairs
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._residual import Residual
from dhmd_dask.solve._schedule import Schedule
from dhmd_dask.solve._views import View
from dhmd_dask.solve._watch import Watch

_BLOCK = 24


class Searcher:
    def __init__(self, schedule: Schedule, rng: np.random.Generator, least_excess: float) -> None:
        """In a matched view, an eigenvalue counts from `least_excess` times the threshold."""
        self._schedule, self._rng, self._least_excess = schedule, rng, least_excess
        self._watch = Watch(rng)
        self._views: tuple[View, ...] = ()
        self._watched: View | None = None

    @property
    def watching(self) -> bool:
        """Whether some columns have yet to be searched."""
        return self._watch.probe is not None

    def views(self, model: Model) -> tuple[View, ...]:
        """For the next pass."""
        self._views, self._watched = self._schedule.views(model), self._watch.view(model)
        return (*self._views, self._watched) if self._watched else self._views

    def grown(self, model: Model, residual_in: Callable[[View, Model], Residual | None]) -> Model:
        """The model with what that pass shows."""
        schedule, last = self._schedule, None
        for view in self._views:
            residual = residual_in(view, model)
            if found := residual and self._search(residual):
                model, last = found.added_to(model), found
                # Otherwise the next view would show the same components, or those left behind.
                if not (found.exhaustive and view.columns is None):
                    break
        if self._views:
            schedule.searched(self._views[0], last, model)
        if self._watched and (found := self._followed(residual_in(self._watched, model))):
            model = found.added_to(model)
            schedule.searched(self._watched, found, model)
        self._watch.review(model, hopeful=schedule.hopeful(model))
        return model

    def _followed(self, residual: Residual | None) -> Found | None:
        if residual is None or not (room := self._room(residual)):
            self._watch.end()
            return None
        problem = Eigenproblem(residual, residual.levels(), self._least_excess)
        return self._watch.follow(problem, room, settled=self._schedule.pace.settled)

    def _search(self, residual: Residual) -> Found | None:
        if not (most := self._room(residual)):
            return None
        level, width = residual.levels(), _BLOCK
        problem = Eigenproblem(residual, level, self._least_excess if residual.view.matched else 1)
        while True:
            start = self._rng.standard_normal((len(level), min(width, residual.room + 1)))
            pairs = problem.solve(start)
            count = min(problem.count(pairs), most)
            if not (residual.exact and width == count < most):
                break
            width *= 3
        found = self._measured(problem, level, pairs, count) if count else None
        if residual.view.partial:
            self._watch.begin(problem, pairs.vectors[:, found.rank if found else 0 :])
        return found

    def _room(self, residual: Residual) -> int:
        return max(min(self._schedule.most_rank - residual.model.rank, residual.room), 0)

    def _measured(
        self, problem: Eigenproblem, level: Array, pairs: Eigenpairs, count: int
    ) -> Found:
        residual = problem.residual
        found, share = problem.found(pairs, count)
        if self._schedule.pace.effort.rough or not (residual.exact and residual.view.matched):
            return found
        exhaustive = False
        if not residual.model.has_covariance:
            # The levels counted these components' variance as noise, which may have hidden others.
            level = level * (1 - share.clip(max=0.5))
            if residual.view.thrifty:
                problem = Eigenproblem(residual, level, caution=CAUTION / 6)
                pairs = problem.solve(pairs.vectors)
                count = min(max(problem.count(pairs), 1), self._room(residual))
                exhaustive = count < len(pairs.values) and problem.reaches_the_threshold(pairs)
        # The weights that detect a component best are not those that measure it best.
        problem = Eigenproblem(residual, level, energy=problem.energy(pairs, count - 1), caution=0)
        pairs = problem.solve(pairs.vectors)
        if count := min(problem.count(pairs), count):
            better = problem.found(pairs, count)[0]
            return replace(better, excess=found.excess, exhaustive=exhaustive)
        return found
