"""Fill gaps from the model and from each feature's own neighbours in time."""

from dhmd_dask.filling._lazy import filled, time_axis, within_reach
from dhmd_dask.filling._neighbours import Neighbours

__all__ = ["Neighbours", "filled", "time_axis", "within_reach"]
