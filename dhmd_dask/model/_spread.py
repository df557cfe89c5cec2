"""The posterior covariances of a side's lines, in O(rank) numbers a line."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array, column_dots


def per_slot(factors: Array, slots: int) -> Array:
    """Factors for the leading slots, cut or filled with ones to this length."""
    return np.concatenate([factors, np.ones(slots)])[:slots]


@dataclass(frozen=True)
class Spread:
    """Line i has covariance basis · diag(core_i) · basisᵀ.

    That is exact under product noise. Otherwise it is the mean-field approximation in this basis.
    """

    basis: Array
    """Of shape (slots, axes)."""
    core: Array
    """Of shape (lines, axes)."""
    boost: Array | float = 1.0
    """Under correlated noise, what each axis adds to `onsager` over what its diagonal would."""
    log_volume: float = 0.0
    """And what the correlation between lines adds to the log determinant of all together."""

    @classmethod
    def independent(cls, variances: Array) -> Spread:
        return cls(np.eye(variances.shape[1]), variances)

    def mapped(self, matrix: Array) -> Spread:
        """The spread of matrix @ x."""
        return replace(self, basis=matrix @ self.basis)

    def widened(self, factors: Array) -> Spread:
        """With the variances of the leading slots multiplied."""
        factors = per_slot(factors, len(self.basis))
        return replace(self, basis=np.sqrt(factors)[:, None] * self.basis)

    def extended(self, variances: Array, boost: Array) -> Spread:
        """With further, independent, slots."""
        basis = scipy.linalg.block_diag(self.basis, np.eye(variances.shape[1]))
        boost = np.append(np.broadcast_to(self.boost, self.core.shape[1]), boost)
        return Spread(basis, np.hstack([self.core, variances]), boost, self.log_volume)

    def total(self, weights: Array) -> Array:
        """Σ_i weights_i C_i."""
        return np.asarray((self.basis * (weights @ self.core)) @ self.basis.T)

    def onsager(self, precision: Array) -> Array:
        """R, the covariances summed under the noise precision."""
        return Spread(self.basis * np.sqrt(self.boost), self.core).total(precision)

    def traces(self, matrix: Array) -> Array:
        """tr(C_i matrix) for each line."""
        return np.asarray(self.core @ column_dots(self.basis, matrix @ self.basis))

    def variances(self) -> Array:
        """The diagonal of each covariance, with shape (lines, slots)."""
        return np.asarray(self.core @ self.basis.T**2)

    def factors(self, vectors: Array) -> tuple[Array, Array]:
        """A row for each line i and each vector j, whose inner products are x_jᵀ C_i x_j."""
        return self.core, (vectors @ self.basis) ** 2
