"""A model with no components, from a sample of rows."""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._model import Lines, Model, Population, Side
from dhmd_dask.solve._spread import Spread

_ROWS_USED = 400
_RESOLUTION = 1e-6
"""The least noise that a column is taken to have, over its typical deviation."""
_UNSEEN_NOISE = 1e6


def first_model(sample: Band, offset: Side | None) -> Model:
    live = sample.live_rows()
    thinned = sample.rows(live[:: max(len(live) // _ROWS_USED, 1)])
    values, stated = thinned.values.astype(float), thinned.stated()
    seen = stated > 0
    count = seen.sum(0)
    mean = np.ones((values.shape[1], int(offset is not None)))
    if offset == "column":
        mean[:, 0] = _or_typical(_median(values, seen), count > 0)
        values = values - mean[:, 0]
    elif offset == "row":
        values = values - _median(values.T, seen.T)[:, None]

    def average(entries: Array) -> Array:
        return (entries * seen).sum(0) / np.maximum(count, 1)

    deviation = average(np.abs(values))
    floor = (_RESOLUTION * _or_typical(deviation, deviation > 0)) ** 2
    noise = average(np.abs(values) * np.sqrt(stated)) ** 2 * np.pi / 2
    # A column that the sample misses must not have all its entries taken for outliers.
    noise = _or_typical(noise, noise > 0) * np.where(count > 1, 1, _UNSEEN_NOISE)
    columns = Lines(mean, Spread.independent(0 * mean), noise, np.ones(len(mean)), count)
    none = np.zeros((0, 0))
    return Model(
        columns=columns,
        row_population=Population(none),
        column_population=Population(none, LevelPrior(float(np.median(noise)))),
        offset=offset,
        stated=_or_typical(_median(stated, seen), count > 0),
        floor=floor,
    )


def _median(values: Array, seen: Array) -> Array:
    ordered = np.sort(np.where(seen, values, np.inf), axis=0)
    middle = ordered[seen.sum(0) // 2, np.arange(values.shape[1])]
    return np.where(seen.any(0), middle, 0)


def _or_typical(values: Array, known: Array) -> Array:
    return np.where(known, values, np.median(values[known]) if known.any() else 1.0)
