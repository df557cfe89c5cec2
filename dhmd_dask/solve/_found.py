"""Components that a search found, and how they join the model."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.solve._model import Model


@dataclass(frozen=True)
class Found:
    """New columns of v, for rows whose prior variance is 1."""

    mean: Array
    variance: Array
    boost: Array
    shortfall: float
    """How far the worst of them is from the best overlap; 1 where theory does not say."""
    excess: float
    """The largest eigenvalue over the threshold."""
    blur: float
    """Their share of the variance in the lines that matter, where it had passed for noise."""
    matched: bool
    exhaustive: bool = False
    """Whether the view holds nothing more that is worth a pass."""

    @property
    def rank(self) -> int:
        return int(self.mean.shape[1])

    def added_to(self, model: Model) -> Model:
        """Columns out of view get no variance yet, since they hold no echo of the rows."""
        columns, seen = model.columns, self.variance[:, 0] > 0
        prior = ((self.mean**2 + self.variance) / columns.scale[:, None])[seen].mean(0)
        covariance = scipy.linalg.block_diag(model.column_population.covariance, np.diag(prior))
        spread = columns.spread.extended(self.variance, self.boost)
        return replace(
            model,
            columns=replace(columns, mean=np.hstack([columns.mean, self.mean]), spread=spread),
            row_population=replace(model.row_population, covariance=np.eye(len(covariance))),
            column_population=replace(model.column_population, covariance=covariance),
        )
