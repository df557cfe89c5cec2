"""Full matrices, solved through one eigendecomposition."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._checks import finite_array, not_positive_definite
from dhmd_dask.noise._covariance import Covariance, Solver
from dhmd_dask.noise._eigen import eigenpairs
from dhmd_dask.theory import Spectrum

# Lets through a symmetric matrix that was computed or stored in float32.
_ASYMMETRY = 1e-5


class DenseBlocks(Covariance):
    """Full blocks of one size along the diagonal, from an array of shape (count, width, width)."""

    def __init__(self, blocks: ArrayLike, *, check: bool = True) -> None:
        self.blocks = _checked(finite_array(blocks, "blocks", 3)) if check else np.asarray(blocks)
        self.size = self.blocks.shape[0] * self.blocks.shape[1]
        # Unlike other caches this one is pickled: it is slow to rebuild, and no larger than C.
        self._eigenpairs: tuple[Array, Array] | None = None

    def diagonal(self) -> Array:
        return self.blocks.diagonal(axis1=1, axis2=2).flatten()

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        white = self._stacked(rng.standard_normal((self.size, k)))
        return np.reshape(np.linalg.cholesky(self.blocks) @ white, (self.size, k))

    def _matvec(self, x: Array) -> Array:
        return np.reshape(self.blocks @ self._stacked(x), x.shape)

    def _solve(self, x: Array, shifts: Array) -> Array:
        values, vectors = self._decomposed()
        rotated = vectors.mT @ self._stacked(x)
        rotated /= values[..., None] + shifts
        return np.reshape(vectors @ rotated, x.shape)

    def _scaled_solver(self, deviations: Array) -> Solver:
        scale = self._stacked(deviations[:, None])
        return DenseBlocks(scale * self.blocks * scale.mT, check=False)._solve

    def _restricted(self, start: int, stop: int) -> Covariance:
        # Imported here because BlockDiagonal is built from this class.
        from dhmd_dask.noise._block_diagonal import BlockDiagonal

        width = self.blocks.shape[1]
        first, offset = divmod(start, width)
        if offset + stop - start <= width:
            lines = slice(offset, offset + stop - start)
            return Dense(self.blocks[first, lines, lines], check=False)
        if offset == 0 and stop % width == 0:
            return DenseBlocks(self.blocks[first : stop // width], check=False)
        cut = (first + 1) * width if offset else stop - stop % width
        return BlockDiagonal([self._restricted(start, cut), self._restricted(cut, stop)])

    def _arguments(self) -> dict[str, Any]:
        return {"blocks": self.blocks}

    def _long_spectrum(self) -> Spectrum:
        return Spectrum(self._decomposed()[0].ravel())

    _spectrum = _long_spectrum

    def _decomposed(self) -> tuple[Array, Array]:
        if self._eigenpairs is None:
            self._eigenpairs = eigenpairs(self.blocks)
        return self._eigenpairs

    def _stacked(self, x: Array) -> Array:
        return x.reshape(*self.blocks.shape[:2], x.shape[1])


class Dense(DenseBlocks):
    """C = matrix. `check=False` trusts that it is symmetric and positive definite."""

    def __init__(self, matrix: ArrayLike, *, check: bool = True) -> None:
        super().__init__(finite_array(matrix, "the matrix", 2)[None], check=check)

    def dense(self) -> Array:
        return np.array(self.blocks[0])

    def _arguments(self) -> dict[str, Any]:
        return {"matrix": self.blocks[0]}


def _checked(blocks: Array) -> Array:
    """The blocks, made exactly symmetric."""
    what = "the matrix" if len(blocks) == 1 else "a block"
    if not 0 < blocks.shape[1] == blocks.shape[2]:
        raise InputError(f"{what} must be square; got {blocks.shape[1:]}")
    if not np.array_equal(blocks, blocks.mT):
        scale = np.sqrt(np.abs(blocks.diagonal(axis1=1, axis2=2)))[..., None]
        if np.any(np.abs(blocks - blocks.mT) > _ASYMMETRY * scale * scale.mT):
            raise InputError(f"{what} is not symmetric; give the covariance, not a factor of it")
        blocks = (blocks + blocks.mT) / 2
    try:
        pivots = np.linalg.cholesky(blocks).diagonal(axis1=1, axis2=2) ** 2
    except np.linalg.LinAlgError:
        raise not_positive_definite(what) from None
    # Rounding can carry a singular matrix through the factorisation.
    if np.any(pivots < 1e-13 * blocks.diagonal(axis1=1, axis2=2)):
        raise not_positive_definite(what)
    return blocks
