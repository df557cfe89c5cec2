"""Pictures of results."""

from dhmd_dask.report._comparison import save_comparison

__all__ = ["save_comparison"]
