"""The estimator's functions of one side's covariance. The other side has their mirror images."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import dask.array as da
import numpy as np
from dask.delayed import delayed
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.linalg import squared_weight
from dhmd_dask.noise import Covariance, Diagonal
from dhmd_dask.published._roots import inverse_root


@dataclass(frozen=True)
class MatrixFunction:
    """A symmetric matrix that is applied with `@`, and formed only by `dense`."""

    size: int
    _apply: Callable[[Array], Array]

    def __matmul__(self, x: ArrayLike) -> Array:
        array = np.asarray(x, dtype=float)
        if array.ndim not in (1, 2) or len(array) != self.size:
            raise InputError(f"this matrix has {self.size} columns, but x has shape {array.shape}")
        return self._apply(array.reshape(self.size, -1)).reshape(array.shape)

    def dense(self) -> Array:
        return self @ np.eye(self.size)


@dataclass(frozen=True)
class Side:
    """Written for the rows: Ξ, λ, α, a and q_u."""

    covariance: Covariance
    strength: float
    shift: float
    signal: float
    alignment: float

    @property
    def first(self) -> MatrixFunction:
        """G1 = λ^½ (Ξ (α + Ξ))^-½."""
        root, scale = self._root, math.sqrt(self.strength)
        return MatrixFunction(self.covariance.size, lambda x: scale * root(x))

    @property
    def second(self) -> MatrixFunction:
        """G2 = Ξ^½ (α + Ξ)^-½."""
        return MatrixFunction(self.covariance.size, lambda x: self.covariance.matvec(self._root(x)))

    @property
    def second_unbiased(self) -> MatrixFunction:
        """G2 = Ξ^½ (α + Ξ)^-½ (a + Ξ)."""
        return MatrixFunction(self.covariance.size, lambda x: self._unshrunk(self.second @ x))

    @property
    def independent(self) -> bool:
        return isinstance(self.covariance, Diagonal)

    def metric(self, x: Array) -> Array:
        """G1² x."""
        return self.strength * squared_weight(self.covariance, self.shift, x)

    def posterior_mean(self, field: Array) -> Array:
        """û ∝ (α + Ξ)⁻¹ field, with |Ξ^-½ û|² = n q_u."""
        direction = self.covariance.solve(field, self.shift)
        energy = direction @ self.covariance.solve(direction)
        return direction * math.sqrt(self.covariance.size * self.alignment / energy)

    def unbiased(self, posterior_mean: Array) -> Array:
        """u plus noise that is independent of it."""
        return self._unshrunk(posterior_mean) / self.signal

    def weighted(self, matrix: da.Array) -> da.Array:
        """G1 times a lazy matrix."""
        weighted: da.Array
        if self.independent:
            gains = self.first @ np.ones((self.covariance.size, 1))
            weighted = matrix * da.from_array(gains, (matrix.chunks[0], 1))
        else:
            weighted = matrix.rechunk((-1, "auto")).map_blocks(
                _applied, delayed(self.first, traverse=False), meta=np.empty((0, 0))
            )
        return weighted

    def _unshrunk(self, x: Array) -> Array:
        return np.asarray(self.signal * x + self.covariance.matvec(x))

    @cached_property
    def _root(self) -> Callable[[Array], Array]:
        return inverse_root(self.covariance, self.shift)


def _applied(block: Array, function: MatrixFunction) -> Array:
    return function @ block
