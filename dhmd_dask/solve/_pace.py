"""How boldly to step, and whether the steps have settled."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from dhmd_dask.solve._eigenproblem import VERY_MANY
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._progress import Change

_NEAR = 0.05
_STEADY_NOISE, _STEADY_FIT = 0.01, 0.5
_STEPS_TO_RECOVER = 5
_MOST_PATIENCE = 100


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
class Pace:
    effort: Effort = field(repr=False)
    boldness: float = 1.0
    change: float = np.inf
    remaining: float = np.inf
    calm: bool = False
    """Whether the last step left the noise so nearly as it was that a search can be trusted."""
    since_search: int = 0
    owed_steps: int = 0

    def stepped(self, change: Change, *, tells_rate: bool) -> None:
        rate = change.total / max(self.change, 1e-300)
        if rate > 1.1 and change.total > self.effort.tolerance:
            self.boldness /= 2
        costly = self.effort.costly
        self.remaining = change.remaining(max(rate, 0.002 if costly else 0.1), early=costly)
        self.change = change.total if tells_rate else np.inf
        steady = (
            change.noise + change.unsettled < _STEADY_NOISE and change.error.sum() < _STEADY_FIT
        )
        self.calm = bool(steady or self.near)
        self.since_search += 1
        self.owed_steps -= 1

    def searched(self) -> None:
        self.since_search = 0

    def restart(self) -> None:
        """After new components, which earlier steps say nothing about."""
        self.boldness, self.change, self.remaining = 1.0, np.inf, np.inf

    def allow_recovery(self) -> None:
        """Signal that was taken for noise wins its weight back only step by step."""
        self.owed_steps = _STEPS_TO_RECOVER

    @property
    def near(self) -> bool:
        return self.remaining < _NEAR

    @property
    def settled(self) -> bool:
        return self.remaining < self.effort.tolerance or self.since_search >= self.effort.patience

    def enough(self, model: Model) -> bool:
        """Whether to stop, if nothing is left to look for."""
        patience = self.effort.patience // (2 if self.dear(model) else 1)
        patience = max(patience, min(self._spare_steps(model), _MOST_PATIENCE))
        converged = self.remaining < self.effort.tolerance and self.owed_steps <= 0
        return converged or self.since_search >= patience

    def dear(self, model: Model) -> bool:
        return model.rank >= VERY_MANY and not self._spare_steps(model)

    def _spare_steps(self, model: Model) -> int:
        return int(self.effort.spare_work / model.columns.count.sum() / max(model.slots, 1) ** 2)
