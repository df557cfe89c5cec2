"""Under correlated noise a residual of zero at a gap is a spike. This predicts it instead."""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._slab import Slab

_STEPS = 12
_TOLERANCE = 1e-3


def fill_holes(slab: Slab, holes: Array, model: Model) -> None:
    """Give each hole the conditional mean of its noise, by conjugate gradients, in place."""
    rows = slice(None) if slab.covariance else np.flatnonzero(holes.any(1))
    columns = slice(None) if model.column_covariance else np.flatnonzero(holes.any(0))
    part, holes = slab.values[rows, columns].astype(float), holes[rows, columns]

    def precision_at_holes(values: Array) -> Array:
        if slab.covariance:
            values = slab.covariance.solve(values)
        return model.decorrelated(values.T).T[holes]

    part[holes] = 0
    direction = gradient = -precision_at_holes(part)
    first = size = gradient @ gradient
    for _ in range(_STEPS):
        if size <= _TOLERANCE * first:
            break
        spread = np.zeros(part.shape)
        spread[holes] = direction
        image = precision_at_holes(spread)
        step = size / (direction @ image)
        part[holes] += step * direction
        gradient = gradient - step * image
        size, previous = gradient @ gradient, size
        direction = gradient + size / previous * direction
    slab.values[rows, columns] = part
