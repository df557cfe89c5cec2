"""Unlabelled arrays: NumPy, masked, sparse, dask and nested lists."""

from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError

_ENTRIES_PER_SPARSE_BLOCK = 2**23


def as_values(data: Any) -> Array | da.Array:
    """A NumPy array, or a dask array of known chunk sizes; masked entries become NaN."""
    if scipy.sparse.issparse(data) and data.ndim == 2:
        return _row_blocks(scipy.sparse.csr_matrix(data))
    if isinstance(data, da.Array):
        return _from_dask(data)
    if hasattr(data, "todense"):
        return np.asarray(data.todense()) if data.ndim < 2 else _row_blocks(data)
    try:
        return np.asarray(_masked_to_nan(data))
    except ValueError as error:
        raise InputError("the rows of the input differ in length; pad them with NaN") from error


def _row_blocks(sparse: Any) -> da.Array:
    rows = max(1, _ENTRIES_PER_SPARSE_BLOCK // max(1, int(np.prod(sparse.shape[1:]))))
    chunks = (rows, *sparse.shape[1:])
    blocks: da.Array = da.from_array(sparse, chunks=chunks, asarray=False, fancy=False, name=False)
    return blocks


def _from_dask(array: da.Array) -> da.Array:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()  # It works in place, hence the copy.
    meta = da.utils.meta_from_array(array)
    if not isinstance(meta, np.ndarray):
        return array
    # Blocks may be masked though the array does not declare it, as when netCDF4 reads them.
    filled: da.Array = array.map_blocks(_masked_to_nan, meta=np.asarray(_masked_to_nan(meta)))
    return filled


def _masked_to_nan(block: Any) -> Any:
    if not isinstance(block, np.ma.MaskedArray) or block.dtype.kind not in "biuf":
        return block
    return np.ma.filled(block.astype(np.result_type(block.dtype, np.float32), copy=False), np.nan)
