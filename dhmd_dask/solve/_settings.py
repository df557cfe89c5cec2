"""What a fit is told."""

from dataclasses import dataclass

from dhmd_dask.model import Model, Side
from dhmd_dask.noise import Covariance


@dataclass(frozen=True)
class Settings:
    offset: Side | None = "column"
    most_components: int | None = None
    seed: int | None = 0
    stated: bool = False
    """Whether the size of the noise is stated, and not only its pattern along one side."""
    likelihood: str = "auto"
    outliers: bool = True
    row_covariance: Covariance | None = None
    """As given, unless it is diagonal."""
    column_covariance: Covariance | None = None
    misfit: float = 0.0
    """The share by which these may be wrong along any direction, if they are estimates."""
    tolerance: float = 1.0
    """A factor on the distance from the fixed point at which the fit stops."""
    most_passes: int = 100
    rough: bool = False
    """Whether the fit is only a start for another."""
    plain: Model | None = None
    """A fit of the same data that took the noise for independent, to start from."""
