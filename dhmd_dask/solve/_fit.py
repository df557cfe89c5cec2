"""A finished fit: the model, and what is known of all rows together."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.solve._echo import Echo
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._sums import Sums

_WHITE_ENOUGH = (0.83, 1.3)


@dataclass(frozen=True)
class Fit:
    model: Model
    mean_moment: Array
    """Σ_i û ûᵀ over the components."""
    spread_moment: Array
    """Σ_i C over all slots."""
    total_squares: float
    """The data's sum of squares about the mean, made up for gaps."""
    n_outliers: int
    complete: bool
    """Whether nothing was left above the noise edge."""

    gain: float = 1.0
    """For counts, the factor that restores their total. Weights that come from the same counts
    favour the rows that happened to get few, and so lose flux."""
    whiteness: float = 1.0
    """Under a covariance, the noise level of the whitened residual over that of the plain one."""
    echo: Echo | None = None
    """With it, reading out the rows is one more half step."""

    @property
    def whitens(self) -> bool:
        return _WHITE_ENOUGH[0] < self.whiteness < _WHITE_ENOUGH[1]

    @classmethod
    def measured(cls, model: Model, sums: Sums, complete: bool) -> "Fit":
        """From a pass with the final model."""
        mean_moment = sums.mean_moment[model.components, model.components]
        squares, outliers = _total_squares(model, sums), int(sums.outliers.sum())
        total, negative, lost = sums.flux
        gain = total / (total - lost) if total > max(2 * lost, 0) and not negative else 1.0
        return cls(
            model,
            mean_moment,
            sums.spread_moment,
            squares,
            outliers,
            complete,
            gain,
            _whiteness(sums),
        )

    @classmethod
    def predicted(
        cls, model: Model, read: Model, sums: Sums, row_map: Array, complete: bool
    ) -> "Fit":
        """From the pass before the last update, which saves reading the data again."""
        parts, census = model.components, model.census
        second = row_map @ (sums.mean_moment + sums.spread_moment) @ row_map.T
        newborn = census.scales.sum() * np.eye(model.slots - len(second))
        second = scipy.linalg.block_diag(second, newborn)[parts, parts]
        ratio = np.outer(census.signal.classes()[0], model.column_precision @ model.columns.mean**2)
        scales = census.scales[census.signal.counts > 0] / census.scales.sum()
        missed = scales @ (1 / (1 + ratio[:, parts]))
        kept = np.sqrt(1 - missed)
        spread = np.zeros(model.slots)
        spread[parts] = np.diag(second) * missed
        if model.offset == "row":
            spread[0] = sums.spread_moment[0, 0]
        squares, outliers = _total_squares(read, sums), int(sums.outliers.sum())
        return cls(
            model,
            second * np.outer(kept, kept),
            np.diag(spread),
            squares,
            outliers,
            complete,
            1.0,
            _whiteness(sums),
        )


def _total_squares(read: Model, sums: Sums) -> float:
    first, second = sums.data_moments.astype(float)
    count = np.maximum(sums.count + sums.outliers, 1)
    if read.offset == "column":
        second = second - first**2 / count
    return float(sums.census.signal.size * np.sum(second / count / read.column_precision))


def _whiteness(sums: Sums) -> float:
    squares, count = sums.whitened
    plain = sums.squares.sum() / sums.count.sum()
    return float(squares / count / plain) if count and plain else 1.0
