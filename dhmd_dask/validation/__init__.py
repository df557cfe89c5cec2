"""Hide some of the data, and see how well each method gets them back."""

from dhmd_dask.validation._validate import validate

__all__ = ["validate"]
