"""What a fitted model says: means, variances, modes, and how well it describes each sample."""

from dhmd_dask.posterior._catalogue import Catalogue, score_distance
from dhmd_dask.posterior._learned import Learned, Modes
from dhmd_dask.posterior._readout import Readout, Table

__all__ = ["Catalogue", "Learned", "Modes", "Readout", "Table", "score_distance"]
