"""Each line's noise variance from its squared residuals, shrunk toward that of the other lines."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import digamma, polygamma

from dhmd_dask.arrays import Array

RARE = 4.5
"""In standard deviations: no line is treated as a greater surprise than this."""
MOST_WEIGHT = 1e5
_ENOUGH = 2**14


def scatter_cost(ratio: Array, weight: float, freedom: Array) -> float:
    """-log p(ratio) under an inverse-gamma prior about 1, beside a broad one for rare lines."""
    log = np.log(ratio)
    usual, rare = weight * (log + 1 / ratio - 1), RARE**2 + np.abs(log)
    return float(np.sum(np.minimum(usual, rare) + np.log1p(freedom / weight)) / 2)


def least_scatter_cost(ratio: Array, freedom: Array) -> float:
    """The same at the best centre and weight, so that it depends on the ratios alone."""
    ratio = ratio / np.median(ratio)
    if len(ratio) > _ENOUGH:
        step = len(ratio) // _ENOUGH + 1
        return least_scatter_cost(ratio[::step], freedom[::step]) * len(ratio) / len(ratio[::step])

    def cost(log_weight: float) -> float:
        weight = np.exp(log_weight)
        usual = weight * (np.log(ratio) + 1 / ratio - 1) < RARE**2
        return scatter_cost(
            ratio * np.mean(1 / ratio[usual]) if usual.any() else ratio, weight, freedom
        )

    return float(
        minimize_scalar(cost, bounds=(-2, np.log(MOST_WEIGHT)), options={"xatol": 0.02}).fun
    )


@dataclass(frozen=True)
class Levels:
    """An inverse-gamma population of variances, worth `weight` residuals at its `mean`."""

    mean: float = 1.0
    weight: float = 1.0
    tied: bool = False
    """Whether all lines have exactly the mean."""
    redundancy: Array | float = 1.0
    """How many correlated residuals of a line tell as much as one independent residual."""

    def estimate(self, squares: Array, freedom: Array) -> Array:
        """The variance of lines with these sums of squares and degrees of freedom."""
        if self.tied:
            return np.full(len(squares), self.mean)
        squares, freedom = squares / self.redundancy, freedom / self.redundancy
        shrunk = (self.weight * self.mean + squares) / (self.weight + freedom)
        # A rare noisy line among many equal ones must not be pulled down to their level.
        freedom = np.maximum(freedom, 1.0)
        return np.asarray(np.maximum(shrunk, squares / freedom * np.exp(-3 * np.sqrt(2 / freedom))))

    def cost(self, level: Array, freedom: Array) -> float:
        """Minus the log prior of these levels, with the Occam factor of their estimates."""
        return 0.0 if self.tied else scatter_cost(level / self.mean, self.weight, freedom)

    def overcount(self, level: Array, squares: Array, freedom: Array) -> float:
        """Minus what redundant residuals wrongly add to the log likelihood of their own levels."""
        gain = squares * (1 / self.mean - 1 / level) - freedom * np.log(level / self.mean)
        return float(np.sum((1 - 1 / self.redundancy) * gain) / 2)

    def scaled(self, factor: float) -> Levels:
        return replace(self, mean=self.mean * factor)

    def scatter(self, count: Array | float) -> Array:
        """The standard error of the log of an estimate from this many residuals."""
        count = count / self.redundancy
        return np.asarray(np.sqrt(2 * count) / (count + self.weight))

    def tally(self, squares: Array, freedom: Array) -> Array:
        """Moments of the log variances. They add over sets of lines, and `learned` reads them."""
        squares, freedom = squares / self.redundancy, freedom / self.redundancy
        usable = (freedom > 0.5) & (squares > 0)
        half = freedom[usable] / 2
        logs = np.log(squares[usable] / 2) - digamma(half)
        scatter = _trigamma(half)
        trust = 1 / (0.5 + scatter)
        moments = trust.sum(), trust @ logs, trust @ logs**2, trust @ scatter
        return np.array([*moments, squares[usable].sum(), 2 * half.sum()])

    def learned(self, tally: Array) -> Levels:
        """The population whose log variances have these moments, less their sampling scatter."""
        if tally[0] < 2:
            return self
        if self.tied:
            return replace(self, mean=float(tally[4] / tally[5]))
        mean, square, scatter = tally[1:4] / tally[0]
        spread = max(square - mean**2 - scatter, 2 / MOST_WEIGHT)
        # Inverts the trigamma function well enough at any spread.
        shape = (1 + np.sqrt(1 + 4 * spread)) / (2 * spread)
        centre = float(np.exp(mean + digamma(shape)) / shape)
        return replace(self, mean=float(np.clip(centre, 1e-100, 1e100)), weight=float(2 * shape))


def _trigamma(x: Array) -> Array:
    # The exact function is slow, and the series is good to 1e-4 from 4 up.
    values = (1 + (0.5 + 1 / (6 * x)) / x) / x
    values[x < 4] = polygamma(1, x[x < 4])
    return np.asarray(values)
