"""Checks on what users pass to the covariances."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError


def real_array(value: ArrayLike, name: str) -> Array:
    """`value` as float64, with masked entries as NaN."""
    try:
        if not np.iscomplexobj(value):
            if isinstance(value, np.ma.MaskedArray):
                return np.asarray(np.where(value.mask, np.nan, value.data), dtype=float)
            return np.asarray(value, dtype=float)
    except TypeError, ValueError:
        pass
    raise InputError(f"{name} must be an array of real numbers; got {type(value).__name__}")


def finite_array(value: ArrayLike, name: str, ndim: int) -> Array:
    array = real_array(value, name)
    if array.ndim != ndim or len(array) == 0:
        raise InputError(f"{name} must be {ndim}-dimensional and not empty; got {array.shape}")
    _require(np.isfinite(array), array, f"{name} must be finite")
    return array


def positive_vector(value: ArrayLike, name: str) -> Array:
    vector = finite_array(value, name, 1)
    _require(vector > 0, vector, f"{name} must be positive")
    return vector


def line_count(size: object) -> int:
    if not isinstance(size, Integral) or int(size) < 1:
        raise InputError(f"size must be a positive whole number of lines; got {size!r}")
    return int(size)


def not_positive_definite(what: str) -> InputError:
    return InputError(f"{what} is not positive definite; add variance on the diagonal")


def _require(good: Array, array: Array, rule: str) -> None:
    if not good.all():
        place = np.unravel_index(good.argmin(), good.shape)
        raise InputError(f"{rule}; found {array[place]} at {[int(i) for i in place]}")
