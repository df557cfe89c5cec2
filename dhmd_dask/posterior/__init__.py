"""What a fitted model says: means, variances, modes and diagnostics."""

from dhmd_dask.posterior._calibration import calibration, ceiling, with_tail
from dhmd_dask.posterior._catalogue import Catalogue, score_distance
from dhmd_dask.posterior._estimate import margin
from dhmd_dask.posterior._learned import Learned, Modes
from dhmd_dask.posterior._ordering import NoiseOrder, Ordering, ordered_axes, with_smooth_columns
from dhmd_dask.posterior._readout import Readout, Table

__all__ = [
    "Catalogue",
    "Learned",
    "Modes",
    "NoiseOrder",
    "Ordering",
    "Readout",
    "Table",
    "calibration",
    "ceiling",
    "margin",
    "ordered_axes",
    "score_distance",
    "with_smooth_columns",
    "with_tail",
]
