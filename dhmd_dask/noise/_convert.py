"""Covariances from what users pass, and to and from plain arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._autoregressive import AR
from dhmd_dask.noise._banded import Banded
from dhmd_dask.noise._block_diagonal import BlockDiagonal
from dhmd_dask.noise._checks import real_array
from dhmd_dask.noise._covariance import Covariance
from dhmd_dask.noise._dense import Dense, DenseBlocks
from dhmd_dask.noise._diagonal import Diagonal
from dhmd_dask.noise._low_rank import LowRankPlusDiagonal
from dhmd_dask.noise._scaled import Scaled
from dhmd_dask.noise._stationary import Circulant, Toeplitz

_KINDS: dict[str, type[Covariance]] = {
    kind.__name__: kind
    for kind in (
        AR,
        Banded,
        BlockDiagonal,
        Circulant,
        Dense,
        DenseBlocks,
        Diagonal,
        LowRankPlusDiagonal,
        Scaled,
        Toeplitz,
    )
}


def as_covariance(value: Covariance | ArrayLike, size: int, name: str) -> Covariance:
    """A covariance of `size` lines from variances, a matrix or a covariance. Errors give `name`."""
    if isinstance(value, Covariance):
        if value.size != size:
            raise InputError(f"{name} covers {value.size} lines but the data have {size}")
        return value
    array = real_array(value, name)
    if array.shape not in ((size,), (size, size)):
        raise InputError(
            f"{name} has shape {array.shape}; give {size} variances or a {size} x {size} matrix"
        )
    if array.ndim == 2 and np.count_nonzero(array) == np.count_nonzero(array.diagonal()):
        array = array.diagonal().copy()
    try:
        return Diagonal(array) if array.ndim == 1 else Dense(array)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def to_arrays(covariance: Covariance) -> dict[str, Array]:
    """Numeric arrays that describe `covariance`. A part's keys are joined to its name by dots."""
    # The name goes as bytes, since array stores disagree on strings.
    arrays: dict[str, Array] = {"kind": np.array(list(type(covariance).__name__.encode()), "u1")}
    for name, value in covariance._arguments().items():
        if isinstance(value, Covariance):
            arrays |= _prefixed(name, value)
        elif isinstance(value, list):
            for index, part in enumerate(value):
                arrays |= _prefixed(f"{name}.{index}", part)
        else:
            arrays[name] = np.asarray(value)
    return arrays


def from_arrays(arrays: Mapping[str, ArrayLike]) -> Covariance:
    """The covariance that `to_arrays` described. The arrays may have become lists."""
    try:
        covariance: Covariance = _rebuilt(arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the saved covariance is damaged ({error}); save it again") from None
    return covariance


def _prefixed(prefix: str, part: Covariance) -> dict[str, Array]:
    return {f"{prefix}.{key}": array for key, array in to_arrays(part).items()}


def _rebuilt(arrays: Mapping[str, ArrayLike]) -> Any:
    """A covariance, or a list of them where the keys are numbers."""
    arguments: dict[str, Any] = {}
    parts: dict[str, dict[str, ArrayLike]] = {}
    for key, value in arrays.items():
        name, _, rest = key.partition(".")
        if rest:
            parts.setdefault(name, {})[rest] = value
        else:
            arguments[name] = np.asarray(value)[()]
    arguments |= {name: _rebuilt(part) for name, part in parts.items()}
    if "0" in arguments:
        return [arguments[str(index)] for index in range(len(arguments))]
    return _KINDS[bytes(arguments.pop("kind").tolist()).decode()](**arguments)
