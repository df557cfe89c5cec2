"""Put lazy arrays together on the client. Dask does it on one worker, at twice the array's size."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import slices_from_chunks
from dask.base import compute

from dhmd_dask.arrays import Array


def gathered(array: da.Array, **options: Any) -> Array:
    whole, blocks = np.empty(array.shape, array.dtype), compute(*array.to_delayed().flat, **options)
    for place, block in zip(slices_from_chunks(array.chunks), blocks, strict=True):
        whole[place] = block
    return whole


def gathering(array: da.Array) -> da.Array:
    """The same array, whose `compute`, and so xarray's `values`, is `gathered`."""
    # Not a subclass, which xarray refuses to compute beside plain Dask arrays.
    same: da.Array = array.copy()
    vars(same)["compute"] = partial(gathered, array)
    return same
