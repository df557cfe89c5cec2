"""The prior of a line's scores: N(0, p_i P), where p_i is the line's brightness."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array, row_dots
from dhmd_dask.model._levels import MOST_WEIGHT, RARE, scatter_cost

_EXPONENTS = (-1.0, 2.0)
_EXPONENT_PRECISION = 4.0
_NOISE_REACH = np.log(1e4)
"""The power law is not followed further than this from the typical line."""


@dataclass(frozen=True)
class Brightness:
    """p_i is inverse-gamma about (noise_i / typical noise)^γ.

    The methods see each line through `ratio`, the signal-to-noise ratio of each of its scores at
    p = 1, and `squares`, the squared least-squares scores in units of their own noise. Both have
    shape (lines, rank).
    """

    exponent: float = 0.0
    """γ: 0 is the published model, and at 1 whitening is best."""
    pivot: float = 0.0
    """The log noise variance at which p is 1."""
    weight: float = MOST_WEIGHT
    """How many of a line's own scores the power law is worth."""
    usual_exponent: float = 0.0
    """What γ is taken to be until the data say otherwise."""

    def expected(self, log_noise: Array) -> Array:
        return np.asarray(np.exp(self.exponent * self._centred(log_noise)))

    def estimate(self, log_noise: Array, ratio: Array, squares: Array) -> Array:
        """The most probable p, by two steps of MacKay's iteration from the power law."""
        scale = expected = self.expected(log_noise)
        # A rare line keeps its signal: past the limit, its prior soon widens to its own size.
        rows = np.flatnonzero(
            (squares > RARE**2 * (1 + ratio * scale.astype(ratio.dtype)[:, None])).any(1)
        )
        usual = 1 + ratio[rows] * scale[rows, None]
        excess = squares[rows] / RARE**2 / usual
        least = np.zeros(len(scale))
        wide = usual * excess * np.minimum(excess, RARE**2)
        least[rows] = ((wide - 1) / ratio[rows]).max(1, initial=0)
        for _ in range(2 if self.weight < MOST_WEIGHT else 0):
            gain, standard = _gains(np.maximum(scale, least), ratio, squares)
            energy = np.maximum(scale, least) * row_dots(gain, standard)
            scale = (self.weight * expected + energy) / (self.weight + gain.sum(1))
        return np.maximum(scale, least)

    def of_further(self, log_noise: Array, scale: Array) -> Array:
        """The brightness to expect of a component that is not found yet.

        A rare line is bright in its own components only, and a line that is faint in those found
        so far may hold the next. Beyond γ = 1 a few bright lines would decide the search.
        """
        expected = np.exp(np.clip(self.exponent, 0, 1) * self._centred(log_noise))
        return scale.clip(expected, expected * np.exp(RARE * np.sqrt(2 / self.weight)))

    def cost(self, log_noise: Array, scale: Array, freedom: Array) -> float:
        return scatter_cost(scale / self.expected(log_noise), self.weight, freedom)

    def tally(self, log_noise: Array, ratio: Array, squares: Array) -> Array:
        """Moments of each line's score test of the power law. They add, for `learned` to read."""
        gain, standard = _gains(self.expected(log_noise), ratio, squares)
        information = row_dots(gain, gain) / 2
        # Rare lines have their own allowance, and should not loosen the prior of all.
        score = row_dots(gain, np.minimum(standard, RARE**2) - 1) / 2
        trust, x = 1 / (1 + 2 * information / self.weight), self._centred(log_noise)
        trust = trust * (standard.max(1, initial=0) < 4 * RARE**2)
        trusted = trust * information
        regression = trusted.sum(), trusted @ x, trusted @ x**2, trust @ score, trust @ (score * x)
        scatter = information.sum(), information @ information, score @ information, score @ score
        return np.array([*regression, *scatter])

    def learned(self, tally: Array, damping: float) -> tuple[Brightness, float]:
        """One step of Fisher scoring, and the factor that P must take so that p P stays."""
        trust, first, second, score, moment = tally[:5]
        if trust < 1e-9:
            return self, 1.0
        centre = first / trust
        pull = moment - centre * score - _EXPONENT_PRECISION * (self.exponent - self.usual_exponent)
        step = damping * pull / (second - centre * first + _EXPONENT_PRECISION)
        exponent = float(np.clip(self.exponent + np.clip(step, -0.5, 0.5), *_EXPONENTS))
        weight = self.weight ** (1 - damping) * _weight(*tally[5:]) ** damping
        moved = replace(self, exponent=exponent, pivot=self.pivot + centre, weight=weight)
        return moved, float(np.exp(self.exponent * centre))

    def _centred(self, log_noise: Array) -> Array:
        return np.asarray(np.clip(log_noise - self.pivot, -_NOISE_REACH, _NOISE_REACH))


def _gains(scale: Array, ratio: Array, squares: Array) -> tuple[Array, Array]:
    """The share of each score that is kept, and its square over what the prior expects."""
    missed = 1 / (1 + ratio * scale.astype(ratio.dtype)[:, None])
    return 1 - missed, squares * missed


def _weight(information: float, resolution: float, linear: float, square: float) -> float:
    """Two over the relative variance of the lines' true scales, as far as it is significant."""
    level = max(1 + linear / resolution, 1e-3)
    excess = (square - linear**2 / resolution) / level**2 - information
    scatter = excess / resolution - 3 / np.sqrt(resolution)
    return float(np.clip(2 / max(scatter, 1e-9), 2, MOST_WEIGHT))
