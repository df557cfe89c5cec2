"""Look for components in one view: detect them, then measure them."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._eigenproblem import CAUTION, Eigenproblem
from dhmd_dask.solve._found import Found
from dhmd_dask.solve._krylov import Eigenpairs
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._residual import Residual
from dhmd_dask.solve._views import View
from dhmd_dask.solve._watch import Watch

_BLOCK = 24


class Searcher:
    def __init__(self, seed: int | None, most_rank: int, least_excess: float, *, rough: bool):
        """In a matched view, an eigenvalue counts from `least_excess` times the threshold."""
        self._rng, self._most_rank = np.random.default_rng(seed), most_rank
        self._least_excess, self._rough = least_excess, rough
        self._watch = Watch(self._rng)

    def watching(self, model: Model) -> View | None:
        """A view for the next pass to add, while some columns have yet to be searched."""
        return self._watch.view(model, self._most_rank - model.rank)

    def follow(self, residual: Residual, *, settled: bool) -> Found | None:
        """After a pass with that view."""
        problem = Eigenproblem(residual, residual.levels(), self._least_excess)
        return self._watch.follow(problem, self._room(residual), settled=settled)

    def search(self, residual: Residual) -> Found | None:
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
        return max(min(self._most_rank - residual.model.rank, residual.room), 0)

    def _measured(
        self, problem: Eigenproblem, level: Array, pairs: Eigenpairs, count: int
    ) -> Found:
        residual = problem.residual
        found, share = problem.found(pairs, count)
        if self._rough or not (residual.exact and residual.view.matched):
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
