"""A* = G1(Ξ) A F1(Σ). Only the squares of the weights are needed, so no matrix root is taken."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.linalg._krylov import Eigenpairs, Operator, leading_eigenpairs, orthonormal
from dhmd_dask.noise import Covariance


def squared_weight(noise: Covariance, shift: float, vectors: Array) -> Array:
    """(Ξ (α + Ξ))⁻¹ x, which is G1² x / λ; with Σ and β it is F1² x / λ."""
    # A product of two solves, since their difference would cancel for a small α.
    return noise.solve(noise.solve(vectors, shift))


@dataclass(frozen=True)
class ScaledOperator:
    gram: Operator
    """x -> Aᵀ G1² A x, from a stored Gram matrix or by a pass over the data."""
    metric: Operator = np.asarray
    """x -> F1² x."""
    known: Array | None = None
    """Directions to leave out, of shape (columns, k)."""

    def leading(self, start: Array, enough: Callable[[Eigenpairs], bool], space: int) -> Eigenpairs:
        """The squared singular values of A*, and x such that F1 x are its right vectors."""
        if self.known is None:
            return leading_eigenpairs(self.gram, start, enough, space, self.metric)
        known, dual = orthonormal(self.known, self.metric)

        def deflated(vectors: Array) -> Array:
            return np.asarray(vectors - known @ (dual.T @ vectors))

        space = min(space, len(known) - known.shape[1])
        return leading_eigenpairs(
            lambda filters: deflated(self.gram(filters)),
            deflated(start[:, :space]),
            enough,
            space,
            self.metric,
        )
