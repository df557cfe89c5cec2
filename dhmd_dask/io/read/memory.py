"""Unlabelled arrays: NumPy, masked, sparse, dask, nested lists, and other libraries' own."""

import sys
from typing import Any

import dask.array as da
import netCDF4
import numpy as np
import scipy.sparse

from dhmd_dask.arrays import Array, float_type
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
        if isinstance(data, list | tuple) and data and np.ndim(data[0]):
            data = [as_values(row) for row in data]  # Each may have a mask.
        return np.asarray(_masked_to_nan(data))
    except ValueError as error:
        raise InputError("the rows of the input differ in length; pad them with NaN") from error


def is_instance(data: Any, module: str, name: str) -> bool:
    """For a class of an optional library, which has been imported if `data` is one of them."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def as_stored(variable: netCDF4.Variable[Any]) -> Array:
    """Its values with neither mask nor scale. The caller's settings are put back."""
    mask, scale = variable.mask, variable.scale
    try:
        variable.set_auto_maskandscale(False)
        return np.asarray(variable[...])
    finally:
        variable.set_auto_mask(mask)
        variable.set_auto_scale(scale)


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
    """For NumPy's masked arrays, and astropy's `Masked` and `NDData`."""
    mask = getattr(block, "mask", None)
    is_nddata = is_instance(block, "astropy.nddata", "NDData")
    if not (is_nddata or isinstance(mask, np.ndarray | np.bool_)):
        return block
    values = np.asarray(block.unmasked if hasattr(block, "unmasked") else block.data)
    if mask is None or values.dtype.kind not in "biuf":
        return values
    return np.where(mask, np.nan, values.astype(float_type(values.dtype), copy=False))
