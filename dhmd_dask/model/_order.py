"""Whether the order along an axis means anything to a component."""

import numpy as np

from dhmd_dask.arrays import Array, column_medians
from dhmd_dask.model._correlation import LAGS
from dhmd_dask.model._haar import along

_CLIP, _ENOUGH = 5.0, 1024
"""In median deviations, and the lines that measure those."""


def neighbour_products(values: Array, precision: Array | float, shape: tuple[int, ...]) -> Array:
    """Sums of products of neighbours, and of their squares: (2, axis, lag, component).

    `values` is (lines, components), with the lines flattened from `shape`. The sums add.
    """
    weights = np.broadcast_to(precision, values.shape)
    step = len(values) // _ENOUGH + 1
    seen = weights[::step] > 0
    centre = column_medians(values[::step], seen)
    scaled = np.ascontiguousarray(((values - centre) * np.sqrt(weights)).T)
    scaled /= column_medians(np.abs(scaled.T[::step]), seen)[:, None] + 1e-150
    scaled = scaled.clip(-_CLIP, _CLIP).astype(np.float32)
    scaled -= scaled.mean(1, keepdims=True)
    sums = np.zeros((2, len(shape), LAGS, len(scaled)))
    inner = int(np.prod(shape[1:]))
    whole = scaled[:, : len(values) // inner * inner]
    for axis in range(len(shape) * bool(whole.size)):
        lines = np.moveaxis(whole.reshape(len(scaled), -1, *shape[1:]), axis + 1, 1)
        lines = lines.reshape(*lines.shape[:2], -1)
        for total, terms in zip(sums, (lines, lines * lines), strict=True):
            for lag in range(1, min(LAGS + 1, lines.shape[1])):
                pair = (terms[along(1, part)] for part in (slice(-lag), slice(lag, None)))
                total[axis, lag - 1] = np.vecdot(*(part.reshape(len(terms), -1) for part in pair))
    return sums


def order_scores(sums: Array) -> Array:
    """The largest correlation at any lag, in standard errors, by axis and component."""
    return np.asarray(np.abs(sums[0] / np.sqrt(sums[1] + 1e-30)).max(1))
