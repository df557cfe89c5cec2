"""How far a fit still is from its fixed point, against the error that it has in any case."""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._gauge import Regauged
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._sums import Sums

_SLOWEST_RATE = 0.7


@dataclass(frozen=True)
class Change:
    """One step, for each slot and then for the noise, as a share of the statistical error."""

    size: Array
    rate: Array
    """The factor by which theory says that the squared step shrinks next time."""

    @property
    def total(self) -> float:
        return float(self.size.sum())

    def remaining(self, least_rate: float) -> float:
        """The squared sum of all later steps, if they shrink geometrically."""
        rate = np.maximum(self.rate, least_rate).clip(max=_SLOWEST_RATE)
        return float(self.size @ (rate / (1 - np.sqrt(rate)) ** 2))


def change(old: Model, new: Regauged, sums: Sums) -> Change:
    model, parts = new.model, new.model.components
    alive = model.columns.count > 0
    precision = model.column_precision * alive
    root = np.sqrt(precision)[:, None]
    signal = np.diag(new.row_map @ sums.signal.mean(2) @ new.row_map.T)
    reaction = np.diag(new.row_map @ sums.reaction.mean(2) @ new.row_map.T)
    step, mean = root * (model.columns.mean - new.previous), root * model.columns.mean
    energy, spread = (mean**2).sum(0), np.diag(model.columns.spread.total(precision))

    span = np.linalg.qr(mean[:, model.free("row")])[0]
    along = span.T @ step
    across = ((step - span @ along) ** 2).sum(0)
    row_miss = reaction / np.maximum(signal + reaction, 1e-300)
    column_miss = spread / np.maximum(energy + spread, 1e-300)
    # The rows make up for a step within the span, but for the share that they shrink.
    growth = np.vecdot(mean, step, axis=0) ** 2 / np.maximum(energy, 1e-300)
    size = signal * (across + growth * row_miss**2)
    if model.offset == "row":
        size[0] = 0

    rows = sums.census.signal.size
    error = (energy * reaction + signal * spread)[parts].sum() + alive.sum()
    error += rows * (model.offset == "row")
    size = size / error
    # A weak component holds little of the error, but its direction is a result in itself.
    size[parts] = np.maximum(size[parts], (across / np.maximum(energy + spread, 1e-300))[parts])
    noise = np.mean(np.log(model.columns.noise / old.columns.noise)[alive] ** 2)
    return Change(np.append(size, noise), np.append(row_miss * column_miss, 0.01))
