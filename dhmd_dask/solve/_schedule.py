"""When to look for components, how boldly to step, and when to stop."""

from dataclasses import dataclass, field

import numpy as np

from dhmd_dask.solve._model import Model
from dhmd_dask.solve._progress import Change
from dhmd_dask.solve._search import Found
from dhmd_dask.solve._views import View, loud_view, matched_view

_SETTLED = 0.05
_OVERLAP_SLACK = 0.02
_FRUITLESS_SEARCHES = 2
_MARGINAL_EXCESS, _CROWDED_RANK = 1.1, 12


@dataclass(frozen=True)
class Effort:
    tolerance: float
    """The excess over the statistical error at which to stop, as a share of it."""
    patience: int
    """The most steps to take after the last search."""
    costly: bool = False
    """Whether a pass reads the data. Each then looks for components too."""


IN_MEMORY = Effort(1e-3, 8)
PILOT = Effort(0.03, 2)
OUT_OF_CORE = Effort(0.01, 3, costly=True)


@dataclass
class Schedule:
    effort: Effort = field(repr=False)
    most_rank: int = field(repr=False)
    highest_rank: int
    boldness: float = 1.0
    change: float = np.inf
    remaining: float = np.inf
    since_search: int = 0
    quiet_searches: int = 0
    """How many in a row found nothing."""
    fruitless_searches: int = 0
    """How many in a row found only what had been found before and had died away."""
    complete: bool = False
    """Whether nothing worth having is left above the noise edge."""

    def views(self, model: Model) -> tuple[View, ...]:
        """The whitened views are tried once the matched one has nothing more to give."""
        costly = self.effort.costly
        due = costly or self.remaining < _SETTLED or self.since_search > 1
        if not (due and self._searching(model)):
            return ()
        matched = matched_view(model, thrifty=costly)
        if model.quantum or model.has_covariance or not (costly or self.quiet_searches):
            return (matched,)
        return (matched, loud_view(model)) if costly else (matched, View(), loud_view(model))

    def stepped(self, change: Change) -> None:
        rate = change.total / max(self.change, 1e-300)
        if rate > 1.1 and change.total > self.effort.tolerance:
            self.boldness /= 2
        self.remaining = change.remaining(max(rate, 0.002 if self.effort.costly else 0.1))
        self.change = change.total
        self.since_search += 1

    def searched(self, found: Found | None, rank: int) -> None:
        costly = self.effort.costly
        self.since_search = 0
        if found is None:
            self.quiet_searches += 1
            self.complete = self.quiet_searches > 1 or (costly and self.remaining < _SETTLED)
            return
        self.quiet_searches = 0
        self.fruitless_searches = self.fruitless_searches + 1 if rank <= self.highest_rank else 0
        self.highest_rank = max(self.highest_rank, rank)
        settled = costly and found.shortfall < _OVERLAP_SLACK and self.remaining < _SETTLED
        # Beside many stronger components, one more at the edge hardly changes the result.
        marginal = rank > _CROWDED_RANK and found.excess < _MARGINAL_EXCESS
        self.complete = settled or marginal or self.fruitless_searches >= _FRUITLESS_SEARCHES
        if not settled:
            self.boldness, self.change, self.remaining = 1.0, np.inf, np.inf

    def finished(self, model: Model) -> bool:
        converged = self.remaining < self.effort.tolerance
        return not self._searching(model) and (
            converged or self.since_search >= self.effort.patience
        )

    def _searching(self, model: Model) -> bool:
        return not self.complete and model.rank < self.most_rank
