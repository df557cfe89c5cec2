"""Stacks of small symmetric matrices, one for each line or one for all.

A stack has shape (slots, slots, lines). With the lines last, each step of a factorisation is one
vector operation over all of them, which is about three times as fast as LAPACK on each in turn.
"""

from functools import cache

import numpy as np

from dhmd_dask.arrays import Array


def outer_totals(weights: Array, vectors: Array) -> Array:
    """Σ_i weights_ji x_i x_iᵀ for each j, in the precision of the weights."""
    first, second, _ = _triangle(vectors.shape[1])
    slots = np.ascontiguousarray(vectors.T, weights.dtype)
    return unpacked((slots[first] * slots[second]) @ weights.T, len(slots))


def packed(stack: Array) -> Array:
    first, second, _ = _triangle(len(stack))
    return stack[first, second]


def unpacked(triangles: Array, slots: int) -> Array:
    return np.take(triangles, _triangle(slots)[2], axis=0)


def pair_products(vectors: Array) -> Array:
    """Rows p such that p @ packed(M) = xᵀ M x."""
    first, second, _ = _triangle(vectors.shape[1])
    return np.asarray(vectors[:, first] * vectors[:, second] * np.where(first == second, 1, 2))


def diagonals(stack: Array) -> Array:
    """A writable view, of shape (lines, slots)."""
    return np.asarray(np.einsum("aai->ia", stack))


def apply(stack: Array, vectors: Array) -> Array:
    """M_i x_i for each line."""
    if stack.shape[2] == 1:
        return np.asarray(vectors @ stack[:, :, 0].T)
    return np.asarray(
        np.einsum("abi,bi->ai", stack, np.ascontiguousarray(vectors.T, stack.dtype)).T.astype(float)
    )


def quadratic(stack: Array, vectors: Array) -> Array:
    """x_iᵀ M_i x_i for each line."""
    return np.asarray(np.einsum("ia,ia->i", apply(stack, vectors), vectors))


def congruent(matrix: Array, stack: Array) -> Array:
    """A M_i Aᵀ for each line."""
    return np.asarray(matrix @ np.tensordot(matrix, stack, 1))


class Cholesky:
    """Factors the stack in place. Directions that rounding cannot resolve get a tiny pivot."""

    def __init__(self, stack: Array) -> None:
        least = 4 * len(stack) * np.finfo(stack.dtype).eps * diagonals(stack).T
        diagonals(stack)[...] += least.T / 4
        for j in range(len(stack)):
            column = stack[j:, j]
            column -= np.einsum("abi,bi->ai", stack[j:, :j], stack[j, :j])
            column[0] = np.maximum(column[0], least[j] / 8)
            column /= np.sqrt(column[0])
        self._lower = stack

    def solve(self, vectors: Array) -> Array:
        lower = self._lower
        x = np.array(vectors.T, lower.dtype, order="C")
        for j in range(len(x)):
            x[j] -= np.einsum("ai,ai->i", lower[j, :j], x[:j])
            x[j] /= lower[j, j]
        for j in reversed(range(len(x))):
            x[j] -= np.einsum("ai,ai->i", lower[j + 1 :, j], x[j + 1 :])
            x[j] /= lower[j, j]
        return x.T.astype(float)

    def inverse(self) -> Array:
        lower = self._lower
        inverse = np.empty_like(lower)
        for j in reversed(range(len(lower))):
            below = lower[j + 1 :, j] / lower[j, j]
            column = -np.einsum("abi,bi->ai", inverse[j + 1 :, j + 1 :], below)
            inverse[j + 1 :, j] = inverse[j, j + 1 :] = column
            inverse[j, j] = lower[j, j] ** -2 - np.einsum("ai,ai->i", column, below)
        return inverse


@cache
def _triangle(slots: int) -> tuple[Array, Array, Array]:
    first, second = np.triu_indices(slots)
    place = np.empty((slots, slots), np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place
