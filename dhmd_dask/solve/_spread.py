"""The posterior covariances of a set of lines, and sums of small symmetric matrices."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array


@dataclass(frozen=True)
class Spread:
    """Line i has covariance basis · core_i · basisᵀ.

    Under product noise the covariances share their axes, and `core` holds only diagonals.
    """

    basis: Array
    core: Array

    @classmethod
    def independent(cls, variances: Array) -> "Spread":
        return cls(np.eye(variances.shape[1]), variances)

    @property
    def _shares_axes(self) -> bool:
        return self.core.ndim == 2

    def mapped(self, matrix: Array) -> "Spread":
        """The spread of matrix @ x."""
        return Spread(matrix @ self.basis, self.core)

    def extended(self, variances: Array) -> "Spread":
        """With further, independent, slots."""
        added = variances.shape[1]
        basis = scipy.linalg.block_diag(self.basis, np.eye(added))
        if self._shares_axes:
            return Spread(basis, np.hstack([self.core, variances]))
        core = np.pad(self.core, ((0, 0), (0, added), (0, added)))
        new = self.core.shape[1] + np.arange(added)
        core[:, new, new] = variances
        return Spread(basis, core)

    def total(self, weights: Array) -> Array:
        """Σ_i weights_i C_i."""
        core = np.tensordot(weights, self.core, 1)
        return self._expanded(core[None])[0]

    def totals(self, weights: Array, scale: Array) -> Array:
        """Σ_i weights_ji scale_i C_i, for each j."""
        if self._shares_axes:
            return self._expanded(_mixed(weights, self.core * scale[:, None]))
        if self.basis.shape[0] == self.basis.shape[1] and _is_identity(self.basis):
            return _unpacked(_mixed(weights, _packed(self.core) * scale[:, None]), len(self.basis))
        if len(weights) > len(self.core):
            return self.explicit().totals(weights, scale)
        return self._expanded(Spread(np.eye(self.core.shape[1]), self.core).totals(weights, scale))

    def explicit(self) -> "Spread":
        return Spread(np.eye(len(self.basis)), self._expanded(self.core))

    def variances(self) -> Array:
        """The diagonal of each covariance."""
        if self._shares_axes:
            return self.core @ (self.basis**2).T
        return np.einsum("iab,ab->ia", self.basis @ self.core, self.basis)

    def traces(self, matrices: Array) -> Array:
        """tr(C_i M_i) for each line; one matrix may serve all."""
        inner = self.basis.T @ matrices @ self.basis
        if self._shares_axes:
            return (self.core * np.diagonal(inner, axis1=1, axis2=2)).sum(1)
        return (self.core * inner).sum((1, 2))

    def along(self, vectors: Array) -> Array:
        """x_jᵀ C_i x_j for each line i and vector j."""
        turned = vectors @ self.basis
        if self._shares_axes:
            return self.core @ (turned**2).T
        first, second = np.triu_indices(turned.shape[1])
        pairs = turned[:, first] * turned[:, second] * np.where(first == second, 1, 2)
        return _packed(self.core) @ pairs.T

    def _expanded(self, core: Array) -> Array:
        if core.ndim == 2:
            return (self.basis * core[:, None, :]) @ self.basis.T
        return self.basis @ core @ self.basis.T


def outer_totals(weights: Array, vectors: Array) -> Array:
    """Σ_i weights_ji x_i x_iᵀ, for each j."""
    first, second = np.triu_indices(vectors.shape[1])
    return _unpacked(_mixed(weights, vectors[:, first] * vectors[:, second]), vectors.shape[1])


def apply(matrices: Array, vectors: Array) -> Array:
    """M_i x_i for each line; one matrix may serve all."""
    if len(matrices) == 1:
        return vectors @ matrices[0].T
    return (matrices @ vectors[:, :, None])[:, :, 0]


def quadratic(matrices: Array, vectors: Array) -> Array:
    """x_iᵀ M_i x_i for each line."""
    return np.vecdot(apply(matrices, vectors), vectors)


def _mixed(weights: Array, terms: Array) -> Array:
    """weights @ terms in the weights' precision, whatever the units of the terms."""
    unit = np.abs(terms).max(0, initial=1e-300)
    return (weights @ (terms / unit).astype(weights.dtype, copy=False)) * unit


def _is_identity(matrix: Array) -> bool:
    return np.array_equal(matrix, np.eye(len(matrix)))


def _packed(matrices: Array) -> Array:
    first, second = np.triu_indices(matrices.shape[1])
    return matrices[:, first, second]


def _unpacked(packed: Array, size: int) -> Array:
    first, second = np.triu_indices(size)
    place = np.empty((size, size), np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return np.take(packed, place, axis=1)
