"""How bright each line's signal is expected to be: a power of its noise, refined by its scores."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dhmd_dask.arrays import Array, column_dots

_EXPONENT_RANGE = (-1.0, 2.5)
_EXPONENT_PRIOR_PRECISION = 4.0
_LOG_NOISE_REACH = np.log(1e4)
_WEIGHT_RANGE = (2.0, 1e4)
_RAREST_SCORE = 4.5


@dataclass(frozen=True)
class ScalePrior:
    """p_i scatters about exp(intercept) (noise_i / typical noise)^exponent, the γ of the method."""

    exponent: float = 0.0
    intercept: float = 0.0
    pivot: float = 0.0
    """The log of the typical noise variance."""
    weight: float = _WEIGHT_RANGE[1]
    """How many of a line's own scores the power law is worth."""
    usual_exponent: float = 0.0
    """What the exponent is taken to be until the data say otherwise."""

    def expected(self, log_noise: Array) -> Array:
        return np.exp(self.intercept + self.exponent * self._centred(log_noise))

    def refined(self, expected: Array, scale: Array, scores: "Scores") -> Array:
        """The scale of lines whose scores were found with the current `scale`."""
        pooled = (self.weight * expected + scores.energy) / (self.weight + scores.freedom)
        return np.maximum(pooled, scores.least_scale(scale))

    def tally(
        self, log_noise: Array, scale: Array, first: "Scores", last: "Scores", alive: Array
    ) -> Array:
        """Sums that `learned` reads. `first` was found at the expected scale, `last` at `scale`."""
        x, information = self._centred(log_noise), first.information
        surprise = (first.energy / self.expected(log_noise) - first.freedom) / 2
        # Rare lines are served by `least_scale`; they should not loosen the prior of all.
        surprise = np.minimum(surprise, 4 * information + 4 * np.sqrt(information))
        slope = (last.energy / scale - last.freedom) / 2
        trust = 1 / (1 / np.maximum(last.information, 1e-300) + 2 / self.weight)
        return np.array(
            [
                *(alive.sum(), log_noise @ alive),
                *(trust.sum(), trust @ x, trust @ x**2, slope.sum(), slope @ x),
                *(last.information.sum(), information.sum(), information @ information),
                *(surprise @ information, surprise @ surprise),
            ]
        )

    def learned(self, tally: Array) -> "ScalePrior":
        """One step of Fisher scoring for the exponent, and the scatter of scales by moments."""
        count, log_noise, trust, first, second, slope, moment, sharpness = tally[:8]
        shift = log_noise / max(count, 1) - self.pivot
        moved = replace(
            self, pivot=self.pivot + shift, intercept=self.intercept + self.exponent * shift
        )
        if trust < 1e-9:
            return moved
        centre = first / trust
        pull = (
            moment
            - centre * slope
            - _EXPONENT_PRIOR_PRECISION * (self.exponent - self.usual_exponent)
        )
        step = pull / (second - centre * first + _EXPONENT_PRIOR_PRECISION)
        exponent = float(np.clip(self.exponent + np.clip(step, -0.3, 0.3), *_EXPONENT_RANGE))
        # The power law turns about the lines that inform it, so that their level stays.
        intercept = moved.intercept - (exponent - self.exponent) * (centre - shift)
        # The shared covariance learns the level only as far as the lines' own scales let it.
        intercept += np.clip(slope / trust * (1 - trust / sharpness), -2, 2)
        return replace(moved, exponent=exponent, intercept=intercept, weight=_weight(*tally[8:]))

    def _centred(self, log_noise: Array) -> Array:
        return np.clip(log_noise - self.pivot, -_LOG_NOISE_REACH, _LOG_NOISE_REACH)


def _weight(information: float, resolution: float, linear: float, square: float) -> float:
    """Two over the relative variance of the lines' true scales, as far as it is significant."""
    level = max(1 + linear / resolution, 1e-3)
    excess = (square - linear**2 / resolution) / level**2 - information
    scatter = excess / resolution - 3 / np.sqrt(resolution)
    return float(np.clip(2 / max(scatter, 1e-9), *_WEIGHT_RANGE))


@dataclass(frozen=True)
class Scores:
    """Lines' posterior means in units of the shared prior, by slot and then by line."""

    energy: Array
    squares: Array
    ratio: Array
    """Each slot's signal to noise."""

    @cached_property
    def gains(self) -> Array:
        return np.asarray(self.ratio / (1 + self.ratio))

    @cached_property
    def freedom(self) -> Array:
        return np.asarray(self.gains.sum(0))

    @cached_property
    def information(self) -> Array:
        return column_dots(self.gains, self.gains) / 2

    def least_scale(self, scale: Array) -> Array:
        """The scale at which no score is a wild surprise, so that a rare line is not erased."""
        gains, ratio = np.maximum(self.gains, 1e-100), np.maximum(self.ratio, 1e-100)
        return np.asarray(
            (self.squares / (_RAREST_SCORE * gains) ** 2 - scale / ratio).max(0, initial=0)
        )
