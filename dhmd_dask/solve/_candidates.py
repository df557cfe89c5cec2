"""Components that a search proposes, and how they join the model."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model


@dataclass(frozen=True)
class Candidates:
    mean: Array
    """New columns of v, for rows whose prior variance is 1."""
    variance: Array
    """Zero in the columns that the search left out."""
    boost: Array
    share: Array
    """Of each column's variance, which had passed for noise."""
    complete: bool
    """Whether the search has nothing more to give."""

    def added_to(self, model: Model) -> Model:
        columns, seen = model.columns, self.mean[:, 0] != 0
        prior = ((self.mean**2 + self.variance) / columns.scale[:, None])[seen].mean(0)
        covariance = scipy.linalg.block_diag(model.column_population.covariance, np.diag(prior))
        spread = columns.spread.extended(self.variance, self.boost)
        left = 1 - self.share.clip(0, 0.9)
        typical = float(np.exp(np.log(left).mean()))
        noise = columns.noise * (typical if model.column_population.noise.tied else left)
        population = model.column_population
        return replace(
            model,
            columns=replace(
                columns, mean=np.hstack([columns.mean, self.mean]), spread=spread, noise=noise
            ),
            row_population=replace(model.row_population, covariance=np.eye(len(covariance))),
            column_population=replace(
                population, covariance=covariance, noise=population.noise.scaled(typical)
            ),
        )
