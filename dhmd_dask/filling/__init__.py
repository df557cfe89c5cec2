"""Fill gaps from the model, and from what series share over time."""

from dhmd_dask.filling._lazy import filled, time_axis, within_reach

__all__ = ["filled", "time_axis", "within_reach"]
