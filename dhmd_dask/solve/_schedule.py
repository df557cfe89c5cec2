"""When to look for components, how boldly to step, and when to stop."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from dhmd_dask.solve._eigenproblem import MANY_COMPONENTS, VERY_MANY
from dhmd_dask.solve._found import Found
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._progress import Change
from dhmd_dask.solve._views import (
    View,
    loud_columns_view,
    loud_rows_view,
    matched_view,
    white_view,
)

_SETTLED = 0.05
_STEADY_NOISE, _STEADY_FIT = 0.01, 0.5
_AMPLE_INFORMATION, _NEARLY_ALL = 0.6, 0.9
_SLIGHT_BLUR = 0.03
_OVERLAP_SLACK = 1.5
"""The overlap that a last component may lack, over the tolerance."""
_FRUITLESS_SEARCHES = 2
_STEPS_TO_RECOVER = 5
_MOST_PATIENCE = 100
_MARGINAL_EXCESS, _MARGINAL_IF_DEAR = 1.1, 1.2
"""Beside many components, one more so near the threshold hardly changes the result."""


@dataclass(frozen=True)
class Effort:
    tolerance: float
    """The excess over the statistical error at which to stop, as a share of it."""
    patience: int
    """The most steps to take after the last search."""
    spare_work: float = 0.0
    """The operations to spend on further steps, where steps are cheap."""
    least_excess: float = 1.0
    """Components that stand less far over the threshold than this are left for a later fit."""
    rough: bool = False
    """Whether the fit is only a start for another."""
    costly: bool = False
    """Whether a pass reads the data. Each then looks for components too."""

    def tightened(self, factor: float) -> "Effort":
        patience = math.ceil(self.patience / math.sqrt(factor))
        return replace(self, tolerance=self.tolerance * factor, patience=patience)


IN_MEMORY = Effort(1e-3, 8, spare_work=1e9)
PILOT = Effort(0.03, 4, least_excess=1.5, rough=True)
OUT_OF_CORE = Effort(0.02, 5, costly=True)


@dataclass
class Schedule:
    effort: Effort = field(repr=False)
    most_rank: int = field(repr=False)
    highest_rank: int
    boldness: float = 1.0
    change: float = np.inf
    remaining: float = np.inf
    calm: bool = False
    """Whether the last step left the noise so nearly as it was that a search can be trusted."""
    since_search: int = 0
    quiet_searches: int = 0
    """How many in a row found nothing."""
    fruitless_searches: int = 0
    """How many in a row found only what had been found before and had died away."""
    only_whitened: bool = False
    glance: bool = False
    """Whether the next matched view is only to confirm that nothing is left."""
    half_born: bool = False
    """Whether the newest components have yet to meet some columns, where they would show again."""
    owed_steps: int = 0
    complete: bool = False
    """Whether nothing worth having is left above the noise edge."""

    def views(self, model: Model) -> tuple[View, ...]:
        """The whitened views are tried once the matched one has nothing more to give."""
        costly = self.effort.costly
        self.half_born &= self.since_search == 0
        due = costly or self.remaining < _SETTLED or self.since_search > 1
        if not (due and self._searching(model)):
            return ()
        views = (
            [] if self.only_whitened else [matched_view(model, thrifty=costly, glance=self.glance)]
        )
        if not (model.quantum or model.has_covariance) and (costly or self.quiet_searches):
            # A pilot with fewer rows than columns leaves work for a second pass in any case.
            self.half_born |= not model.in_sample and views[0].columns is not None
            if self.half_born:
                return tuple(views)
            views += [] if costly else [white_view(model)]
            views += [loud_rows_view(model), loud_columns_view(model)]
        self.complete = not views
        return tuple(views)

    def stepped(self, change: Change) -> None:
        rate = change.total / max(self.change, 1e-300)
        if rate > 1.1 and change.total > self.effort.tolerance:
            self.boldness /= 2
        costly = self.effort.costly
        self.remaining = change.remaining(max(rate, 0.002 if costly else 0.1), early=costly)
        # The step that brings a component to the other columns tells nothing of the rate.
        self.change = np.inf if self.half_born else change.total
        steady = (
            change.noise + change.unsettled < _STEADY_NOISE and change.error.sum() < _STEADY_FIT
        )
        self.calm = bool(steady or self.remaining < _SETTLED)
        self.since_search += 1
        self.owed_steps -= 1

    def searched(self, view: View, found: Found | None, model: Model) -> None:
        costly, rank = self.effort.costly, model.rank
        self.since_search, self.glance = 0, False
        if found is None and self.half_born:
            self.only_whitened, self.quiet_searches, self.half_born = self.calm, 1, False
            return
        self.half_born = (
            costly and found is not None and found.matched and view.information < _NEARLY_ALL
        )
        if found is None:
            self.quiet_searches += 1
            self.complete = self.quiet_searches > 1 or (costly and self.calm)
            self.only_whitened = self.effort.rough
            return
        self.fruitless_searches = self.fruitless_searches + 1 if rank <= self.highest_rank else 0
        # Signal that was taken for noise wins its weight back only step by step.
        self.owed_steps = self.owed_steps if found.matched else _STEPS_TO_RECOVER
        self.highest_rank = max(self.highest_rank, rank)
        slack = _OVERLAP_SLACK * self.effort.tolerance
        sharp = found.blur < _SLIGHT_BLUR
        settled = costly and sharp and found.shortfall < slack and self.remaining < _SETTLED
        bar = _MARGINAL_IF_DEAR if self._dear(model) else _MARGINAL_EXCESS
        marginal = found.excess < max(self.effort.least_excess**2, bar * (rank > MANY_COMPONENTS))
        self.complete = settled or self.fruitless_searches >= _FRUITLESS_SEARCHES
        self.complete |= marginal and (costly or (rank >= VERY_MANY and not found.matched))
        spent = found.exhaustive and self.calm and view.information > _AMPLE_INFORMATION
        self.only_whitened = marginal or (spent and sharp)
        self.glance = found.exhaustive and (self.calm or sharp)
        self.quiet_searches = int(self.only_whitened)
        if not settled:
            self.boldness, self.change, self.remaining = 1.0, np.inf, np.inf

    @property
    def settled(self) -> bool:
        return self.remaining < self.effort.tolerance or self.since_search >= self.effort.patience

    def hopeful(self, model: Model) -> bool:
        return model.rank < self.most_rank and self.fruitless_searches < _FRUITLESS_SEARCHES

    def finished(self, model: Model) -> bool:
        patience = self.effort.patience // (2 if self._dear(model) else 1)
        patience = max(patience, min(self._spare_steps(model), _MOST_PATIENCE))
        converged = self.remaining < self.effort.tolerance and self.owed_steps <= 0
        return not self._searching(model) and (converged or self.since_search >= patience)

    def _spare_steps(self, model: Model) -> int:
        return int(self.effort.spare_work / model.columns.count.sum() / max(model.slots, 1) ** 2)

    def _dear(self, model: Model) -> bool:
        return model.rank >= VERY_MANY and not self._spare_steps(model)

    def _searching(self, model: Model) -> bool:
        return not self.complete and model.rank < self.most_rank
