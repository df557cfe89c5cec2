"""How far a fit still is from its fixed point, against the error that it has in any case."""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.solve._eigenproblem import VERY_MANY
from dhmd_dask.solve._gauge import Regauged
from dhmd_dask.solve._krylov import orthonormal
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._sums import Sums

_SLOWEST_RATE = 0.7
_NOISE_RATE = 0.01


@dataclass(frozen=True)
class Change:
    """The squared size of one step, for each slot."""

    error: Array
    """As a share of the statistical error of the denoised matrix."""
    turn: Array
    """As a share of the component's own energy, which is what it adds to the overlap."""
    rate: Array
    """The factor by which theory says that the squared step shrinks next time."""
    noise: float
    """That of the log noise variances."""
    unsettled: float
    """What remains for reasons that do not shrink at those rates."""

    @property
    def total(self) -> float:
        return float(max(self.error.sum(), self.turn.max(initial=0)) + self.noise)

    def remaining(self, least_rate: float, *, early: bool) -> float:
        """The squared sum of all later steps, if they shrink geometrically.

        The `early` steps of message passing each add new information, so their turns are
        orthogonal and it is their squares that add.
        """
        rate = np.maximum(np.append(self.rate, _NOISE_RATE), least_rate).clip(max=_SLOWEST_RATE)
        later = rate / (1 - np.sqrt(rate)) ** 2
        turns = rate / (1 - rate) if early else later
        slots = max(self.error @ later[:-1], (self.turn * turns[:-1]).max(initial=0))
        return float(slots + self.noise * later[-1] + self.unsettled)


def change(old: Model, new: Regauged, sums: Sums) -> Change:
    model, parts = new.model, new.model.components
    alive = model.columns.count > 0
    precision = model.column_precision * alive
    root = np.sqrt(precision)[:, None]
    signal = np.diag(new.row_map @ sums.signal.mean(2) @ new.row_map.T)
    reaction = np.diag(new.row_map @ sums.reaction.mean(2) @ new.row_map.T)
    step, mean = root * (model.columns.mean - new.previous), root * model.columns.mean
    energy, spread = (mean**2).sum(0), np.diag(model.columns.spread.total(precision))

    span = orthonormal(mean[:, model.free("row")])[0]
    across = ((step - span @ (span.T @ step)) ** 2).sum(0)
    row_miss = reaction / np.maximum(signal + reaction, 1e-300)
    column_miss = spread / np.maximum(energy + spread, 1e-300)
    # The rows make up for a step within the span, but for the share that they shrink.
    growth = column_dots(mean, step) ** 2 / np.maximum(energy, 1e-300)
    size = signal * (across + growth * row_miss**2)
    turn = across / np.maximum(energy + spread, 1e-300)
    size[: model.free("column").start] = turn[: parts.start] = 0

    if model.rank >= VERY_MANY:
        # The faintest of so many trade places without end, and to no effect on the result.
        turn = np.minimum(turn, turn.mean())

    offsets = sums.census.signal.size if model.offset == "row" else alive.sum()
    error = (energy * reaction + signal * spread)[parts].sum() + offsets
    noise = np.log(model.columns.noise / old.columns.noise)[alive] ** 2
    # A few columns may still be trading their noise for a narrow component.
    unsettled = 0.2 * max((noise - 60 / np.maximum(old.columns.count[alive], 1)).max(), 0)
    if not old.in_sample:
        # The pilot's errors passed for noise in the quiet rows, which then got too little weight.
        precision = old.column_precision * (old.columns.count > 0)
        blur = np.trace(old.columns.spread.total(precision)[parts, parts]) / alive.sum()
        blur *= sums.census.signal.quantile(0.9)
        unsettled += 0.2 * min(blur, 1) ** 2 * (signal * spread).sum() / error
    return Change(size / error, turn, row_miss * column_miss, float(noise.mean()), unsettled)
