"""Each row's scores, noise level and brightness, for given weights, in O(rank) an entry.

Under product weights the rows' axes make every system diagonal. Otherwise that diagonal
preconditions conjugate gradients on the exact equations. Arrays of shape (rows, axes) are kept in
Fortran order and in the slab's precision, since for short rows they are most of the work.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from dhmd_dask.arrays import Array, row_dots
from dhmd_dask.linalg import tall_product
from dhmd_dask.model import Levels
from dhmd_dask.solve._design import Design
from dhmd_dask.solve._slab import Weights

_SOLVED = 0.01
"""The squared error left in a row's scores, over their posterior variance."""
_MOST_STEPS, _MOST_ROUNDS, _MOST_RESTARTS = 40, 4, 4
_STEADY = 0.1
"""A row whose noise level moves by less than this share is not solved again."""
_LEAST_REMAINDER = 1e4
"""Of a difference of squares, in units of their rounding."""


@dataclass(frozen=True)
class Regression:
    """Every field has a row for each row of data."""

    mean: Array
    """Along the rows' axes, as are the next two."""
    signal: Array
    """The diagonal of S."""
    field: Array
    """What the data say of each score when the others are at their means."""
    onsager: Array
    """R over the mean one."""
    noise: Array
    scale: Array
    squares: Array
    """The sum of squared residuals over their stated variance."""
    freedom: Array

    def rows(self, index: Array) -> Regression:
        return Regression(*(_taken(getattr(self, f.name), index) for f in fields(self)))

    def stiffness(self, precision: Array, prior: Array) -> Array:
        """The posterior precision along the axes."""
        dtype = self.signal.dtype
        penalty = np.outer(prior.astype(dtype), (1 / self.scale).astype(dtype)).T
        return np.asarray(penalty + precision.astype(dtype)[:, None] * self.signal)

    def put(self, index: Array, part: Regression) -> None:
        for f in fields(self):
            getattr(self, f.name)[index] = getattr(part, f.name)


def regressed(
    values: Array, weights: Weights, design: Design, start: Regression | None = None
) -> Regression:
    """`values` is the residual of `start`, or else the data. It becomes the new residual."""
    axes, dtype = design.axes, values.dtype
    shares = np.ones((len(values), len(axes.prior) + 1), dtype, order="F")
    if weights.entry is not None:
        shares = tall_product(weights.entry, design.shares)
    signal = np.maximum(shares[:, :-1], 1e-12) * axes.signal.astype(dtype)
    signal = np.maximum(signal, np.finfo(dtype).tiny ** 0.8, out=signal)
    rows = _Rows(
        *(design, weights.entry, weights.row, weights.count, weights.total, weights.usual),
        np.broadcast_to(noise_levels(design, weights).redundancy, len(values)),
        *(signal, shares[:, -1]),
    )
    mean = np.zeros_like(signal) if start is None else start.mean
    for _ in range(_MOST_RESTARTS):
        weighted = weights.times(values)
        total = np.vecdot(weighted, values).astype(float)
        fit = rows.solved(mean, tall_product(weighted, design.matrix(dtype)), total, _MOST_ROUNDS)
        design.subtract(values, fit.mean - mean)
        mean = fit.mean
        # The sums of squares are differences. Where they cancel, start again from the residual.
        if (fit.squares >= _LEAST_REMAINDER * np.finfo(dtype).eps * weights.row * total).all():
            break
    return fit


def noise_levels(design: Design, weights: Weights) -> Levels:
    """The rows' population. Heavy tails make each squared residual tell less of a level."""
    model, levels = design.model, design.model.row_population.noise
    if not model.likelihood.follows_signal:
        return levels
    kurtosis = model.likelihood.excess_kurtosis(weights.row * weights.usual * model.stated.mean())
    return replace(levels, redundancy=levels.redundancy + kurtosis / 2)


@dataclass(frozen=True)
class _Rows:
    """What stays fixed while rows are solved. The names are those of `Weights` and `Regression`."""

    design: Design
    entry: Array | None
    row: Array
    count: Array
    total: Array
    usual: Array
    redundancy: Array
    signal: Array
    onsager: Array

    def solved(self, mean: Array, gradient: Array, squares: Array, rounds: int) -> Regression:
        """From a `mean` whose residual r has this gradient Vᵀ W r and these squares rᵀ W r."""
        fit = self._diagonal(mean, gradient, squares)
        if self.entry is None or not mean.size:
            return fit
        mean, squares = mean.copy("F"), squares.copy()
        moved = self._conjugate_gradients(fit, mean, gradient, squares)
        fit = replace(fit, mean=mean)
        if len(moved) and rounds > 1:
            state = _taken(mean, moved), _taken(gradient, moved), squares[moved].clip(0)
            fit.put(moved, self._some(moved).solved(*state, rounds - 1))
        return fit

    def _diagonal(self, mean: Array, gradient: Array, squares: Array) -> Regression:
        """The maximum if S were diagonal. It starts from least squares, so the noise from below."""
        field = gradient + self.signal * mean
        least = squares - row_dots(gradient, gradient / self.signal)
        least = np.maximum(least, 0 if self.entry is None else 1e-3 * squares)
        least += self.design.floor * self.total
        freedom = np.maximum(self.count - mean.shape[1], 0)
        noise = self._levels.estimate(self.row * least * (freedom > 0), freedom)
        fit = self._given(noise, field, least)
        noise = self._levels.estimate(fit.squares, fit.freedom)
        if len(again := np.flatnonzero(np.abs(noise / fit.noise - 1) > _STEADY)):
            fit.put(
                again, self._some(again)._given(noise[again], _taken(field, again), least[again])
            )
        return fit

    def _given(self, noise: Array, field: Array, least: Array) -> Regression:
        """The brightness and the scores at this noise level. `least` is the least of squares."""
        axes, prior, dtype = self.design.axes, self.design.model.row_population.scale, field.dtype
        log_noise, parts = np.log(noise / self.row / self.usual), axes.components
        precision = (self.row / noise).astype(dtype)[:, None]
        ratio, weighted = precision * self.signal, precision * field
        onsager = np.outer(axes.onsager.astype(dtype), precision[:, 0] * self.onsager).T
        standard = standardised(prior.expected(log_noise), ratio, onsager, weighted)
        scale = prior.estimate(log_noise, ratio[:, parts], standard[:, parts])
        stiffness = ratio + np.outer(axes.prior.astype(dtype), (1 / scale).astype(dtype)).T
        inverse = np.reciprocal(stiffness + onsager)
        mean = weighted * inverse
        coupled = precision * self._coupled(mean, axes.pinned)
        mean -= coupled * inverse
        miss = field / self.signal - mean
        squares = self.row * (least + row_dots(self.signal * miss, miss))
        # Both sides' fits have taken a share of the noise: (1 - h_row) (1 - h_column).
        absorbed = row_dots(onsager * mean + coupled, mean).clip(0) / np.maximum(self.count, 1)
        freedom = np.maximum(self.count - (ratio / stiffness).sum(1), 0)
        freedom /= 1 + absorbed / np.maximum(1 - absorbed, 0.1)
        return Regression(mean, self.signal, field, self.onsager, noise, scale, squares, freedom)

    def _conjugate_gradients(
        self, fit: Regression, mean: Array, gradient: Array, squares: Array
    ) -> Array:
        """Solve (Vᵀ W V + R + prior) mean = Vᵀ W x at the levels of `fit`, in place.

        Returns the rows that end far from where the diagonal put them.
        """
        axes, dtype = self.design.axes, mean.dtype
        matrix, precision = self.design.matrix(dtype), self.row / fit.noise
        terms = np.stack([self.onsager, 1 / (precision * fit.scale)])
        penalty = (np.column_stack([axes.onsager, axes.prior]) @ terms).T.astype(dtype)
        rows, index = self, np.arange(len(mean))
        here, pull, diagonal = mean, gradient, self.signal + penalty
        direction, size = np.zeros_like(mean), np.ones(len(mean))
        for _ in range(_MOST_STEPS):
            descent = pull - penalty * here - rows._coupled(here, axes.pinned)
            step = descent / diagonal
            size, last = row_dots(descent, step), size
            direction = step + (size / np.maximum(last, 1e-300)).astype(dtype)[:, None] * direction
            active = np.flatnonzero(precision[index] * size > _SOLVED * mean.shape[1])
            if not len(active):
                break
            if 2 * len(active) < len(index):
                mean[index], gradient[index] = here, pull
                rows, index, size = rows._some(active), index[active], size[active]
                here, pull, penalty, diagonal, direction = (
                    _taken(each, active) for each in (here, pull, penalty, diagonal, direction)
                )
            image = direction @ matrix.T
            assert rows.entry is not None
            image = tall_product(np.multiply(image, rows.entry, out=image), matrix)
            curvature = row_dots(direction, image)
            stiffness = curvature + row_dots(
                penalty * direction + rows._coupled(direction), direction
            )
            length = size / np.maximum(stiffness, 1e-300)
            squares[index] -= length * (2 * row_dots(pull, direction) - length * curvature)
            here += length.astype(dtype)[:, None] * direction
            pull -= length.astype(dtype)[:, None] * image
        if here is not mean:
            mean[index], gradient[index] = here, pull
        fit.field[...] = gradient + self.signal * mean
        expected = fit.squares.copy()
        fit.squares[...] = self.row * (squares.clip(0) + self.design.floor * self.total)
        miss = mean - fit.mean
        far = precision * row_dots(self.signal * miss, miss) > _STEADY * self.count
        return np.flatnonzero(far | (np.abs(fit.squares - expected) > _STEADY * expected))

    def _coupled(self, mean: Array, pinned: Array | float = 0.0) -> Array:
        """The part of R mean that is off the diagonal."""
        coupled = tall_product(mean, self.design.axes.coupling)
        coupled += pinned
        return np.asarray(self.onsager[:, None] * coupled)

    def _some(self, index: Array) -> _Rows:
        entry = None if self.entry is None else self.entry[index]
        rest = (_taken(getattr(self, f.name), index) for f in fields(self)[2:])
        return _Rows(self.design, entry, *rest)

    @property
    def _levels(self) -> Levels:
        return replace(self.design.model.row_population.noise, redundancy=self.redundancy)


def standardised(scale: Array, ratio: Array, onsager: Array, weighted_field: Array) -> Array:
    """The squared scores in units of their noise, less what the other side's fit added to them."""
    stiffness = ratio + (1 / scale).astype(ratio.dtype)[:, None]
    shrunk = weighted_field * (stiffness / (stiffness + onsager))
    return np.asarray(shrunk * (shrunk / ratio))


def _taken(array: Array, index: Array) -> Array:
    """These rows, still in Fortran order."""
    return array.T.take(index, axis=-1).T
