"""The lazy figures that say how well the model describes each sample."""

from functools import partial
from typing import Any

import numpy as np

from dhmd_dask.api.normalizing import Normalized
from dhmd_dask.api.problem import Problem
from dhmd_dask.arrays import Array
from dhmd_dask.posterior import Catalogue, Learned, Table, score_distance


def catalogue(problem: Problem, readout: Any, table: Table, learned: Learned) -> dict[str, Any]:
    """Arrays of shape `sample_shape`. `readout` is as `Bands.readout` gives it."""
    bands, layout = problem.bands, problem.layout
    describe = Catalogue(problem.rows_are_samples, problem.stated).of
    chunks = [
        cut if axis in layout.sample_axes else (1,) * len(cut)
        for axis, cut in enumerate(problem.plan.chunks)
    ]
    parts = bands.map(describe, readout, "catalogue").map_blocks(
        partial(_unboxed, chunks),
        new_axis=0,
        chunks=((3,), *chunks),
        meta=np.empty((0,) * (len(chunks) + 1)),
    )
    count, chi2 = (parts[index].sum(layout.feature_axes) for index in (0, 1))
    score = parts[2].max(layout.feature_axes)
    if not problem.stated:
        # Against its own fitted noise, every sample would fit alike.
        chi2 = chi2 * (table.noise_variance / learned.typical_sample_variance)
    if isinstance(problem, Normalized):  # Otherwise the extreme scores are those of the brightest.
        score = np.hypot(score, score_distance(table, learned))
    return {
        "n_observed": count.astype(np.int64),
        "chi2": np.where(count > 0, chi2, np.nan),
        "outlier_score": np.where(count > 0, score, np.nan),
    }


def _unboxed(chunks: list[tuple[int, ...]], box: Array, block_id: Any = None) -> Array:
    shape = [cut[index] for cut, index in zip(chunks, block_id[1:], strict=True)]
    return np.reshape(box.item(), (3, *shape))
