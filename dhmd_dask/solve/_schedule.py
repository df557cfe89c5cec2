"""When to look for components, in which views, and when to stop."""

from dataclasses import dataclass, field

from dhmd_dask.solve._eigenproblem import MANY_COMPONENTS, VERY_MANY
from dhmd_dask.solve._found import Found
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._pace import Pace
from dhmd_dask.solve._views import (
    View,
    loud_columns_view,
    loud_rows_view,
    matched_view,
    white_view,
)

_AMPLE_INFORMATION, _NEARLY_ALL = 0.6, 0.9
_SLIGHT_BLUR = 0.03
_OVERLAP_SLACK = 1.5
"""The overlap that a last component may lack, over the tolerance."""
_FRUITLESS_SEARCHES = 2
_MARGINAL_EXCESS, _MARGINAL_IF_DEAR = 1.1, 1.2
"""Beside many components, one more so near the threshold hardly changes the result."""


@dataclass
class Schedule:
    pace: Pace
    most_rank: int = field(repr=False)
    highest_rank: int
    quiet_searches: int = 0
    """How many in a row found nothing."""
    fruitless_searches: int = 0
    """How many in a row found only what had been found before and had died away."""
    only_whitened: bool = False
    glance: bool = False
    """Whether the next matched view is only to confirm that nothing is left."""
    half_born: bool = False
    """Whether the newest components have yet to meet some columns, where they would show again."""
    complete: bool = False
    """Whether nothing worth having is left above the noise edge."""

    def views(self, model: Model) -> tuple[View, ...]:
        """The whitened views are tried once the matched one has nothing more to give."""
        pace, costly = self.pace, self.pace.effort.costly
        self.half_born &= pace.since_search == 0
        due = costly or pace.near or pace.since_search > 1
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

    def searched(self, view: View, found: Found | None, model: Model) -> None:
        self.pace.searched()
        if found is None:
            self._found_nothing()
        else:
            self._found(view, found, model)

    def hopeful(self, model: Model) -> bool:
        return model.rank < self.most_rank and self.fruitless_searches < _FRUITLESS_SEARCHES

    def finished(self, model: Model) -> bool:
        return not self._searching(model) and self.pace.enough(model)

    def _found_nothing(self) -> None:
        effort, calm = self.pace.effort, self.pace.calm
        if self.half_born:
            self.only_whitened, self.quiet_searches = calm, 1
        else:
            self.quiet_searches += 1
            self.complete = self.quiet_searches > 1 or (effort.costly and calm)
            self.only_whitened = effort.rough
        self.glance = self.half_born = False

    def _found(self, view: View, found: Found, model: Model) -> None:
        pace, effort, rank = self.pace, self.pace.effort, model.rank
        self.half_born = effort.costly and found.matched and view.information < _NEARLY_ALL
        self.fruitless_searches = self.fruitless_searches + 1 if rank <= self.highest_rank else 0
        self.highest_rank = max(self.highest_rank, rank)

        sharp = found.blur < _SLIGHT_BLUR
        accurate = found.shortfall < _OVERLAP_SLACK * effort.tolerance
        settled = effort.costly and sharp and accurate and pace.near
        bar = _MARGINAL_IF_DEAR if pace.dear(model) else _MARGINAL_EXCESS
        marginal = found.excess < max(effort.least_excess**2, bar * (rank > MANY_COMPONENTS))
        spent = found.exhaustive and pace.calm and view.information > _AMPLE_INFORMATION

        self.complete = settled or self.fruitless_searches >= _FRUITLESS_SEARCHES
        self.complete |= marginal and (effort.costly or (rank >= VERY_MANY and not found.matched))
        self.only_whitened = marginal or (spent and sharp)
        self.glance = found.exhaustive and (pace.calm or sharp)
        self.quiet_searches = int(self.only_whitened)
        if not found.matched:
            pace.allow_recovery()
        if not settled:
            pace.restart()

    def _searching(self, model: Model) -> bool:
        return not self.complete and model.rank < self.most_rank
