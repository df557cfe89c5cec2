"""A finished fit: the model, and what is known of all rows together."""

from dataclasses import dataclass

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model


@dataclass(frozen=True)
class Fit:
    model: Model
    mean_moment: Array
    """Σ_i û ûᵀ over the components."""
    spread_moment: Array
    """Σ_i C over all slots."""
    n_outliers: int
    energy: float
    """The free energy at the best pass."""
    converged: bool
    complete: bool
    """Whether nothing was left above the noise edge."""
    row_neighbours: Array
    """The `neighbour_products` of some of the rows' scores."""
