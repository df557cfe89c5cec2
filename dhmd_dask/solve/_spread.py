"""The posterior covariances of a set of lines."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.solve import _stacks as stacks


@dataclass(frozen=True)
class Spread:
    """Line i has covariance basis · core_i · basisᵀ.

    `core` is a stack. Under product noise the covariances share their axes, and it holds only
    their diagonals, with shape (slots, lines).
    """

    basis: Array
    core: Array
    boost: Array | float = 1.0
    """Under correlated noise, what each axis adds to `reaction` over what its diagonal would."""

    @classmethod
    def independent(cls, variances: Array) -> "Spread":
        return cls(np.eye(variances.shape[1]), variances.T)

    def mapped(self, matrix: Array) -> "Spread":
        """The spread of matrix @ x."""
        return Spread(matrix @ self.basis, self.core, self.boost)

    def widened(self, factors: Array) -> "Spread":
        """With the variances of the leading slots multiplied."""
        factors = np.pad(factors, (0, len(self.basis) - len(factors)), constant_values=1)
        return Spread(np.sqrt(factors)[:, None] * self.basis, self.core, self.boost)

    def extended(self, variances: Array, boost: Array) -> "Spread":
        """With further, independent, slots."""
        added = variances.shape[1]
        basis = scipy.linalg.block_diag(self.basis, np.eye(added))
        if self._shares_axes:
            boost = np.append(np.broadcast_to(self.boost, len(self.core)), boost)
            return Spread(basis, np.vstack([self.core, variances.T]), boost)
        core = np.pad(self.core, ((0, added), (0, added), (0, 0)))
        stacks.diagonals(core)[:, len(self.core) :] = variances
        return Spread(basis, core)

    def total(self, weights: Array) -> Array:
        """Σ_i weights_i C_i."""
        core = self.core @ weights.astype(self.core.dtype, copy=False)
        turned = self.basis * core if self._shares_axes else self.basis @ core
        return np.asarray(turned @ self.basis.T)

    def reaction(self, precision: Array) -> Array:
        """R: the covariances summed under the noise precision."""
        return Spread(self.basis * np.sqrt(self.boost), self.core).total(precision)

    def totals(self, weights: Array, scale: Array) -> Array:
        """The stack of Σ_i weights_ji scale_i C_i, in the precision of the weights."""
        if self._shares_axes:
            axes = stacks.packed(self.basis[:, None] * self.basis)
            triangles = axes @ (self.core * scale)
        elif len(weights) < len(scale):
            triangles = stacks.packed(self.core) * scale.astype(self.core.dtype)
            core = stacks.unpacked(
                triangles.astype(weights.dtype, copy=False) @ weights.T, len(self.core)
            )
            return stacks.congruent(self.basis, core)
        else:
            triangles = stacks.packed(stacks.congruent(self.basis, self.core)) * scale
        return stacks.unpacked(triangles.astype(weights.dtype) @ weights.T, len(self.basis))

    def variances(self) -> Array:
        """The diagonal of each covariance, with shape (lines, slots)."""
        return self.along(np.eye(len(self.basis)))

    def traces(self, stack: Array) -> Array:
        """tr(C_i M_i) for each line."""
        inner = stacks.congruent(self.basis.T, stack)
        if self._shares_axes:
            return np.asarray((self.core.T * stacks.diagonals(inner)).sum(1))
        return np.asarray((self.core * inner).sum((0, 1)))

    def along(self, vectors: Array) -> Array:
        """x_jᵀ C_i x_j for each line i and vector j."""
        own, other = self.factors(vectors)
        return np.asarray(own @ other.T)

    def factors(self, vectors: Array) -> tuple[Array, Array]:
        """A row for each line and for each vector, whose inner products are `along`."""
        turned = vectors @ self.basis
        if self._shares_axes:
            return self.core.T, turned**2
        return stacks.packed(self.core).T, stacks.pair_products(turned)

    @property
    def _shares_axes(self) -> bool:
        return self.core.ndim == 2
